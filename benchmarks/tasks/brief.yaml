# For the ARCTIC clips, most of which are searched more than once: a third of the default effort or less.
search: {attempts: 1, proposal_rounds: 2, rounds: 8}
augmentation: {goals: 0, planner_updates: 500}
teacher: {steps: 300000, worlds: 128, validations: 3}
student: {rounds: 3, steps_per_round: 20000, updates_per_round: 1000}
validation_trials: 24
