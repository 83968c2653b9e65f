"""The only path to the motors: idle, armed, running or stopped."""

from typing import Literal, NamedTuple

import numpy as np

from bimanual.arrays import clip, join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.dynamics import ArmDynamics
from bimanual.cell.robots import JOINTS_TO_MOTORS, MOTOR_LIMITS, SIDES
from bimanual.control.grip import Grip
from bimanual.control.messages import Status, Stop
from bimanual.control.stream import Stream
from bimanual.control.watchdog import Watchdog
from bimanual.files import RefusedError
from bimanual.policies.action import Control
from bimanual.policies.motion import MotionFilter

_MAX_LEAP_RAD = 0.6
"""No sound target is this far from where an arm is."""


class Standby(NamedTuple):
    """What one side must be sent outside the stream."""

    arm: np.ndarray | None = None
    """Six joint positions."""
    hand: np.ndarray | None = None
    """Twenty motor positions."""


class Commander:
    """Once the arms have braked to idle or stopped, the drivers hold their last targets. Only `standby` sends then."""

    def __init__(self, cell: Cell, control: Control, dry_run: bool = False) -> None:
        self.watchdog = Watchdog(cell)
        self.state: Literal["idle", "armed", "running", "stopped"] = "idle"
        self._cell, self._dry_run = cell, dry_run
        self._filter, self._guard = MotionFilter(control.limits, control.period), CollisionModel(cell)
        self._dynamics = ArmDynamics(cell)
        self._stream: Stream | None = None
        self._stop: Stop | None = None
        self._stops = 0
        self._sampled: float | None = None
        self._halted = [False, False]
        self._commanded = False
        """Whether the drivers hold a target of ours."""
        self._grip: Grip | None = None

    @property
    def active(self) -> bool:
        return self.state in ("armed", "running")

    @property
    def streaming(self) -> bool:
        return self._stream is not None

    def arm(self, now: float) -> None:
        watchdog = self.watchdog
        if self.active:
            return
        if self._stop:
            raise RefusedError(f"stopped ({self._stop}). Remove the cause, then run `bimanual clear`.")
        if self._stream:
            raise RefusedError("the arms are still braking. Try again.")
        if fault := watchdog.unready(now):
            raise RefusedError(f"{fault}. Run `bimanual doctor`.")
        if fault := watchdog.pressing():
            raise RefusedError(
                f"{fault}. Jog the hand clear with the teach pendant. If it touches nothing, check the payload and "
                "call the driver's zero_ftsensor."
            )
        if not watchdog.evaluator_alive(now):
            watchdog.directive = None
        elif watchdog.directive and watchdog.directive.phase != "wait":
            raise RefusedError("a move is still being asked for. Wait for the evaluator to end it.")
        motors = self._starting_point()
        if (np.abs(motors[:, :6]) > MOTOR_LIMITS[1, :6]).any():
            raise RefusedError("an arm joint is past its limit. Jog it back with the teach pendant.")
        if names := self._guard.nearest(motors)[1]:
            raise RefusedError(f"{names} are too close. Jog them apart with the teach pendant.")
        watchdog.begin(now, motors)
        self._stream = Stream(self._filter, self._guard, self._dynamics, motors)
        self._sampled, self._halted = None, [False, False]
        self.state, self._commanded = "armed", not self._dry_run

    def disarm(self) -> None:
        if self.active and self._stream:
            self._stream.brake()
            self.state = "idle"

    def stop(self, now: float, stop: Stop) -> None:
        """The first cause is the one that is kept."""
        if self.state != "stopped":
            self.disarm()
            self.state, self._stop, self._stops = "stopped", stop.model_copy(update={"stamp": now}), self._stops + 1

    def clear(self) -> None:
        """Back to idle. Motion needs a new arming."""
        if self.state == "stopped":
            self.state, self._stop = "idle", None

    def on_target(self, now: float, stamp: float, target: np.ndarray | None) -> None:
        """The policy node sends no `target` while it has nothing to do."""
        if stamp <= self.watchdog.target_stamp <= now:
            return
        self.watchdog.target_stamp = stamp
        self._notice_stall(now)
        if not (self.active and self._stream):
            return
        directive = self.watchdog.directive
        if target is None or directive is None or directive.phase == "wait":
            if self.state == "running":
                self._stream.brake()
            self.state = "armed"
        elif not np.isfinite(target).all():
            self.stop(now, Stop(cause="NaN", detail="in the policy's target"))
        elif (leap := np.abs(target - self._stream.position)[:, :6].max()) > _MAX_LEAP_RAD:
            self.stop(now, Stop(cause="tracking error", detail=f"a target is {leap:.2f} rad from the arm"))
        elif names := self._stream.follow(target, self._cell.speed * self.watchdog.slider):
            self.stop(now, Stop(cause="collision ahead", detail=names))
        else:
            self.state = "running"

    def watch(self, now: float) -> None:
        self._notice_stall(now)
        if self.active and (fault := self.watchdog.fault(now, commanding=not self._dry_run)):
            self.stop(now, fault)

    def _notice_stall(self, now: float) -> None:
        if self._stream and self._sampled and abs(now - self._sampled) > self._cell.safety.stall_s:
            # The arms halted at the last command. Carrying on, even to brake, would jolt them.
            self.stop(now, Stop(cause="stalled", detail=f"nothing was sent for {(now - self._sampled) * 1000:.0f} ms"))
            self._end_stream(now)

    def sample(self, now: float, step: float) -> list[np.ndarray | None]:
        """The next command for each side, or None for a side that must be sent nothing."""
        self._notice_stall(now)
        if not self._stream:
            return [None, None]
        motors, self._sampled = self._stream.sample(step), now
        self.watchdog.on_command(motors)
        for side, name in enumerate(SIDES):
            # A paused arm has stopped by itself, and would rush to any target that it found on resuming.
            if not self._halted[side] and (fault := self.watchdog.pendants[side].fault(name)):
                self._halted[side] = True
                self.stop(now, fault)
        if not self.active and not self._stream.moving:
            self._end_stream(now)
        return [None if self._dry_run or halted else side for side, halted in zip(motors, self._halted, strict=True)]

    def standby(self, now: float) -> list[Standby]:
        """For each side, what keeps the targets that its drivers hold from doing harm. Call it at the hands' rate.

        A paused arm's controller keeps its last target, and the arm would rush there on resuming. So while it is
        paused, that target is replaced by where the arm is, however it is jogged. A grip is relaxed after a while.
        """
        watchdog = self.watchdog
        paused = [pendant.fault(name) is not None for pendant, name in zip(watchdog.pendants, SIDES, strict=True)]
        if not self._commanded or watchdog.rival or (self._stream and not any(paused)):
            return [Standby(), Standby()]
        arms = [
            reader.positions.copy() if halted and not reader.fault(now, self._cell.safety.stale_joints_s) else None
            for reader, halted in zip(watchdog.joints.arms, paused, strict=True)
        ]
        hands: list[np.ndarray | None] = [None, None]
        if self._grip and not self._stream and not watchdog.joints.hand_fault(now):
            hands = self._grip.relax(now, self._measured()[:, 6:], watchdog.object_position(now))
        return list(map(Standby, arms, hands))

    def status(self, now: float) -> Status:
        known = self._stream or not self.watchdog.joints.fault(now)
        motors = self._stream.position if self._stream else self._starting_point()
        return Status(
            stamp=now,
            state=self.state,
            directive_stamp=self.watchdog.directive.stamp if self.watchdog.directive else None,
            stop=self._stop,
            stops=self._stops,
            slider=self.watchdog.slider,
            motors=motors.ravel().tolist() if known else None,
            moving=bool(self._stream and self._stream.moving),
            dry_run=self._dry_run,
        )

    def _measured(self) -> np.ndarray:
        motors = self.watchdog.joints.positions @ JOINTS_TO_MOTORS
        return join(motors[:, :6], clip(motors[:, 6:], *MOTOR_LIMITS[:, 6:]))

    def _starting_point(self) -> np.ndarray:
        """The measured pose. Fingers that still press as they were left keep their targets, or they would let go."""
        motors = self._measured()
        if self._grip:
            motors[:, 6:] = self._grip.starting_point(motors[:, 6:])
        return motors

    def _end_stream(self, now: float) -> None:
        if self._stream and not self._dry_run:
            self._grip = Grip(now, self._stream.position[:, 6:], self._measured()[:, 6:])
        self._stream = None
