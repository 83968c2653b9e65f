"""Skills in batched worlds: closed loop on modelled sensors, from fresh starts, and judged on the true state."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.evaluation.results import Report, Trial
from bimanual.policies.bundle import Bundle
from bimanual.policies.skills.features import Targets, anchor_at
from bimanual.policies.skills.library import Library
from bimanual.policies.skills.performer import Chunker, Performer
from bimanual.policies.skills.skill import DONE, GOING, STRAYED, Skill, Watch
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.setups import trial_setup

_HANDS_TOUCHING = {"released": [0], "object": [2], "lid": [1, 2]}


class Score(BaseModel):
    successes: int
    trials: int
    success_rate: float
    interval: tuple[float, float]
    """95%, as in a report."""

    @staticmethod
    def of(successes: int, trials: int) -> "Score":
        each = [Trial(index=index, completion=index < successes, stop_reason="") for index in range(trials)]
        interval = Report.model_construct(trials=each).completion_interval
        return Score(successes=successes, trials=trials, success_rate=round(successes / trials, 4), interval=interval)

    def __str__(self) -> str:
        return f"{self.successes} of {self.trials} (95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%})"


class _Moment(NamedTuple):
    episodes: Episodes
    memory: list[np.ndarray]
    sent: Targets
    sound: np.ndarray


class Examiner:
    """`library` performs the skills that lead to each one's start. A trial that fails on the way counts as failed."""

    def __init__(self, cell: Cell, bundle: Bundle, library: Library, trials: int, seed: int) -> None:
        self._cell, self._pilot, self._library, self._seed = cell, bundle.pilot(cell), library, seed
        self._setups = [trial_setup(bundle.task, seed, index, None) for index in range(trials)]
        self._rng = np.random.default_rng(seed)
        self._guard, self._moments = CollisionModel(cell), dict[tuple[str, ...], _Moment]()

    def score(self, skill: Skill, chunker: Chunker) -> Score:
        start = self._reached(skill.after) if skill.after else self._fresh(skill)
        return Score.of(int(self._perform(start, skill, chunker).sound.sum()), len(self._setups))

    def _reached(self, instructions: tuple[str, ...]) -> _Moment:
        if instructions not in self._moments:
            skill = self._library.find(instructions[-1])
            start = self._reached(instructions[:-1]) if instructions[:-1] else self._fresh(skill)
            self._moments[instructions] = self._perform(start, skill, self._library.chunker(skill))
        return self._moments[instructions]

    def _fresh(self, skill: Skill) -> _Moment:
        count = len(self._setups)
        self._rng.bit_generator.state = np.random.default_rng(self._seed).bit_generator.state
        episodes = Episodes(self._cell, skill.waiting(self._pilot), count, self._rng)
        episodes.set_up(self._setups)
        sent = Targets(*episodes.pilot.targets(episodes.start, episodes.time, episodes.smoothed))
        return _Moment(episodes, [live.copy() for live in episodes.memory], sent, np.ones(count, dtype=bool))

    def _perform(self, start: _Moment, skill: Skill, chunker: Chunker) -> _Moment:
        episodes, pilot, going, sound = start.episodes, self._pilot, start.sound.copy(), np.zeros_like(start.sound)
        physics, sensing, worlds = episodes.physics, episodes.sensing, episodes.worlds
        for live, saved in zip(episodes.memory, start.memory, strict=True):
            live[...] = saved
        # The same sensor noise whatever was scored before, so that an unchanged skill has an unchanged score.
        self._rng.bit_generator.state = np.random.default_rng([self._seed, len(skill.after)]).bit_generator.state
        watch, truth = (Watch(skill, pilot.item, anchor_at(states)) for states in (sensing.seen, physics.states))
        performer = Performer(pilot, chunker, anchor_at(sensing.seen), start.sent)
        memory, last = [saved.copy() for saved in start.memory], Targets(*(each.copy() for each in start.sent))
        time, calm = 0.0, np.zeros((episodes.count, 6))
        while going.any():
            sent = performer.step(time, sensing.joints(physics.joints), sensing.seen)
            worlds.step(*sent, calm, going)
            episodes.steps += 1
            time += pilot.control.period
            sensing.update(episodes.time, physics.states)
            wrists = pilot.arms.wrists(physics.joints[..., :6])
            verdicts = watch.verdict(time, sensing.seen, wrists)
            for world in np.flatnonzero(going):
                if physics.diverged[world] or self._guard.nearest(worlds.motion.position[world])[1]:
                    verdicts[world] = STRAYED
            if (ended := going & (verdicts == DONE)).any():
                held = np.isin(physics.grip_forces.any((2, 3)).sum(1), _HANDS_TOUCHING[skill.leaves])
                sound |= ended & held & truth.at_end(physics.states, wrists)
                for saved, live in zip([*memory, *last], [*episodes.memory, *sent], strict=True):
                    saved[ended] = live[ended]
            going &= verdicts == GOING
        return _Moment(episodes, memory, last, sound)
