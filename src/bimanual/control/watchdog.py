"""Watches the command node's inputs for a reason to stop."""

import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.robots import ARM_JOINTS, SIDES
from bimanual.control.drivers import TORQUE_PER_AMPERE, Joints, Pendant
from bimanual.control.messages import Directive, Stop
from bimanual.control.stream import RATE_HZ
from bimanual.perception.fusion import CLOCK_SLACK_S, MAX_HOLD_S, Fused

LOST_S = 0.2
"""Without a consensus for this long, the object is lost."""
_TRAIL_S = 0.2
"""How far an arm may trail its commands, beyond the cell's arm delay."""
_MAX_SILENCE_S = 0.25
"""Of an arm's wrench or speed."""
_UNMOVED_RAD = 1e-3
_EFFORT_SPIKE_S = 0.04
"""A servo answers one late command with a spike of effort. An obstacle lasts longer."""


class Watchdog:
    def __init__(self, cell: Cell) -> None:
        self._safety = cell.safety
        self.joints, self.pendants = Joints(cell), (Pendant(), Pendant())
        self.directive: Directive | None = None
        self.target_stamp = -np.inf
        self.rival = ""
        """Who else publishes commands or targets."""
        self._forces, self._tare, self._force_stamps = np.zeros((2, 3)), np.zeros((2, 3)), np.full(2, -np.inf)
        self._fused: Fused | None = None
        self._seen_stamp = -np.inf
        self._trail = np.zeros((round((_TRAIL_S + cell.timing.arm_delay_s) * RATE_HZ), 2, 6))
        self._sent, self._armed_at = 0, np.zeros((2, 6))
        self._effort_fine = np.zeros((2, 6))

    @property
    def slider(self) -> float:
        """The lower of the two speed sliders, from 0 to 1."""
        return min(1.0, *(max(0.0, (pendant.speed_percent or 0.0) / 100) for pendant in self.pendants))

    def on_force(self, now: float, side: int, force: tuple[float, float, float]) -> None:
        self._forces[side], self._force_stamps[side] = force, now

    def on_fused(self, fused: Fused) -> None:
        self._fused = fused
        if fused.consensus:
            self._seen_stamp = fused.stamp

    def on_command(self, motors: np.ndarray) -> None:
        self._trail[self._sent % len(self._trail)] = motors[:, :6]
        self._sent += 1

    def begin(self, now: float, motors: np.ndarray) -> None:
        """On arming. A wrist's force sensor drifts, so it is zeroed here."""
        self._trail[:], self._tare[:], self._effort_fine[:] = motors[:, :6], self._forces, now
        self._armed_at[:] = motors[:, :6]

    def evaluator_alive(self, now: float) -> bool:
        return self.directive is not None and _fresh(now, self.directive.stamp, self._safety.stale_evaluator_s)

    def unready(self, now: float) -> Stop | None:
        """What rules out being armed at all."""
        if fault := self.joints.fault(now):
            return fault
        for side, name in enumerate(SIDES):
            if fault := self.pendants[side].fault(name):
                return fault
            if not _fresh(now, self.pendants[side].speed_stamp, _MAX_SILENCE_S):
                return Stop(cause="stale joints", detail=f"the {name} arm's speed scaling is silent")
            if not _fresh(now, self._force_stamps[side], _MAX_SILENCE_S) or not np.isfinite(self._forces[side]).all():
                return Stop(cause="stale joints", detail=f"the {name} wrist's force sensor is silent or sends NaN")
        if self.rival:
            return Stop(cause="second publisher", detail=self.rival)
        if not _fresh(now, self.target_stamp, self._safety.stale_policy_s):
            return Stop(cause="stale policy", detail="the policy node is silent, late, or on another clock")
        return None

    def fault(self, now: float, commanding: bool) -> Stop | None:
        """A reason to stop while armed. In a dry run nothing is `commanding`, and the arms need not follow."""
        if fault := self.unready(now) or self._overload(now) or (commanding and self._tracking()):
            return fault
        if self.directive and not self.evaluator_alive(now):
            return Stop(cause="dead evaluator", detail="its heartbeat has stopped")
        if self.directive and self.directive.phase == "run":
            fused = self._fused
            if fused is None or not _fresh(now, fused.stamp, MAX_HOLD_S) or set(fused.verdicts.values()) == {"stale"}:
                return Stop(cause="stale poses", detail="no fresh pose is arriving")
            if fused.stamp - self._seen_stamp > LOST_S:
                return Stop(cause="lost object", detail="no two cameras agree on where it is")
            if fused.pose is None:
                return Stop(cause="lost object", detail="it is too far from its goal to act on")
        return None

    def _overload(self, now: float) -> Stop | None:
        for side, name in enumerate(SIDES):
            force = np.linalg.norm(self._forces[side] - self._tare[side])
            if force > self._safety.wrist_force_n:
                return Stop(cause="wrist force", detail=f"{force:.0f} N at the {name} wrist")
        over = np.abs([arm.efforts for arm in self.joints.arms]) * TORQUE_PER_AMPERE > self._safety.joint_effort
        self._effort_fine[~over] = now
        if now - self._effort_fine.min() <= _EFFORT_SPIKE_S:
            return None
        side, joint = divmod(int(self._effort_fine.argmin()), 6)
        amperes = abs(self.joints.arms[side].efforts[joint])
        return Stop(cause="joint effort", detail=f"the {SIDES[side]} {ARM_JOINTS[joint]} draws {amperes:.1f} A")

    def _tracking(self) -> Stop | None:
        """An arm lags by an amount that is not known exactly, but it should be somewhere it was lately sent."""
        measured = self.joints.positions[:, :6]
        off = np.maximum(self._trail.min(0) - measured, measured - self._trail.max(0))
        if off.max() <= self._safety.tracking_error_rad:
            return None
        side, joint = divmod(int(off.argmax()), 6)
        detail = f"the {SIDES[side]} {ARM_JOINTS[joint]} is {off.max():.3f} rad off"
        if np.abs(measured - self._armed_at)[side].max() < _UNMOVED_RAD:
            detail += ", and the arm has not moved at all. Is its forward_position_controller active?"
        return Stop(cause="tracking error", detail=detail)


def _fresh(now: float, stamp: float, max_age: float) -> bool:
    return -CLOCK_SLACK_S <= now - stamp <= max_age
