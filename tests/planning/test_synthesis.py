"""The mathematics of grasp synthesis against independent references, and what it proposes for the built-in objects."""

import mujoco
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import robots
from bimanual.cell.kinematics import Arms
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.control.nearness import Nearness
from bimanual.planning.distances import ConvexUnion
from bimanual.planning.forces import _amounts
from bimanual.planning.hand_model import THUMB, UNKNOWNS, HandModel, posture
from bimanual.planning.self_contact import SelfContact
from bimanual.planning.synthesis import Synthesiser
from bimanual.policies.action import Control
from bimanual.policies.course import Course
from bimanual.policies.reference import expected_states
from bimanual.tasks.objects import Shape
from bimanual.tasks.stages import TOP, stages
from bimanual.tasks.task import load_task


def test_distances_to_turned_shapes_agree_with_trimesh():
    rng = np.random.default_rng(0)
    shapes = [
        Shape("box", np.array([0.05, 0.02, 0.01]), geometry.pose_of((0.1, 0, 0), (0.3, 0.2, 1.0))).mesh(),
        Shape("cylinder", np.array([0.02, 0.02, 0.03]), geometry.pose_of((-0.05, 0, 0))).mesh(),
    ]
    placement, points = geometry.pose_of((0.02, 0.01, 0), (0.5, -0.4, 0.1)), rng.normal(0, 0.05, (400, 3))
    distances, normals = (each[0] for each in ConvexUnion.of(shapes).nearest(points[None], placement[None, None], 1.0))
    surface = trimesh.util.concatenate([trimesh.Trimesh(*shape.moved(placement)) for shape in shapes])
    feet, expected, _ = trimesh.proximity.closest_point_naive(surface, points)
    assert (distances < 0).sum() > 3
    assert_allclose(np.abs(distances), expected, atol=1e-6)
    assert_allclose(points - distances[:, None] * normals, feet, atol=1e-3)


@pytest.mark.parametrize("side", [0, 1])
def test_the_hand_model_agrees_with_mujoco_and_its_jacobian_with_finite_differences(cell, side):
    rng, hand, model = np.random.default_rng(side), HandModel(side), robot_spec(cell).compile()
    motors, data = join(cell.home, rng.uniform(*robots.MOTOR_LIMITS[:, 6:], (2, 20))), mujoco.MjData(model)
    data.qpos[joint_columns(model)] = robots.joint_angles(motors, yielded=1.0)
    mujoco.mj_kinematics(model, data)
    wrist = Arms(cell).wrists(cell.home)[[side]]
    posed, tip = hand.posed(wrist, motors[[side], 6:]), data.body(f"{robots.SIDES[side]}_hand_thdistal")
    assert_allclose(posed.centres[0, hand.tips[THUMB]], tip.xpos + tip.xmat.reshape(3, 3) @ [0, 0, 0.026], atol=1e-6)
    step, directions = 1e-6 * rng.normal(size=(1, UNKNOWNS)), rng.normal(size=posed.centres.shape)
    moved = join(wrist[:, :3] + step[:, :3], geometry.multiply(geometry.from_rotvec(step[:, 3:6]), wrist[:, 3:]))
    shifts = hand.posed(moved, motors[[side], 6:] + step[:, 6:]).centres - posed.centres
    jacobian = hand.jacobian(posed, np.arange(len(hand.radii)), directions)
    assert_allclose(jacobian[0] @ step[0], (shifts * directions).sum(-1)[0], atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_contact_forces_are_the_non_negative_least_squares_solution(seed):
    rng = np.random.default_rng(seed)
    columns, load, preferred = rng.normal(0, 5, (12, 7)), rng.normal(0, 20, 7), rng.uniform(0, 0.3, 12)
    expected, residual = nnls(np.vstack([columns.T, np.eye(12)]), np.concatenate([load, preferred]))
    cost, amounts = _amounts(columns, load, preferred)
    assert cost == pytest.approx(residual**2, rel=0.01)
    assert_allclose(amounts, expected, atol=0.03)


def test_fingers_that_are_sent_through_each_other_are_noticed(cell):
    contact = SelfContact(cell)
    assert contact.depth(posture(FJ3=0.5)) == 0 and contact.depth(posture(FFJ4=0.2)) > 0.005


def proposals(cell, name, stage):
    task = load_task(name)
    course = Course(task, tuple(stages(task)), 0, 0, np.ones(3))
    arguments = course.stages[stage], expected_states(course, 30), Control(), None, np.random.default_rng(0)
    return task, Synthesiser(cell, task, *arguments).propose(150, 12)


def test_one_hand_carries_with_its_thumb_opposed_and_its_fingertips_on_the_surface(cell):
    task, found = proposals(cell, "pour", 0)
    nearness, arms = Nearness(cell, task.item, 0.05), Arms(cell)
    assert len(found) >= 4
    for (option,), (grasp,), *_ in found:
        touching, normals = option.contacts.touching[0], option.contacts.normals[0]
        assert grasp.side == 0 and touching[THUMB] and touching[:2].any()
        assert (normals[:THUMB][touching[:THUMB]] @ normals[THUMB]).min() < -0.5
        wrists, parts = arms.wrists(cell.home), task.item.part_poses(task.item.rest)
        wrists[0] = np.array(grasp.wrist) + np.pad(np.add(grasp.ease, grasp.away), (0, 4))
        assert nearness.gap(join(arms.reach(wrists), np.array([grasp.opened] * 2)), parts) > 0
        assert np.abs(option.contacts.gaps[0, touching]).max() < 0.003


def test_a_swing_has_a_hand_on_the_top(cell):
    found = proposals(cell, "microwave", 1)[1]
    assert len(found) >= 4 and all(any(grasp.part == TOP for grasp in each.grasps) for each in found)
