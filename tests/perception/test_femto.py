"""No camera is attached: see tests/rig/fake_orbbec.py for what is real."""

import ast
import inspect
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pyorbbecsdk as sdk
import pytest

from bimanual import geometry
from bimanual.calibration.simulated import DEPTH_FROM_COLOUR
from bimanual.cell.cameras import Femto
from bimanual.cell.config import Timing, load_cell
from bimanual.perception import femto
from bimanual.perception.femto_images import Developer
from tests.rig import ROOT, fake_orbbec
from tests.rig.fake_orbbec import Bus, frames, jpeg, matrix, through_lens
from tests.rig.harness import wait_for

SPOT = np.array([0.33, 0.18, 1.0])
"""A red ball's middle, in the depth camera's frame and far enough from the axis for the lenses to bend it."""


def pixel(kind, width=1280):
    point = geometry.transform(geometry.invert(DEPTH_FROM_COLOUR), SPOT) if kind == "color" else SPOT
    return (matrix(kind, width) @ point / point[2])[:2]


@cache
def scene(size):
    colour, depth = np.zeros((720, 1280, 3), np.uint8), np.full(size[::-1], 2000, np.uint16)
    cv2.circle(colour, (16 * pixel("color")).round().astype(int), 16 * 20, (0, 0, 255), -1, shift=4)
    cv2.circle(depth, (16 * pixel("depth", size[0])).round().astype(int), size[0] // 3, 1000, -1, shift=4)
    return jpeg(colour), through_lens("depth", depth)


def middle(mask):
    return np.argwhere(mask).mean(0)[::-1]


class Outlet:
    def __init__(self):
        self.depths = []

    def wants_colour(self):
        return False

    def send(self, pictures, depth_from_colour):
        assert "color" not in pictures
        self.depths += [pictures["depth"]] if pictures else []


class Rig:
    """Four cameras, on a clock that moves only when the test says so."""

    def __init__(self, monkeypatch, **settings):
        cell = load_cell(ROOT / "examples/real_cell.yaml")
        cameras = {
            name: each.model_copy(update={"serial": name, "registered": False}) for name, each in cell.cameras.items()
        }
        changes = {"cameras": cameras, "femto": Femto(binned=True, **settings), "timing": Timing(camera_rate_hz=15)}
        self.bus, self.now, self.said = Bus(cameras, lambda *at: scene(at[2]), monkeypatch.setattr), 0.0, []
        monkeypatch.setattr(femto, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.outlets = {name: Outlet() for name in cameras}
        self.cameras = femto.FemtoBolts(cell.model_copy(update=changes), self.outlets, self.said.append)
        self.close = self.cameras.close

    def later(self, seconds=0.0):
        self.now += seconds
        self.cameras.tend()

    def stream(self, *silent):
        """Until all others have delivered anew."""
        counts = {name: len(outlet.depths) for name, outlet in self.outlets.items() if name not in silent}
        wait_for(lambda: all(len(self.outlets[name].depths) > count + 1 for name, count in counts.items()), "depth", 20)

    def heard(self, name, words):
        return any(f"Camera {name} " in line and words in line for line in self.said)


@pytest.mark.parametrize(
    "fake", [fake_orbbec.Config, fake_orbbec.Context, fake_orbbec.DeviceList, fake_orbbec.Device, fake_orbbec.Pipeline]
)
def test_the_fakes_have_only_methods_that_the_sdks_stubs_have(fake):
    stub = next(node for node in stubs().body if getattr(node, "name", "") == fake.__name__)
    offered = {(f.name, *(a.arg for a in f.args.args)) for f in stub.body if isinstance(f, ast.FunctionDef)}
    ours = {(name, *inspect.signature(f).parameters) for name, f in vars(fake).items() if not name.startswith("_")}
    assert ours and ours <= offered


@cache
def stubs():
    return ast.parse(Path(sdk.__file__).with_name("pyorbbecsdk.pyi").read_text())


def test_the_real_sdk_opens_no_socket_and_writes_no_log_with_our_settings(own_network, tmp_path):
    script = (
        "import sys, psutil, pyorbbecsdk as sdk; context = sdk.Context(sys.argv[1]); context.query_devices(); "
        "print('sockets', len(psutil.Process().net_connections()))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, femto.SETTINGS], cwd=tmp_path, capture_output=True, text=True
    )
    assert "sockets 0" in result.stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize("registered", [False, True])
def test_images_come_out_undistorted_in_millimetres_and_rgb(monkeypatch, registered):
    Bus([], None, monkeypatch.setattr)
    colour, depth = scene((640, 576))
    developer = Developer(registered)
    assert developer.develop(frames(colour, depth, 0), True) == {}
    pictures = developer.develop(frames(colour, depth * 2, 1_700_000_000_250_000, scale=0.5), True)
    red, near = (
        pictures["color"].pixels[..., 0] > 128,
        (pictures["depth"].pixels // 200 == 5) | (pictures["depth"].pixels // 200 == 4),
    )
    assert middle(red) == pytest.approx(pixel("color"), abs=0.4)
    assert middle(near) == pytest.approx(pixel("color") if registered else pixel("depth", 640), abs=1.0)
    assert (pictures["depth"].intrinsics == pictures["color"].intrinsics) == registered
    assert all(each.stamp == 1_700_000_000.25 and not each.intrinsics.distortion for each in pictures.values())
    assert developer.depth_from_colour == pytest.approx(
        geometry.IDENTITY if registered else DEPTH_FROM_COLOUR, abs=1e-6
    )
    lone = developer.develop(frames(colour, depth, 1, leave_out="color"), True)
    assert list(lone) == ([] if registered else ["depth"])
    assert list(developer.develop(frames(colour[50:], depth, 1), True)) == ["depth"]


def test_four_cameras_take_turns_and_the_primary_starts_last(monkeypatch):
    with closing(Rig(monkeypatch, primary="back_right")) as rig:
        rig.later()
        rig.stream()
        assert rig.bus.starts[-1] == "back_right" and len(rig.bus.starts) == 4
        assert sorted(unit.sync.depth_delay_us for unit in rig.bus.units.values()) == [0, 160, 320, 480]
        assert all(outlet.depths[-1].pixels.max() == 2000 for outlet in rig.outlets.values())
        assert all(picture.stamp > 1e9 for outlet in rig.outlets.values() for picture in outlet.depths)
    assert not any(unit.started for unit in rig.bus.units.values())


@pytest.mark.parametrize(("name", "starts"), [("front_right", 5), ("back_left", 6)])
def test_an_unplugged_camera_comes_back(monkeypatch, name, starts):
    with closing(Rig(monkeypatch)) as rig:
        rig.later()
        rig.bus.unplug(name)
        rig.later()
        rig.later(1)
        assert rig.heard(name, "unplugged") and rig.heard(name, "not connected")
        rig.bus.plug(name)
        rig.later(1)
        if name == "back_left":  # a secondary, which needs its primary started again
            rig.stream(name)
            rig.later(femto.SILENCE_S + 1)
        rig.stream()
        rig.later()
        assert len(rig.bus.starts) == starts and rig.heard(name, "streaming")


def test_a_missing_sync_cable_is_named_and_does_not_disturb_the_others(monkeypatch):
    with closing(Rig(monkeypatch)) as rig:
        rig.bus.units["front_left"].cabled = False
        for _ in range(3):
            rig.later(femto.SILENCE_S + 1)
            rig.stream("front_left")
        assert rig.heard("front_left", "sync cables") and len(rig.bus.starts) == 4


@pytest.mark.parametrize("error", [sdk.OBError("no EGL"), RuntimeError("no EGL")])
def test_either_of_the_sdks_errors_is_reported_and_the_camera_tried_again(monkeypatch, error):
    with closing(Rig(monkeypatch, wired=False)) as rig:
        rig.later()
        rig.bus.units["back_left"].failure = error
        wait_for(lambda: rig.later() or rig.heard("back_left", "has failed (no EGL)"), "the failure", 20)
        rig.later(1)
        assert rig.heard("back_left", "does not start (no EGL)")
        rig.bus.units["back_left"].failure = None
        rig.later(1)
        rig.stream()
