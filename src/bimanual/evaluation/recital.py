"""Trials of a chain of skills. Each skill hands over to the next when the cameras' consensus meets its end."""

import uuid

import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.control.messages import Cue, Scene, Step, Truth
from bimanual.control.routes import NoRouteError, Routes
from bimanual.evaluation.placement import is_down
from bimanual.evaluation.protocol import Attendant
from bimanual.evaluation.results import Report, Trial
from bimanual.evaluation.session import Session, StoppedError
from bimanual.files import AbortedError
from bimanual.perception.fusion import Fused, Sighting
from bimanual.policies.skills.chain import Link
from bimanual.policies.skills.features import anchor_at
from bimanual.policies.skills.library import Stored
from bimanual.policies.skills.skill import DONE, GOING, VERDICTS, Skill, Watch


class Recital:
    """A trial's completion is the share of its skills that ended as demonstrated."""

    def __init__(
        self, cell: Cell, stored: Stored, links: list[Link], report: Report, session: Session, attendant: Attendant
    ) -> None:
        self._cell, self._pilot, self._links, self._report = cell, stored.bundle.pilot(cell), links, report
        self._stored = stored
        self._loaded: str | None = None
        self._session, self._attendant, self._run = session, attendant, uuid.uuid4().hex[:8]
        self._seen, self._joints = np.empty(0), np.empty(0)
        self._truth: Truth | None = None

    def trial(self, index: int) -> Trial:
        session, report = self._session, self._report
        session.listener = self._listen
        self._load()
        session.set(scene=Scene(run=self._run, trial=index, seed=report.seed, inject=report.inject), start=None)
        self._seen = self._attendant.place(index)
        start, truly, reason = tuple(geometry.to_planar(self._seen).tolist()), list[bool](), VERDICTS[DONE]
        session.set(start=start)
        try:
            for place, (skill, approach) in enumerate(self._links):
                if approach:
                    self._approach(skill, lets_go=place > 0)
                truly.append(self._perform(skill, place))
        except (StoppedError, NoRouteError) as error:
            reason = f"{self._links[len(truly)].skill.instruction}: {error}"
        except AbortedError as error:
            reason = f"aborted: {error}"
            raise
        finally:
            session.listener, count = None, len(self._links)
            true = [*truly, False].index(False) / count if self._truth else None
            trial = Trial(
                index=index, completion=len(truly) / count, true_completion=true, stop_reason=reason, start=start
            )
            report.trials.append(trial)
        return trial

    def _load(self) -> None:
        """Into the policy node, before the robots are armed."""
        self._session.set(skills=self._stored.name)
        self._session.until(lambda: self._loaded is not None, "the policy node does not load the skills")
        if self._loaded != self._stored.digest:
            raise AbortedError(
                f"the policy node has other skills as {self._stored.name} ({self._loaded}). Copy these to its machine"
            )

    def _approach(self, skill: Skill, lets_go: bool) -> None:
        session, routes = self._session, Routes(self._cell, skill.waiting(self._pilot), self._session.tick)
        if lets_go:
            if not is_down(self._cell, self._seen):
                raise StoppedError("the object is not on its support, so the hands keep hold")
            session.move(routes.release(session.motors, self._seen), "letting go")
        session.move(routes.approach(session.motors, anchor_at(self._seen)), f"moving to {skill.instruction}")

    def _perform(self, skill: Skill, place: int) -> bool:
        """Whether the true state, where there is one, is at the end too."""
        session, item, verdict = self._session, self._pilot.item, GOING
        watch = Watch(skill, item, anchor_at(self._seen))
        judge = self._truth and Watch(skill, item, anchor_at(np.array(self._truth.state)))

        def over() -> bool:
            nonlocal verdict
            verdict = int(watch.verdict(session.directive.time, self._seen, self._wrists(self._joints)))
            return verdict != GOING

        cue = Cue(instruction=skill.instruction, place=place)
        session.play(self._cell.speed, over, phase="run", cue=cue, text=skill.instruction)
        if verdict != DONE:
            raise StoppedError(VERDICTS[verdict])
        truth = self._truth
        return bool(judge and truth and judge.at_end(np.array(truth.state), self._wrists(np.array(truth.joints))))

    def _wrists(self, joints: np.ndarray) -> np.ndarray:
        return self._pilot.arms.wrists(joints.reshape(2, -1)[:, :6])

    def _listen(self, message: BaseModel) -> None:
        match message:
            case Fused(consensus=Sighting() as sighting):
                self._seen = np.array(sighting.state)
            case Step(joints=list() as joints):
                self._joints, self._loaded = np.array(joints), message.skills
            case Truth():
                self._truth = message
