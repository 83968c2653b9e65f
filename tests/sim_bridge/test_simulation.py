from dataclasses import replace

import numpy as np
import pytest

from bimanual.control.drivers import hand_joint_names
from bimanual.control.messages import Directive, Scene
from bimanual.sim_bridge.cell import SimulatedCell
from bimanual.sim_bridge.score import blind, run_trials, student
from bimanual.sim_bridge.setups import NUDGE_M, nudge_time, trial_setup
from bimanual.sim_bridge.variation import Variation
from bimanual.sim_bridge.worlds import Worlds
from bimanual.tasks import metric
from bimanual.tasks.task import builtin_tasks, load_task


@pytest.fixture
def world(cell, task):
    return SimulatedCell(cell, task, 0.002)


def test_the_arm_ignores_a_far_target_until_a_near_one_comes(world, cell):
    world.command_arm(0, cell.home[0] + 0.05)
    world.advance(0, 200)
    assert world.ignored_commands == 1 and world.physics.joints[0, 0, :6] == pytest.approx(cell.home[0], abs=2e-3)
    world.command_arm(0, cell.home[0] + 0.03)
    world.advance(0, 200)
    assert world.physics.joints[0, 0, :6] == pytest.approx(cell.home[0] + 0.03, abs=2e-3)


def test_an_arm_at_a_steady_speed_reports_next_to_no_effort(world, cell):
    for step in range(150):
        world.command_arm(0, cell.home[0] + [0, 0, 0, 0, 0, 0.002 * step])
        world.advance(0, 1)
    assert world.physics.joint_speeds[0, 0, 5] == pytest.approx(1.0, abs=0.01)
    assert abs(world.physics.joint_efforts[0, 0, 5]) < 0.5


def test_a_paused_arm_takes_no_command_until_it_resumes(world, cell):
    world.pendants[0].program_running = False
    world.command_arm(0, cell.home[0] + 0.03)
    world.advance(0, 200)
    assert world.physics.joints[0, 0, :6] == pytest.approx(cell.home[0], abs=2e-3)
    world.pendants[0].program_running = True
    world.advance(0, 200)
    assert world.physics.joints[0, 0, :6] == pytest.approx(cell.home[0] + 0.03, abs=2e-3)


def test_a_hand_controller_wants_all_its_joints_and_one_motor_drives_j1_and_j2(world, cell):
    names = hand_joint_names(cell, 0)[2:][::-1]
    point = [1.0 if name == "rh_FFJ2" else 0.0 for name in names]
    world.command_hand(0, "finger", names[1:], [point[1:]])
    assert world.ignored_commands == 1
    world.command_hand(0, "finger", names, [point])
    world.advance(0, 500)
    assert world.physics.joints[0, 0, 10:12] == pytest.approx([1.0, 0.0], abs=0.02)


@pytest.mark.parametrize("trial", range(4))
def test_a_nudge_slides_the_object_but_stays_inside_the_tolerances(world, task, trial):
    scene = Scene(run="test", trial=trial, inject="nudge")
    world.direct(Directive(stamp=0, scene=scene, phase="run", time=nudge_time(task) - 0.2, speed=1))
    before = world.physics.states[0]
    for step in range(400):
        world.advance(step * 0.002, 1)
    error = metric.errors(world.physics.states[0], before)
    assert error[0] == pytest.approx(NUDGE_M, rel=0.3) and not metric.breached(error, metric.tolerances(task.item))


def test_a_slippery_heavy_object_is_really_dropped(cell, pilot, task):
    """Friction is not hidden behind MuJoCo's rule of the larger coefficient."""
    setup = trial_setup(task, 0, 0, None)
    slippery = setup.variation._replace(object_friction=np.array([0.03]), object_mass=np.array([3.0]))
    (trial,) = run_trials(cell, pilot, blind, [replace(setup, variation=slippery)], 0)
    assert trial.completion < 0.2


def test_the_shipped_student_does_the_task_and_copes_with_a_nudge(cell, pilot, bundle, task):
    def failures(actor, fault):
        setups = [trial_setup(task, 11, index, fault) for index in range(32)]
        return sum(trial.completion < 1 for trial in run_trials(cell, pilot, actor, setups, 0))

    assert failures(student(bundle), None) <= 3
    assert failures(student(bundle), "nudge") < failures(blind, "nudge")


@pytest.mark.parametrize("name", builtin_tasks())
def test_no_object_is_tipped_or_spun_out_of_tolerance_by_a_nudge(cell, pilot, name):
    task = load_task(name)
    setups = [trial_setup(task, 0, index, "nudge") for index in range(8)]
    worlds, motors = (
        Worlds(cell, task.item, pilot.control, 8, 180),
        np.tile(np.pad(cell.home, ((0, 0), (0, 20))), (8, 1, 1)),
    )
    worlds.physics.vary(np.arange(8), Variation.stack([setup.variation for setup in setups]))
    worlds.reset(worlds.device.everyone(8), motors, np.tile(task.item.rest, (8, 1)), np.zeros(8))
    for step in range(20):
        worlds.physics.step(motors[:, None].repeat(6, 1), np.array([setup.push for setup in setups]) * (3 <= step < 6))
        assert not metric.breached(
            metric.errors(worlds.physics.states, task.item.rest), metric.tolerances(task.item)
        ).any()
