import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual.files import InputError
from bimanual.tasks import metric
from bimanual.tasks.checks import find_faults
from bimanual.tasks.retiming import HANDOVER_S, retime
from bimanual.tasks.stages import hand_windows, stages
from bimanual.tasks.task import load_task
from tests.tasks.test_task import task_from


def played(task, pause=2.0):
    return retime(task, stages(task, waits=True), [1.0, pause, pause])


def test_a_motion_that_the_robots_can_follow_keeps_its_clock():
    task = load_task("box")
    slowed, found = played(task)
    assert slowed.time_scale == 1 and list(found) == stages(task) and slowed.files == task.files


def test_only_the_quick_move_is_slowed_and_the_goal_waits_for_each_grasp(tmp_path):
    keyposes = "[{t: 0.2, position: [0.14, 0, 0]}, {t: 2.2, hinge_deg: 60}]"
    slowed, (slide, swing) = played(task_from(tmp_path, f"object: box\nkeyposes: {keyposes}"), 2.5)
    assert [slide.start, slide.end, swing.start, swing.end] == pytest.approx([1.0, 1.4, 3.9, 5.9])
    assert slowed.time_scale == pytest.approx(5.9 / 2.2) and slowed.original_time(4.9) == pytest.approx(1.2)
    assert slowed.goal_at(np.array(3.0))[[0, 7]] == pytest.approx([0.14, 0])


def test_a_captured_wobble_is_slowed_along_the_same_path(tmp_path):
    times = np.arange(181) / 30
    height, pitch = 0.1 * (times / 2).clip(max=1), 0.3 * np.sin(4 * np.pi * times) * (np.abs(times - 3.25) < 0.25)
    np.savetxt(tmp_path / "up.csv", np.column_stack([times, height, pitch]), "%f", ",", header="t,z,pitch", comments="")
    task = task_from(tmp_path, "object: box\ntrajectory: up.csv")
    slowed = played(task)[0]
    assert_allclose(slowed.states, task.goal_at(slowed.original_s), atol=1e-12)
    speeds = [metric.errors(each.goal(30)[1:], each.goal(30)[:-1])[:, 1].max() * 30 for each in (task, slowed)]
    assert speeds[0] > 3 and speeds[1] < 1.1
    assert slowed.original_time(slowed.duration - 1) == pytest.approx(5.0, abs=0.01)


def test_a_top_that_stays_open_is_taken_anew_once_it_is_ajar(tmp_path):
    for item, count in (("microwave", 2), ("box", 1)):  # the box's lid would fall
        task = task_from(tmp_path, f"object: {item}\nkeyposes: [{{t: 1}}, {{t: 4, hinge_deg: 95}}]")
        assert len(stages(task, waits=True)) == count and len(stages(task)) == 1


HANDOVER = "[{t: 1, hands: [left]}, {t: 2, position: [0, 0, 0.1]}, %s{t: 3.2, hands: [right]}, {t: 4}]"


def test_a_handover_gets_time_for_one_hand_to_close_before_the_other_opens(cell, tmp_path):
    task = task_from(tmp_path, "object: ketchup\nkeyposes: " + HANDOVER % "{t: 3, hands: [left, right]}, ")
    slowed, (stage,) = played(task)
    (right,), (left,) = (hand_windows(slowed, stage, side) for side in (0, 1))
    assert [*left, *right] == pytest.approx([1, 3 + HANDOVER_S, 3, 3.8 + HANDOVER_S]) and not find_faults(cell, task)


def test_a_handover_in_the_air_without_both_hands_is_a_fault(cell, tmp_path):
    (fault,) = find_faults(cell, task_from(tmp_path, "object: ketchup\nkeyposes: " + HANDOVER % ""))
    assert (fault.kind, fault.time_s) == ("no hand", 3.2)


@pytest.mark.parametrize("hands", ["[]", "[middle]", "[left, right, left]"])
def test_bad_hands_are_refused(tmp_path, hands):
    with pytest.raises(InputError, match="hands"):
        task_from(tmp_path, f"object: box\nkeyposes: [{{t: 1, hands: {hands}}}]")
