"""Guides a person through trials on a real cell. The robots are disarmed whenever the person may be near them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from bimanual import geometry
from bimanual.calibration import bumps
from bimanual.cell.config import Cell
from bimanual.control.routes import NoRouteError, Routes
from bimanual.control.travel import Travel
from bimanual.evaluation.placement import placement
from bimanual.evaluation.recovery import MOVES, Move, Proposal, Recovery
from bimanual.evaluation.results import Trial
from bimanual.evaluation.session import Session, StoppedError
from bimanual.files import AbortedError, RefusedError
from bimanual.policies.pilot import Pilot

_SWEEP = "sweep"
_SAME_TRAVEL_RAD = 0.1


class Operator(Protocol):
    """The person at the cell."""

    def show(self, text: str) -> None:
        """Replace the live line."""

    def ask(self, question: str) -> None:
        """Put a question, and forget anything typed before it."""

    def answer(self) -> str | None:
        """The line typed since, if any. Never blocks. Raises AbortedError if the person quits."""


def arming_question(cell: Cell) -> str:
    right, left = (side.arm.payload for side in cell.sides)
    return (
        f"Software stops are not safety-rated. Confirm that each pendant has its payload set (right {right}, "
        f"left {left}) and that a tested hardware emergency stop is in your hand. The cell runs at "
        f"{cell.speed:.0%} speed. Type yes:"
    )


class Guide:
    def __init__(self, cell: Cell, pilot: Pilot, session: Session, operator: Operator) -> None:
        self._cell, self._pilot, self._item = cell, pilot, pilot.item
        self._session, self._operator, self._routes = session, operator, Routes(cell, pilot, session.tick)
        self._warning = ""

    def begin(self) -> None:
        self._session.disarm()
        if self._confirm(arming_question(self._cell)).strip().lower() != "yes":
            raise AbortedError("arming was not confirmed")
        self._go_home(cautious=True)

    def place(self, index: int) -> np.ndarray:
        session, problem = self._session, self._warning

        def watch() -> None:
            text = placement(session.seen, self._item)[1]
            self._operator.show(text)
            session.set(text=f"Trial {index + 1}: place the object\n{text}")

        while True:
            self._go_home(cautious=True)
            travel = self._approach(self._item.rest)
            question = f"Trial {index + 1}. The robots are disarmed. Place the object, step clear, press Enter to run."
            usual = f" To reach their start with the object centred: {travel}." * isinstance(travel, Travel)
            self._confirm(problem + question + usual, watch)
            state = session.steady
            if state is None or not placement(state, self._item)[0]:
                problem = "Not yet: the object must lie still in the reset region. "
            elif not self._routes.at_home(session.motors):
                problem = "The arms had been moved. "
            elif isinstance(travel := self._approach(state), str):
                problem = f"Not with the object there: {travel}. "
            elif travel.long and self._confirm(_next("move to the start", travel)).strip().lower() != _SWEEP:
                problem = "The sweep was not asked for. "
            elif not (problem := self._arm(sweep=travel.long)):
                return state

    def put_back(self, trial: Trial) -> None:
        self._warning = "".join(f"{bumps.describe(name, size)}\n" for name, size in trial.moved_cameras.items())
        self._go_home(cautious=trial.completion < 1)

    def _approach(self, state: np.ndarray) -> Travel | str:
        """Its travel with the object in this state, or why there is no route."""
        try:
            return Travel.of(
                self._routes.approach(self._session.motors, geometry.from_planar(geometry.to_planar(state)))
            )
        except NoRouteError as error:
            return str(error)

    def _go_home(self, cautious: bool) -> None:
        """Set the object down, let go, and return. After a failure or a stop, the person confirms each move."""
        session, problem = self._session, ""
        recovery = Recovery(self._cell, self._pilot, session, self._routes, on_goal=not cautious)
        while True:
            recovery.settle()
            cautious = cautious or not session.armed
            if cautious or recovery.done:
                session.disarm()  # what follows starts from the measured pose, not from the last command
            if session.status.stop:
                self._confirm(f"Stopped: {session.status.stop}. Remove the cause, then press Enter to clear the stop.")
                session.request("clear")
                continue
            if recovery.done:
                return
            if cautious:
                if not (proposal := self._agreed(recovery, problem)):
                    problem = ""
                    continue
                if problem := self._arm(sweep=Travel.of(proposal.legs).long):
                    continue
            elif (proposal := recovery.propose()).caution or Travel.of(proposal.legs).long:
                cautious = True
                continue
            try:
                recovery.carry_out(proposal)
            except StoppedError as error:
                cautious, problem = True, "" if session.status.stop else f"The move ended: {error}. "

    def _agreed(self, recovery: Recovery, problem: str, chosen: Move | None = None) -> Proposal | None:
        """The move that the person has agreed to, if it is still the one that is needed."""
        proposal = recovery.propose(chosen)
        others = ", ".join(move for move in MOVES if move != proposal.move)
        if proposal.legs:
            question = _next(MOVES[proposal.move], Travel.of(proposal.legs), proposal.caution)
        else:
            question = (
                f"The robots cannot {MOVES[proposal.move]} ({proposal.caution}). Take the object away or jog the "
                "arms with the teach pendant, and press Enter."
            )
        answer = self._confirm(f"{problem}{question} For another move, type one of: {others}.").strip().lower()
        if other := next((move for move in MOVES if move == answer and move != proposal.move), None):
            return self._agreed(recovery, "", other)
        if not proposal.legs or (Travel.of(proposal.legs).long and answer != _SWEEP):
            return None
        now = recovery.propose(chosen)  # the arms may have been jogged, or the object moved
        if (now.move, now.caution) != (proposal.move, proposal.caution):
            return None
        told, travel = Travel.of(proposal.legs), Travel.of(now.legs)
        return now if (travel.radians < told.radians + _SAME_TRAVEL_RAD).all() and travel.long == told.long else None

    def _arm(self, sweep: bool) -> str:
        """Why it was refused, or nothing."""
        try:
            self._session.arm(sweep)
        except RefusedError as error:
            return f"Cannot arm: {error} "
        return ""

    def _confirm(self, question: str, each_tick: Callable[[], None] = lambda: None) -> str:
        self._operator.ask(question)
        self._session.set(text=question)
        while (answer := self._operator.answer()) is None:
            each_tick()
            self._session.tick()
        return answer


def _next(move: str, travel: Travel, caution: str = "") -> str:
    how = "Step clear and press Enter to arm and move."
    if travel.long:
        how = (
            "That is a long sweep, as when a joint is wound a full turn. Jog the arm nearer with the teach pendant and "
            f"press Enter, or check its cables and all around it, step clear and type {_SWEEP}."
        )
    return " ".join(filter(None, (f"Next: {move} ({travel}).", caution, how)))
