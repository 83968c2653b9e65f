"""What the hands do with their grip once the command stream has ended. Left at full drive, their motors overheat."""

import numpy as np

from bimanual.control.stops import FULL_DRIVE_RAD

_STILL_RAD = 0.05
_WAIT_S, _RELAX_S, _WATCH_S, _RESTORE_S = 3.0, 2.5, 1.0, 0.2
_HOLDING_ERROR_RAD = np.concatenate([[np.inf, np.inf], 0.5 * FULL_DRIVE_RAD[2:]])
"""Half the drive makes a quarter of the heat. The two wrist motors carry the load, and are left as they are."""
_SLIP_M = 0.005


class Grip:
    """Arrays are the (2, 20) hand motors."""

    def __init__(self, now: float, targets: np.ndarray, measured: np.ndarray) -> None:
        self._targets, self._full, self._pressed = targets, targets, measured
        self._due = self._updated = now + _WAIT_S
        self._relaxed: np.ndarray | None = None
        self._object: np.ndarray | None = None
        self._progress, self._slipped = 0.0, False

    def starting_point(self, measured: np.ndarray) -> np.ndarray:
        """A hand that still presses as it was left keeps its targets, or it would let go."""
        unmoved = np.abs(self._pressed - measured).max(-1, keepdims=True) < _STILL_RAD
        return np.where(unmoved, self._targets, measured)

    def relax(self, now: float, measured: np.ndarray, position: np.ndarray | None) -> list[np.ndarray | None]:
        """Each hand's next targets, or None if they stay as they are.

        Fingers that press with more than half their drive ease to that half. If the object, seen at `position`, slips
        meanwhile, they go back to the grip that held it.
        """
        settled = self._progress == (0 if self._slipped else 1)
        if now < self._due or (settled and now > self._due + _RELAX_S + _WATCH_S):
            return [None, None]
        if self._relaxed is None:
            error = self._full - measured
            excess = error - error.clip(-_HOLDING_ERROR_RAD, _HOLDING_ERROR_RAD)
            self._relaxed, self._due, self._updated = self._full - excess, now, now
        if position is not None:
            self._object = position if self._object is None else self._object
            self._slipped |= bool(np.linalg.norm(position - self._object) > _SLIP_M)
        step = (now - self._updated) / (-_RESTORE_S if self._slipped else _RELAX_S)
        self._progress, self._updated = min(1.0, max(0.0, self._progress + step)), now
        # Most of the way changes no force, since the motors are saturated, so the end is taken slowest.
        targets = self._full + (self._relaxed - self._full) * (1 - (1 - self._progress) ** 2)
        changed, self._targets = (targets != self._targets).any(-1), targets
        self._pressed = np.where(changed[:, None], measured, self._pressed)
        return [hand if moves else None for hand, moves in zip(targets, changed, strict=True)]
