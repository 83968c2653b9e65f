import numpy as np
import pytest

from bimanual import geometry
from bimanual.perception import uncertainty
from bimanual.perception.fusion import MAX_HOLD_S, Estimate, Fusion, admissible

NAMES = ["a", "b", "c", "d"]


def estimate(x=0.0, yaw=0.0, hinge=0.0, stamp=10.0, sign=1, confidence=1.0, hinge_confidence=1.0):
    pose = geometry.pose_of([x, 0, 0], [0, 0, yaw]) * [1, 1, 1, sign, sign, sign, sign]
    return Estimate(stamp=stamp, state=[*pose, hinge], confidence=confidence, hinge_confidence=hinge_confidence)


def fuse(*estimates, now=10.0, fusion=None):
    fusion = fusion or Fusion(NAMES, 1 / 30, 0.0)
    return fusion.fuse(now, dict(zip(NAMES, estimates, strict=False)), lambda stamp: np.array(estimate().state))


def test_poses_that_agree_are_averaged_whatever_their_sign():
    fused = fuse(estimate(0.01, 0.1), estimate(0.02, 0.15, sign=-1), estimate(-0.04), estimate(yaw=0.45))
    assert list(fused.verdicts.values()) == ["accepted", "accepted", "rejected", "rejected"]
    assert geometry.to_planar(np.array(fused.pose.state)) == pytest.approx([0.015, 0, 0.125])


def test_an_object_at_the_edge_of_the_gate_is_not_pulled_towards_its_goal():
    assert fuse(estimate(0.04), estimate(0.052)).pose.state[0] == pytest.approx(0.046)
    assert fuse(estimate(0.048), estimate(0.056)).pose is None


def test_each_camera_counts_in_the_directions_that_it_sees():
    def sharp(along, **values):
        deviations = np.where(np.arange(7) == along, 0.001, uncertainty.UNKNOWN)
        return estimate(**values).model_copy(update={"spread": uncertainty.packed(np.diag(deviations**2))})

    fused = fuse(sharp(0, x=0.01, yaw=-0.4), sharp(5, x=-0.04, yaw=0.2))
    assert geometry.to_planar(np.array(fused.consensus.state)) == pytest.approx([0.01, 0, 0.2], abs=1e-4)
    assert fused.unseen == ["y", "z", "about x", "about y", "hinge"]


def test_a_bumped_camera_loses_its_weight():
    assert fuse(estimate(), estimate(), estimate(), estimate(0.025)).consensus.state[0] < 0.002


def test_cameras_that_expose_in_turn_are_carried_to_one_time():
    fusion = Fusion(NAMES, 1 / 15, 0.0)
    for now in 10 + np.arange(10) / 15:
        estimates = {name: estimate(0.3 * (now - at / 60 - 10), stamp=now - at / 60) for at, name in enumerate(NAMES)}
        consensus = fusion.fuse(now, estimates, None).consensus
    assert consensus.stamp == now and consensus.state[0] == pytest.approx(0.3 * (now - 10), abs=5e-4)


def test_noise_is_smoothed_a_knock_is_followed_at_once_and_no_image_counts_twice():
    fusion, rng, seen = Fusion(NAMES, 1 / 30, 0.0), np.random.default_rng(0), []
    for now in 10 + np.arange(100) / 30:
        estimates = [estimate(rng.normal(0, 0.003), stamp=now) for _ in range(2)]
        seen.append(fuse(*estimates, now=now, fusion=fusion).consensus)
    assert fuse(*estimates, now=now + 0.01, fusion=fusion).consensus == seen[-1]
    assert np.std([each.state[0] for each in seen]) < 0.9 * 0.003 / np.sqrt(2)
    knocked = [estimate(0.03, stamp=now + 1 / 30)] * 2
    assert fuse(*knocked, now=now + 1 / 30, fusion=fusion).consensus.state[0] == pytest.approx(0.03, abs=0.001)


def test_a_dropped_object_is_held_for_a_bounded_time_while_the_consensus_shows_it():
    fusion = Fusion(NAMES, 1 / 30, 0.0)
    good = fuse(estimate(), estimate(), fusion=fusion)
    for now, expected in ((10.1, good.pose), (10 + MAX_HOLD_S + 0.01, None)):
        fused = fuse(estimate(0.3, stamp=now), estimate(0.3, stamp=now), now=now, fusion=fusion)
        assert fused.pose == expected
        assert fused.consensus.state[0] == pytest.approx(0.3, abs=1e-3)


def test_the_consensus_outvotes_one_camera_but_not_two():
    assert fuse(estimate(), estimate(), estimate(0.2)).consensus.state[0] == 0
    assert fuse(estimate(), estimate(), estimate(0.2), estimate(0.2)).consensus is None
    assert fuse(estimate()).consensus is None


def test_silent_late_and_unsure_cameras_are_left_out():
    fused = fuse(estimate(0.01), estimate(0.04, stamp=9.9), estimate(0.04, confidence=0.2))
    assert list(fused.verdicts.values()) == ["accepted", "stale", "unsure", "stale"]
    assert fused.pose.state[0] == pytest.approx(0.01)


def test_poses_that_are_all_150_ms_late_are_used_with_their_own_stamp():
    assert fuse(estimate(), estimate(), now=10.15).pose.stamp == 10.0
    assert fuse(estimate(), estimate(), now=11.0).pose is None


def test_estimates_from_before_the_clock_was_set_back_are_stale_and_replaceable():
    assert fuse(estimate(), estimate(), now=4.0).pose is None
    assert admissible(estimate(0.01, stamp=4.0), estimate(), now=4.0)


def test_the_hinge_comes_only_from_cameras_that_see_it():
    blind = estimate(hinge=1.2, hinge_confidence=0.1)
    assert fuse(estimate(hinge=0.2), blind).consensus.state[7] == pytest.approx(0.2, abs=1e-3)
    assert fuse(blind, blind).unseen == ["hinge"]


@pytest.mark.parametrize(
    "bad",
    [
        estimate(0.01, stamp=9.9),  # out of order
        estimate(0.01, stamp=15.0),  # from another clock
        estimate(stamp=10.03),  # frozen, with a fresh stamp
        estimate(np.nan, stamp=10.03),
        estimate(0.01, stamp=10.03, sign=0),
    ],
)
def test_a_bad_estimate_does_not_replace_the_previous_one(bad):
    assert admissible(estimate(0.01, stamp=10.03), estimate(), now=10.04)
    assert not admissible(bad, estimate(), now=10.04)
