"""Watches the command node's inputs for a reason to stop."""

import numpy as np

from bimanual.cell.config import Cell
from bimanual.cell.robots import JOINTS_TO_MOTORS, SIDES
from bimanual.control.drivers import TORQUE_PER_AMPERE, Joints, Pendant
from bimanual.control.messages import Directive, HandTemperatures, Stop
from bimanual.control.stops import PhysicalStops, wrist_overloads
from bimanual.control.stream import RATE_HZ
from bimanual.perception.fusion import CLOCK_SLACK_S, MAX_HOLD_S, Fused

LOST_S = 0.2
"""Without a consensus for this long, the object is lost."""
_MAX_SILENCE_S = 0.25
"""Of an arm's wrench or speed."""
_TEMPERATURE_AGE_S = 5.0
"""The hands' drivers report twice a second."""


class Watchdog:
    def __init__(self, cell: Cell) -> None:
        self._cell, self._safety = cell, cell.safety
        self.joints, self.pendants = Joints(cell), (Pendant(), Pendant())
        self.directive: Directive | None = None
        self.target_stamp = -np.inf
        self.rival = ""
        """Who else publishes commands or targets."""
        self._forces, self._force_stamps = np.zeros((2, 3)), np.full(2, -np.inf)
        self._fused: Fused | None = None
        self._seen_stamp = -np.inf
        self._hot: dict[str, tuple[float, float]] = {}
        """The hand motors that were last over their limit, each with the stamp and its temperature."""
        self._physical: PhysicalStops | None = None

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

    def on_temperatures(self, report: HandTemperatures) -> None:
        """One report may be of one hand only."""
        for motor, celsius in report.celsius.items():
            if celsius > self._safety.hand_temperature_c:
                self._hot[motor] = report.stamp, celsius
            else:
                self._hot.pop(motor, None)

    def on_command(self, motors: np.ndarray) -> None:
        if self._physical:
            self._physical.on_command(motors[None])

    def begin(self, now: float, motors: np.ndarray) -> None:
        """On arming."""
        self._physical = PhysicalStops(self._cell, now, motors[None], self._forces[None], RATE_HZ)

    def pressing(self) -> Stop | None:
        """A wrist force that is over the limit already. No reading is ever zeroed, since it may be a contact."""
        return next((stop for _, stop in wrist_overloads(self._safety.wrist_force_n, self._forces[None])), None)

    def object_position(self, now: float) -> np.ndarray | None:
        """Where the cameras agree that the object is, if they do."""
        seen = self._fused.consensus if self._fused and _fresh(now, self._fused.stamp, MAX_HOLD_S) else None
        return np.array(seen.state[:3]) if seen else None

    def evaluator_alive(self, now: float) -> bool:
        return self.directive is not None and _fresh(now, self.directive.stamp, self._safety.stale_evaluator_s)

    def unready(self, now: float) -> Stop | None:
        """What rules out being armed at all."""
        if fault := self.joints.fault(now) or self.joints.effort_fault():
            return fault
        for side, name in enumerate(SIDES):
            if fault := self.pendants[side].fault(name):
                return fault
            if not _fresh(now, self.pendants[side].speed_stamp, _MAX_SILENCE_S):
                return Stop(cause="stale joints", detail=f"the {name} arm's speed scaling is silent")
            if not _fresh(now, self._force_stamps[side], _MAX_SILENCE_S) or not np.isfinite(self._forces[side]).all():
                return Stop(cause="stale joints", detail=f"the {name} wrist's force sensor is silent or sends NaN")
        for motor, (stamp, celsius) in self._hot.items():
            if now - stamp < _TEMPERATURE_AGE_S:
                return Stop(cause="hand temperature", detail=f"the {motor} motor is at {celsius:.0f} °C; let it cool")
        if self.rival:
            return Stop(cause="second publisher", detail=self.rival)
        if not _fresh(now, self.target_stamp, self._safety.stale_policy_s):
            return Stop(cause="stale policy", detail="the policy node is silent, late, or on another clock")
        return None

    def fault(self, now: float, commanding: bool) -> Stop | None:
        """A reason to stop while armed. In a dry run nothing is `commanding`, and the arms need not follow."""
        if fault := self.unready(now) or self._physical_stop(now, commanding):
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

    def _physical_stop(self, now: float, commanding: bool) -> Stop | None:
        assert self._physical
        torques = np.array([arm.efforts for arm in self.joints.arms]) * TORQUE_PER_AMPERE
        stops = list(self._physical.overloads(now, self._forces[None], torques[None]))
        if commanding:
            stops += self._physical.tracking(now, (self.joints.positions @ JOINTS_TO_MOTORS)[None])
        return stops[0][1] if stops else None


def _fresh(now: float, stamp: float, max_age: float) -> bool:
    return -CLOCK_SLACK_S <= now - stamp <= max_age
