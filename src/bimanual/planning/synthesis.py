"""Proposes sets of grasps for a stage, one for each hand, that the arms can follow and that can apply its loads."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.planning import guesses as guessing
from bimanual.planning.fitting import Approach, Contacts, Fitter
from bimanual.planning.forces import CASES, EDGES, Loads
from bimanual.planning.guesses import Guesses
from bimanual.planning.hand_model import HandModel
from bimanual.planning.roles import Role, Surroundings, roles_in
from bimanual.policies.action import Control
from bimanual.policies.grasps import Grasp
from bimanual.tasks import metric
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task

Table = TypeVar("Table", Contacts, Approach)
_MIN_REGULARITY, _SPEED_FRACTION, _MAX_ROLL_RAD = 0.28, 0.8, 2.8
_SETS_SCORED, _MAX_EFFORT = 12_000, 12.0
_TRAVEL_COST = 0.25
"""On the logarithm of a set's effort, for each second that a hand needs to come from its last grasp."""


class Option(NamedTuple):
    """One fitted grasp. Its arrays have one row."""

    slot: int
    role: int
    fitted: Guesses
    contacts: Contacts
    approach: Approach
    travel_s: float


Choice = tuple[Option | None, ...]
"""For each window of each hand, a grasp or none."""


class Proposal(NamedTuple):
    choice: Choice
    grasps: tuple[Grasp, ...]
    effort: float


class Synthesiser:
    def __init__(
        self,
        cell: Cell,
        task: Task,
        stage: Stage,
        expected: np.ndarray,
        control: Control,
        before: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        """
        Args:
            cell: Its geometry is used.
            task: The goal, on the clock by which it is played.
            stage: The span for which grasps are wanted.
            expected: The object's state in each control step of the task.
            control: Has the rate, and the limits of the arms.
            before: The arms' (2, 6) angles as the stage before this one ended, if there is one.
            rng: For the guesses.
        """
        self._task, self._rng, self._before, self._limits = task, rng, before, control.limits
        self._arms, self._around, self._models = (
            Arms(cell),
            Surroundings.of(cell, task.item),
            (HandModel(0), HandModel(1)),
        )
        self._slots, self._clearance = roles_in(task, stage, expected, control.rate_hz), cell.safety.clearance_m
        times = task.frame_times(control.rate_hz)
        during = (times >= stage.start) & (times <= stage.end)
        self._loads = Loads(cell, task.item, times[during], expected[during], rng)
        self.rejected: Counter[str] = Counter()
        """How many guesses were dropped, by the reason."""

    def propose(self, guesses: int, count: int) -> list[Proposal]:
        """Up to `count` unlike sets, the least strenuous first, from this many new guesses for each role."""
        options: list[Option] = []
        for slot, roles in enumerate(self._slots):
            for number, role in enumerate(roles):
                arguments = role, self._around, self._models[role.side], guesses, self._rng
                options += self._fit(slot, number, guessing.from_geometry(*arguments))[1]
                if self._task.wrists is not None:
                    options += self._fit(
                        slot, number, guessing.from_a_person(self._task, *arguments).only(slice(guesses // 3))
                    )[1]
        best = self._combine(options, count)
        # Grasps that must oppose each other are seldom guessed well, so the better sets are improved before physics.
        for spread in (2.0, 1.2):
            near = [each for choice in best for each in choice if each]
            best = self._combine(near + [each for each in self._vary(near * 3, spread) if each], count)
        return self._proposals(best)

    def vary(self, parents: Sequence[Proposal], spread: float, count: int) -> list[Proposal]:
        """Up to `count` sets near these, in which some or all of the grasps have changed."""
        rng, tries = self._rng, 4 * count
        chosen = [parents[index] for index in np.minimum(*rng.integers(len(parents), size=(2, tries)))]
        varied = iter(self._vary([each for parent in chosen for each in parent.choice if each], spread))
        children = []
        for parent in chosen:
            changed = [each and next(varied) for each in parent.choice]
            kept = [
                new if new and rng.uniform() < 0.7 else old for old, new in zip(parent.choice, changed, strict=True)
            ]
            children.append(tuple(kept))
        new = [
            any(a is not b for a, b in zip(child, parent.choice, strict=True))
            for child, parent in zip(children, chosen, strict=True)
        ]
        gains = self._efforts(children) / [parent.effort for parent in chosen] * np.exp(0.4 * rng.normal(size=tries))
        return self._proposals([children[index] for index in np.argsort(gains) if new[index]][:count])

    def _vary(self, options: list[Option], spread: float) -> list[Option | None]:
        varied: list[Option | None] = [None] * len(options)
        for slot, role in sorted({option[:2] for option in options}):
            places = [place for place, option in enumerate(options) if option[:2] == (slot, role)]
            parents = Guesses(*map(np.concatenate, zip(*(options[place].fitted for place in places), strict=True)))
            for row, option in zip(*self._fit(slot, role, guessing.varied(parents, spread, self._rng)), strict=True):
                varied[places[row]] = option
        return varied

    def _fit(self, slot: int, number: int, guesses: Guesses) -> tuple[list[int], list[Option]]:
        """The rows of the guesses that lead to a usable grasp, and those grasps."""
        role = self._slots[slot][number]
        fitter = Fitter(role, self._around, self._models[role.side], self._clearance)
        if not len(guesses.wrists):
            return [], []
        rows, fitted, contacts = fitter.fit(guesses)
        self.rejected["too cramped for a hand"] += len(guesses.wrists) - len(rows)
        if not len(rows):
            return [], []
        clear, approach = fitter.approach(fitted, contacts)
        followed, travel = self._follow(role, fitted, approach)
        self.rejected.update(
            {"too cramped for a hand": int((~clear).sum()), "out of the arms' reach": int((~followed).sum())}
        )
        usable = np.flatnonzero(clear & followed)
        options = [
            Option(slot, number, fitted.only([row]), _row(contacts, row), _row(approach, row), travel[row])
            for row in usable
        ]
        return rows[usable].tolist(), options

    def _follow(self, role: Role, grasps: Guesses, approach: Approach) -> tuple[np.ndarray, np.ndarray]:
        """Whether the arm can follow each grasp from the ends of the reset region, and how long it takes to get there."""
        arms, side, speeds = self._arms, role.side, _SPEED_FRACTION * self._limits.speed[:6]
        frames = role.carriers(role.states[[0, *range(len(role.states))]], grasps.follow, grasps.pivots)
        local = grasps.wrists[:, None].repeat(frames.shape[1], 1)
        local[:, 0, :3] += approach.ease + approach.away
        path = geometry.compose(metric.EXTREME_STARTS[:, None, None], geometry.compose(frames, local))
        wrists = np.tile(arms.wrists(arms.home), (*path.shape[:-1], 1, 1))
        wrists[..., side, :] = path
        angles = [arms.solve(wrists[:, :, 0], arms.reach(wrists[:1, :, 0]) + 0 * wrists[:, :, 0, :, :6], 7)]
        for frame in range(1, path.shape[2]):
            angles.append(arms.solve(wrists[:, :, frame], angles[-1], 3))
        solved = np.stack(angles, axis=2)
        misses = np.linalg.norm(arms.wrists(solved)[..., side, :3] - path[..., :3], axis=-1)
        own = solved[..., side, :]
        steps = np.abs(np.diff(own[:, :, 1:], axis=2)) / np.diff(role.times).clip(1e-3)[:, None]
        followed = (misses < 0.002).all((0, 2)) & (steps < speeds).all((0, 2, 3))
        followed &= (regularity(own) > _MIN_REGULARITY).all((0, 2, 3))
        followed &= (np.sin(own[..., [2, 4]]) * np.sin(arms.home[side, [2, 4]]) > 0).all((0, 2, 3))
        followed &= (np.abs(own[0, :, 0] - arms.home[side]) < _MAX_ROLL_RAD).all(1)
        if self._before is None:
            return followed, np.zeros(len(followed))
        return followed, (1.5 * np.abs(own[0, :, 0] - self._before[side]) / speeds).max(1)

    def _combine(self, options: list[Option], count: int) -> list[Choice]:
        """The least strenuous sets of these grasps. No grasp is in more than two."""
        edges, rng = self._edges(options), self._rng
        pools = [
            np.array([-1, *(row for row, each in enumerate(options) if each.slot == slot)])
            for slot in range(len(self._slots))
        ]
        travel = np.array([*(option.travel_s for option in options), 0.0])
        alone = [np.where(np.arange(len(pools)) == slot, pool[:, None], -1) for slot, pool in enumerate(pools)]
        sets = np.concatenate([*alone, np.column_stack([rng.choice(pool, _SETS_SCORED) for pool in pools])])
        scored, costs = np.empty((0, len(pools)), dtype=int), np.empty(0)
        for _ in range(2):
            sets = np.unique(sets[(sets >= 0).any(1)], axis=0)
            efforts = self._loads.efforts(edges, sets, _MAX_EFFORT)
            sets, efforts = sets[efforts < _MAX_EFFORT], efforts[efforts < _MAX_EFFORT]
            noisy = (
                np.log(efforts + 0.01)
                + _TRAVEL_COST * travel[sets].max(1, initial=0)
                + 0.2 * rng.normal(size=len(sets))
            )
            scored, costs = np.concatenate([scored, sets]), np.concatenate([costs, noisy])
            if not len(scored):
                self.rejected["unable to apply the forces that it needs"] += len(options) * 100
                return []
            # The better sets then try other grasps in one of their places.
            sets = rng.choice(scored[np.argsort(costs)[: 2 * count]], _SETS_SCORED // 3)
            changing = rng.integers(len(pools), size=(len(sets), 1)) == np.arange(len(pools))
            sets = np.where(changing, np.column_stack([rng.choice(pool, len(sets)) for pool in pools]), sets)
        chosen: dict[tuple[int, ...], Choice] = {}
        uses, kinds = Counter[int](), Counter[tuple[int, ...]]()
        for rows in scored[np.argsort(costs)].tolist():
            kind = tuple(options[row].role if row >= 0 else -1 for row in rows)
            crowded = kinds[kind] >= (count // 3 if len(self._slots[0]) > 1 else count)
            if (
                len(chosen) < count
                and not crowded
                and all(uses[row] < 2 for row in rows if row >= 0)
                and tuple(rows) not in chosen
            ):
                chosen[tuple(rows)] = tuple(options[row] if row >= 0 else None for row in rows)
                uses.update(rows)
                kinds[kind] += 1
        return list(chosen.values())

    def _edges(self, options: Sequence[Option | None]) -> np.ndarray:
        """Of each option, and then zeros for a hand that stays away."""
        edges = np.zeros((len(options) + 1, CASES, EDGES, 7))
        for slot, role in {option[:2] for option in options if option}:
            own = {row: option for row, option in enumerate(options) if option and option[:2] == (slot, role)}
            contacts = Contacts(*map(np.concatenate, zip(*(option.contacts for option in own.values()), strict=True)))
            edges[list(own)] = self._loads.edges(self._slots[slot][role], contacts)
        return edges

    def _efforts(self, choices: Sequence[Choice]) -> np.ndarray:
        edges = self._edges([option for choice in choices for option in choice])
        return self._loads.efforts(
            edges, np.arange(len(edges) - 1).reshape(len(choices), len(self._slots)), 10 * _MAX_EFFORT
        )

    def _proposals(self, choices: Sequence[Choice]) -> list[Proposal]:
        proposals = []
        for choice, effort in zip(choices, self._efforts(choices), strict=True):
            options = [option for option in choice if option]
            firmness = np.array([option.fitted.firmness[0] for option in options])
            squeezes = self._loads.squeezes(
                self._edges(options)[:-1], [option.contacts for option in options], firmness
            )
            proposals.append(Proposal(choice, tuple(map(self._grasp, options, squeezes)), float(effort)))
        return proposals

    def _grasp(self, option: Option, squeeze: np.ndarray) -> Grasp:
        role, fitted = self._slots[option.slot][option.role], option.fitted
        arrays = {"wrist": fitted.wrists, "follow": fitted.follow, "pivot": fitted.pivots, "touching": fitted.motors}
        arrays |= option.approach._asdict() | {"squeeze": squeeze[None], "hinge": role.states[:, 7]}
        names = {name: getattr(role, name) for name in ("side", "part", "window", "for_the_swing")}
        return Grasp(**names, **{name: values[0].round(7).tolist() for name, values in arrays.items()})


def _row(table: Table, row: int) -> Table:
    return type(table)(*(column[row : row + 1] for column in table))
