"""Runs trials by appendix C.3: have the object placed, move to the start, run, and have everything put back."""

import uuid
from collections.abc import Callable
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.control.messages import Scene, Stop
from bimanual.control.routes import NoRouteError, Routes
from bimanual.evaluation.results import Trial
from bimanual.evaluation.scorer import Scorer
from bimanual.evaluation.session import Session, StoppedError
from bimanual.evaluation.store import RunFolder
from bimanual.files import AbortedError, RefusedError
from bimanual.policies.pilot import Pilot

_OVERRUN_S = 1.0
"""How long a trial may outlast its goal while the last pose is awaited."""
_TRIAL_STOPS = ("lost object", "collision ahead", "wrist force", "joint effort", "hand effort", "tracking error")
"""Stops that a failed trial can cause by itself. In simulation these, and only these, are cleared without a person."""


class Attendant(Protocol):
    """Who looks after the cell between trials."""

    def begin(self) -> None: ...

    def place(self, index: int) -> np.ndarray:
        """Returns the object's state, with the robots armed at home."""

    def put_back(self, trial: Trial) -> None:
        """Leaves the robots disarmed."""


class Unattended:
    """A simulated cell places the object and resets the robots by itself whenever the scene changes."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def begin(self) -> None:
        self._session.disarm()
        if stop := self._session.status.stop:
            raise AbortedError(f"the robots are stopped ({stop}). Run `bimanual clear` first")

    def place(self, index: int) -> np.ndarray:
        session = self._session
        session.until(lambda: session.steady is not None, "the cameras do not find the object")
        state = session.steady
        assert state is not None
        try:
            session.arm()
        except RefusedError as error:
            raise AbortedError(f"cannot arm: {error}") from None
        return state

    def put_back(self, trial: Trial) -> None:
        self._session.disarm()
        if stop := self._session.status.stop:
            if stop.cause not in _TRIAL_STOPS:
                raise AbortedError(f"the robots are stopped ({stop}). Run `bimanual clear`")
            self._session.request("clear")


def conduct(
    session: Session,
    attendant: Attendant,
    trials: range,
    run: Callable[[int], Trial],
    on_trial: Callable[[Trial], None],
) -> None:
    try:
        session.greet()
        attendant.begin()
        for index in trials:
            trial = run(index)
            on_trial(trial)
            attendant.put_back(trial)
    except BaseException:
        session.halt()
        raise


def run_trial(
    cell: Cell, pilot: Pilot, session: Session, routes: Routes, scorer: Scorer, start: np.ndarray, name: str
) -> None:
    """Move to the start and run the goal, until the scorer has decided or StoppedError is raised.

    The robots are armed, the session's listener feeds `scorer`, and `start` is the object's x, y and yaw.
    """

    def over() -> bool:
        late = session.directive.time - pilot.plan.duration
        # A simulated trial runs on after a breach, so that the measured score does not cut the true one short.
        ended = scorer.decided and (late >= 0 or not cell.simulated)
        return ended or late > _OVERRUN_S * session.directive.speed

    session.set(start=tuple(start.tolist()))
    try:
        approach = routes.approach(session.motors, geometry.from_planar(start))
    except NoRouteError as error:
        raise StoppedError(str(error.stop)) from None
    session.move(approach, f"{name}: moving to the start")
    session.play(cell.speed, over, phase="run", text=name)
    if not scorer.decided:
        raise StoppedError("stale poses: the end of the goal was not seen")


class Evaluator:
    def __init__(self, cell: Cell, pilot: Pilot, folder: RunFolder, session: Session, attendant: Attendant) -> None:
        self._cell, self._pilot, self._folder, self._session, self._attendant = cell, pilot, folder, session, attendant
        self._routes, self._run = Routes(cell, pilot, session.tick), uuid.uuid4().hex[:8]

    def run(self, on_trial: Callable[[Trial], None]) -> None:
        conduct(self._session, self._attendant, self._folder.remaining(), self._trial, on_trial)

    def _trial(self, index: int) -> Trial:
        session, report = self._session, self._folder.report
        session.set(scene=Scene(run=self._run, trial=index, seed=report.seed, inject=report.inject), start=None)
        start = geometry.to_planar(self._attendant.place(index))
        scorer = Scorer(self._pilot, index, session.directive.tolerances)

        def listen(message: BaseModel) -> None:
            scorer.feed(message)
            self._folder.record(message)

        self._folder.begin(index)
        session.listener = listen
        try:
            run_trial(self._cell, self._pilot, session, self._routes, scorer, start, f"Trial {index + 1}")
        except StoppedError as error:
            listen(Stop(cause=str(error), stamp=session.link.now))
        except BaseException as error:
            session.halt()  # before anything is written
            listen(Stop(cause="aborted", detail=str(error), stamp=session.link.now))
            raise
        finally:
            session.listener = None
            trial, trace = scorer.result()
            self._folder.save(trial, trace)
        return trial
