import json
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks import (
    baselines,
    calibration,
    faults,
    generality,
    perception,
    real_time,
    relay,
    scale_files,
    scale_runs,
    scale_senses,
    simulation,
    skills,
    speed,
    tracking,
    trials,
)
from tests.rig import leave_the_network

BENCHMARKS = {
    "main": trials.main_job,
    "tasks": trials.tasks,
    "strain": trials.strain,
    "new_tasks": generality.new_tasks,
    "several_tasks": generality.several_tasks,
    "unseen_goals": generality.unseen_goals,
    "time_gaps": generality.time_gaps,
    "arctic": generality.arctic,
    "learning": baselines.learning,
    "mpc": baselines.mpc,
    "feedback": trials.feedback,
    "injected": trials.injected,
    "delays": trials.delays,
    "training": simulation.training,
    "gpu": simulation.gpu,
    "tracker": tracking.tracker,
    "binned": tracking.binned,
    "bottle": perception.bottle,
    "fusion": perception.fusion,
    "latency": perception.latency,
    "foundationpose": perception.foundationpose,
    "recordings": calibration.recordings,
    "misplaced": calibration.misplaced,
    "bumped": calibration.bumped,
    "skills": skills.teaching,
    "skill_baselines": skills.baselines,
    "skill_queries": skills.queries,
    "skills_in_the_graph": skills.in_the_graph,
    "chunk_time": skills.chunk_time,
    "grasps": skills.grasps,
    "simulator": simulation.simulator,
    "commands": speed.commands,
    "scale_files": scale_files.files,
    "scale_runs": scale_runs.scale_runs,
    "scale_senses": scale_senses.commands,
    "faults": faults.every_fault,
    "real_cell": real_time.real_cell,
    "relay": relay.relay,
    "60hz": real_time.sixty_hertz,
    "soak": real_time.soak,
}

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {unknown.pop()}. Use: {', '.join(BENCHMARKS)}.")
leave_the_network()
for name in names:
    with tempfile.TemporaryDirectory() as folder:
        print(name, json.dumps(BENCHMARKS[name](Path(folder)), indent=1), flush=True)
