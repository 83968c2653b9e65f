"""The policy node's work for skills. It loads those that the evaluator names, so a new pack needs no new deployment."""

import numpy as np

from bimanual.control.messages import Cue, Directive
from bimanual.files import InputError
from bimanual.policies.pilot import Pilot
from bimanual.policies.skills.features import Targets, anchor_at
from bimanual.policies.skills.library import SHIPPED, SHIPPED_NAME, Library, load_skills
from bimanual.policies.skills.performer import Performer


class SkillPilot:
    def __init__(self, pilot: Pilot) -> None:
        self._pilot = pilot
        self.loaded: str | None = None
        """The skills' digest, or why they could not be loaded."""
        self._name: str | None = None
        self._library: Library | None = None
        self._current: tuple[Cue, Performer] | None = None

    def rest(self, directive: Directive | None) -> None:
        """Loading takes several periods, so it is done only while no motion is asked for."""
        self._current = None
        if directive and directive.phase == "wait" and directive.skills != self._name:
            self._name, self._library, self.loaded = directive.skills, None, None
            if self._name:
                try:
                    stored = load_skills(SHIPPED if self._name == SHIPPED_NAME else self._name)
                    self._library, self.loaded = stored.library, stored.digest
                except InputError as error:
                    self.loaded = str(error)

    def targets(self, cue: Cue, time: float, joints: np.ndarray, seen: np.ndarray, last: np.ndarray) -> Targets | None:
        """A new skill goes on from the `last` motor targets, so that a grip is not eased between two."""
        if self._library is None:
            return None
        if self._current is None or self._current[0] != cue:
            chunker = self._library.chunker(self._library.find(cue.instruction))
            sent = Targets(self._pilot.arms.wrists(last[None, :, :6]), last[None, :, 6:])
            self._current = cue, Performer(self._pilot, chunker, anchor_at(seen[None]), sent)
        wrists, hands = self._current[1].step(time, joints[None], seen[None])
        return Targets(wrists[0], hands[0])
