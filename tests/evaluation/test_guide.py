"""Guided trials and recovery, with the graph's own logic around the simulated cell and a scripted person."""

from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.cell.robots import JOINTS_TO_MOTORS
from bimanual.control.messages import Route
from bimanual.control.routes import Routes
from bimanual.evaluation.guide import Guide
from bimanual.evaluation.placement import is_supported
from bimanual.evaluation.protocol import Evaluator, Unattended
from bimanual.evaluation.recovery import Recovery
from bimanual.evaluation.session import Session, StoppedError
from bimanual.files import AbortedError
from bimanual.sim_bridge.cell import SimulatedCell
from bimanual.sim_bridge.device import Rows
from bimanual.sim_bridge.local_graph import LocalGraph


class Person:
    """Gives these answers in turn, each after a moment, and then quits."""

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    def show(self, text):
        pass

    def ask(self, question):
        self.questions.append(question)
        self.ticks = 12

    def answer(self):
        self.ticks -= 1
        if not self.answers:
            raise AbortedError("ended by the operator")
        return None if self.ticks else self.answers.pop(0)


def turned(cell, side, joint, degrees):
    """With another home."""
    content = cell.model_dump()
    content[side]["arm"]["home_deg"] = np.add(content[side]["arm"]["home_deg"], degrees * np.eye(6)[joint]).tolist()
    return Cell.model_validate(content)


def wound(cell, bundle, side, joint, degrees):
    """A graph whose robots stand at home, while one joint reads a whole turn from it."""
    graph = LocalGraph(cell, bundle)
    graph.world = SimulatedCell(turned(cell, side, joint, degrees), bundle.task, graph._step_s, graph._samples)
    graph.world.pendants = list(graph.commander.watchdog.pendants)
    return graph


def evaluate(cell, pilot, graph, person=None):
    session, trials = Session(graph, simulated=not person), []
    folder = SimpleNamespace(
        report=SimpleNamespace(seed=0, inject=None),
        remaining=lambda: range(1),
        begin=lambda index: None,
        record=lambda message: None,
        save=lambda trial, trace: trials.append(trial),
    )
    attendant = Guide(cell, pilot, session, person) if person else Unattended(session)
    Evaluator(cell, pilot, folder, session, attendant).run(lambda trial: None)
    return trials[0]


def arm_angles(graph):
    return graph.world.physics.joints[0, :, :6]


def test_a_joint_that_is_wound_a_turn_runs_the_trial_and_comes_home_as_it_is(cell, bundle, pilot):
    graph, person = wound(cell, bundle, "right", 3, 360), Person("yes", *[""] * 6)
    before = arm_angles(graph)
    assert evaluate(cell, pilot, graph, person).completion == 1
    assert "largest joint travel" in person.questions[1] and not any("sweep" in each for each in person.questions)
    assert arm_angles(graph) == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize(("answer", "unwinds"), [("", False), ("yes", False), ("sweep", True)])
def test_a_joint_too_near_its_limit_for_a_trial_is_unwound_only_when_asked(cell, bundle, pilot, answer, unwinds):
    cell = turned(cell, "left", 5, -5 - cell.left.arm.home_deg[5])
    graph, person = wound(cell, bundle, "left", 5, 360), Person("yes", answer)
    before = arm_angles(graph)
    with suppress(AbortedError):
        Guide(cell, bundle.pilot(cell), Session(graph, simulated=False), person).begin()
    assert "360 degrees, left wrist_3_joint" in person.questions[1] and "long sweep" in person.questions[1]
    assert arm_angles(graph) == pytest.approx(cell.home if unwinds else before, abs=0.02)


def test_no_caller_can_sweep_a_real_cell_unasked(cell, bundle):
    session = Session(LocalGraph(cell, bundle), simulated=False)
    session.arm()
    here = session.motors.ravel()
    sweep = Route(waypoints=[here.tolist(), (here + 4 * np.eye(52)[5]).tolist()], shares=[0, 1], duration=20)
    with pytest.raises(StoppedError, match="long sweep"):
        session.move([sweep], "")


def put(graph, motors, state):
    """The robots and the object, at once."""
    graph.world.physics.reset(Rows(np.array([True])), motors[None], state[None])
    graph.world._targets = graph.world.physics.joints[0]
    graph.world._accepted = motors[:, :6].copy()


def test_a_toppled_object_is_not_taken_for_a_held_one(cell, bundle, pilot):
    """It stands on one end, where its frame is well above the support, and the hands wait above it."""
    graph, person, item = LocalGraph(cell, bundle), Person("yes", "", "", ""), pilot.item
    state = join(geometry.pose_of([0, 0, 0], [0, np.pi / 2, 0]), item.rest[7:])
    state[2] = -geometry.transform(item.part_poses(state)[:, None], np.array([p.corners for p in item.parts]))[
        ..., 2
    ].min()
    above = pilot.plan.wrists[0] + 0.15 * np.eye(7)[2]
    put(graph, join(pilot.arms.reach(above), pilot.plan.hands[0]), state)
    assert state[2] > 0.05 and is_supported(cell, item, state)
    Guide(cell, pilot, Session(graph, simulated=False), person).begin()
    assert not any("set the object down" in each for each in person.questions)
    assert arm_angles(graph) == pytest.approx(cell.home, abs=0.02)
    assert graph.world.physics.states[0, :3] == pytest.approx(state[:3], abs=0.01)


@pytest.fixture
def aloft(cell, bundle, pilot):
    """A session whose trial has been stopped at the top of its lift."""
    session = Session(LocalGraph(cell, bundle), simulated=False)
    start = geometry.to_planar(Unattended(session).place(0))
    session.set(start=tuple(start.tolist()))
    session.move(Routes(cell, pilot).approach(session.motors, geometry.from_planar(start)), "")
    top_s = pilot.plan.goal[:, 2].argmax() / pilot.plan.rate_hz + 0.3
    session.play(1.0, lambda: session.directive.time > top_s, phase="run")
    session.request("stop")
    assert session.seen[2] > 0.05
    return session


def test_after_a_stop_the_grip_holds_and_the_object_is_set_down_and_let_go(cell, pilot, aloft):
    aloft.wait(1.0)
    height, person = aloft.seen[2], Person("yes", *[""] * 6)
    aloft.wait(7.0)
    assert aloft.seen[2] == pytest.approx(height, abs=0.01)
    Guide(cell, pilot, aloft, person).begin()
    moves = [each.partition("Next: ")[2].partition(" (")[0] for each in person.questions[2:]]
    assert list(dict.fromkeys(moves)) == [
        "set the object down",
        "let go of the object and back away",
        "move the arms home",
    ]
    assert aloft.seen[:3] == pytest.approx(aloft.directive.start_pose[:3], abs=0.02)


def test_the_person_may_choose_another_move(cell, pilot, aloft):
    person = Person("yes", "", "open", "")
    aloft.wait(1.0)
    before = arm_angles(aloft.link)
    with pytest.raises(AbortedError):
        Guide(cell, pilot, aloft, person).begin()
    assert "Next: open the fingers" in person.questions[3]
    assert arm_angles(aloft.link) == pytest.approx(before, abs=0.005)
    assert aloft.motors[:, 8:] == pytest.approx(pilot.plan.hands[0][:, 2:], abs=0.05)


def test_setting_down_ends_when_the_object_leaves_the_hands_and_is_not_tried_again(cell, pilot, aloft):
    aloft.request("clear")
    recovery = Recovery(cell, pilot, aloft, Routes(cell, pilot), on_goal=False)
    recovery.settle()
    proposal, graph = recovery.propose(), aloft.link
    aloft.arm()
    put(graph, graph.world.physics.joints[0] @ JOINTS_TO_MOTORS, pilot.item.rest)
    with pytest.raises(StoppedError, match="does not move with the hands"):
        recovery.carry_out(proposal)
    assert proposal.move == "lower" != recovery.propose().move


def test_a_hand_that_ignores_its_commands_stops_the_robots(cell, bundle, pilot):
    graph = LocalGraph(cell, bundle)
    command_hand = graph.world.command_hand
    graph.world.command_hand = lambda side, *others: side == 1 or command_hand(side, *others)
    trial = evaluate(cell, pilot, graph)
    assert trial.completion < 1 and trial.stop_reason.startswith("tracking error: the left hand")


@pytest.mark.parametrize("armed", [True, False])
def test_an_arm_that_is_paused_and_jogged_stays_where_it_is_on_resuming(cell, bundle, armed):
    graph = LocalGraph(cell, bundle)
    session, pendant = Session(graph, simulated=False), graph.world.pendants[0]
    session.arm()
    if not armed:
        session.disarm()
    pendant.speed_percent = 0.0
    for _ in range(10):
        session.tick()
        graph.world.jog(0, -0.01 * np.eye(6)[0])
    session.wait(0.5)
    pendant.speed_percent = 100.0
    session.wait(0.5)
    assert arm_angles(graph)[0] == pytest.approx(cell.home[0] - 0.1 * np.eye(6)[0], abs=0.005)
