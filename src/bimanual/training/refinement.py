"""Refines a stage's grasps in physics: synthesised sets compete on freshly drawn worlds, and the best are varied."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bimanual import geometry
from bimanual.planning.roles import DISPLACED_M
from bimanual.planning.synthesis import Proposal, Synthesiser
from bimanual.policies.course import Course
from bimanual.policies.grasps import Grasp, HandPaths
from bimanual.policies.plan import Plan
from bimanual.policies.reference import expected_states
from bimanual.sim_bridge.screen import Screen
from bimanual.tasks.stages import Stage
from bimanual.training.problem import Problem
from bimanual.training.rollouts import CAUSES, Rollouts, Scores, hard_worlds

_ELITES, _SCREENED_FRAMES = 5, 6
_PROVEN_WORLDS, _PROVEN_SUCCESS, _EASY_COST = 48, 0.975, 0.3
"""Refinement ends once a set has done so well in so many worlds, half of which are hard."""
_DOUBT = 0.5
"""Added to a set's mean cost, over the root of the number of worlds that it has met, so that luck does not lead."""
_RISK_COST, _UNMOVED_RISK_COST, _TRAVEL_COST = 3.0, 1.5, 0.04
_START_CLEARANCE_M = 0.004
"""The tracked pose is a few millimetres off, and a stiff finger that comes down on the object jams against it."""
_PAIRING_ROUNDS = 5
"""Two grasps that oppose each other are seldom guessed at once, so that is tried for longer than anything else."""
_PATIENCE = 10
"""Refinement also ends when this many rounds have gained next to nothing."""


@dataclass
class Candidate:
    proposal: Proposal
    paths: HandPaths
    risk: float
    """The fraction of starts from which the collision guard would stop it. Few rollouts start from the worst."""
    unmoved_risk: float
    """The same for an object that earlier stages have not moved, since other goals use the grasps in any order."""
    scores: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    """The rows of `Scores`, with a column for each world that it has met."""

    @property
    def grasps(self) -> tuple[Grasp, ...]:
        return self.proposal.grasps

    @property
    def worlds(self) -> int:
        return self.scores.shape[1]

    @property
    def cost(self) -> float:
        risks = _RISK_COST * self.risk + _UNMOVED_RISK_COST * self.unmoved_risk
        return float(self.scores[0].mean() + risks + _TRAVEL_COST * self.proposal.travel_s)

    @property
    def completion(self) -> float:
        return float(self.scores[1].mean())

    @property
    def success(self) -> float:
        return float((self.scores[1] == 1).mean())

    @property
    def cause(self) -> str:
        """What most often ends it."""
        return CAUSES[np.bincount(self.scores[2, self.scores[1] < 1].astype(int), minlength=1).argmax()]


class Refiner:
    """Each member of a team proposes and tries sets of its own. They share their elites after every round."""

    def __init__(
        self, problem: Problem, course: Course, stage: Stage, parked: np.ndarray, before: np.ndarray | None
    ) -> None:
        """`before` has the arms' angles as the stage before this one ended."""
        control, self._problem, self._settings = problem.settings.control, problem, problem.settings.search
        self._rng = np.random.default_rng([problem.seed, 5, problem.team.rank, round(100 * stage.end)])
        expected = expected_states(course, control.rate_hz)
        self._synthesiser = Synthesiser(problem.cell, course.task, stage, expected, control, before, self._rng)
        self._rollouts, self._is_first = Rollouts(problem, course, stage, parked), stage is course.stages[0]
        self._screen = Screen(problem.cell, course.task.item)

    @property
    def obstacle(self) -> str:
        """What has ruled out the most guesses."""
        return self._synthesiser.rejected.most_common(1)[0][0]

    def is_possible(self) -> bool:
        """Whether synthesis finds any set that the robots could take."""
        return bool(self._screened(self._synthesiser.propose(self._settings.guesses, self._settings.candidates)))

    def refine(self, has_time: Callable[[], bool], report: Callable[[int, Candidate], None]) -> Candidate | None:
        """The best set, or None if synthesis found none that the robots could take."""
        settings, team, elites, stalls = self._settings, self._problem.team, list[Candidate](), 0
        count, costs = team.share(settings.candidates), []
        for done in range(settings.rounds):
            # New guesses come at first, and again whenever varying the elites has ceased to help.
            if guessing := not elites or (stalls >= 2 and elites[0].success < 0.7) or stalls >= 4:
                proposals, stalls = self._synthesiser.propose(team.share(settings.guesses), 2 * count), 0
            else:
                spread = 1.0 if elites[0].success < 0.6 else 0.6
                proposals = self._synthesiser.vary([each.proposal for each in elites], spread, count * 2 // 3)
            newcomers = self._screened(proposals)
            for worlds, kept in ((1 if guessing else 2, max(2, count // 4)), (3, max(1, team.share(3)))):
                newcomers = self._tried(newcomers, worlds)[:kept]
            before = elites[0].cost if elites else np.inf
            elites = self._shared(elites + [each for share in team.gather(newcomers) for each in share])
            if not elites:
                hopeful = any(team.gather(bool(self._synthesiser.unpaired))) and done < _PAIRING_ROUNDS and has_time()
                if done and not hopeful:
                    return None
                continue
            best, stalls = elites[0], 0 if elites[0].cost < 0.9 * before else stalls + 1
            if best.success >= _PROVEN_SUCCESS and best.worlds < _PROVEN_WORLDS:
                elites = self._ranked([*self._shared([best], _PROVEN_WORLDS - best.worlds), *elites[1:]])
            report(done, best := elites[0])
            proven = best.worlds >= _PROVEN_WORLDS and best.success >= _PROVEN_SUCCESS and best.risk < 0.02
            costs.append(best.cost)
            stuck = len(costs) > _PATIENCE and best.cost > 0.93 * costs[-1 - _PATIENCE]
            if (proven and (best.cost < _EASY_COST or stalls >= 2)) or stuck or not has_time():
                break
        return elites[0] if elites else None

    def _screened(self, proposals: list[Proposal]) -> list[Candidate]:
        """Those whose hands keep clear of each other, and can come to their start."""
        paths = [self._rollouts.paths(proposal.grasps) for proposal in proposals]
        if not paths:
            return []
        times, rate = self._rollouts.times, self._problem.settings.control.rate_hz
        frames = np.unique([0, *np.linspace(rate, len(times) - 0.7 * rate, _SCREENED_FRAMES), len(times) - 1]).astype(
            int
        )
        wrists, hands = (
            np.array([getattr(each, name)[frames.clip(0, len(times) - 1)] for each in paths])
            for name in ("wrists", "hands")
        )
        further = 0.0 if self._is_first else DISPLACED_M
        risks, moved = self._screen.risks(wrists, hands, further), geometry.to_planar(self._rollouts.expected[0])
        unmoved = geometry.compose(geometry.invert(geometry.from_planar(moved)), wrists)
        unmoved_risks = self._screen.risks(unmoved, hands) if np.abs(moved).max() > 1e-3 else 0 * risks
        candidates = list(map(Candidate, proposals, paths, risks, unmoved_risks))
        self._synthesiser.rejected["blocked"] += 100 * sum(each.risk > 0.4 for each in candidates)
        candidates = [each for each in candidates if each.risk <= 0.4]
        if self._is_first:
            goal = self._rollouts.expected
            candidates = [
                each
                for each in candidates
                if not self._screen.shut_out(Plan(rate, goal, *each.paths[:2]), _START_CLEARANCE_M)
            ]
        return candidates

    def _tried(self, candidates: list[Candidate], worlds: int) -> list[Candidate]:
        """In order of merit, after this many more worlds."""
        if candidates:
            scores = self._rollouts.score(
                [each.paths for each in candidates], hard_worlds(self._rng, worlds), as_trials=False
            )
            self._add(candidates, scores)
        return self._ranked(candidates)

    def _shared(self, candidates: list[Candidate], worlds: int | None = None) -> list[Candidate]:
        """The best of those that all members have, after more worlds that are run as trials are."""
        team, candidates = self._problem.team, self._ranked(candidates, doubt=0.0)[: _ELITES + 1]
        if candidates:
            own = hard_worlds(self._rng, team.share(worlds or self._settings.copies))
            for scores in team.gather(self._rollouts.score([each.paths for each in candidates], own, as_trials=True)):
                self._add(candidates, scores)
        return self._ranked(candidates)[:_ELITES]

    @staticmethod
    def _add(candidates: list[Candidate], scores: Scores) -> None:
        for candidate, own in zip(candidates, np.stack(scores, axis=1), strict=True):
            candidate.scores = np.hstack([candidate.scores, own])

    @staticmethod
    def _ranked(candidates: list[Candidate], doubt: float = _DOUBT) -> list[Candidate]:
        return sorted(candidates, key=lambda each: each.cost + doubt / each.worlds**0.5)
