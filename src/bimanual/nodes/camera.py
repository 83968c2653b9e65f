"""One simulated depth camera, on the topics of Orbbec's driver."""

from collections import deque

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from bimanual.cell.config import Cell
from bimanual.control.messages import Scene, Truth
from bimanual.nodes.convert import from_depth, from_intrinsics, optical_frame, to_stamp
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.policies.bundle import Bundle
from bimanual.sim_bridge.depth import DepthCamera

_SLACK_S = 0.004


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options, name: str) -> None:
        self._name, self._frame = name, optical_frame(cell, name)
        self._camera = DepthCamera(cell.as_built, bundle.task.item, name)
        self._camera.render(np.pad(cell.home, ((0, 0), (0, 24))), bundle.task.item.rest)  # compiles the ray caster
        self.port = port = Port(f"camera_{name}", cell, options.domain, options.lockstep)
        self._publish_image = port.publisher(Image, port.topics.camera(name, "depth"), depth=2)
        self._publish_info = port.publisher(CameraInfo, port.topics.camera(name, "info"), latched=True)
        self._info = from_intrinsics(self._frame, self._camera.intrinsics)
        self._publish_info(self._info)
        self._scene: Scene | None = None
        self._due = 0.0
        self._exposed: deque[tuple[float, np.ndarray]] = deque()
        port.receive(Truth, "truth", self._on_truth, depth=1)

    def run(self) -> None:
        for now in self.port.ticks(0.004 if self.port.cell.timing.camera_delay_s else 1.0):
            self._deliver(now)

    def _on_truth(self, truth: Truth) -> None:
        cell, scene = self.port.cell, truth.scene
        if scene and scene != self._scene:
            self._scene, self._due = scene, truth.stamp
            self._camera.reseed(scene.seed, scene.trial)
        lost = scene and scene.strikes("camera-loss", self._name, list(cell.cameras))
        if not lost and (truth.stamp >= self._due - _SLACK_S or not self.port.lockstep):
            self._due = max(self._due + 1 / cell.timing.camera_rate_hz, truth.stamp)
            image = self._camera.render(np.reshape(truth.joints, (2, -1)), np.array(truth.state))
            self._exposed.append((truth.stamp + cell.timing.camera_delay_s, image))
        if self.port.lockstep:
            self.port.set_time(truth.stamp)
        else:
            self._deliver(self.port.now)

    def _deliver(self, now: float) -> None:
        """An image comes the cell's camera delay after its exposure, stamped with that later time."""
        if self._exposed and self._exposed[0][0] <= now + _SLACK_S:
            stamp, image = self._exposed.popleft()
            self._publish_image(from_depth(stamp, self._frame, image))
            if not self.port.lockstep:
                self._info.header.stamp = to_stamp(stamp)
                self._publish_info(self._info)
        elif self.port.lockstep:
            self._publish_image(Image())
