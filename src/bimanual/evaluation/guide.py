"""Guides a person through trials on a real cell. The robots are disarmed whenever the person may be near them."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np

from bimanual.calibration import bumps
from bimanual.cell.config import Cell
from bimanual.control.messages import Route
from bimanual.control.routes import Routes
from bimanual.evaluation.placement import is_down, placement
from bimanual.evaluation.results import Trial
from bimanual.evaluation.session import SETTLE_S, Session, StoppedError
from bimanual.files import AbortedError, RefusedError
from bimanual.policies.pilot import Pilot

Move = Literal["lower", "release", "release unseen", "home"]
_MOVES: dict[Move, str] = {
    "lower": "set the object down",
    "release": "let go of the object",
    "release unseen": "open the hands. The cameras do not see the object, so first take it out of them",
    "home": "move the arms home, by the shortest way for each joint",
}


class Operator(Protocol):
    """The person at the cell."""

    def show(self, text: str) -> None:
        """Replace the live line."""

    def ask(self, question: str) -> None:
        """Put a question, and forget anything typed before it."""

    def answer(self) -> str | None:
        """The line typed since, if any. Never blocks. Raises AbortedError if the person quits."""


def arming_question(cell: Cell) -> str:
    right, left = (side.arm.payload_kg for side in cell.sides)
    return (
        f"Software stops are not safety-rated. Confirm that each pendant has its payload set (right {right:g} kg, "
        f"left {left:g} kg) and that a tested hardware emergency stop is in your hand. The cell runs at "
        f"{cell.speed:.0%} speed. Type yes:"
    )


class Guide:
    def __init__(self, cell: Cell, pilot: Pilot, session: Session, operator: Operator) -> None:
        self._cell, self._item, self._session, self._operator = cell, pilot.item, session, operator
        self._routes = Routes(cell, pilot)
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
            question = f"Trial {index + 1}. The robots are disarmed. Place the object, step clear, press Enter to run."
            self._confirm(problem + question, watch)
            state = session.steady
            if state is None or not placement(state, self._item)[0]:
                problem = "Not yet: the object must lie still in the reset region. "
            elif not self._routes.at_home(session.motors):
                problem = "The arms had been moved. "
            elif not (problem := self._arm()):
                return state

    def put_back(self, trial: Trial) -> None:
        self._warning = "".join(f"{bumps.describe(name, size)}\n" for name, size in trial.moved_cameras.items())
        self._go_home(cautious=trial.completion < 1)

    def _go_home(self, cautious: bool) -> None:
        """Set the object down, let go, and return. After a failure or a stop, the person confirms each move."""
        session, released, problem = self._session, False, ""
        while True:
            session.wait(SETTLE_S)
            move = self._next_move(released)
            cautious = cautious or not session.armed or move == "release unseen"
            if cautious or move is None:
                session.disarm()
                move = self._next_move(released)  # from the measured pose now, not from the last command
            if session.status.stop:
                self._confirm(f"Stopped: {session.status.stop}. Remove the cause, then press Enter to clear the stop.")
                session.request("clear")
                continue
            if move is None:
                return
            if cautious:
                self._confirm(f"{problem}Next: {_MOVES[move]}. Step clear and press Enter to arm and move.")
                if self._next_move(released) != move or (problem := self._arm()):
                    continue  # what was agreed to is no longer what is needed
            try:
                session.move(self._route(move), _MOVES[move])
                released = released or move != "lower"
                cautious = cautious or (move == "lower" and self._next_move(released) == "lower")
            except StoppedError:
                cautious = True

    def _next_move(self, released: bool) -> Move | None:
        motors, seen = self._session.motors, self._session.seen
        if self._routes.at_home(motors):
            return None
        if released or not self._routes.could_hold(motors):
            return "home"
        return "release unseen" if seen is None else "release" if is_down(self._cell, seen) else "lower"

    def _route(self, move: Move) -> list[Route]:
        motors, seen = self._session.motors, self._session.seen
        if move == "home":
            return self._routes.home(motors, seen)
        if move != "lower":
            return self._routes.release(motors)
        if seen is None:
            raise StoppedError("the object is no longer seen")
        return self._routes.lower(motors, seen, self._session.directive.start_pose)

    def _arm(self) -> str:
        """Why it was refused, or nothing."""
        try:
            self._session.arm()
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
