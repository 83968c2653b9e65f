from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.arrays import join
from bimanual.sim_bridge.worlds import Worlds
from bimanual.tasks.stages import TOP, Stage, stages
from bimanual.tasks.task import builtin_tasks, load_task
from bimanual.training import holds
from bimanual.training.holds import PART, PITCH, PRESS, SPOT, HoldBuilder, Paths, Slot, standing_off, style_bounds
from bimanual.training.proposals import Proposer


@pytest.mark.parametrize("pause", [0.6, 1.0, 2.0])
def test_in_any_pause_the_hands_let_go_before_they_reach_in_again(pause):
    times, half = 5 + pause * np.array([0.0, 0.3, 0.6, 1.0]), np.full((1, 4, 2, 3), 0.5)
    paths = Paths(np.zeros((1, 4, 2, 7)), np.zeros((1, 4, 2, 20)), half, half)
    leaving = standing_off(paths, Slot(Stage(1, 5, True, False), 1.0, pause), 1 - times, times - 5)[0, :, 0, 0]
    arriving = standing_off(paths, Slot(Stage(5 + pause, 9, False, True), pause, 0.0), 5 + pause - times, times - 9)[
        0, :, 0, 0
    ]
    assert leaving.tolist() == [0, 1, 1, 1] and arriving.tolist() == [1, 1, 1, 0]


def test_a_short_pause_limits_how_far_the_hand_turns_but_not_how_it_presses():
    def room(pause, column):
        low, high = style_bounds(np.tile((holds.LOW + holds.HIGH) / 2, (2, 1)), pause)
        return ((high - low) / (holds.HIGH - holds.LOW))[0, column]

    assert [room(1.0, PITCH), room(1.0, PRESS), room(2.0, PITCH)] == pytest.approx([0.25, 1, 1])


def test_the_leading_fingertips_of_both_hands_are_pressed_that_far_into_their_spots(cell, task, pilot):
    stage = stages(task)[0]
    proposed = Proposer(cell, task, stage, style_bounds(None, 2.0), np.random.default_rng(0)).anywhere(6)
    proposed[..., PITCH] = 0.9
    paths = HoldBuilder(cell).paths(task, stage, proposed, np.array([stage.start]))
    worlds = Worlds(cell, task.item, pilot.control, 6, 90)
    motors = join(pilot.arms.reach(paths.wrists[:, 0]), paths.hands[:, 0])
    worlds.reset(worlds.device.everyone(6), motors, np.tile(task.item.rest, (6, 1)), np.zeros(6))
    tips = worlds.physics.frames[:, 4:, :3].reshape(6, 2, 5, 3)[:, :, :4] * holds.MIRRORS[:, None]
    heights = ((tips - proposed[:, :, None, SPOT]) * proposed[:, :, None, holds.NORMAL]).sum(-1)
    assert_allclose(heights.min(-1) - 0.0075, -proposed[..., PRESS], atol=1e-3)


@pytest.mark.parametrize("name", builtin_tasks())
def test_proposals_lie_on_the_object_and_a_swing_has_a_hand_on_the_top(cell, name):
    task = load_task(name)
    proposed = Proposer(cell, task, stages(task)[-1], style_bounds(None, 2.0), np.random.default_rng(0)).anywhere(50)
    assert (proposed[..., PART] == TOP).any(1).all()
    for part, pose in enumerate(task.item.part_poses(task.item.rest)):
        spots = (proposed[..., SPOT] * holds.MIRRORS)[proposed[..., PART] == part]
        inside = geometry.transform(geometry.invert(pose), spots)
        assert np.abs(inside - inside.clip(*task.item.parts[part].bounds)).max(initial=0) <= 0.02


def test_a_persons_wrists_seed_a_third_of_the_guesses(cell, task):
    stage, bounds = stages(task)[0], style_bounds(None, 2.0)
    hold = Proposer(cell, task, stage, bounds, np.random.default_rng(0)).anywhere(1)
    hold[..., holds.RPY], hold[..., SPOT] = [0.3, 0.7, 0.2], [0.06, -0.15, 0.05]
    wrists = HoldBuilder(cell).paths(task, stage, hold, task.times).wrists[0]
    seeded = Proposer(cell, replace(task, wrists=wrists), stage, bounds, np.random.default_rng(0)).anywhere(300)[::3]
    assert_allclose(seeded[..., holds.RPY].mean(0), hold[0, :, holds.RPY], atol=0.08)
    assert_allclose(seeded[..., SPOT].mean(0), hold[0, :, SPOT], atol=0.06)
