"""Whole trials in batched worlds, without ROS or rendering."""

from collections.abc import Callable

import numpy as np

from bimanual.arrays import Array, join
from bimanual.cell.config import Cell
from bimanual.control.routes import NoRouteError, Routes
from bimanual.evaluation.results import Trial, breach_reason
from bimanual.policies.bundle import Bundle
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.batch_stops import BatchStops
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
    """Score an actor on true poses. A trial also ends where the command node would stop it.

    One fails at once if no route leads from home to its start. With `plans`, which has one for each trial, routes are
    not looked for.
    """
    routes, trials, size = Routes(cell, pilot), list[Trial](), len(setups) if plans else _BATCH
    limits = metric.tolerances(pilot.item, tolerances)
    for first in range(0, len(setups), size):
        batch = setups[first : first + size]
        episodes = Episodes(cell, pilot, len(batch), np.random.default_rng([seed, first]), physics_hz, plans=plans)
        episodes.set_up(batch)
        total = episodes.plans.ends
        lasted, reasons = total.copy(), ["completed"] * len(batch)
        for world, start in enumerate(() if plans else episodes.start):
            try:
                routes.approach(join(cell.home, pilot.plan.hands[0]), start)
            except NoRouteError as error:
                lasted[world], reasons[world] = 0, str(error.stop)
        stops = BatchStops(cell, episodes.worlds)
        for step in range(total.max()):
            if not (alive := lasted > step).any():
                break
            errors = episodes.step(actor(episodes), alive)
            for world, stop in stops.after_step(alive).items():
                lasted[world], reasons[world] = step, str(stop)
            for world in np.flatnonzero(alive & metric.breached(errors, limits)).tolist():
                lasted[world], reasons[world] = step, breach_reason(errors[world], limits)
            report((first + len(batch) * (step + 1) / total.max()) / len(setups))
        for index, (setup, share, reason) in enumerate(zip(batch, lasted / total, reasons, strict=True), start=first):
            start = tuple(setup.start)
            trials.append(Trial(index=index, completion=share, true_completion=share, stop_reason=reason, start=start))
    return trials
