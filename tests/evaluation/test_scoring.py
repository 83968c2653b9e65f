import numpy as np
import pytest
from scipy.stats import binomtest

from bimanual import geometry
from bimanual.control.messages import Directive, Status, Stop, Truth
from bimanual.evaluation.placement import is_down, placement
from bimanual.evaluation.results import Report, Trial, describe_run
from bimanual.evaluation.scorer import Scorer
from bimanual.perception.fusion import Fused, Sighting
from bimanual.tasks import metric

START = (0.02, -0.01, 0.4)


def score(pilot, offset=lambda time: 0.0, speed=1.0, delay=0.0, extra=None):
    """A trial whose object is `offset` off its goal, or unseen where that is None. The gated pose always looks fine."""
    scorer, start = Scorer(pilot, 0), geometry.from_planar(np.array(START))
    for tick in range(round((pilot.plan.duration / speed + 0.5) * 30)):
        now = 50 + tick / 30
        scorer.feed(Directive(stamp=now, phase="run", time=speed * tick / 30, speed=speed, start=START))
        time = speed * (tick / 30 - delay)
        goal = Sighting(stamp=now - delay, state=pilot.goal(start, np.array(time)).tolist())
        seen = (
            None
            if offset(time) is None
            else goal.model_copy(update={"state": [goal.state[0] + offset(time), *goal.state[1:]]})
        )
        scorer.feed(Fused(stamp=now, pose=goal, consensus=seen))
        if extra:
            scorer.feed(extra(now, time, goal))
    return scorer.result()[0]


@pytest.mark.parametrize(("speed", "delay"), [(1.0, 0.0), (0.25, 0.0), (1.0, 0.2)])
def test_a_pose_is_judged_against_the_goal_at_its_own_time(pilot, speed, delay):
    trial = score(pilot, lambda time: 0.045, speed, delay)
    assert (trial.completion, trial.stop_reason, trial.true_completion) == (1, "completed", None)


def test_the_first_breach_counts_even_if_the_object_comes_back(pilot):
    trial = score(pilot, lambda time: 0.06 if 5.51 < time < 5.6 else 0.0)
    assert (trial.completion, trial.stop_reason) == (
        pytest.approx(5.5 / pilot.plan.duration),
        "position out of tolerance",
    )


def test_an_object_lost_while_the_goal_stands_still_fails_where_it_was_last_seen(pilot):
    trial = score(pilot, lambda time: None if time > 2.61 else 0.0)
    assert trial.completion == pytest.approx(2.6 / pilot.plan.duration) and trial.stop_reason.startswith("lost object")
    assert score(pilot, lambda time: None if 2.61 < time < 2.7 else 0.0).completion == 1


def test_a_stop_ends_the_trial(pilot):
    def status(now, time, goal):
        return Status(stamp=now, state="running", stop=Stop(cause="wrist force") if time > 5.49 else None)

    trial = score(pilot, extra=status)
    assert (trial.completion, trial.stop_reason) == (pytest.approx(5.5 / pilot.plan.duration), "wrist force")


def test_the_truth_does_not_touch_the_measured_score(pilot):
    def truth(now, time, goal):
        return Truth(stamp=now, state=[*goal.state[:7], goal.state[7] + (time > 5.51)], joints=[])

    trial = score(pilot, extra=truth)
    assert (trial.completion, trial.true_completion) == (1, pytest.approx(5.5 / pilot.plan.duration))


def test_the_true_rate_counts_a_killed_trial_as_the_measured_rate_does(bundle):
    trials = [
        Trial(index=0, completion=1, true_completion=1, stop_reason="completed"),
        Trial(index=1, completion=0, stop_reason="aborted: no result was saved"),
    ]
    run = describe_run(bundle, simulated=True, clock="lockstep", seed=0, trials_requested=2)
    report = Report(**run.model_dump(), trials=trials)
    assert report.true_completion_rate == report.completion_rate == 0.5


@pytest.mark.parametrize("successes", [0, 13, 20])
def test_the_interval_is_clopper_pearson_for_all_or_nothing_trials(bundle, successes):
    trials = [Trial(index=index, completion=index < successes, stop_reason="") for index in range(20)]
    run = describe_run(bundle, simulated=True, clock="batched", seed=0, trials_requested=20)
    report = Report(**run.model_dump(), trials=trials)
    assert report.completion_interval == pytest.approx(tuple(binomtest(successes, 20).proportion_ci()), abs=0.006)
    assert report.success_rate == successes / 20


@pytest.mark.parametrize(
    ("position", "rpy", "advice"),
    [
        ([0.02, 0.02, 0], [0, 0, 0.49], "ready"),
        ([0.04, 0, 0], [0, 0, 0], "move it -4.0 cm in x"),
        ([0, 0, 0], [0, 0, 0.6], "turn it clockwise"),
        ([0, 0, 0], [0.2, 0, 0], "level"),
    ],
)
def test_placement_says_what_to_do(task, position, rpy, advice):
    legal, text = placement(metric.placed(geometry.pose_of(position, rpy), task.item.rest), task.item)
    assert legal == (advice == "ready") and advice in text


def test_the_hands_let_go_only_over_the_support_or_after_a_fall(cell):
    positions = [0.05, 0, 0.005], [0, 0, 0.03], [0, 0.15, 0], [0.3, 0, -0.2]
    assert [is_down(cell, geometry.pose_of(position)) for position in positions] == [True, False, False, True]
