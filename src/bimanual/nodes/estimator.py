"""One camera's pose estimator."""

from collections import deque
from collections.abc import Callable, Iterator
from math import floor

import numpy as np
from pydantic import BaseModel
from std_msgs.msg import String

from bimanual.cell.config import Cell
from bimanual.control.messages import BAD_POSE_OFFSET_M, Directive, Scene, Step
from bimanual.nodes.estimates import estimate_output
from bimanual.nodes.graph import Options
from bimanual.nodes.images import FaultLog, Images, Shot
from bimanual.nodes.port import Port, Value
from bimanual.perception.foundationpose import FoundationPose
from bimanual.perception.fusion import MAX_AGE_S, MIN_CONFIDENCE, Estimate, Sighting
from bimanual.perception.surroundings import JointHistory
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import Bundle


class _Hint(BaseModel):
    """The part of a `Fused` that is needed here."""

    stamp: float
    consensus: Sighting | None = None


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options, name: str) -> None:
        self._name, self._rate_hz = name, cell.estimator.pose_rate_hz(cell.timing.camera_rate_hz)
        self._tracker = (FoundationPose if cell.estimator.needs_colour else Tracker)(cell, bundle.task.item, name)
        self.port = port = Port(f"estimator_{name}", cell, options.domain, options.lockstep)
        self._publish = estimate_output(port, name)
        self._hint, self._joints, self._slot = _Hint(stamp=0.0), JointHistory(), 0
        self._scene: Scene | None = None
        self._placed_at = -1.0
        """A simulated cell's images and poses from before this show the last trial's object."""
        self._hints, self._steps = self._inbox(_Hint, "fused"), self._inbox(Step, "step")
        self._directives = self._inbox(Directive, "directive") if cell.simulated else lambda: iter(())
        self._units = FaultLog(port, name)
        self._images = Images(port, name, self._on_shot)

    def run(self) -> None:
        for _ in self.port.ticks(1.0):
            pass

    def _inbox(self, kind: type[Value], name: str) -> Callable[[], Iterator[Value]]:
        """Newest first. It is read when an image comes, since waking for each message costs as much as tracking."""
        if not self.port.lockstep:
            take = self.port.mailbox(String, self.port.topics.own(name))
            return lambda: (kind.model_validate_json(text.data) for text in take())
        waiting: deque[Value] = deque(maxlen=4)
        self.port.receive(kind, name, waiting.append, primed=True, depth=1)
        return lambda: iter([waiting.pop() for _ in range(len(waiting))])

    def _on_shot(self, shot: Shot | None) -> None:
        estimate = self._estimate(shot) if shot else None
        if estimate or self.port.lockstep:
            self._publish(estimate)

    def _estimate(self, shot: Shot) -> Estimate | None:
        cell = self.port.cell
        # Slots of the clock, so that synchronised cameras skip the same frames.
        slot, exposed = floor(shot.stamp * self._rate_hz + 0.1), max(0.0, shot.stamp - cell.timing.camera_delay_s)
        if slot == self._slot and self._rate_hz < cell.timing.camera_rate_hz:
            return None
        self._catch_up()
        if exposed <= self._placed_at:
            return None
        self._slot, seen = slot, self._hint.consensus
        timely = seen and seen.stamp > self._placed_at and shot.stamp - self._hint.stamp < MAX_AGE_S
        hint, joints = np.array(seen.state) if seen and timely else None, self._joints.at(exposed)
        estimate = self._tracker.track(shot.depth(), shot.camera, hint, joints, *shot.colour()).at(exposed)
        lost = estimate.confidence < MIN_CONFIDENCE
        self._units.note(shot.unit_fault(cell.cameras[self._name].pose) if lost else None)
        if self._scene and self._scene.strikes("bad-pose", self._name, list(cell.cameras)):
            estimate.state[0] += BAD_POSE_OFFSET_M
        return estimate

    def _catch_up(self) -> None:
        self._hint = next(self._hints(), self._hint)
        for step in list(self._steps())[::-1]:
            if step.joints:
                self._joints.add(step.stamp, np.array(step.joints))
        if (directive := next(self._directives(), None)) and directive.scene and directive.scene != self._scene:
            self._scene, self._placed_at = directive.scene, directive.stamp + 1e-3
            self._tracker.forget()
