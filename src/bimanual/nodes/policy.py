"""Builds the student's observation from topics, runs it, and publishes motor targets."""

from sensor_msgs.msg import JointState

from bimanual.cell.config import Cell
from bimanual.control.autopilot import Autopilot
from bimanual.control.drivers import Joints
from bimanual.control.messages import Directive, Identity
from bimanual.nodes.convert import from_target
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.nodes.robots import joint_input
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle

_PRIORITY = 70


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._autopilot, self._period = Autopilot(cell, bundle.pilot(cell), bundle.network()), bundle.control.period
        self.port = port = Port("policy", cell, options.domain, options.lockstep, _PRIORITY)
        self._publish_target, self._send_step = (
            port.publisher(JointState, port.topics.own("target")),
            port.sender("step"),
        )
        self._directive: Directive | None = None
        self._fused: Fused | None = None
        self._joints = Joints(cell)
        port.follow_clock()
        self._update_joints = joint_input(port, self._joints)
        port.receive(Directive, "directive", lambda directive: setattr(self, "_directive", directive), primed=True)
        port.receive(Fused, "fused", lambda fused: setattr(self, "_fused", fused))
        identity = Identity(
            policy=options.policy,
            task=options.task,
            policy_digest=bundle.digest,
            cell=options.cell,
            cell_digest=cell.digest,
        )
        port.sender("identity", latched=True)(identity)

    def run(self) -> None:
        for now in self.port.ticks(self._period):
            self._update_joints(now)
            joints = None if self._joints.fault(now) else self._joints.positions
            step = self._autopilot.step(now, joints, self._fused, self._directive)
            self._publish_target(from_target(now, step.target))
            self._send_step(step)
