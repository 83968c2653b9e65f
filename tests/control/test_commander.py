"""The command node's logic on a clock of the test's own, with the faults that users of real cells report."""

import numpy as np
import pytest

from bimanual import geometry
from bimanual.cell.robots import JOINTS_TO_MOTORS, joint_angles
from bimanual.control.commander import Commander
from bimanual.control.drivers import JointReader, hand_joint_targets, motor_temperatures
from bimanual.control.messages import Directive, HandTemperatures, Stop
from bimanual.control.stops import FULL_DRIVE_RAD
from bimanual.files import RefusedError
from bimanual.perception.fusion import Fused, Sighting
from bimanual.policies.action import Control
from tests.control.test_stream import assert_within_limits

STEP = 0.002


class Bench:
    """Ideal robots and healthy peers. A test silences or corrupts one of them."""

    def __init__(self, cell, dry_run=False):
        self.commander, self.now, self.ticks = Commander(cell, Control(), dry_run), 100.0, 0
        self.watchdog = self.commander.watchdog
        self.joints = np.concatenate([cell.home, np.full((2, 24), 0.1)], axis=1)
        self.target, self.phase, self.silent, self.sent = None, "wait", set(), ([], [])
        self.stamp_offset = self.effort = self.force = self.height = 0.0
        self.follows = self.sees = True
        for pendant in self.watchdog.pendants:
            pendant.program_running, pendant.speed_percent = True, 100.0
        self.run(0.05)

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.now, self.ticks = self.now + STEP, self.ticks + 1
            self._sense()
            if self.ticks % 17 == 1:
                self._tick()
            self.commander.watch(self.now)
            for side, motors in enumerate(self.commander.sample(self.now, STEP)):
                if motors is not None:
                    self.sent[side].append(motors)
                    self.joints[side] = joint_angles(motors) if self.follows else self.joints[side]

    def _sense(self):
        joints, stamp = self.watchdog.joints, self.now + self.stamp_offset
        for side in range(2):
            if "speed" not in self.silent:
                self.watchdog.pendants[side].speed_stamp = self.now
            self.watchdog.on_force(self.now, side, (0.0, 0.0, 30.0 + self.force))
            for name, reader, values in (
                ("arm", joints.arms[side], self.joints[side, :6]),
                ("hand", joints.hands[side], self.joints[side, 6:]),
            ):
                if name not in self.silent:
                    reader.update(self.now, stamp, reader.names, values, [self.effort] * len(values))

    def _tick(self):
        now = self.now
        if "evaluator" not in self.silent:
            self.watchdog.directive = Directive(stamp=now, phase=self.phase)
        if "fusion" not in self.silent:
            seen = Sighting(stamp=now, state=[*geometry.pose_of([0, 0, self.height]), 0]) if self.sees else None
            self.watchdog.on_fused(Fused(stamp=now, pose=seen, consensus=seen, verdicts={"a": "accepted"}))
        if self.target is not None:
            self.target = self.target + np.outer([-1, 1], np.eye(26)[0]) * 0.015 + np.eye(26)[9] * 0.01
        if "policy" not in self.silent:
            self.commander.on_target(now, now, self.target)

    def heat(self, celsius):
        self.watchdog.on_temperatures(HandTemperatures(stamp=self.now, celsius={"left THJ4": celsius}))

    def start(self):
        self.commander.arm(self.now)
        self.phase, self.target = "run", self.joints @ JOINTS_TO_MOTORS
        self.run(0.4)
        assert self.commander.state == "running"
        return self

    @property
    def stop(self):
        return self.commander.status(self.now).stop


@pytest.fixture
def bench(cell):
    return Bench(cell)


def test_nothing_is_sent_before_arming_and_the_first_command_is_the_measured_pose(bench):
    measured = bench.joints @ JOINTS_TO_MOTORS
    bench.target = measured + 0.1
    bench.run(0.2)
    assert bench.sent == ([], [])
    bench.commander.arm(bench.now)
    bench.run(0.2)
    assert bench.commander.state == "armed"
    assert (np.array(bench.sent[0]) == measured[0]).all() and (np.array(bench.sent[1]) == measured[1]).all()


FAULTS = {
    "silent arm": (lambda b: b.silent.add("arm"), "stale joints", 0.1),
    "silent hand": (lambda b: b.silent.add("hand"), "stale joints", 0.1),
    "silent speed scaling": (lambda b: b.silent.add("speed"), "stale joints", 0.26),
    "stamps in the future": (lambda b: setattr(b, "stamp_offset", 5.0), "stale joints", 0.1),
    "stamps going backwards": (lambda b: setattr(b, "stamp_offset", -5.0), "stale joints", 0.1),
    "silent policy": (lambda b: b.silent.add("policy"), "stale policy", 0.1),
    "silent fusion": (lambda b: b.silent.add("fusion"), "stale poses", 0.31),
    "silent evaluator": (lambda b: b.silent.add("evaluator"), "dead evaluator", 0.51),
    "lost object": (lambda b: setattr(b, "sees", False), "lost object", 0.3),
    "NaN target": (lambda b: b.target.__setitem__((0, 7), np.nan), "NaN", 0.04),
    "NaN joint": (lambda b: (setattr(b, "follows", False), b.joints.__setitem__((1, 2), np.nan)), "NaN", 0.01),
    "stuck arms": (lambda b: setattr(b, "follows", False), "tracking error", 0.3),
    "leaping target": (lambda b: b.target.__setitem__((0, 4), 1.0), "tracking error", 0.04),
    "wrist force": (lambda b: setattr(b, "force", 101.0), "wrist force", 0.01),
    "5 A in a wrist motor": (lambda b: setattr(b, "effort", -5.0), "joint effort", 0.05),
    "NaN efforts": (lambda b: setattr(b, "effort", np.nan), "NaN", 0.01),
    "hot motor": (lambda b: b.heat(56.0), "hand temperature", 0.01),
    "second publisher": (lambda b: setattr(b.watchdog, "rival", "someone"), "second publisher", 0.01),
    "stop service": (lambda b: b.commander.stop(b.now, Stop(cause="stop requested")), "stop requested", 0.01),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_brakes_both_arms_keeps_the_grip_and_stays(bench, name):
    inject, cause, within_s = FAULTS[name]
    before, grip = bench.start().now, bench.sent[0][-1][9]
    inject(bench)
    bench.run(1.0)
    assert bench.stop.cause == cause and bench.stop.stamp - before <= within_s
    sent = np.stack(bench.sent, axis=1)
    assert_within_limits(sent)
    assert np.abs(sent[-1] - sent[-2]).max() < 1e-7
    assert grip <= sent[-1, 0, 9] < grip + 0.2
    # With everything well again, nothing moves until it is cleared, and not even then.
    bench.silent, bench.stamp_offset, bench.force, bench.effort, bench.sees, bench.watchdog.rival = (
        set(),
        0,
        0,
        0,
        True,
        "",
    )
    bench.heat(40.0)
    bench.joints = joint_angles(sent[-1])
    bench.run(0.3)
    with pytest.raises(RefusedError, match="bimanual clear"):
        bench.commander.arm(bench.now)
    bench.commander.clear()
    bench.run(0.3)
    with pytest.raises(RefusedError, match="still being asked"):
        bench.commander.arm(bench.now)
    assert len(bench.sent[0]) == len(sent)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("program_running", False, "paused program"),
        ("speed_percent", 0.0, "paused program"),
        ("robot_mode", 5, "paused program"),
        ("safety_mode", 3, "protective stop"),
    ],
)
def test_pause_jog_resume_sends_the_paused_arm_no_old_target(bench, field, value, cause):
    pendant, count = bench.start().watchdog.pendants[0], len(bench.sent[0])
    healthy = getattr(pendant, field)
    setattr(pendant, field, value)
    bench.run(0.01)
    bench.joints[0, 1] -= 0.2
    setattr(pendant, field, healthy)
    bench.phase, bench.target = "wait", None
    bench.run(0.5)
    assert bench.stop.cause == cause and len(bench.sent[0]) == count < len(bench.sent[1])
    bench.commander.clear()
    bench.commander.arm(bench.now)
    jogged = bench.joints[0, :6].copy()
    bench.run(STEP)
    assert (bench.sent[0][-1][:6] == jogged).all()


@pytest.mark.parametrize("jump_s", [0.1, -60.0])
def test_after_a_stall_or_a_jump_of_its_clock_it_latches_and_sends_nothing(bench, jump_s):
    count = len(bench.start().sent[0])
    bench.now += jump_s
    bench.run(0.5)
    assert bench.stop.cause == "stalled" and len(bench.sent[0]) == count


def test_a_collision_ahead_stops_it(bench):
    bench.commander.arm(bench.now)
    bench.phase = "move"
    for _ in range(100):
        bench.target = bench.joints @ JOINTS_TO_MOTORS + np.outer([1, -1], np.eye(26)[0]) * 0.2
        bench.run(0.034)
    assert bench.stop.cause == "collision ahead" and "right_" in bench.stop.detail and "left_" in bench.stop.detail


def test_an_arm_that_never_moves_is_asked_about_its_controller(bench):
    bench.follows = False
    bench.commander.arm(bench.now)
    bench.phase, bench.target = "move", bench.joints @ JOINTS_TO_MOTORS
    bench.run(0.5)
    assert bench.stop.cause == "tracking error" and "controller active?" in bench.stop.detail


def test_arming_again_keeps_a_squeeze(bench):
    bench.start()
    bench.follows, bench.phase, bench.target = False, "wait", None
    bench.joints[:, 9] -= 0.3  # the object holds the fingers back
    bench.commander.disarm()
    bench.run(0.5)
    squeeze = bench.sent[0][-1][9]
    bench.commander.arm(bench.now)
    bench.run(0.1)
    assert bench.sent[0][-1][9] == squeeze


def test_a_contact_force_is_not_zeroed_by_arming(bench):
    bench.force = 60.0  # on top of the sensor's offset of 30
    bench.run(0.01)
    bench.start().force = 71.0
    bench.run(0.01)
    assert str(bench.stop) == "wrist force: 101 N at the right wrist"
    bench.phase, bench.target = "wait", None
    bench.run(0.5)
    bench.commander.clear()
    with pytest.raises(RefusedError, match=r"101 N.*Jog the hand clear"):
        bench.commander.arm(bench.now)


def test_a_sensors_offset_does_not_hide_a_force_that_opposes_it(bench):
    bench.start().force = -101.0
    bench.run(0.01)
    assert str(bench.stop) == "wrist force: 101 N at the right wrist"


def test_an_arm_without_efforts_cannot_be_armed(bench):
    reader = bench.watchdog.joints.arms[1]
    reader.update(bench.now, bench.now, reader.names, reader.positions, [])
    with pytest.raises(RefusedError, match="left arm reports no efforts"):
        bench.commander.arm(bench.now)


def squeeze(bench, motor, past_rad, seconds):
    """Close a finger of the left hand by 0.3 rad, to where it is blocked, and then by `past_rad` more."""
    bench.commander.arm(bench.now)
    bench.phase, start = "move", bench.joints @ JOINTS_TO_MOTORS
    for closed, duration in ((0.3, 0.4), (0.3 + past_rad, seconds)):
        for _ in range(round(duration / 0.02)):
            bench.commander.on_target(bench.now, bench.now, start + np.outer([0, closed], np.eye(26)[motor]))
            bench.silent.add("policy")
            bench.run(0.02)
        bench.follows = False


@pytest.mark.parametrize(("past_rad", "stops"), [(0.3, False), (0.7, True)])
def test_a_finger_may_be_held_back_by_a_grasp_but_no_further(bench, past_rad, stops):
    squeeze(bench, 9, past_rad, 1.5)
    assert bench.commander.active != stops
    assert not stops or str(bench.stop).startswith("tracking error: the left hand's FFJ3 is 0.")


def test_a_motor_is_not_left_at_full_drive(cell):
    bench = Bench(cell.model_copy(update={"safety": cell.safety.model_copy(update={"hand_full_drive_s": 1.0})}))
    squeeze(bench, 9, FULL_DRIVE_RAD[3] + 0.02, 2.0)
    assert bench.stop.cause == "hand effort" and "left hand's FFJ3" in bench.stop.detail


@pytest.mark.parametrize("slips", [False, True])
def test_after_a_stop_a_grip_eases_to_half_drive_unless_the_object_slips(bench, slips):
    squeeze(bench, 9, 0.4, 0.6)
    bench.commander.stop(bench.now, Stop(cause="stop requested"))
    bench.phase, sent = "wait", []
    for tick in range(350):
        bench.height = -0.01 if slips and tick > 200 else 0.0
        bench.run(0.02)
        right, left = bench.commander.standby(bench.now)
        assert right == (None, None) and left.arm is None
        sent += [] if left.hand is None else [(tick, left.hand[3] - bench.joints[1, 9])]
    ticks, errors = np.transpose(sent)
    assert ticks[0] >= 150 and ticks[-1] < 300 and errors.min() < 0.35
    assert errors[-1] == pytest.approx(0.4 if slips else FULL_DRIVE_RAD[3] / 2, abs=0.005)
    bench.commander.clear()
    assert bench.commander.status(bench.now).motors[26 + 9] - bench.joints[1, 9] == pytest.approx(errors[-1])


def test_a_paused_arm_is_sent_its_position_only_once_it_has_a_target_of_ours(cell, bench):
    dry = Bench(cell, dry_run=True).start()
    for each in (bench, dry):
        each.watchdog.pendants[0].program_running = False
        assert each.commander.standby(each.now) == [(None, None)] * 2
    bench.watchdog.pendants[0].program_running = True
    bench.start().watchdog.pendants[0].program_running = False
    bench.run(0.01)
    right, left = bench.commander.standby(bench.now)
    assert (right.arm == bench.joints[0, :6]).all() and left.arm is None
    bench.silent.add("arm")
    bench.run(0.1)
    assert bench.commander.standby(bench.now)[0].arm is None


def test_temperatures_are_read_from_shadows_diagnostics(cell):
    statuses = [
        ("rh SRDMotor FFJ0", {"Temperature": "41.500000", "Measured Current": "0.02"}),
        ("lh SRDMotor lh_THJ4", {"Temperature": "57.000000"}),
        ("rh SRDMotor FFJ1", {}),
        ("rh SRDMotor MFJ0", {"Temperature": "nan"}),
        ("rh Tactile 1", {"Temperature": "1224"}),
    ]
    assert motor_temperatures(cell, statuses) == {"right FFJ0": 41.5, "left THJ4": 57.0}


def test_a_dry_run_sends_nothing(cell):
    bench = Bench(cell, dry_run=True).start()
    bench.run(3.0)
    assert bench.sent == ([], []) and bench.commander.state == "running"


def test_the_cells_speed_and_the_slider_limit_the_arms(cell):
    bench = Bench(cell.model_copy(update={"speed": 0.25}))
    bench.watchdog.pendants[1].speed_percent = 50.0
    speed = np.abs(np.diff(bench.start().sent[0], axis=0))[:, 0].max() / STEP
    assert speed == pytest.approx(0.125 * Control().limits.speed[0], rel=0.05)


def test_joints_are_read_by_name_from_shuffled_partial_and_unborn_messages():
    reader = JointReader("arm", ["a", "b", "c"])
    assert not reader.update(1.0, 1.0, ["a", "b", "c"], [0, 0, 0], [])
    assert "never been heard" in reader.fault(1.0, 0.1).detail
    reader.update(1.0, 1.0, ["c", "gripper", "a"], [3, 9, 1], [np.nan] * 3)
    assert reader.fault(1.0, 0.1).detail.startswith("b ")
    reader.update(1.0, 1.0, ["b"], [2], [])
    assert reader.fault(1.0, 0.1) is None and reader.positions.tolist() == [1, 2, 3]


def test_joints_from_before_the_clock_was_set_back_are_not_fresh():
    reader = JointReader("arm", ["a"])
    reader.update(100.0, 100.0, ["a"], [1], [])
    assert reader.fault(40.0, 0.1).cause == "stale joints"
    reader.update(40.0, 40.0, ["a"], [2], [])
    assert reader.fault(40.0, 0.1) is None and reader.positions[0] == 2


def test_a_coupled_finger_closes_j2_before_j1():
    motors = np.zeros(26)
    motors[10] = 2.0  # FFJ0
    assert hand_joint_targets(motors)[4:6] == pytest.approx([1.571, 0.429])
