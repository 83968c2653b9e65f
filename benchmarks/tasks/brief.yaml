# For the ARCTIC clips: the whole search, and less learning than the default.
augmentation: {planner_updates: 500}
teacher: {steps: 200000, worlds: 128, validations: 3}
student: {rounds: 4, steps_per_round: 20000, updates_per_round: 1000}
validation_trials: 32
