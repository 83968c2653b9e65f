"""What must hold of fusion for any estimates, tried on seeded random ones."""

import numpy as np
import pytest

from bimanual import geometry
from bimanual.perception import uncertainty
from bimanual.perception.fusion import MAX_AGE_S, Estimate, Fusion, admissible

NAMES = "abcde"
pytestmark = pytest.mark.parametrize("seed", range(3))


def random_pose(rng):
    return np.append(rng.normal(0, 0.3, 3), geometry.from_rotvec(rng.normal(0, 1.5, 3)))


def estimate(stamp, state, covariance):
    spread = np.linalg.cholesky(covariance)[uncertainty.LOWER].tolist()
    return Estimate(stamp=stamp, state=state.tolist(), confidence=1, hinge_confidence=1, spread=spread)


def covariance_of(estimate):
    factor = np.zeros((7, 7))
    factor[uncertainty.LOWER] = estimate.spread
    return factor @ factor.T


def courses(seed, boast=1.0, count=15):
    """Each is three frames of four cameras that expose in turn. Their errors are `boast` times what they claim."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        start, speed, frames = np.append(random_pose(rng), rng.uniform(0, 2)), rng.normal(0, 0.1, 7), []
        for now in 10 + np.arange(3) / 30:
            frames.append({})
            for name in NAMES[:4]:
                stamp, factor = now - rng.uniform(0, 0.01), rng.normal(0, 0.001, (7, 7)) + 0.002 * np.eye(7)
                state = uncertainty.shifted(start, speed * (stamp - 10) + boast * factor @ rng.normal(size=7))
                frames[-1][name] = estimate(stamp, state, factor @ factor.T + 1e-6 * np.eye(7))
        yield rng, frames


def fused(frames, change=lambda estimates: estimates):
    fusion = Fusion(NAMES, 1 / 30, 0.0)
    return [fusion.fuse(10 + index / 30, change(estimates), None) for index, estimates in enumerate(frames)][-1]


def each(change):
    return lambda estimates: {name: change(one) for name, one in estimates.items()}


def with_state(estimate, state):
    return estimate.model_copy(update={"state": np.array(state).tolist()})


def assert_same(one, other, moved=lambda state: state, names=NAMES[:4]):
    assert [one.verdicts[name] for name in names] == [other.verdicts[name] for name in names]
    assert bool(one.consensus) == bool(other.consensus)
    if one.consensus:
        ours, theirs = moved(np.array(one.consensus.state)), np.array(other.consensus.state)
        assert np.abs(uncertainty.difference(ours, theirs)).max() < 1e-4
        assert np.linalg.norm(theirs[3:7]) == pytest.approx(1)


@pytest.mark.parametrize("boast", [1, 4])
def test_the_order_of_the_cameras_does_not_matter(seed, boast):
    for rng, frames in courses(seed, boast):
        shuffled = [{name: frame[name] for name in rng.permutation(list(frame))} for frame in frames]
        assert_same(fused(frames), fused(shuffled))


def test_moving_the_world_moves_the_result(seed):
    for rng, frames in courses(seed):
        world, axes = random_pose(rng), np.eye(7)
        axes[:3, :3] = axes[3:6, 3:6] = geometry.to_matrix(world[3:])

        def moved(state, world=world):
            return np.append(geometry.compose(world, np.array(state)), state[7])

        change = each(lambda one, axes=axes: estimate(one.stamp, moved(one.state), axes @ covariance_of(one) @ axes.T))
        assert_same(fused(frames), fused(frames, change), moved)


def test_a_quaternions_sign_and_rounded_length_do_not_matter(seed):
    for rng, frames in courses(seed):

        def rescaled(one, rng=rng):
            return with_state(one, one.state * np.repeat([1, rng.choice([-1.005, 0.995]), 1], [3, 4, 1]))

        assert_same(fused(frames), fused(frames, each(rescaled)))


@pytest.mark.parametrize("vague", [False, True])
def test_one_outlier_is_rejected_and_leaves_no_trace(seed, vague):
    """A camera that sees little agrees with both the outlier and the rest, and must not join them."""
    for rng, frames in courses(seed):
        for frame in frames if vague else ():
            frame["d"] = estimate(frame["d"].stamp, np.array(frame["d"].state), np.diag(uncertainty.UNKNOWN**2))
        error = np.eye(7)[rng.integers(7)] * uncertainty.UNKNOWN * rng.uniform(0.8, 3)

        def spoilt(frame, error=error):
            return {"e": with_state(frame["a"], uncertainty.shifted(np.array(frame["a"].state), error))} | frame

        assert fused(frames, spoilt).verdicts["e"] == "rejected"
        assert_same(fused(frames), fused(frames, spoilt))


def test_a_stale_estimate_leaves_no_trace(seed):
    for rng, frames in courses(seed):
        age = rng.choice([rng.uniform(0.07, MAX_AGE_S), rng.uniform(1, 1e6), -rng.uniform(0.05, 1e6)])

        def padded(frame, age=age):
            return frame | {"e": frame["a"].model_copy(update={"stamp": frame["a"].stamp - age})}

        assert fused(frames, padded).verdicts["e"] == "stale"
        assert_same(fused(frames), fused(frames, padded))


def test_a_bad_number_in_any_place_is_not_admitted(seed):
    good = next(courses(seed))[1][0]["a"]
    assert admissible(good, None, 10.0)
    for bad in (np.nan, np.inf, -np.inf, 1e200):
        changes = [{name: bad} for name in ("confidence", "hinge_confidence")] + [{"stamp": abs(bad)}]
        for name in ("state", "spread"):
            values = getattr(good, name)
            changes += [{name: [*values[:at], bad, *values[at + 1 :]]} for at in range(len(values))]
        assert not any(admissible(good.model_copy(update=change), None, 10.0) for change in changes)
