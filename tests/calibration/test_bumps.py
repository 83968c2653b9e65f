import numpy as np
import pytest

from bimanual.cli.terminal import print_report
from bimanual.control.messages import Directive
from bimanual.evaluation.results import Report, describe_run
from bimanual.evaluation.scorer import Scorer
from bimanual.perception import uncertainty
from bimanual.perception.fusion import Estimate, Fused


def trial(pilot, index, offset, rate_hz=30, cameras="abcd", spread=None):
    """The cameras take turns at an object that moves at 0.3 m/s. Camera b is `offset(time)` off."""
    scorer, rng, estimates = Scorer(pilot, index), np.random.default_rng(0), {}
    scorer.feed(Directive(stamp=50, phase="run"))
    seen = Estimate(stamp=50, state=pilot.item.rest.tolist(), confidence=1, hinge_confidence=1, spread=spread)
    for turn in range(8 * rate_hz * len(cameras)):
        time, name = turn / rate_hz / len(cameras), cameras[turn % len(cameras)]
        position = rng.normal([0.3 * time, offset(time) * (name == "b"), 0], 0.002)
        estimates[name] = seen.model_copy(update={"stamp": 50 + time, "state": [*position, 1, 0, 0, 0, 0]})
        scorer.feed(Fused(stamp=50, estimates=estimates))
    return scorer.result()[0]


@pytest.mark.parametrize(("rate_hz", "cameras"), [(30, "abcd"), (4, "abcd"), (15, "abc")])
def test_a_camera_bumped_in_mid_trial_is_named(pilot, bundle, capsys, rate_hz, cameras):
    trials = [
        trial(pilot, index, lambda time, i=index: 0.02 * (8 * i + time > 13), rate_hz, cameras) for index in range(3)
    ]
    assert trials[0].moved_cameras == {} and trials[1].moved_cameras == {"b": pytest.approx(0.02, abs=0.004)}
    run = describe_run(bundle, simulated=True, clock="lockstep", seed=0, trials_requested=3)
    print_report(Report(**run.model_dump(), trials=trials), as_json=False)
    assert "Trial 2: Camera b sees the object" in capsys.readouterr().out


def test_a_passing_error_a_small_one_and_a_floundering_tracker_are_no_bump(pilot):
    for offset in (
        lambda time: 0.05 * (7 < time < 7.5),
        lambda time: 0.007,
        lambda time: 0.03 + 0.05 * np.sin(9 * time),
    ):
        assert trial(pilot, 0, offset, 15).moved_cameras == {}
    assert trial(pilot, 0, lambda time: 0.02, 15, "ab").moved_cameras == {}


@pytest.mark.parametrize(("blind", "named"), [(0, ["b"]), (1, [])])
def test_an_offset_counts_only_in_a_direction_that_the_camera_sees(pilot, blind, named):
    spread = uncertainty.packed(np.diag(np.where(np.arange(7) == blind, 0.1, 0.002) ** 2))
    assert list(trial(pilot, 0, lambda time: 0.02, 15, spread=spread).moved_cameras) == named
