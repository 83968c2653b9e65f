import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
import tyro

from bimanual import geometry
from bimanual.cli.track import track
from bimanual.files import FailureError, InputError
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.perception.still import Still
from bimanual.perception.still_files import read_surface
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks.task import load_task
from tests.perception.reference import Bottle
from tests.perception.test_tracker import at_home

INFO = """image_width: 320
image_height: 288
camera_matrix: {rows: 3, cols: 3, data: [252, 0, 159.5, 0, 252, 143.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


@pytest.fixture(scope="module")
def scene(cell):
    item = load_task("espresso_machine").item
    return item, DepthCamera(cell, item, "front_left", FEMTO_BOLT).render(at_home(cell), item.rest)


@pytest.fixture
def truth(cell, scene, tmp_path, monkeypatch):
    """Writes a frame of the espresso machine, whose mesh has its origin a metre away, as a scan's may."""
    (item, depth), away = scene, geometry.pose_of((1, 0, 0))
    pose = geometry.compose(geometry.invert(cell.cameras["front_left"].pose), geometry.invert(away))
    start = geometry.compose(geometry.compose(pose, away), geometry.pose_of((0.012, -0.016, 0), (0, 0.1, 0.14)))
    monkeypatch.chdir(tmp_path)
    trimesh.Trimesh(*item.bottom.mesh().moved(away)).export("mesh.stl")
    cv2.imwrite("depth.png", depth)
    (tmp_path / "info.yaml").write_text(INFO)
    write_start(geometry.to_homogeneous(geometry.compose(start, geometry.invert(away))))
    return geometry.to_homogeneous(pose)


def write_start(matrix):
    Path("start.json").write_text(json.dumps(np.round(matrix, 4).tolist()))


def run(*more):
    files = ["--mesh", "mesh.stl", "--depth", "depth.png", "--camera-info", "info.yaml", "--start", "start.json"]
    tyro.cli(track, args=[*files, *more])


def test_it_prints_the_pose_draws_it_and_takes_its_own_output_as_a_start(truth, tmp_path, capsys):
    run("--json", "--overlay", "overlay.png")
    printed = capsys.readouterr().out
    error = np.linalg.inv(truth) @ json.loads(printed)["camera_from_object"]
    assert (
        np.abs(error @ [1, 0, 0.1, 1] - [1, 0, 0.1, 1]).max() < 0.003 and np.abs(error - np.eye(4))[:3, :3].max() < 0.01
    )
    blue, green, red = cv2.imread("overlay.png").astype(int).T
    assert (green > red + 50).sum() > 1500 > 20 * (red > blue + 50).sum()
    (tmp_path / "start.json").write_text(printed, encoding="utf-8-sig")
    run()
    assert capsys.readouterr().out.startswith("camera_from_object\n")


def test_a_start_far_from_the_object_fails(truth):
    write_start(truth + np.outer([0, 0, 0.4, 0], [0, 0, 0, 1]))
    with pytest.raises(FailureError, match="does not show the mesh"):
        run()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pose: write_start(pose.T), "last row"),
        (lambda pose: write_start(pose * [1, 1, 1, 1000] / [[1], [1], [1], [1000]]), "in metres"),
        (lambda pose: write_start(pose[:3]), "not 4 x 4"),
        (lambda pose: write_start(pose * [1, 1, -1, 1]), "not a rotation"),
        (lambda pose: cv2.imwrite("depth.png", np.ones((288, 320, 3), np.uint8)), "16-bit"),
        (lambda pose: cv2.imwrite("depth.png", np.ones((576, 640), np.uint16)), "640x576"),
        (lambda pose: trimesh.creation.box([100, 200, 50]).export("mesh.stl"), "Export it in metres"),
        (lambda pose: Path("info.yaml").write_text(INFO.replace(": 320", ": 320000")), "limit of 40,000,000 pixels"),
    ],
)
def test_bad_input_is_named(truth, spoil, message):
    spoil(truth)
    with pytest.raises(InputError, match=message):
        run()


@pytest.mark.parametrize("share", [0.0, 0.3, 0.5, 1.0])
def test_faces_are_turned_outwards_however_many_were_saved_reversed(tmp_path, share):
    ring = trimesh.creation.torus(0.1, 0.03)
    flipped = np.random.default_rng(0).permutation(len(ring.faces)) < share * len(ring.faces)
    saved = trimesh.Trimesh(ring.vertices, np.where(flipped[:, None], ring.faces[:, ::-1], ring.faces))
    saved.export(tmp_path / "ring.stl")
    assert read_surface(tmp_path / "ring.stl").volume == pytest.approx(ring.volume, rel=1e-5)


def test_the_overlay_never_replaces_the_depth_image(truth):
    with pytest.raises(InputError, match="--overlay"):
        run("--overlay", "./depth.png")


def test_a_real_bottle_is_fitted_better_than_its_reference_pose(reference_data):
    frame, rng = Bottle(reference_data, 200), np.random.default_rng(0)
    still, reference = Still(frame.mesh), np.median(frame.distances(frame.reference))
    for _ in range(4):
        found = still.locate(frame.depth, frame.camera, frame.start(rng))
        assert found.confidence > 0.8 and np.median(frame.distances(np.array(found.camera_from_object))) < reference
