"""The stops that physics can cause. The command node applies them to its cell, and `score` to a batch of worlds."""

from collections.abc import Iterator

import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.robots import ARM_JOINTS, HAND_MOTORS, JOINTS_TO_MOTORS, SERVOS, SIDES
from bimanual.control.messages import Stop

FULL_DRIVE_RAD = np.array([link.effort / link.stiffness for link in SERVOS[6:]])
"""The error at which each hand motor's position controller gives all that it has."""
_JOINTS_DRIVEN = JOINTS_TO_MOTORS.sum(0)[6:]
_HAND_CONTROLLERS = {"wrist": slice(0, 2), "finger": slice(2, None)}
_TRAIL_S = 0.2
"""How far a motor may trail its commands, beyond the cell's arm delay."""
_EFFORT_SPIKE_S = 0.04
"""A servo answers one late command with a spike of effort. An obstacle lasts longer."""
_HAND_LAG_S = 0.5
"""A finger that is caught for a moment is no fault."""
_ARM_UNMOVED_RAD, _HAND_UNMOVED_RAD, _HAND_ASKED_RAD = 1e-3, 0.01, 0.25

Stops = Iterator[tuple[int, Stop]]
"""Each with the index of its world."""


class _Persistence:
    """How long each of several conditions has held without a break."""

    def __init__(self, now: float) -> None:
        self._clear_at: np.ndarray | float = now

    def update(self, now: float, holds: np.ndarray) -> np.ndarray:
        self._clear_at = np.where(holds, self._clear_at, now)
        return now - self._clear_at


class PhysicalStops:
    """Watches the robots from one arming on. Every array has a first axis of worlds, then one of the two sides."""

    def __init__(self, cell: Cell, now: float, motors: np.ndarray, forces: np.ndarray, command_rate_hz: float) -> None:
        """`motors` is the first command, and `forces` is what the wrists' sensors read then."""
        self._safety = cell.safety
        length = round((_TRAIL_S + cell.timing.arm_delay_s) * command_rate_hz) + 1
        self._trail, self._sent = np.repeat(motors[None], length, axis=0), 0
        self._first_command, self._first_forces = motors.copy(), forces.copy()
        self._first_measured: np.ndarray | None = None
        self._travel = np.zeros_like(motors)
        """The furthest that each motor has been from where it was first measured."""
        self._overloaded, self._astray, self._ignoring, self._saturated = (_Persistence(now) for _ in range(4))

    def on_command(self, motors: np.ndarray) -> None:
        self._trail[self._sent % len(self._trail)] = motors
        self._sent += 1

    def overloads(self, now: float, forces: np.ndarray, torques: np.ndarray) -> Stops:
        """From the wrists' force readings in newtons and the arm joints' torques in newton metres."""
        # A sensor's offset can hide a force that opposes it, so the change since arming counts as well as the reading.
        yield from wrist_overloads(self._safety.wrist_force_n, forces)
        yield from wrist_overloads(self._safety.wrist_force_n, forces - self._first_forces)
        lasted = self._overloaded.update(now, np.abs(torques) > self._safety.joint_effort)
        for world, side, joint in _worst(lasted, _EFFORT_SPIKE_S):
            detail = f"the {SIDES[side]} {ARM_JOINTS[joint]} gives {abs(torques[world, side, joint]):.0f} N m"
            yield world, Stop(cause="joint effort", detail=detail)

    def tracking(self, now: float, measured: np.ndarray) -> Stops:
        """A motor lags by an amount that is not known exactly, but it should be somewhere that it was lately sent."""
        if self._first_measured is None:
            self._first_measured = measured.copy()
        self._travel = np.maximum(self._travel, np.abs(measured - self._first_measured))
        off = np.maximum(self._trail.min(0) - measured, measured - self._trail.max(0))
        for world, side, joint in _worst(off[..., :6], self._safety.tracking_error_rad):
            detail = f"the {SIDES[side]} {ARM_JOINTS[joint]} is {off[world, side, joint]:.3f} rad off"
            if self._travel[world, side, :6].max() < _ARM_UNMOVED_RAD:
                detail += ", and the arm has not moved at all. Is its forward_position_controller active?"
            yield world, Stop(cause="tracking error", detail=detail)
        yield from self._hands(now, off[..., 6:])

    def _hands(self, now: float, off: np.ndarray) -> Stops:
        # A grasp holds fingers back from their commands, but never keeps all of a controller's motors from setting out.
        asked, travel = np.abs(self._trail[(self._sent - 1) % len(self._trail)] - self._first_command), self._travel
        ignoring = [
            (asked[..., 6:][..., span].max(-1) > _HAND_ASKED_RAD)
            & (travel[..., 6:][..., span].max(-1) < _HAND_UNMOVED_RAD)
            for span in _HAND_CONTROLLERS.values()
        ]
        for world, side, group in _worst(self._ignoring.update(now, np.stack(ignoring, axis=-1)), _HAND_LAG_S):
            name = list(_HAND_CONTROLLERS)[group]
            detail = f"the {SIDES[side]} hand ignores its {name} commands. Is that controller active, on its topic?"
            yield world, Stop(cause="tracking error", detail=detail)
        astray = off > self._safety.hand_tracking_error_rad * _JOINTS_DRIVEN
        for world, side, motor in _worst(self._astray.update(now, astray), _HAND_LAG_S):
            detail = f"the {SIDES[side]} hand's {HAND_MOTORS[motor]} is {off[world, side, motor]:.2f} rad off"
            yield world, Stop(cause="tracking error", detail=detail)
        limit_s = self._safety.hand_full_drive_s
        for world, side, motor in _worst(self._saturated.update(now, off >= FULL_DRIVE_RAD), limit_s):
            detail = f"the {SIDES[side]} hand's {HAND_MOTORS[motor]} has been at full drive for {limit_s:g} s"
            yield world, Stop(cause="hand effort", detail=detail)


def wrist_overloads(limit_n: float, forces: np.ndarray) -> Stops:
    """Where (worlds, 2, 3) forces are over the limit."""
    sizes = np.linalg.norm(forces, axis=-1, keepdims=True)
    for world, side, _ in _worst(sizes, limit_n):
        yield world, Stop(cause="wrist force", detail=f"{sizes[world, side, 0]:.0f} N at the {SIDES[side]} wrist")


def _worst(values: np.ndarray, limit: float) -> Iterator[tuple[int, int, int]]:
    """The index of the largest of (worlds, 2, n) values, in each world that has one over the limit."""
    for world in np.flatnonzero(values.max((1, 2)) > limit):
        side, index = divmod(int(values[world].argmax()), int(values.shape[2]))
        yield int(world), side, index
