"""The observation, the action path, the reward and the metric, in NumPy and in torch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.policies import action, observation
from bimanual.policies.motion import Motion, MotionFilter
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import blind
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks import metric
from bimanual.training import privileged
from bimanual.training.reflexes import Cues


@pytest.fixture(scope="module")
def episodes(cell, pilot, task):
    episodes = Episodes(cell, pilot, 3, np.random.default_rng(0))
    episodes.set_up([trial_setup(task, 0, index, None) for index in range(3)])
    for _ in range(50):
        episodes.step(blind(episodes))
    return episodes


def test_numpy_and_torch_agree(episodes, pilot, task, goals):
    seen = privileged.look(episodes, goals)
    outputs = np.random.default_rng(0).normal(0, 0.3, (3, privileged.SYNERGY_ACTIONS))

    def whole_path(convert):
        start, time, joints, state = map(
            convert, (episodes.start, episodes.time, episodes.physics.joints, episodes.physics.states)
        )
        fields = (Cues(*map(convert, each)) if isinstance(each, Cues) else convert(each) for each in seen)
        view, motion = privileged.Privileged(*fields), Motion(*map(convert, episodes.worlds.motion))
        table = pilot.observe(start, time, joints, state, time - 0.1)
        chosen = action.smooth(
            pilot.control, view.smoothed, privileged.from_synergies(pilot.control, view, convert(outputs))
        )
        target = action.motor_targets(pilot.arms, *pilot.targets(start, time, chosen), joints)
        steered = MotionFilter(pilot.control.limits, pilot.control.period).steer(motion, target, motion.position)
        errors = metric.errors(state, pilot.goal(start, time))
        reward = privileged.reward(errors, (20.0, 1.0, 5.0), view, convert(outputs))
        completion = metric.completion(metric.breached(errors, metric.tolerances(task.item)))
        inputs = privileged.relative_inputs(view), privileged.raw_inputs(view)
        return table, observation.relative(table), target, steered.jerk, errors, reward, completion, *inputs

    for plain, tensor in zip(whole_path(np.array), whole_path(torch.tensor), strict=True):
        assert isinstance(tensor, torch.Tensor)
        assert_allclose(tensor.numpy(), plain, atol=1e-6)


def test_table_6_has_its_blocks_in_order(episodes, pilot):
    joints, state, start, time = (
        episodes.physics.joints[0],
        episodes.physics.states[0],
        episodes.start[0],
        episodes.time[0],
    )
    table = pilot.observe(start, np.array(time), joints, state, np.array(time))
    assert table.shape == (287,)
    assert_allclose(table[:48], joints[:, 6:].ravel())
    assert_allclose(table[48:51], episodes.physics.frames[0, 0, :3], atol=2e-3)
    assert_allclose(table[62:65], episodes.physics.frames[0, 3, :3], atol=2e-3)
    assert_allclose(table[69:77], state, atol=1e-9)
    assert_allclose(table[77:80], episodes.goal[0, :3])
    assert_allclose(table[147:161], pilot.planned(start, np.array(time)).ravel())


def test_table_5_has_527_values(episodes, goals):
    table = privileged.look(episodes, goals).table
    assert table.shape == (3, privileged.SIZE)
    assert_allclose(table[:, 60:90], episodes.physics.joints[:, 1])
    assert_allclose(table[:, 185], episodes.physics.states[:, 7])
    assert_allclose(table[:, 462:465], episodes.physics.frames[:, 9, :3])


def test_the_first_layer_does_not_see_where_a_trial_starts(pilot):
    def features(x_y_yaw, sign):
        start, time = geometry.from_planar(np.array(x_y_yaw)), np.array(3.3)
        state = metric.placed(start, pilot.goal(geometry.pose_of([0.01, 0, 0], [0.02, 0, 0]), time))
        state[3:7] *= sign
        wrists = pilot.planned(start, time + 0.2)
        ahead = pilot.windows(start, time, state)
        return observation.relative(observation.observe(pilot.item, np.ones((2, 30)), wrists, state, ahead))

    assert_allclose(features([0.0, 0, 0], 1), features([0.03, -0.02, 0.5], -1), atol=1e-9)


def test_a_late_pose_on_its_goal_is_carried_to_the_present_goal(pilot):
    then, now = (pilot.goal(geometry.IDENTITY, np.array(time)) for time in (3.2, 8.5))
    assert_allclose(observation.carry_forward(then, then, now), now, atol=1e-9)


def test_past_the_end_the_last_step_repeats(pilot):
    assert_allclose(pilot.plan.goal_at(geometry.IDENTITY, np.array([99.0]))[0], pilot.plan.goal[-1], atol=1e-12)
