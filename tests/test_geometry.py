import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

from bimanual import geometry as g

ROTATIONS = Rotation.concatenate(
    [Rotation.random(200, 0), Rotation.from_rotvec(np.pi * np.eye(3)), Rotation.identity()]
)
WXYZ = np.roll(ROTATIONS.as_quat(), 1, axis=1)
POSES = np.column_stack([np.random.default_rng(0).normal(size=(len(WXYZ), 3)), WXYZ])


def test_conversions_agree_with_scipy():
    assert_allclose(g.to_matrix(WXYZ), ROTATIONS.as_matrix(), atol=1e-12)
    assert_allclose(g.to_matrix(g.from_matrix(ROTATIONS.as_matrix())), ROTATIONS.as_matrix(), atol=1e-12)
    assert_allclose(g.to_rotvec(WXYZ[:200]), ROTATIONS[:200].as_rotvec(), atol=1e-9)
    assert_allclose(g.to_rotvec(-WXYZ[:200]), ROTATIONS[:200].as_rotvec(), atol=1e-9)
    assert_allclose(g.to_matrix(g.from_rotvec(ROTATIONS.as_rotvec())), ROTATIONS.as_matrix(), atol=1e-9)
    assert_allclose(g.to_matrix(g.from_rpy(ROTATIONS[:200].as_euler("xyz"))), ROTATIONS[:200].as_matrix(), atol=1e-9)


@pytest.mark.parametrize("rpy", [(0.3, np.pi / 2, -1.0), (2.0, -np.pi / 2, 0.5), (0.1, 0.2, 0.3), (np.pi, 0, np.pi)])
def test_rpy_round_trips_even_in_gimbal_lock(rpy):
    wxyz = g.from_rpy(np.array(rpy))
    assert_allclose(g.to_matrix(g.from_rpy(g.to_rpy(wxyz))), g.to_matrix(wxyz), atol=1e-9)


def test_poses_form_a_group():
    a, b = POSES, POSES[::-1]
    assert_allclose(g.to_homogeneous(g.compose(a, b)), g.to_homogeneous(a) @ g.to_homogeneous(b), atol=1e-12)
    assert_allclose(g.compose(a, g.invert(a)), np.tile(g.IDENTITY, (len(a), 1)), atol=1e-12)


def test_interpolation_is_slerp_and_carries_the_hinge():
    a, b = np.append(POSES[0], 0.0), np.append(POSES[1] * [1, 1, 1, -1, -1, -1, -1], 1.0)
    between = g.interpolate(a, b, np.array([0.3]))
    assert_allclose(g.to_matrix(between[3:7]), Slerp([0, 1], ROTATIONS[:2])(0.3).as_matrix(), atol=1e-9)
    assert between[7] == pytest.approx(0.3)


def test_average_ignores_the_sign_of_a_quaternion():
    poses = g.pose_of([[0, 0, 0], [2, 0, 0]], [[0, 0, 3.0], [0, 0, -3.1]])
    for sign in (1, -1):
        mean = g.average(poses * np.array([[1] * 7, [1, 1, 1] + [sign] * 4]))
        assert_allclose(g.to_planar(mean), [1, 0, np.pi - 0.05], atol=1e-9)
