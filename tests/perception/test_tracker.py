from dataclasses import replace

import numpy as np
import pytest

from bimanual import geometry
from bimanual.cell.robots import MOTORS_TO_JOINTS
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.perception.fusion import MIN_CONFIDENCE
from bimanual.perception.tracker import Tracker
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks import metric


def view(cell, task, name):
    camera, tracker = DepthCamera(cell, task.item, name), Tracker(task.item, cell.cameras[name].pose)
    return camera, tracker, lambda joints, state: (camera.render(joints, state) / 1000).astype(np.float32)


def at_home(cell):
    return np.pad(cell.home, ((0, 0), (0, 24)))


@pytest.mark.parametrize("name", ["front_right", "front_left", "back_right", "back_left"])
def test_finds_the_object_all_round_the_edge_of_the_reset_region(cell, task, name):
    _, tracker, depth = view(cell, task, name)
    for bearing in np.arange(0, 2 * np.pi, np.pi / 4):
        for yaw in (-0.5, 0.1, 0.5):
            start = geometry.from_planar(np.array([0.03 * np.cos(bearing), 0.03 * np.sin(bearing), yaw]))
            state = metric.placed(start, task.item.rest)
            tracker.forget()
            fit = [tracker.track(depth(at_home(cell), state), FEMTO_BOLT) for _ in range(5)][-1]
            assert fit.confidence > 0.8
            assert (metric.errors(fit.state, state) < [0.005, 0.02, 0.02]).all()


def test_follows_pose_and_hinge_between_the_hands(cell, task, pilot):
    _, tracker, depth = view(cell, task, "front_left")
    plan = pilot.plan
    joints = np.concatenate([pilot.arms.reach(plan.wrists), plan.hands], axis=-1) @ MOTORS_TO_JOINTS
    errors = [
        metric.errors(tracker.track(depth(robots, state), FEMTO_BOLT).state, state)
        for robots, state in zip(joints, plan.goal, strict=True)
    ]
    assert (np.quantile(errors, 0.95, axis=0) < [0.004, 0.015, 0.02]).all()


def test_is_unsure_of_an_object_that_is_gone(cell, task):
    _, tracker, depth = view(cell, task, "front_right")
    assert tracker.track(depth(at_home(cell), task.item.rest), FEMTO_BOLT).confidence > 0.9
    gone = metric.placed(geometry.pose_of([0.3, 0.3, -0.2]), task.item.rest)
    for image in (depth(at_home(cell), gone), np.zeros((288, 320), np.float32)):
        assert tracker.track(image, FEMTO_BOLT).confidence < MIN_CONFIDENCE


def test_the_simulated_camera_has_noise_dropouts_and_occlusion(cell, task, pilot):
    camera = view(cell, task, "front_left")[0]

    first, second = (camera.render(at_home(cell), task.item.rest).astype(int)[135:150, 150:170] for _ in range(2))
    valid = (first > 0) & (second > 0)
    assert 0.8 < valid.mean() < 1 and 1 < (first - second)[valid].std() < 6
    grasping = np.pad(pilot.arms.reach(pilot.plan.wrists[30]), ((0, 0), (0, 24)))
    free, hidden = (camera.render(joints, task.item.rest).astype(int) for joints in (at_home(cell), grasping))
    assert ((hidden > 0) & (hidden < free - 30)).sum() > 100


def test_undistortion_takes_each_pixel_from_where_the_lens_put_it():
    camera = replace(FEMTO_BOLT, distortion=(0.1, 0, 0, 0, 0))
    columns = np.tile(np.arange(320, dtype=np.float32), (288, 1))
    x = (280 - camera.cx) / camera.fx
    assert camera.undistort(columns)[143, 280] == round(camera.cx + camera.fx * x * (1 + 0.1 * x * x))
    assert camera.undistort(columns)[0, 319] == 0
