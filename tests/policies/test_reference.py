"""The plans that the shipped grasps give."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual.arrays import join
from bimanual.control.nearness import Nearness
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Course
from bimanual.policies.reference import expected_states, reference
from bimanual.tasks.stages import Stage


def own_reference(bundle, **changes):
    category = bundle.manifest.categories[0].model_copy(update=changes)
    course = Course.of(bundle.task.original, category, 0)
    return course, reference(course, category, 30)


@pytest.mark.parametrize("name", ["handover", "pour"])
def test_a_hand_touches_only_while_the_task_lets_it(cell, name):
    bundle = load_bundle(name)
    (course, found), arms, nearness = (
        own_reference(bundle),
        bundle.pilot(cell).arms,
        Nearness(cell, bundle.task.item, 1),
    )
    times = course.task.frame_times(30)
    during = times >= course.stages[0].start
    assert (found.paths.closed[during].max(1) == 1).all()
    for frame, side in np.argwhere(~course.task.hands_at(times) & during[:, None])[::5]:
        motors = join(arms.reach(found.plan.wrists[frame]), found.plan.hands[frame])
        motors[1 - side, :6] = cell.home[1 - side] + [np.pi, 0, 0, 0, 0, 0]
        assert nearness.gap(motors, bundle.task.item.part_poses(found.expected[frame])) > 0


def test_a_carried_object_keeps_clear_of_the_support_where_its_goal_dips(bundle):
    course = own_reference(bundle)[0]
    times, states = np.arange(6.0), np.tile(course.task.item.rest, (6, 1))
    states[:, 2] = 0, 0, 0.05, 0.001, 0.05, 0
    dipping = replace(course.task, times=times, states=states)
    heights = expected_states(replace(course, task=dipping, stages=(Stage(1.0, 5.0, True, False),)), 30)[:, 2]
    assert 0.02 < heights[60:120].min() < 0.025 and heights[:15].max() < 1e-4
    assert_allclose(heights[[45, 135]], 0.025, atol=1e-3)


def test_without_retiming_the_hands_change_grasp_within_the_pause_that_there_is(bundle):
    course, hurried = own_reference(bundle, retimes=False)
    assert course.task.time_scale == 1 and hurried.plan.duration == 11
    assert hurried.paths.closed[round(6.5 * 30)].max() == 0
    usual = own_reference(bundle)
    assert_allclose(hurried.plan.wrists[-15], usual[1].plan.wrists[-15], atol=0.01)
