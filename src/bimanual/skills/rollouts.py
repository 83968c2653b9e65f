"""Demonstrations made by a trained policy in batched simulation."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bimanual.cell.config import Cell
from bimanual.files import FailureError
from bimanual.policies.bundle import Bundle
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.setups import trial_setup
from bimanual.skills.demos import Demo, Demos
from bimanual.tasks import metric

LESSONS = sorted(Path(__file__).with_name("lessons").glob("*.yaml"))
"""The keypose tasks of the shipped base, for the policy `box`."""
LESSON_DEMOS = 40
_STREAM = 999
"""Below that of trials, so that no seed scores a skill on a start that it was shown."""
_MAX_NOISE, _BATCH = 0.035, 256


def record(
    cell: Cell, bundles: Sequence[Bundle], count: int, seed: int, report: Callable[[float], None] = lambda share: None
) -> Demos:
    """`count` tries at each bundle's goal, of which those that fail are left out."""
    demos: dict[str, Demo] = {}
    for place, bundle in enumerate(bundles):
        before = len(demos)
        for first in range(0, count, _BATCH):
            tries = range(place * count + first, place * count + min(first + _BATCH, count))

            def advance(share: float, tries: range = tries) -> None:
                report((tries.start + share * len(tries)) / (count * len(bundles)))

            demos |= _roll(cell, bundle, tries, seed, advance)
        if len(demos) == before:
            raise FailureError(f"The policy failed {bundle.task.name} in all {count} tries. Train one for that task.")
    return Demos(cell, bundles[0], demos)


def _roll(cell: Cell, bundle: Bundle, tries: range, seed: int, report: Callable[[float], None]) -> dict[str, Demo]:
    """Noise on the actions makes the policy show how it recovers."""
    rng, network = np.random.default_rng([seed, _STREAM, tries.start]), bundle.network()
    episodes = Episodes(cell, bundle.pilot(cell), len(tries), rng)
    episodes.set_up([trial_setup(bundle.task, seed, index, None, _STREAM) for index in tries])
    noise, sound, rows = rng.uniform(0, _MAX_NOISE, (len(tries), 1, 1)), np.ones(len(tries), dtype=bool), []
    for step in range(bundle.plan.steps):
        sensed = episodes.sensing.joints(episodes.physics.joints), episodes.sensing.seen + 0, episodes.physics.states
        due, actions = episodes.time + bundle.control.lead_s, network(episodes.observe())
        errors = episodes.step(actions + noise * rng.normal(size=actions.shape), sound)
        sound &= ~metric.breached(errors, episodes.tolerances)
        rows.append((*sensed, *episodes.pilot.targets(episodes.start, due, episodes.smoothed)))
        report((step + 1) / bundle.plan.steps)
    columns = [np.stack(column, axis=1) for column in zip(*rows, strict=True)]
    return {f"demo_{tries[world]}": Demo(*(each[world] for each in columns)) for world in np.flatnonzero(sound)}
