"""Carries out one skill, for a batch of trials that share a clock."""

from collections import deque
from collections.abc import Callable

import numpy as np

from bimanual import geometry
from bimanual.policies.pilot import Pilot
from bimanual.policies.skills import features
from bimanual.policies.skills.features import KNOTS, MOTION_LAG, Targets

Chunker = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""One skill's network, from states and motions to chunks."""
_REPLAN = 4
"""Periods of a chunk that are used."""


class Performer:
    def __init__(self, pilot: Pilot, chunker: Chunker, anchor: np.ndarray, sent: Targets) -> None:
        self._pilot, self._chunker, self._anchor, self.sent = pilot, chunker, anchor, sent
        self._past: deque[tuple[float, np.ndarray]] = deque()
        self._knots: Targets | None = None
        self._planned_at = self._sent_at = -1.0

    def step(self, time: float, joints: np.ndarray, seen: np.ndarray) -> Targets:
        """`time` is on the skill's clock, which a slowed cell advances by less than a period at each step."""
        pilot, past = self._pilot, self._past
        now = max(time * pilot.control.rate_hz, self._sent_at)
        past.append((now, features.keypoints(pilot.item, pilot.arms.wrists(joints[..., :6]), seen)))
        while past[0][0] < now - MOTION_LAG - 1e-3 and len(past) > 2:
            past.popleft()
        if self._knots is None or now - self._planned_at > _REPLAN + 1e-3:
            state = features.observe(pilot.item, self._anchor, np.full(len(seen), time), joints, seen, self.sent.wrists)
            chunk = self._chunker(state, features.motion(self._anchor, past[0][1], past[-1][1]))
            ahead = features.decode(self._anchor, self.sent.wrists, chunk)
            pairs = zip(self.sent, ahead, strict=True)
            self._knots = Targets(*(np.concatenate([last[:, None], later], axis=1) for last, later in pairs))
            self._planned_at = self._sent_at
        place = np.interp(now - self._planned_at, [0, *KNOTS], range(len(KNOTS) + 1))
        index, (wrists, hands) = min(int(place), len(KNOTS) - 1), self._knots
        share = np.array([place - index])
        self._sent_at = now
        self.sent = Targets(
            geometry.interpolate(wrists[:, index], wrists[:, index + 1], share),
            hands[:, index] + (hands[:, index + 1] - hands[:, index]) * share,
        )
        return self.sent
