"""The Femto Bolt node on fake devices that see a board, and the arm that carries it.

`python -m tests.rig.board_cell CELL TRUTH SIDE`. TRUTH is the cell as it really is. SIDE is 0, 1, or `hand`.
"""

import sys
import threading
import time
from functools import cache
from pathlib import Path

import numpy as np
from sensor_msgs.msg import JointState

from bimanual import geometry
from bimanual.calibration.board import Board
from bimanual.calibration.simulated import DEPTH_FROM_COLOUR, Renderer, SimulatedFeed
from bimanual.cell.config import load_cell
from bimanual.control.drivers import arm_joint_names
from bimanual.nodes import femto
from bimanual.nodes.__main__ import main
from bimanual.nodes.convert import named_values
from bimanual.nodes.graph import Options
from tests.rig.fake_orbbec import Bus, jpeg, through_lens

BOARD, PLACE_S, BEGAN = Board(square_mm=50), 0.8, time.time()
TRUTH, SIDE = load_cell(Path(sys.argv[2])), None if sys.argv[3] == "hand" else int(sys.argv[3])
FEED, RENDERER = SimulatedFeed(TRUTH, BOARD, SIDE), Renderer(BOARD, 0)
POSES = {serial: TRUTH.cameras[name].pose for name, serial in TRUTH.serials.items()}


def feed_time(stamp):
    return 0.66 * (int((stamp - BEGAN) / PLACE_S) + 0.5)


@cache
def images(serial, when):
    pose = geometry.compose(geometry.invert(POSES[serial]), FEED.board_at(when))
    grey = RENDERER.grey(geometry.compose(geometry.invert(DEPTH_FROM_COLOUR), pose))
    other = grey.copy()
    other[300:400, 100:200] = 0  # a live camera never repeats itself
    return jpeg(grey), jpeg(other), through_lens("depth", (1000 * RENDERER.depth(pose)).round().astype(np.uint16))


def scene(serial, stamp, size):
    *colours, depth = images(serial, feed_time(stamp))
    shown[serial] = shown.get(serial, 0) + 1
    return colours[shown[serial] % 2], depth


class Node(femto.Node):
    def run(self):
        if SIDE is not None:
            threading.Thread(target=self.drive_arm, daemon=True).start()
        super().run()

    def drive_arm(self):
        publish = self.port.publisher(JointState, self.port.topics.arm(SIDE, "state"))
        while not self.port.interrupted:
            angles = FEED.angles(np.array([feed_time(now := time.time())]))[0, SIDE]
            publish(named_values(now, arm_joint_names(TRUTH, SIDE)[::-1], angles[::-1]))
            time.sleep(0.01)


shown = {}
Bus(POSES, scene)
main("femto", Options(policy="box", cell=sys.argv[1]), {"femto": Node})
