import numpy as np
import pytest

from bimanual.cell.config import Timing
from bimanual.control.autopilot import Autopilot, TrialFusion
from bimanual.control.messages import Directive, Step
from bimanual.perception.fusion import Estimate, Fused, Sighting
from bimanual.policies.action import plain_action

TIME = 2.0


def step(cell, pilot, network=None, speed=1.0, age=0.0):
    frame = round(TIME * pilot.plan.rate_hz)
    joints = np.pad(pilot.arms.reach(pilot.plan.wrists[frame]), ((0, 0), (0, 24)))
    fused = Fused(stamp=5.0, pose=Sighting(stamp=5.0, state=pilot.plan.goal[frame].tolist()))
    directive = Directive(stamp=5.0 - age, phase="run", time=TIME, speed=speed)
    network = network or (lambda observation: plain_action(pilot.control, pilot.plan.hands[0]))
    return Autopilot(cell, pilot, network).step(5.0, joints, fused, directive)


@pytest.mark.parametrize(("delay", "speed"), [(0.0, 1.0), (0.03, 1.0), (0.03, 0.25)])
def test_the_plan_is_read_as_far_ahead_as_the_arm_lags(cell, pilot, delay, speed):
    cell = cell.model_copy(update={"timing": Timing(arm_delay_s=delay)})
    wrists = pilot.arms.wrists(np.reshape(step(cell, pilot, speed=speed).target, (2, 26))[:, :6])
    risen = wrists[:, 2] - pilot.plan.wrists[round(TIME * pilot.plan.rate_hz), :, 2]
    assert risen == pytest.approx(0.1 * speed * (2 / 30 + 0.03 + delay), abs=1e-4)  # the goal rises at 0.1 m/s


@pytest.mark.parametrize(("tolerances", "gate_m"), [("strict", 0.05), ("loose", 0.1)])
def test_the_gate_lets_an_object_drift_as_far_as_the_tolerances_do(cell, pilot, tolerances, gate_m):
    fusion, passed = TrialFusion(cell, pilot), []
    for tick in range(70):
        now, state = 5 + tick / 30, pilot.item.rest + 0.002 * tick * np.eye(8)[0]
        estimate = Estimate(stamp=now, state=state.tolist(), confidence=1, hinge_confidence=1)
        directive = Directive(stamp=now, phase="run", tolerances=tolerances)
        if pose := fusion.step(now, dict.fromkeys(cell.cameras, estimate), directive).pose:
            passed.append(pose.state[0])
    assert max(passed) == pytest.approx(gate_m, abs=0.003)


def test_a_dead_evaluators_directive_is_not_followed(cell, pilot):
    assert step(cell, pilot, age=0.6).target is None


def test_a_networks_nan_reaches_the_command_node_and_the_recording_as_nan(cell, pilot):
    result = step(cell, pilot, network=lambda observation: np.full((2, 26), np.nan))
    assert np.isnan(Step.model_validate_json(result.model_dump_json()).target).all()
