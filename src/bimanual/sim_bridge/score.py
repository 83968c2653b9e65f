"""Whole trials in batched worlds, without ROS or rendering."""

from collections.abc import Callable

import numpy as np

from bimanual.arrays import Array
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.evaluation.results import Trial, breach_reason
from bimanual.policies.bundle import Bundle
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.worlds import SCORING_HZ
from bimanual.tasks import metric

Actor = Callable[[Episodes], Array]
_BATCH = 256


def blind(episodes: Episodes) -> Array:
    """The actor that replays the plan."""
    return episodes.pilot.blind_action(episodes.time)


def student(bundle: Bundle) -> Actor:
    network = bundle.network()
    return lambda episodes: network(episodes.observe())


def run_trials(
    cell: Cell,
    pilot: Pilot,
    actor: Actor,
    setups: list[Setup],
    seed: int,
    physics_hz: float = SCORING_HZ,
    report: Callable[[float], None] = lambda share: None,
    plans: Plans | None = None,
    tolerances: metric.Tolerances = "strict",
) -> list[Trial]:
    """Scored on true poses. A trial also ends where the collision guard would stop it. `plans` has one for each."""
    guard, trials, size = CollisionModel(cell), list[Trial](), len(setups) if plans else _BATCH
    limits = metric.tolerances(pilot.item, tolerances)
    for first in range(0, len(setups), size):
        batch = setups[first : first + size]
        episodes = Episodes(cell, pilot, len(batch), np.random.default_rng([seed, first]), physics_hz, plans=plans)
        episodes.set_up(batch)
        total = episodes.plans.ends
        lasted, reasons = total.copy(), ["completed"] * len(batch)
        for step in range(total.max()):
            errors = episodes.step(actor(episodes), lasted > step)
            over = metric.breached(errors, limits)
            for world in np.flatnonzero(lasted > step):
                names = "" if over[world] else guard.nearest(episodes.worlds.motion.position[world])[1]
                if over[world] or names:
                    lasted[world] = step
                    reasons[world] = f"collision ahead: {names}" if names else breach_reason(errors[world], limits)
            report((first + len(batch) * (step + 1) / total.max()) / len(setups))
            if (lasted <= step).all():
                break
        for index, (setup, share, reason) in enumerate(zip(batch, lasted / total, reasons, strict=True), start=first):
            start = tuple(setup.start)
            trials.append(Trial(index=index, completion=share, true_completion=share, stop_reason=reason, start=start))
    return trials
