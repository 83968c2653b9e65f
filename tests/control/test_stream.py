import mujoco
import numpy as np
import pytest

from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Box
from bimanual.cell.dynamics import RATED_TORQUES, ArmDynamics
from bimanual.cell.model import joint_columns, robot_spec
from bimanual.cell.robots import MOTOR_LIMITS, MOTORS, joint_angles
from bimanual.control.stream import RATE_HZ, Stream
from bimanual.policies.motion import Limits, MotionFilter

LIMITS = Limits()


def home(cell):
    return np.concatenate([cell.home, np.full((2, 20), 0.1)], axis=1)


def assert_within_limits(samples):
    assert (samples >= MOTOR_LIMITS[0]).all() and (samples <= MOTOR_LIMITS[1]).all()
    for order, limit in enumerate((LIMITS.speed, LIMITS.acceleration, LIMITS.jerk), start=1):
        assert (np.abs(np.diff(samples, order, axis=0)) * RATE_HZ**order <= limit * (1 + 1e-6)).all(), order


class NoObstacles:
    def first_hit(self, path):
        return ""


class Weightless:
    def bears(self, *states):
        return True


def wild_samples(stream, rng, rate_hz, targets):
    """Leaps, dithering and rams, at uneven times and paces, with sudden stops. A refusal does not end the attack."""
    samples, refusals, aim, late = [stream.position], 0, stream.position, 0.4
    for _ in range(targets):
        if rng.random() < 0.9 / rate_hz:
            aim = stream.position + rng.normal(0, rng.choice([0.3, 2.0, 50.0]), aim.shape)
            late = rng.choice([0.0, 0.4])  # a late target means braking, so only a punctual run reaches full speed
        target = aim + rng.normal(0, rng.choice([0.0, 0.0, 0.05, 1.0]), aim.shape)
        if rng.random() < 0.3 / rate_hz:
            stream.brake()
        else:
            refusals += bool(stream.follow(target, rng.choice([1.0, 1.0, 1.0, 1.0, 1.0, 0.3])))
        count = round(RATE_HZ / rate_hz) if rng.random() >= late else rng.integers(1, 30)
        samples += [stream.sample(1 / RATE_HZ) for _ in range(count)]
    return np.array(samples), refusals


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_targets_breaks_a_limit(cell, seed):
    rate_hz = (30, 60)[seed % 2]
    stream = Stream(MotionFilter(LIMITS, 1 / rate_hz), NoObstacles(), Weightless(), home(cell))
    samples = wild_samples(stream, np.random.default_rng(seed), rate_hz, 3000)[0]
    assert_within_limits(samples)
    assert (np.abs(np.diff(samples, axis=0)).max(0) * RATE_HZ > 0.9 * LIMITS.speed).any(0)[:6].all()


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_targets_gets_a_collision_through(cell, seed):
    rate_hz = (30, 60)[seed % 2]
    cell = cell.model_copy(update={"keep_out": {"sheet": Box(position=(-0.5, 0, 0.95), size=(2, 2, 0.002))}})
    stream = Stream(MotionFilter(LIMITS, 1 / rate_hz), CollisionModel(cell), ArmDynamics(cell), home(cell))
    samples, refusals = wild_samples(stream, np.random.default_rng(seed), rate_hz, 1000)
    judge = CollisionModel(cell, margin=0.05)
    closest = min(judge.nearest(sample)[0] for sample in samples)
    assert refusals > 10 and 0.003 < closest < 0.03
    assert_within_limits(samples)


@pytest.mark.parametrize("seed", range(2))
def test_no_sequence_of_targets_asks_a_joint_for_more_than_its_rated_torque(cell, seed):
    def worst(dynamics):
        stream = Stream(MotionFilter(LIMITS, 1 / 30), NoObstacles(), dynamics, home(cell))
        angles = wild_samples(stream, np.random.default_rng(seed), 30, 1500)[0][..., :6]
        speeds, accelerations = (angles[2:] - angles[:-2]) * RATE_HZ / 2, np.diff(angles, 2, axis=0) * RATE_HZ**2
        torques = list(map(ArmDynamics(cell).torques, angles[1:-1:3], speeds[::3], accelerations[::3]))
        return (np.abs(torques) / RATED_TORQUES).max()

    assert 0.7 < worst(ArmDynamics(cell)) < 0.9 < worst(Weightless())


def test_the_torques_hold_up_the_payload_of_the_cell_file(cell):
    heavier = cell.right.model_copy(update={"arm": cell.right.arm.model_copy(update={"payload_kg": 6.0})})
    level = np.zeros((3, 2, 6))  # the upper arm and the forearm lie level, 1.184 m long together
    more = ArmDynamics(cell.model_copy(update={"right": heavier})).torques(*level) - ArmDynamics(cell).torques(*level)
    assert np.abs(more[:, 1]) == pytest.approx([9.81 * 1.184, 0], abs=0.05)


def test_a_finger_must_be_clear_however_contact_splits_its_last_two_joints(cell):
    model, motors = robot_spec(cell).compile(), home(cell)
    motors[0, MOTORS.index("MFJ0")] = 1.5
    data = mujoco.MjData(model)
    for yielded in (0.0, 1.0):
        data.qpos[joint_columns(model)] = joint_angles(motors, yielded)
        mujoco.mj_kinematics(model, data)
        tip = data.body("right_hand_mfdistal")
        speck = Box(position=tip.xpos + tip.xmat.reshape(3, 3) @ [0, 0, 0.04], size=(0.001, 0.001, 0.001))
        gap, names = CollisionModel(cell.model_copy(update={"keep_out": {"speck": speck}})).nearest(motors)
        assert "mfdistal" in names and gap < 0.008


def test_a_steady_target_is_followed_two_periods_late_and_then_held(cell):
    stream, step = Stream(MotionFilter(LIMITS, 1 / 30), NoObstacles(), Weightless(), home(cell)), np.zeros((2, 26))
    step[:, 0] = 0.02
    for tick in range(1, 41):
        stream.follow(home(cell) + tick * step, 1.0)
        position = stream.sample(1 / 30)
    assert position == pytest.approx(home(cell) + 39 * step, abs=1e-9)
    for _ in range(10):
        stream.sample(1 / 30)
    assert not stream.moving


def test_an_arm_slows_near_a_singularity(cell):
    def top_speed(wrist_2):
        start = home(cell)
        start[:, 4] = wrist_2
        stream = Stream(MotionFilter(LIMITS, 1 / 30), NoObstacles(), Weightless(), start)
        path = [(stream.follow(start + 3 * np.eye(26)[0], 1.0), stream.sample(1 / 30))[1] for _ in range(20)]
        return np.diff(path, axis=0).max() * 30

    assert top_speed(-0.02) == pytest.approx(0.2 * top_speed(-1.2), rel=0.01)


def test_fingertips_may_touch_the_support_but_nothing_else_may(cell):
    def nearest(obstacle, gap):
        """With a small cube `gap` beyond the middle finger's tip."""
        model = robot_spec(cell).compile()
        data = mujoco.MjData(model)
        data.qpos[joint_columns(model)] = joint_angles(home(cell))
        mujoco.mj_kinematics(model, data)
        tip = data.body("right_hand_mfdistal")
        cube = Box(position=tip.xpos + tip.xmat.reshape(3, 3) @ [0, 0, 0.032 + gap], size=(0.002, 0.002, 0.002))
        return CollisionModel(cell.model_copy(update={obstacle: cube})).nearest(home(cell))[1]

    assert not nearest("support", 0.0) and "distal" in nearest("table", 0.0)
    assert "middle" in nearest("support", -0.02)
