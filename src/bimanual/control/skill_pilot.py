"""The policy node's work while the evaluator asks for a skill."""

import numpy as np

from bimanual.control.messages import Cue
from bimanual.policies.pilot import Pilot
from bimanual.policies.skills.features import Targets, anchor_at
from bimanual.policies.skills.library import Library
from bimanual.policies.skills.performer import Performer


class SkillPilot:
    def __init__(self, pilot: Pilot, library: Library) -> None:
        self._pilot, self._library = pilot, library
        self._current: tuple[Cue, Performer] | None = None

    def rest(self) -> None:
        self._current = None

    def targets(self, cue: Cue, time: float, joints: np.ndarray, seen: np.ndarray, motors: np.ndarray) -> Targets:
        """A new skill goes on from `motors`, the last target, so that a grip is not eased between two."""
        if self._current is None or self._current[0] != cue:
            chunker = self._library.chunker(self._library.find(cue.instruction))
            sent = Targets(self._pilot.arms.wrists(motors[None, :, :6]), motors[None, :, 6:])
            self._current = cue, Performer(self._pilot, chunker, anchor_at(seen[None]), sent)
        wrists, hands = self._current[1].step(time, joints[None], seen[None])
        return Targets(wrists[0], hands[0])
