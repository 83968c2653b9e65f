"""One camera's pose estimator."""

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, JointState

from bimanual.cell.config import Cell
from bimanual.control.messages import BAD_POSE_OFFSET_M, Directive, Scene
from bimanual.nodes.convert import from_estimate, seconds, to_depth, to_intrinsics
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.perception.camera import Intrinsics
from bimanual.perception.fusion import Fused
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import Bundle


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options, name: str) -> None:
        self._name, self._tracker = name, Tracker(bundle.task.item, cell.cameras[name].pose)
        self.port = port = Port(f"estimator_{name}", cell, options.domain, options.lockstep)
        self._publish = port.publisher(JointState, port.topics.estimate(name))
        self._intrinsics: Intrinsics | None = None
        self._hint: np.ndarray | None = None
        self._scene: Scene | None = None
        self._previous: object = None
        port.listen(CameraInfo, port.topics.camera(name, "info"), self._on_info, foreign=True, latched=True, depth=1)
        while port.lockstep and not (self._intrinsics or port.interrupted):
            port.spin(0.1)
        port.receive(Fused, "fused", self._on_fused, primed=True, depth=1)
        if cell.simulated:
            port.receive(Directive, "directive", self._on_directive, primed=True, depth=1)
        port.listen(Image, port.topics.camera(name, "depth"), self._on_image, foreign=True, depth=1)

    def run(self) -> None:
        for _ in self.port.ticks(1.0):
            pass

    def _on_info(self, message: CameraInfo) -> None:
        intrinsics = to_intrinsics(message)
        if intrinsics != self._intrinsics:  # an equal one would have to compute its undistortion again
            self._intrinsics = intrinsics

    def _on_fused(self, fused: Fused) -> None:
        self._hint = np.array(fused.consensus.state) if fused.consensus else None

    def _on_directive(self, directive: Directive) -> None:
        if directive.scene != self._scene:
            self._scene, self._hint = directive.scene, None
            self._tracker.forget()

    def _on_image(self, message: Image) -> None:
        cell, camera = self.port.cell, self._intrinsics
        # A frozen camera repeats its last image under fresh stamps. A live one never does: it has noise.
        live = message.data != self._previous
        self._previous = message.data
        if not (live and camera and (message.width, message.height) == (camera.width, camera.height)):
            if self.port.lockstep:
                self._publish(from_estimate(0.0, None))
            return
        fit = self._tracker.track(camera.undistort(to_depth(message)), camera, self._hint)
        estimate = fit.at(max(0.0, seconds(message.header.stamp) - cell.timing.camera_delay_s))
        if self._scene and self._scene.strikes("bad-pose", self._name, list(cell.cameras)):
            estimate.state[0] += BAD_POSE_OFFSET_M
        self._publish(from_estimate(estimate.stamp, estimate))
