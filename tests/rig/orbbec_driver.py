"""Feeds an estimator node as Orbbec's ROS driver would: `python -m tests.rig.orbbec_driver DOMAIN CELL...`.

Its topics are reliable and volatile, each image comes with its `camera_info`, and `plumb_bob` has eight coefficients.
Unregistered depth is distorted. Registered depth is not, while its colour is, and comes a frame late.
For each cell it prints the errors of the first estimates that are sure.
"""

import json
import sys
import time
from array import array
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from bimanual import geometry
from bimanual.cell.config import load_cell
from bimanual.nodes import convert, graph
from bimanual.nodes.estimates import EstimateInput
from bimanual.nodes.port import Port
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks import metric
from bimanual.tasks.task import load_task
from tests.rig.coloured import painted

NAME, LENS = "front_left", replace(FEMTO_BOLT, distortion=(1.5, 0.2, 0.002, -0.001, 0.0, 0.3, 0.1, 0.0))


def distorted(image):
    k, grid = np.array([[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]]), np.mgrid[:320, :288].T.astype("f4")
    sources = cv2.undistortPoints(grid.reshape(-1, 1, 2), k, np.array(LENS.distortion), P=k)
    return cv2.remap(image, sources.reshape(grid.shape), None, cv2.INTER_NEAREST)


def drive(path, domain):
    cell, item = load_cell(Path(path)), load_task("box").item
    state, errors, late = np.append(geometry.pose_of((0.02, -0.01, 0), (0, 0, 0.3)), 0.0), [], None
    camera, registered = DepthCamera(cell, item, NAME), cell.estimator.needs_colour
    nodes = graph.declare(cell, graph.Options(policy="box", cell=path, domain=domain))

    def send(kind, image, lens):
        info = convert.from_intrinsics(NAME, LENS)
        info.d = list(lens.distortion or [0.0] * 8)
        publish["info" if kind == "depth" else "color_info"](info)
        publish[kind](image)

    def hear(estimate):
        if estimate.confidence > 0.8 and estimate.spread:
            errors.append(metric.errors(np.array(estimate.state), state).tolist())

    with graph.Running([each for each in nodes if each.name == f"estimator_{NAME}"]) as running:
        port, deadline = Port("driver", cell, domain), time.time() + 150
        kinds = {"depth": Image, "info": CameraInfo, "color": Image, "color_info": CameraInfo}
        publish = {name: port.publisher(kind, port.topics.camera(NAME, name), depth=10) for name, kind in kinds.items()}
        EstimateInput(port, NAME, hear)
        for now in port.ticks(0.1, lambda: len(errors) >= 4 or time.time() > deadline or running.ended()):
            if not port.node.count_subscribers(port.topics.camera(NAME, "depth")):
                continue
            depth = camera.render(np.pad(cell.home, ((0, 0), (0, 24))), state)
            message = convert.from_depth(now, NAME, depth if registered else distorted(depth))
            send("depth", message, FEMTO_BOLT if registered else LENS)
            if late:
                send("color", late, LENS)
            if registered:
                rgb = distorted(painted(item, state, convert.to_depth(message), FEMTO_BOLT, cell.cameras[NAME].pose))
                late = Image(header=message.header, height=288, width=320, encoding="rgb8", step=960)
                late.data = array("B", rgb.tobytes())
        port.close()
    return errors


print(json.dumps([drive(path, int(sys.argv[1])) for path in sys.argv[2:]]))
