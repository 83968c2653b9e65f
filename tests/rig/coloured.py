"""A simulated cell whose cameras also publish colour, for the fake FoundationPose to read.

`python -m tests.rig.coloured ARGUMENTS` is `bimanual ARGUMENTS` with those cameras.
"""

import json
import shutil
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np

from bimanual import geometry
from bimanual.perception.alignment import View
from tests.rig import ROOT, write_cell

_FAKE = Path(__file__).with_name("fake_foundationpose")
_NEAR_M = 0.006


def fake_estimator(folder):
    """The cell file's `estimator` block, for a checkout that is made in `folder`."""
    checkout = Path(shutil.copytree(_FAKE, folder / "FoundationPose"))
    for run in ("2023-10-28-18-33-37", "2024-01-11-20-02-45"):
        (checkout / "weights" / run).mkdir(parents=True)
        for name in ("config.yml", "model_best.pth"):
            (checkout / "weights" / run / name).touch()
    (checkout / "mycpp/build").mkdir(parents=True)
    return {"kind": "foundationpose", "python": sys.executable, "checkout": str(checkout)}


def painted(item, state, depth, camera, world_from_camera):
    """A pixel's upper bits are its place in its part's box. Its three lowest bits name the part, by the box's size."""
    seen, rgb = View(depth, camera.k).points(), np.zeros((*depth.shape, 3), np.uint8)
    colours, names = np.zeros((len(seen), 3), np.uint8), set()

    def within(pose, points):
        return (points - pose[:3]) @ geometry.to_matrix(pose[3:7])

    for part, pose, closed in zip(
        item.parts, item.part_poses(state), (geometry.IDENTITY, item.hinge_pose), strict=True
    ):
        local = within(geometry.compose(geometry.invert(world_from_camera), pose), seen)
        on = np.any([(np.abs(within(s.pose, local)) < s.half_size + _NEAR_M).all(1) for s in part.shapes], axis=0)
        low, high = part.moved(closed).bounds
        places = (geometry.transform(closed, local[on]) - (low + high) / 2) / (high - low + 0.02) + 0.5
        name = round(1000 * (high - low).sum()) % 7 + 1
        colours[on] = 2 * np.rint(127 * places) + (name >> np.arange(3) & 1)
        names.add(name)
    assert len(names) == 2, "the fake cannot tell these two parts apart"
    rgb[depth > 0] = colours
    return rgb


def evaluate_with_fake(folder, rate_hz, trials, seed):
    folder.mkdir(parents=True, exist_ok=True)
    cell = write_cell(folder / "cell.yaml", estimator=fake_estimator(folder) | {"rate_hz": rate_hz})
    options = ["--cell", cell, "--trials", trials, "--seed", seed, "--out", folder / "run", "--json"]
    command = [sys.executable, "-m", "tests.rig.coloured", "evaluate", *map(str, options)]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=3600).stdout)


def _run_camera(name, options):
    from sensor_msgs.msg import CameraInfo, Image

    from bimanual.nodes import camera, convert, graph
    from bimanual.nodes.__main__ import main

    class Camera(camera.Node):
        def __init__(self, cell, bundle, options, name):
            super().__init__(cell, bundle, options, name)
            self.item, self.pose, topics = bundle.task.item, cell.cameras[name].pose, self.port.topics
            self.send_colour = self.port.publisher(Image, topics.camera(name, "color"), depth=2)
            self.port.publisher(CameraInfo, topics.camera(name, "color_info"), latched=True)(self._info)
            self.send_depth, self._publish_image = self._publish_image, self.send_both

        def _on_truth(self, truth):
            self.state = np.array(truth.state)
            super()._on_truth(truth)

        def send_both(self, depth):
            colour = Image(header=depth.header, height=depth.height, width=depth.width, encoding="rgb8")
            if depth.width:
                rgb = painted(self.item, self.state, convert.to_depth(depth), self._camera.intrinsics, self.pose)
                colour.step, colour.data = 3 * depth.width, array("B", rgb.tobytes())
            self.send_colour(colour)
            self.send_depth(depth)

    main(name, graph.Options.model_validate_json(options), {"camera": Camera})


def _run_command():
    from bimanual.cli.main import main
    from bimanual.nodes import graph

    declare = graph.declare

    def with_colour(*arguments):
        processes = declare(*arguments)
        for process in processes:
            if process.name.startswith("camera_"):
                process.command = [sys.executable, "-m", "tests.rig.coloured", *process.command[-2:]]
        return processes

    graph.declare = with_colour
    main()


if __name__ == "__main__":
    _run_camera(*sys.argv[1:]) if sys.argv[1].startswith("camera_") else _run_command()
