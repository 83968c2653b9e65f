"""Cropped and binned cameras, and drivers whose images contradict their camera_info.

The images are the simulated camera's. The estimator's port is a fake that hands messages over without ROS running.
"""

from array import array
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sensor_msgs.msg import RegionOfInterest

from bimanual import geometry
from bimanual.calibration.camera_info import intrinsics_of, read_camera_info
from bimanual.cell.topics import Topics
from bimanual.files import InputError
from bimanual.nodes import convert, estimates, estimator
from bimanual.nodes.doctor import image_fault
from bimanual.nodes.graph import Options
from bimanual.perception.camera import FEMTO_BOLT, Intrinsics
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks.task import load_task

NAME, SENSOR = "front_left", Intrinsics(640, 576, 504.0, 504.0, 319.0, 287.0)
"""Binned by 2, it is `FEMTO_BOLT`."""
ECHO = "height: 576\nwidth: 640\ndistortion_model: ''\nd: []\nk: [504, 0, 319, 0, 504, 287, 0, 0, 1]\n"


def info(lens=FEMTO_BOLT, **fields):
    message = convert.from_intrinsics(NAME, lens)
    for name, value in fields.items():
        setattr(message, name, value)
    return message


@pytest.fixture(scope="module")
def box():
    return load_task("box")


@pytest.fixture(scope="module")
def render(cell, box):
    camera = DepthCamera(cell, box.item, NAME)
    return lambda: camera.render(np.pad(cell.home, ((0, 0), (0, 24))), box.item.rest)


def as_floats(values):
    message = convert.from_depth(0, NAME, np.zeros(values.shape))
    message.encoding, message.step, message.data = "32FC1", 2 * message.step, array("B", values.astype("<f4").tobytes())
    return message


def test_a_cropped_and_binned_image_shows_the_sensors_rays_from_a_file_and_from_a_message(tmp_path):
    roi = {"x_offset": 40, "y_offset": 18, "width": 400, "height": 300}
    (tmp_path / "a.yaml").write_text(f"{ECHO}binning_x: 2\nbinning_y: 3\nroi: {roi | {'do_rectify': False}}\n")
    live = intrinsics_of(info(SENSOR, binning_x=2, binning_y=3, roi=RegionOfInterest(**roi), d=[]))
    assert live == read_camera_info(tmp_path / "a.yaml")
    np.testing.assert_allclose(live.rays(), SENSOR.rays()[18:318:3, 40:440:2], atol=1e-12)


def test_a_region_that_leaves_the_sensor_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text(ECHO + "roi: {x_offset: 400, width: 400, height: 300}\n")
    with pytest.raises(InputError, match="leaves the sensor's 640x576"):
        read_camera_info(tmp_path / "a.yaml")


def test_thin_prism_coefficients_are_not_dropped():
    image, prism = np.arange(288 * 320, dtype="f4").reshape(288, 320), (0.0,) * 8 + (0.05, 0, 0, 0)
    assert (replace(FEMTO_BOLT, distortion=prism).undistort(image) != image).any()


@pytest.mark.parametrize(
    ("encode", "cause"),
    [
        (lambda mm: convert.from_depth(0, NAME, 10 * mm), "16UC1 values are about 10 times too large"),
        (lambda mm: convert.from_depth(0, NAME, 4 * mm), "16UC1 values are about 4 times too large"),
        (lambda mm: convert.from_depth(0, NAME, np.round(mm / 1000)), "16UC1 values are about 1000 times too small"),
        (as_floats, "32FC1 values are about 1000 times too large"),
        (lambda mm: convert.from_depth(0, NAME, mm[::2, ::2]), "is 160x144, but its camera_info describes 320x288"),
    ],
)
def test_doctor_names_a_wrong_unit_or_size(cell, render, encode, cause):
    assert cause in image_fault(cell.cameras[NAME].pose, encode(render()), info(), None, None).detail


def test_doctor_passes_sound_images_and_names_other_faults_without_ending(cell, render):
    pose, image = cell.cameras[NAME].pose, convert.from_depth(0, NAME, render())
    assert not image_fault(pose, image, info(SENSOR, binning_x=2, binning_y=2), None, None)
    assert not image_fault(pose, as_floats(render() / 1000), info(), None, None)
    assert not image_fault(pose, convert.from_depth(0, NAME, 0 * render()), info(), None, None)
    assert not image_fault(geometry.compose(pose, geometry.pose_of((0, 0, 0), (3, 0, 0))), image, info(), None, None)
    assert "colour image is 320x288" in image_fault(pose, image, info(), image, info(SENSOR)).detail
    assert "rgb8" in image_fault(pose, image, info(), image, info()).fix
    assert "camera_matrix" in image_fault(pose, image, info(k=np.zeros(9)), None, None).detail


@pytest.mark.parametrize(
    ("sent", "scale", "cause"),
    [
        (info(SENSOR, binning_x=2, binning_y=2), 1, ""),
        (info(SENSOR), 1, "is 320x288, but its camera_info describes 640x576"),
        (info(), 10, "about 10 times too large"),
        (None, 1, "nothing on /sim/front_left/depth/camera_info"),
    ],
)
def test_the_estimator_names_the_cause_once_and_recovers(cell, box, render, monkeypatch, sent, scale, cause):
    handlers, published, logged, topics = {}, [], [], Topics(cell)
    port = SimpleNamespace(
        cell=cell,
        topics=topics,
        lockstep=False,
        log=SimpleNamespace(error=logged.append),
        publisher=lambda kind, topic: published.append,
        mailbox=lambda kind, topic: lambda: iter(()),
        listen=lambda kind, topic, handler, **qos: handlers.update({topic: handler}),
    )
    monkeypatch.setattr(estimator, "Port", lambda *_: port)
    estimator.Node(cell, SimpleNamespace(task=box), Options(policy="box"), NAME)

    def stream(message, factor, frames):
        if message:
            handlers[topics.camera(NAME, "info")](message)
        for frame in frames:
            handlers[topics.camera(NAME, "depth")](convert.from_depth(frame / 30, NAME, factor * render()))
        return [logged.pop() for _ in range(len(logged))]

    assert [cause in line for line in stream(sent, scale, range(1, 23))] == [True] * bool(cause)
    assert not (stream(info(), 1, range(23, 27)) if cause else [])
    assert estimates.to_estimate(*published[-2:]).confidence > 0.8
