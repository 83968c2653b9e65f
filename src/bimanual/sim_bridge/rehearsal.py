"""Tries a policy in a simulation of a cell file, so that one that does not fit the cell is refused before it moves."""

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import REAL_SPEED, Cell
from bimanual.control.feasibility import missed
from bimanual.control.messages import Directive, Scene
from bimanual.control.routes import NoRouteError, Routes
from bimanual.evaluation.placement import is_level, is_supported
from bimanual.evaluation.protocol import Unattended, run_trial
from bimanual.evaluation.recovery import MOVES, Recovery
from bimanual.evaluation.scorer import Scorer
from bimanual.evaluation.session import Session, StoppedError
from bimanual.files import AbortedError
from bimanual.policies.bundle import Bundle
from bimanual.policies.pilot import Pilot
from bimanual.sim_bridge.cell import SimulatedCell
from bimanual.sim_bridge.local_graph import LocalGraph

REMEDY = "Correct the cell file, or train for this cell: bimanual train TASK --cell FILE."
_TRIES = 3
"""A sound policy fails a trial now and then. One that does not fit the cell fails them all."""
_STAND_S, _STAND_STEP_S, _SUNK_M, _SET_DOWN_M = 1.0, 0.004, 0.02, 0.002
_MOST_MOVES = 5


def rehearse(cell: Cell, bundle: Bundle) -> str:
    """Why the policy must not run in this cell, or nothing.

    In any cell the plan must be in reach, the approach clear, and the object must stand. For a real cell a whole trial
    must also succeed in physics, at the cell's speed and the loose tolerances, with no stop from arming until the arms
    are home again. A simulated cell is there to measure failures, so it is spared that.
    """
    pilot = bundle.pilot(cell)
    why = _unreachable(cell, pilot) or _unsteady(cell, bundle) or ("" if cell.simulated else _failure(cell, bundle))
    right, left = (side.arm.base.position[1] for side in cell.sides)
    swapped = ". The right arm stands at a larger y than the left, so the sides may be swapped"
    return why + swapped if why and right > left else why


def _unreachable(cell: Cell, pilot: Pilot) -> str:
    plan, home = pilot.plan, join(cell.home, pilot.plan.hands[0])
    if names := CollisionModel(cell).nearest(home)[1]:
        return f"at home, {names} are too close"
    if (far := missed(pilot.arms, pilot.arms.reach(plan.wrists), plan.wrists)).any():
        return f"at {far.argmax() / plan.rate_hz:.1f} s the hands would be out of the arms' reach"
    try:
        Routes(cell, pilot).approach(home, geometry.IDENTITY)
    except NoRouteError as error:
        return str(error)
    return ""


def _unsteady(cell: Cell, bundle: Bundle) -> str:
    stand, end = "support" if cell.support else "table", bundle.plan.goal[-1]
    if abs(end[2]) < _SET_DOWN_M and is_level(end) and not is_supported(cell, bundle.task.item, end):
        return f"the object does not stand on the {stand} where the goal leaves it: its centre of mass is past the edge"
    world = SimulatedCell(cell, bundle.task, _STAND_STEP_S)
    for index in range(_TRIES):
        world.direct(Directive(stamp=0.0, scene=Scene(run="rehearsal", trial=index)))
        world.advance(0.0, round(_STAND_S / _STAND_STEP_S))
        state = world.physics.states[0]
        if is_level(state) and state[2] > -_SUNK_M:
            return ""
    return f"the object does not stand on the {stand} where it starts: it tips or falls off"


def _failure(cell: Cell, bundle: Bundle) -> str:
    """The cause of the first try's failure, if every try fails."""
    cell = cell.model_copy(update={"simulated": True, "speed": max(cell.speed, REAL_SPEED)})
    causes = []
    for index in range(_TRIES):
        try:
            causes.append(_try(cell, bundle, index))
        except AbortedError as error:
            causes.append(str(error))
        if not causes[-1]:
            return ""
    return f"all {_TRIES} rehearsals in simulation failed, the first {causes[0]}"


def _try(cell: Cell, bundle: Bundle, index: int) -> str:
    pilot, session = bundle.pilot(cell), Session(LocalGraph(cell, bundle), simulated=True)
    routes, scorer = Routes(cell, pilot), Scorer(pilot, index, "loose")
    session.set(scene=Scene(run="rehearsal", trial=index), tolerances="loose")
    start = geometry.to_planar(Unattended(session).place(index))
    session.listener = scorer.feed
    try:
        run_trial(cell, pilot, session, routes, scorer, start, "Rehearsal")
    except StoppedError as error:
        if not scorer.decided:
            return f"on the way to the start, by {error}"
    session.listener, trial = None, scorer.result()[0]
    if trial.completion < 1:
        return f"at {trial.completion * pilot.plan.duration:.1f} s, by {trial.stop_reason}"
    recovery = Recovery(cell, pilot, session, routes, on_goal=True)
    for _ in range(_MOST_MOVES):
        recovery.settle()
        if recovery.done:
            return ""
        proposal = recovery.propose()
        if proposal.move == "lower" and not proposal.legs:
            return ""  # on a real cell, a person now takes the object out of the hands
        try:
            if not proposal.legs:
                raise StoppedError(proposal.caution)
            recovery.carry_out(proposal)
        except StoppedError as error:
            return f"after the trial, in the move to {MOVES[proposal.move]}, by {error}"
    return "after the trial, as the arms do not get home"
