import json

import cv2
import numpy as np
import pytest
from ruamel.yaml import YAML

from bimanual import geometry
from bimanual.calibration import outcomes
from bimanual.calibration.fitting import gaps
from bimanual.calibration.hand_eye import solve_hand_eye
from bimanual.calibration.pose_files import Poses, read_poses
from bimanual.calibration.world import LINK_FROM_OPTICAL
from bimanual.cell.urdf import BASE_LINK_FROM_BASE
from bimanual.cli.calibrate import Target, hand_eye
from bimanual.files import InputError
from bimanual.geometry import compose, invert
from tests.calibration.reference import easy_samples, sampled_pairs, transform


@pytest.fixture(scope="module")
def camera(cell):
    return compose(invert(cell.right.arm.base.pose), cell.cameras["front_right"].pose)


def scaled(poses, factor):
    return poses * np.repeat([factor, 1], [3, 4])


def rolled(poses, shift):
    return np.concatenate([poses[..., :3], np.roll(poses[..., 3:], shift, axis=-1)], axis=-1)


def easy_handeye(path, content, **parameters):
    YAML(typ="safe").dump(
        {"parameters": {"name": "007", "freehand_robot_movement": True, **parameters}, **content}, path
    )
    return read_poses(path)


MISTAKES = {
    "millimetres": lambda arm, seen: (scaled(arm, 1000), seen),
    "camera's poses reach": lambda arm, seen: (arm, scaled(seen, 1000)),
    r"moved 0\.9[45]\d times": lambda arm, seen: (arm, scaled(seen, 1.05)),
    "link frame": lambda arm, seen: (arm, compose(LINK_FROM_OPTICAL, seen)),
    "The arm's quaternions": lambda arm, seen: (rolled(arm, 1), seen),
    "The camera's quaternions": lambda arm, seen: (arm, rolled(seen, -1)),
    "arm's and the camera's quaternions": lambda arm, seen: (rolled(arm, -1), rolled(seen, -1)),
    "camera's poses are 1 behind": lambda arm, seen: (arm[1:], seen[:-1]),
    "Pair 6 repeats the camera's pose": lambda arm, seen: (arm, seen[[*range(5), 4, *range(6, len(seen))]]),
    "One pose of each pair is inverted": lambda arm, seen: (invert(arm), seen),
    "in that order": lambda arm, seen: (seen, arm),
    "neither inverted": lambda arm, seen: (invert(arm), invert(seen)),
    "There are 3 pairs": lambda arm, seen: (arm[:3], seen[:3]),
    "taken in motion": lambda arm, seen: (arm, geometry.interpolate(seen, seen[::-1], np.array([0.08]))),
}


def test_the_reference_pairs_give_the_known_answer(reference_data, tmp_path, capsys):
    hand_eye(reference_data / "hand_eye/pose_samples.json", target=Target(out=tmp_path, json=True))
    result = json.loads(capsys.readouterr().out)
    assert np.linalg.norm(np.array(result["base_from_camera"])[:3, 3] - [0.659, -0.249, 0.830]) < 0.003
    assert result["rms_mm"] == pytest.approx(4.6, abs=0.1) and (tmp_path / result["picture"]).exists()


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("message", MISTAKES)
def test_each_usual_mistake_is_named(request, camera, message, real):
    pairs = (
        read_poses(request.getfixturevalue("reference_data") / "hand_eye/pose_samples.json").pairs
        if real
        else sampled_pairs(camera)
    )
    with pytest.raises(InputError, match=message):
        solve_hand_eye(np.stack(MISTAKES[message](*pairs.swapaxes(0, 1)), axis=1))


def test_opencv_agrees_when_it_is_given_inverted_arm_poses(camera):
    pairs = sampled_pairs(camera)
    arm, seen = geometry.to_homogeneous(invert(pairs[:, 0])), geometry.to_homogeneous(pairs[:, 1])
    parts = arm[:, :3, :3], arm[:, :3, 3], seen[:, :3, :3], seen[:, :3, 3]
    turn, shift = cv2.calibrateHandEye(*map(list, parts), method=cv2.CALIB_HAND_EYE_PARK)
    metres, degrees = gaps(solve_hand_eye(pairs).base_from_camera, np.append(shift, geometry.from_matrix(turn)))
    assert metres < 0.005 and degrees < 0.3


def test_turns_about_one_axis_are_refused(camera):
    with pytest.raises(InputError, match="Too little rotation"):
        solve_hand_eye(sampled_pairs(camera, tilt=0.03))


def test_a_few_strays_are_left_out_and_named(camera):
    pairs = sampled_pairs(camera)
    pairs[[3, 11], 1] = compose(
        pairs[[3, 11], 1], geometry.pose_of([(0, 0, 0), (0.05, 0, 0)], [(1.0, 0, 0), (0, 0, 0)])
    )
    found, outcome = outcomes.hand_eye(Poses(pairs))
    assert outcome.fields["left_out"] == [4, 12] and gaps(found, camera)[0] < 0.003


def test_easy_handeye2s_samples_and_results_are_read(cell, camera, tmp_path):
    samples = easy_samples(sampled_pairs(camera))
    poses = easy_handeye(tmp_path / "a.samples", {"samples": samples}, calibration_type="")
    assert gaps(outcomes.hand_eye(poses)[0], camera)[0] < 0.003
    result = {"transform": transform(compose(BASE_LINK_FROM_BASE, camera))}
    poses = easy_handeye(
        tmp_path / "a.calib", result, robot_base_frame="right_base", tracking_base_frame="c_depth_optical_frame"
    )
    assert (
        outcomes.base(poses, cell, 0, "front_right").changes["right", "arm", "base", "position"]
        == cell.right.arm.base.position
    )
    for parameters, message in (
        ({"calibration_type": "eye_in_hand"}, "eye_on_base"),
        ({"tracking_base_frame": "c_link"}, "link frame"),
    ):
        with pytest.raises(InputError, match=message):
            easy_handeye(tmp_path / "a.calib", result, **parameters)
    with pytest.raises(InputError, match="millimetres"):
        easy_handeye(tmp_path / "a.calib", {"transform": transform(scaled(camera, 1000))})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda pose: compose(BASE_LINK_FROM_BASE, pose), "--base-frame"),
        (lambda pose: compose(pose, invert(LINK_FROM_OPTICAL)), "link frame"),
        (lambda pose: rolled(pose, 1), "wrong order"),
        (lambda pose: compose(geometry.pose_of((0, -1, 0)), pose), "of the left arm"),
    ],
)
def test_a_result_that_contradicts_the_cell_is_refused(cell, camera, mistake, message):
    with pytest.raises(InputError, match=message):
        outcomes.base(Poses(np.empty(0), mistake(camera)), cell, 0, "front_right", geometry.IDENTITY)


def test_transposed_matrices_and_an_empty_list_are_refused(camera, tmp_path):
    (tmp_path / "pairs.json").write_text(
        json.dumps(geometry.to_homogeneous(sampled_pairs(camera)).swapaxes(2, 3).tolist())
    )
    with pytest.raises(InputError, match=r"\[0\]\[0\]: its last row"):
        read_poses(tmp_path / "pairs.json")
    (tmp_path / "pairs.json").write_text("[]")
    with pytest.raises(InputError, match="There are 0 pairs"):
        outcomes.hand_eye(read_poses(tmp_path / "pairs.json"))
