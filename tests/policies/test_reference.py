"""The plans that the shipped grasps give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual.arrays import join
from bimanual.control.nearness import Nearness
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Course
from bimanual.policies.reference import reference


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


def test_without_retiming_the_hands_change_grasp_within_the_pause_that_there_is(bundle):
    course, hurried = own_reference(bundle, retimes=False)
    assert course.task.time_scale == 1 and hurried.plan.duration == 11
    assert hurried.paths.closed[round(6.5 * 30)].max() == 0
    usual = own_reference(bundle)
    assert_allclose(hurried.plan.wrists[-15], usual[1].plan.wrists[-15], atol=0.01)
