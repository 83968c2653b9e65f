from dataclasses import replace

import numpy as np
import pytest

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Box
from bimanual.control.nearness import Nearness
from bimanual.control.routes import Routes
from bimanual.files import AbortedError
from bimanual.policies.bundle import load_bundle
from bimanual.tasks.metric import placed
from bimanual.tasks.task import builtin_tasks


def least_gap(cell, item, legs, state):
    nearness, parts = Nearness(cell, item, 0.05), item.part_poses(state)
    return min(nearness.gap(leg.at(share * leg.duration), parts) for leg in legs for share in np.linspace(0, 1, 50))


@pytest.mark.parametrize("name", builtin_tasks())
def test_the_hands_do_not_touch_the_object_on_the_way_to_their_start_or_back_home(cell, name):
    pilot = load_bundle(name).pilot(cell)
    routes, home = Routes(cell, pilot), join(pilot.arms.home, pilot.plan.hands[0])
    for start in geometry.from_planar(np.array([[0, 0, 0], [-0.03, 0, 0.5], [-0.03, 0, -0.5], [0, 0.03, 0.3]])):
        legs, state = routes.approach(home, start), placed(start, pilot.item.rest)
        assert least_gap(cell, pilot.item, legs, state) > 0.003
        there = legs[-1].at(legs[-1].duration)
        assert np.allclose(
            pilot.arms.wrists(there[:, :6])[:, :3], pilot.planned(start, np.array(0.0))[:, :3], atol=1e-3
        )
        if routes.near(there, state).any():  # as in a recovery
            legs += routes.release(there, state)
        back = routes.home(legs[-1].at(legs[-1].duration), state)
        assert routes.at_home(back[-1].at(back[-1].duration))
        assert least_gap(cell, pilot.item, legs + back, state) > 0


def test_a_hand_that_is_off_the_object_waits_while_the_other_sets_it_down(cell, pilot):
    frame = pilot.plan.goal[:, 2].argmax()
    motors, state = join(pilot.arms.reach(pilot.plan.wrists[frame]), pilot.plan.hands[frame]), pilot.plan.goal[frame]
    routes = Routes(cell, pilot)
    free = int(not routes.near(motors, state)[1]) if routes.near(motors, state)[0] else 0
    motors[free, :6] = cell.home[free]
    last = routes.lower(motors, state, geometry.IDENTITY)[-1].at(np.inf)
    drop = (pilot.arms.wrists(motors[:, :6]) - pilot.arms.wrists(last[:, :6]))[1 - free, 2]
    assert last[free] == pytest.approx(motors[free], abs=1e-4) and drop > state[2] / 2


def test_letting_go_opens_the_fingers(cell, pilot):
    fist = join(cell.home, pilot.plan.hands[0] + 0.2 * (np.arange(20) >= 2))
    last = Routes(cell, pilot).release(fist, None)[-1].at(np.inf)
    assert last[:, 6:] == pytest.approx(pilot.plan.hands[0])


def test_a_start_that_cannot_be_reached_without_striking_the_object_is_refused(cell, pilot):
    buried = replace(pilot, item=load_bundle("microwave").task.item)
    with pytest.raises(AbortedError, match="striking the object"):
        Routes(cell, buried).approach(join(pilot.arms.home, pilot.plan.hands[0]), geometry.IDENTITY)


def test_fingers_that_start_under_an_overhang_come_in_from_the_side(cell, pilot):
    cell = cell.model_copy(update={"table": Box(position=(0, 0, -0.6), size=cell.table.size)})  # room for the arms
    low, high = pilot.item.bottom.bounds
    tips = np.array([[0, low[1] + 0.02, -0.03], [0, high[1] - 0.02, -0.03]])
    # Flat hands, palms up, that point forwards and inwards.
    turns = geometry.multiply(geometry.from_rpy(np.outer([1, -1], [0, 0, 0.9])), np.array([0.5, -0.5, 0.5, -0.5]))
    wrists = join(tips - geometry.rotate(turns, np.array([0, 0, 0.215])), turns)
    plan = replace(pilot.plan, wrists=0 * pilot.plan.wrists + wrists, hands=0 * pilot.plan.hands)
    legs = Routes(cell, replace(pilot, plan=plan)).approach(join(pilot.arms.home, plan.hands[0]), geometry.IDENTITY)
    assert np.allclose(pilot.arms.wrists(legs[-1].at(legs[-1].duration)[:, :6])[:, :3], wrists[:, :3], atol=1e-3)
    assert least_gap(cell, pilot.item, legs, pilot.item.rest) > 0
