"""The reference videos, with their cameras rewritten as ROS `camera_info` files; a cell and pairs to calibrate."""

import tomllib

import numpy as np
from ruamel.yaml import YAML

from bimanual import geometry
from bimanual.calibration.board import Board
from bimanual.cell.config import load_cell
from bimanual.cell.fields import Placement
from bimanual.geometry import compose, invert
from tests.rig import write_cell

BOARD = Board(squares=(4, 5), square_mm=54, dictionary="DICT_4X4_1000")
MOUNT = geometry.pose_of((0.02, 0.05, 0.15), (0.3, -0.2, 1.0))


def write_camera_info(path, size, matrix, distortion):
    content = {
        "image_width": size[0],
        "image_height": size[1],
        "camera_matrix": {"rows": 3, "cols": 3, "data": np.ravel(matrix).tolist()},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": len(distortion), "data": list(distortion)},
    }
    YAML(typ="safe").dump(content, path)
    return path


def four_cameras(data, scratch):
    """Videos, camera_info files, and the published `camera_from_world`."""
    folder = data / "four_camera_board"
    cameras = tomllib.loads((folder / "camera_array.toml").read_text())["cameras"]
    infos = [
        write_camera_info(scratch / f"cam_{key}.yaml", each["size"], each["matrix"], each["distortions"])
        for key, each in cameras.items()
    ]
    poses = [[*each["translation"], *geometry.from_matrix(np.array(each["rotation"]))] for each in cameras.values()]
    return [folder / f"cam_{key}.mp4" for key in cameras], infos, np.array(poses)


def misplaced_cell(path, seed, metres=0.03, degrees=3.0, only=None):
    """The simulated cell, with cameras that stand this far from where its file has them, in random directions."""
    rng, cameras = np.random.default_rng(seed), {}
    for name, camera in load_cell().cameras.items():
        shift, turn = (each / np.linalg.norm(each) for each in rng.normal(size=(2, 3)))
        actual = geometry.compose(
            camera.pose, np.append(metres * shift, geometry.from_rotvec(np.radians(degrees) * turn))
        )
        cameras[name] = camera.model_dump(mode="json", exclude_defaults=True)
        if only in (None, name):
            cameras[name]["actual"] = Placement.of(actual).model_dump(mode="json")
    return write_cell(path, cameras=cameras)


def sampled_pairs(camera, tilt=0.5, count=20, seed=0):
    rng = np.random.default_rng(seed)
    targets = geometry.pose_of(
        rng.uniform(-0.2, 0.2, (count, 3)) + np.array([0, 0, 0.9]), rng.uniform(-1, 1, (count, 3)) * [tilt, tilt, 1]
    )
    noise = geometry.pose_of(rng.normal(0, 0.001, (count, 3)), rng.normal(0, 0.004, (count, 3)))
    return np.stack([compose(compose(camera, targets), invert(MOUNT)), compose(targets, noise)], axis=1)


def transform(pose):
    return {
        "translation": dict(zip("xyz", pose[:3].tolist(), strict=True)),
        "rotation": dict(zip("wxyz", pose[3:].tolist(), strict=True)),
    }


def easy_samples(pairs):
    return [{"robot": transform(invert(arm)), "tracking": transform(seen)} for arm, seen in pairs]
