"""The graph's logic around a simulated cell, in one process and without ROS. Its cameras see the true state."""

import numpy as np
from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.control.autopilot import Autopilot, TrialFusion
from bimanual.control.commander import Commander
from bimanual.control.drivers import HAND_GROUPS, TORQUE_PER_AMPERE, hand_joint_names, hand_joint_targets
from bimanual.control.messages import Directive, Stop
from bimanual.control.stream import samples_per_period
from bimanual.perception.fusion import Estimate
from bimanual.policies.bundle import Bundle
from bimanual.sim_bridge.cell import SimulatedCell


class LocalGraph:
    """An evaluator's `Session` drives it as it drives a graph in lockstep."""

    def __init__(self, cell: Cell, bundle: Bundle) -> None:
        pilot = bundle.pilot(cell)
        self._cell, self._samples = cell, samples_per_period(bundle.control.period)
        self._step_s = bundle.control.period / self._samples
        self.world = SimulatedCell(cell, bundle.task, self._step_s, self._samples)
        self.commander = Commander(cell, bundle.control)
        self.commander.watchdog.pendants = self.world.pendants[0], self.world.pendants[1]
        self._fusion, self._autopilot = TrialFusion(cell, pilot), Autopilot(cell, pilot, bundle.network())
        self.now = 1.0

    def exchange(self, directive: Directive) -> list[BaseModel]:
        """One control period."""
        now, commander, watchdog = self.now, self.commander, self.commander.watchdog
        self.world.direct(directive)
        self._read_drivers()
        truth = self.world.truth(now)
        estimate = Estimate(stamp=now, state=truth.state, confidence=1, hinge_confidence=1)
        fused = self._fusion.step(now, dict.fromkeys(self._cell.cameras, estimate), directive)
        step = self._autopilot.step(now, watchdog.joints.positions, fused, directive)
        watchdog.directive = directive
        watchdog.on_fused(fused)
        commander.on_target(now, now, None if step.target is None else np.reshape(step.target, (2, -1)))
        commander.watch(now)
        self._command()
        status = commander.status(now)
        self.world.advance(now, self._samples)
        self.now += self._samples * self._step_s
        return [truth, fused, step, status]

    def call(self, service: str) -> None:
        if service == "arm":
            self.commander.arm(self.now)
        elif service == "stop":
            self.commander.stop(self.now, Stop(cause="stop requested"))
        else:
            {"disarm": self.commander.disarm, "clear": self.commander.clear}[service]()

    def _read_drivers(self) -> None:
        now, watchdog, physics = self.now, self.commander.watchdog, self.world.physics
        for side, (joints, efforts) in enumerate(zip(physics.joints[0], physics.joint_efforts[0], strict=True)):
            arm, hand = watchdog.joints.arms[side], watchdog.joints.hands[side]
            arm.update(now, now, arm.names, joints[:6], efforts[:6] / TORQUE_PER_AMPERE)
            hand.update(now, now, hand.names, joints[6:], efforts[6:])
            watchdog.on_force(now, side, tuple(self.world.wrist_force(side)))
            watchdog.pendants[side].speed_stamp = now

    def _command(self) -> None:
        step_s = self._step_s
        samples = [self.commander.sample(self.now + (index + 1) * step_s, step_s) for index in range(self._samples)]
        for side, standby in enumerate(self.commander.standby(self.now)):
            motors = np.reshape([each for sample in samples if (each := sample[side]) is not None], (-1, 26))
            self.world.command_arm(side, (motors[:, :6].ravel() if standby.arm is None else standby.arm).tolist())
            joints = hand_joint_targets(motors if standby.hand is None else np.pad(standby.hand, (6, 0))[None])
            for group, span in HAND_GROUPS.items():
                self.world.command_hand(side, group, hand_joint_names(self._cell, side)[span], list(joints[:, span]))
