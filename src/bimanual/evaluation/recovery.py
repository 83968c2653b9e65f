"""Takes the robots home from wherever a trial or a stop has left them, one move at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.control.messages import Route
from bimanual.control.routes import NoRouteError, Routes
from bimanual.evaluation.placement import is_level, is_supported
from bimanual.evaluation.session import SETTLE_S, Session, StoppedError
from bimanual.policies.pilot import Pilot
from bimanual.tasks import metric

Move = Literal["lower", "release", "open", "home"]
MOVES: dict[Move, str] = {
    "lower": "set the object down",
    "release": "let go of the object and back away",
    "open": "open the fingers with the arms still, so that whatever they hold falls",
    "home": "move the arms home",
}
_TOUCH_M = 0.008
"""With the cameras' error, a hand that is this near may be touching."""
_FALL_S = 1.5
_SLIP = np.array([0.04, 0.3, np.inf])
"""How far a held object may shift and turn in the hands."""


@dataclass(frozen=True)
class Proposal:
    move: Move
    legs: list[Route] = field(default_factory=list)
    """Empty if the move cannot be made."""
    caution: str = ""
    """Why it cannot, or what a person must see to first."""


class Recovery:
    """One way home. An object counts as held only if a hand touches it and nothing else bears it."""

    def __init__(self, cell: Cell, pilot: Pilot, session: Session, routes: Routes, on_goal: bool) -> None:
        """`on_goal` says that the trial succeeded, so that a tilted object is under control and has not toppled."""
        self._cell, self._pilot, self._session, self._routes, self._on_goal = cell, pilot, session, routes, on_goal
        self._tried: list[Move] = []

    def settle(self) -> None:
        """An object that is still falling would look held."""
        session = self._session
        session.wait(SETTLE_S)
        deadline = session.link.now + _FALL_S
        while session.seen is not None and session.steady is None and session.link.now < deadline and not self.done:
            session.tick()

    @property
    def done(self) -> bool:
        return self._routes.at_home(self._session.motors)

    def propose(self, chosen: Move | None = None) -> Proposal:
        """The move that the situation calls for, or the `chosen` one, planned from where the robots are now."""
        motors, seen = self._session.motors, self._session.seen
        move = chosen or self._needed(motors, seen)
        try:
            if move == "lower" and "lower" in self._tried and not chosen:
                raise NoRouteError("one try has not set it down")
            legs = self._plan(move, motors, seen)
        except NoRouteError as error:
            return Proposal(move, caution=str(error))
        blind = seen is None and move == "release"
        return Proposal(move, legs, "The cameras do not see the object, so first take it out of the hands." * blind)

    def carry_out(self, proposal: Proposal) -> None:
        """The robots must be armed. Raises StoppedError if they stop, or if an object that they set down slips."""
        check = self._slip_check() if proposal.move == "lower" else lambda: None
        self._on_goal = False
        if proposal.move == "lower":  # a second try would press the object into whatever stopped the first
            self._tried.append("lower")
        self._session.move(proposal.legs, MOVES[proposal.move], check)
        self._tried.append(proposal.move)

    def _needed(self, motors: np.ndarray, seen: np.ndarray | None) -> Move:
        if releases := self._tried.count("release"):
            # A lid that was let go may have fallen on a hand, which then backs away once more.
            caught = releases == 1 and seen is not None and self._routes.near(motors, seen, _TOUCH_M).any()
            return "release" if caught else "home"
        if seen is None:
            return "release"
        if not self._routes.near(motors, seen).any():
            return "home"
        resting = is_supported(self._cell, self._pilot.item, seen) and (is_level(seen) or not self._on_goal)
        return "release" if resting or not self._routes.near(motors, seen, _TOUCH_M).any() else "lower"

    def _plan(self, move: Move, motors: np.ndarray, seen: np.ndarray | None) -> list[Route]:
        if move == "home":
            return self._routes.home(motors, seen)
        if move == "release":
            return self._routes.release(motors, seen)
        if move == "open":
            return self._routes.open(motors)
        if seen is None:
            raise NoRouteError("the cameras do not see it")
        return self._routes.lower(motors, seen, self._session.directive.start_pose)

    def _slip_check(self) -> Callable[[], None]:
        session, first = self._session, self._session.seen
        if first is None:
            raise StoppedError("the object is no longer seen")
        side = int(self._routes.near(session.motors, first).argmax())

        def in_hand(state: np.ndarray) -> np.ndarray:
            return metric.placed(geometry.invert(self._pilot.arms.wrists(session.motors[:, :6])[side]), state)

        def check() -> None:
            seen = session.seen
            if seen is not None and metric.breached(metric.errors(in_hand(seen), grasp), _SLIP):
                raise StoppedError("the object does not move with the hands")

        grasp = in_hand(first)
        return check
