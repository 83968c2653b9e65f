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


@pytest.mark.parametrize("angle", [1e-10, 1e-5, 1.0, np.pi - 1e-7])
@pytest.mark.parametrize("shape", [(), (5,), (4, 3)])
def test_random_rotations_of_any_size_and_batch_agree_with_scipy(angle, shape):
    rng = np.random.default_rng([len(shape), int(1e6 * angle)])
    axes, points, start = rng.normal(size=(3, *shape, 3))
    rotvecs = angle * axes / np.linalg.norm(axes, axis=-1, keepdims=True)
    step, first = (Rotation.from_rotvec(each.reshape(-1, 3)) for each in (rotvecs, start))
    a = g.from_rotvec(start)
    b, both = g.multiply(g.from_rotvec(rotvecs), a) * rng.choice([-1, 1], (*shape, 1)), step * first
    assert_allclose(g.rotate(b, points).reshape(-1, 3), both.apply(points.reshape(-1, 3)), atol=1e-12)
    assert_allclose(g.turn(a, b), rotvecs, atol=1e-12)
    assert_allclose(g.to_rpy(b).reshape(-1, 3), both.as_euler("xyz"), atol=1e-9)
    assert_allclose(np.abs((g.from_matrix(g.to_matrix(b)) * b).sum(-1)), 1, atol=1e-12)
    assert_allclose(g.cross(axes, points), np.cross(axes, points), atol=1e-12)
    pose = np.concatenate([start, b], axis=-1)
    assert_allclose(g.transform(g.invert(pose), g.transform(pose, points)), points, atol=1e-12)


def test_the_mean_of_random_poses_is_scipys():
    for group in np.random.default_rng(0).integers(200, size=(10, 4)):
        assert_allclose(g.to_matrix(g.average(POSES[group])[3:]), ROTATIONS[group].mean().as_matrix(), atol=1e-9)
