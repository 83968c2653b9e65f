from dataclasses import replace

import numpy as np
import pytest

from bimanual import geometry
from bimanual.cell.robots import joint_angles
from bimanual.perception import alignment, uncertainty
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.perception.fusion import MIN_CONFIDENCE, Fusion
from bimanual.perception.model import Model
from bimanual.perception.sight import Sight
from bimanual.perception.surroundings import JointHistory, Surroundings
from bimanual.perception.tracker import Tracker
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks import metric
from bimanual.tasks.objects import Part, Shape
from bimanual.tasks.task import builtin_tasks, load_task

TARGET = np.array([0.003, 0.02, 0.03])


def view(cell, item, name):
    camera, tracker = DepthCamera(cell, item, name), Tracker(cell, item, name)
    return camera, tracker, lambda joints, state: (camera.render(joints, state) / 1000).astype(np.float32)


def at_home(cell):
    return np.pad(cell.home, ((0, 0), (0, 24)))


def planned_joints(pilot):
    return joint_angles(np.concatenate([pilot.arms.reach(pilot.plan.wrists), pilot.plan.hands], axis=-1))


def moved(item, position=(0, 0, 0), yaw=0.0, hinge=0.0):
    return np.append(geometry.pose_of(position, (0, 0, yaw)), item.rest[7] + hinge)


class Cameras:
    """Every camera's tracker, and the fusion that hints to them."""

    def __init__(self, cell, item):
        self.views, self.joints = {name: view(cell, item, name) for name in cell.cameras}, at_home(cell)
        self.fusion, self.now, self.hint = Fusion(list(cell.cameras), 1 / 30, 0.0, item.hinge_limits), 0.0, None

    def see(self, state, frames, cover=None):
        images = {name: depth(self.joints, state) for name, (_, _, depth) in self.views.items()}
        for _ in range(frames):
            self.now += 1 / 30
            estimates = {
                name: tracker.track(images[name] if cover is None else cover, FEMTO_BOLT, self.hint).at(self.now)
                for name, (_, tracker, _) in self.views.items()
            }
            fused = self.fusion.fuse(self.now, estimates, None)
            self.hint = np.array(fused.consensus.state) if fused.consensus else None
        return fused


@pytest.mark.parametrize("name", ["front_right", "back_left"])
def test_finds_the_object_all_round_the_edge_of_the_reset_region(cell, task, name):
    _, tracker, depth = view(cell, task.item, name)
    for bearing in np.arange(0, 2 * np.pi, np.pi / 2):
        for yaw in (-0.5, 0.1, 0.5):
            state = moved(task.item, (0.03 * np.cos(bearing), 0.03 * np.sin(bearing), 0), yaw)
            tracker.forget()
            fit = [tracker.track(depth(at_home(cell), state), FEMTO_BOLT) for _ in range(5)][-1]
            assert fit.confidence > 0.8
            assert (metric.errors(fit.state, state) < [0.005, 0.02, 0.02]).all()


@pytest.mark.parametrize("name", builtin_tasks())
def test_each_object_is_found_and_found_again_after_it_was_moved_under_a_sheet(cell, name):
    item = load_task(name).item
    cameras, start, end = Cameras(cell, item), moved(item, (0.02, -0.02, 0), 0.4), moved(item, (0.05, 0, 0.1), 0.1, 0.7)
    assert (metric.errors(np.array(cameras.see(start, 6).consensus.state), start) < TARGET).all()
    covered = cameras.see(start, 3, cover=np.full((288, 320), 0.55, np.float32))
    assert set(covered.verdicts.values()) == {"unsure"}
    fused = cameras.see(end, 15)
    assert (metric.errors(np.array(fused.consensus.state), end) < TARGET).all() and not fused.unseen


def test_follows_pose_and_hinge_between_the_hands_at_15_hz(cell, task, pilot):
    _, tracker, depth = view(cell, task.item, "front_left")
    errors = [
        metric.errors(tracker.track(depth(robots, state), FEMTO_BOLT, None, robots).state, state)
        for robots, state in zip(planned_joints(pilot)[::2], pilot.plan.goal[::2], strict=True)
    ]
    assert (np.quantile(errors, 0.95, axis=0) < [0.004, 0.015, 0.02]).all()


def test_the_mask_takes_the_hands_and_leaves_the_object(cell, task, pilot):
    pose, depth = cell.cameras["back_left"].pose, view(cell, task.item, "back_left")[2]
    joints, state = planned_joints(pilot)[80], pilot.plan.goal[80]
    free, held = depth(at_home(cell), state), depth(joints, state)
    hands, rest = (held > 0) & (held < free - 0.015), (held > 0) & (np.abs(held - free) < 0.006)
    surroundings = Surroundings(cell, pose)
    surroundings.move(joints)
    surroundings.mask(alignment.View(held, FEMTO_BOLT.k))
    assert hands.sum() > 300 and (held[hands] < 0).mean() > 0.95 and (held[rest] < 0).mean() < 0.03


def test_joint_angles_are_carried_to_the_exposure_but_not_far():
    history = JointHistory()
    for stamp, angle in ((1.0, 0.0), (1.1, 1.0), (1.2, 3.0)):
        history.add(stamp, np.array(angle))
    assert [history.at(stamp) for stamp in (1.05, 1.15, 1.25)] == pytest.approx([0.5, 2.0, 4.0])
    assert history.at(1.4) is None and history.at(0.5) is None


def test_the_spin_of_a_round_bottle_is_reported_as_unseen(cell):
    def drum(radius, length, centre):
        return Part((Shape("cylinder", np.array([radius, radius, length / 2]), geometry.pose_of(centre)),), 0.1)

    ketchup = load_task("ketchup").item
    item = replace(ketchup, bottom=drum(0.05, 0.178, (0, 0, 0.089)), top=drum(0.024, 0.012, (-0.024, 0, 0.006)))
    state = moved(item, (0.01, 0.02, 0), 0.3)
    fused = Cameras(cell, item).see(state, 6)
    error = np.abs(uncertainty.difference(np.array(fused.consensus.state), state))
    assert fused.unseen == ["about z"] and (error[:3] < 0.003).all() and (error[3:5] < 0.02).all()


def test_a_hidden_door_leaves_the_hinge_unseen_and_takes_the_hint(cell):
    item = load_task("microwave").item
    _, tracker, depth = view(cell, item, "front_left")
    image, model = depth(at_home(cell), item.rest), Model.of(item)
    placed = Sight(model, cell.cameras["front_left"].pose).placed(moved(item, hinge=0.1))
    inverse, ids, *_ = alignment.drawn(model, alignment.View(image, FEMTO_BOLT.k), placed)
    image[(inverse == 0) | (ids >= model.first_top_face)] = 0.55
    fit = [tracker.track(image, FEMTO_BOLT, moved(item, hinge=0.05)) for _ in range(3)][-1]
    assert fit.confidence > 0.8 and fit.hinge_confidence < MIN_CONFIDENCE
    assert "hinge" in uncertainty.unseen(fit.covariance) and fit.state[7] == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("name", ["box", "laptop", "notebook", "scissors"])
def test_the_bare_support_is_not_taken_for_the_object(cell, name):
    item = load_task(name).item
    camera, tracker, depth = view(cell, item, "front_right")
    assert [tracker.track(depth(at_home(cell), item.rest), FEMTO_BOLT) for _ in range(4)][-1].confidence > 0.8
    camera._window = lambda state: np.s_[80:230, 80:240]
    for image in (depth(at_home(cell), moved(item, (0, 0, -1))), np.zeros((288, 320), np.float32)):
        assert max(tracker.track(image, FEMTO_BOLT).confidence for _ in range(5)) < MIN_CONFIDENCE


def test_the_equations_are_the_derivatives_of_the_motion(task):
    model, rng = Model.of(task.item), np.random.default_rng(0)
    placed = alignment.place(model, geometry.to_homogeneous(geometry.pose_of((0.1, 0, 0.8), (2, 0.3, 1))), 0.6)
    points, ways, parts = rng.normal(0, 0.1, (60, 3)), rng.normal(size=(60, 3)), np.arange(60) % 2
    motion = 1e-4 * rng.normal(size=7)
    after = alignment.advance(model, placed, np.eye(7), motion)[0]
    start, end = (
        np.einsum("nij,nj->ni", each.poses[parts, :3], np.c_[points, np.ones(60)]) for each in (placed, after)
    )
    pairs = np.c_[start, ways, ((end - start) * ways).sum(1), np.ones(60), parts].astype(np.float32)
    system = alignment.equations(pairs, placed.poses, model.hinge)
    assert np.linalg.solve(system[:, :7], system[:, 7]) == pytest.approx(motion, abs=1e-7)
    assert alignment.between(placed, after) == pytest.approx(motion, abs=1e-9)


def test_the_simulated_camera_has_noise_dropouts_and_occlusion(cell, task, pilot):
    camera = view(cell, task.item, "front_left")[0]

    first, second = (camera.render(at_home(cell), task.item.rest).astype(int)[135:150, 150:170] for _ in range(2))
    valid = (first > 0) & (second > 0)
    assert 0.8 < valid.mean() < 1 and 1 < (first - second)[valid].std() < 6
    grasping = np.pad(pilot.arms.reach(pilot.plan.wrists[30]), ((0, 0), (0, 24)))
    free, hidden = (camera.render(joints, task.item.rest).astype(int) for joints in (at_home(cell), grasping))
    assert ((hidden > 0) & (hidden < free - 30)).sum() > 50


def test_undistortion_takes_each_pixel_from_where_the_lens_put_it():
    camera = replace(FEMTO_BOLT, distortion=(0.1, 0, 0, 0, 0))
    columns = np.tile(np.arange(320, dtype=np.float32), (288, 1))
    x = (280 - camera.cx) / camera.fx
    assert camera.undistort(columns)[143, 280] == round(camera.cx + camera.fx * x * (1 + 0.1 * x * x))
    assert camera.undistort(columns)[0, 319] == 0
    for window in (np.s_[100:200:3, 250::3], np.s_[300:400, :]):
        assert np.array_equal(camera.undistort(columns, window), camera.undistort(columns)[window])
