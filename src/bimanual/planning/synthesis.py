"""Proposes sets of grasps for a stage, one for each hand, that the arms can follow and that can apply its loads."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, cycle, islice
from typing import NamedTuple, TypeVar

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.planning import guesses as guessing
from bimanual.planning.fitting import Approach, Contacts, Fitter
from bimanual.planning.forces import CASES, EDGES, Loads
from bimanual.planning.guesses import Guesses
from bimanual.planning.hand_model import HandModel
from bimanual.planning.roles import Role, Surroundings, roles_in
from bimanual.planning.self_contact import SelfContact
from bimanual.policies.action import Control
from bimanual.policies.grasps import Grasp
from bimanual.tasks import metric
from bimanual.tasks.stages import Stage
from bimanual.tasks.task import Task

Table = TypeVar("Table", Contacts, Approach)
_MIN_REGULARITY, _SPEED_FRACTION, _MAX_ROLL_RAD = 0.28, 0.8, 2.8
_SETS_SCORED, _FIRMNESS, _IMPROVING = 5000, (0.5, 2.2), (2.0, 1.4, 2.0, 1.4, 1.0)
_EASY_EFFORT, _MAX_EFFORT, _HOPELESS_EFFORT = 1.0, 12.0, 120.0
_FIRM_N = (12.0, 5.0, 2.0)
"""The least squeezes that are asked of a grasp, in turn, whenever the one before has not led to success."""
_JAM_M = 0.0015
_OVERDRAWN, _SAME_FIT = 3, 0.35
_APART_M = np.array([0.035, 0.07, 0.075, 0.075])
_ALONG_THE_HAND = np.array([[0.0, -0.02, 0.11], [0.0, 0.0, -0.08], [0.0, 0.0, -0.18], [0.0, 0.0, -0.33]])
"""The radii and the places, in the wrist frame, of a few balls by which hands in each other's way are told."""
_TRAVEL_COST = 0.4
"""On the logarithm of a set's effort, for each second that a hand needs to come from its last grasp."""


class Option(NamedTuple):
    """One fitted grasp. Its arrays have one row."""

    slot: int
    role: int
    fitted: Guesses
    contacts: Contacts
    approach: Approach
    travel_s: float
    balls: np.ndarray
    """Where those of `_ALONG_THE_HAND` are in the object's frame, as its role begins and as it ends."""


Choice = tuple[Option | None, ...]
"""For each window of each hand, a grasp or none."""


class Proposal(NamedTuple):
    choice: Choice
    grasps: tuple[Grasp, ...]
    effort: float
    loads: Loads
    """By which its effort and its squeezes were found."""

    @property
    def travel_s(self) -> float:
        """How long the arms need to come here from the stage before."""
        return max(option.travel_s for option in self.choice if option)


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
            Surroundings.of(cell, task.item, before is None),
            (HandModel(0), HandModel(1)),
        )
        self._slots, self._clearance = roles_in(task, stage, expected, control.rate_hz), cell.safety.clearance_m
        self._guard, self._contact = CollisionModel(cell), SelfContact(cell)
        times = task.frame_times(control.rate_hz)
        during = (times >= stage.start) & (times <= stage.end)
        loads = [Loads(cell, task.item, times[during], expected[during], firm, rng) for firm in _FIRM_N]
        self._all_loads = cycle(loads)
        self.rejected: Counter[str] = Counter()
        """How many guesses were dropped, by the reason."""
        self.unpaired: list[Option] = []
        """Grasps of which no set could bear the loads. They are tried again with those of the next guesses."""

    def propose(self, guesses: int, count: int) -> list[Proposal]:
        """Up to `count` unlike sets, the least strenuous first, from this many new guesses for each role."""
        options, self.unpaired = self.unpaired, []
        for slot, roles in enumerate(self._slots):
            for number, role in enumerate(roles):
                arguments = role, self._around, self._models[role.side]
                drawn = [guessing.from_geometry(*arguments, _OVERDRAWN * guesses, self._rng)]
                if self._task.wrists is not None:
                    drawn.append(guessing.from_a_person(self._task, *arguments, guesses, self._rng))
                for each in drawn:
                    reachable = self._reachable(role, each, guesses)
                    self.rejected["out of the arms' reach"] += max(
                        0, min(guesses, len(each.wrists)) - len(reachable.wrists)
                    )
                    options += self._fit(slot, number, reachable)[1]
        for loads in islice(self._all_loads, len(_FIRM_N)):
            # Each squeeze starts afresh. Sets that were improved in vain for the last one would crowd out all others.
            best = self._combine(options, loads, count)
            # Grasps that must oppose each other are seldom guessed well, so the better sets are improved first.
            for done, spread in enumerate(_IMPROVING):
                if not best or (done >= 2 and self._effort(best[len(best) // 4], loads) < _EASY_EFFORT):
                    break
                near = [each for choice in best for each in choice if each]
                varied = self._vary(near * max(3, 4 * count // len(near)), spread)
                best = self._combine(near + [each for each in varied if each], loads, count) or best
            if len(able := [choice for choice in best if self._effort(choice, loads) < _MAX_EFFORT]) >= count // 6:
                break
        if not (best := able):
            self.rejected["unable to apply the forces that it needs"] += 100 * len(options)
            self.unpaired = options
        # Only physics can tell how firm a set should be.
        gentlest, firmest = np.log(_FIRMNESS)
        firmness = np.exp(self._rng.uniform(gentlest, firmest, (len(best), 1)))
        return self._proposals(
            [
                (tuple(each and each._replace(fitted=each.fitted._replace(firmness=firm)) for each in choice), loads)
                for choice, firm in zip(best, firmness, strict=True)
            ]
        )

    def vary(self, parents: Sequence[Proposal], spread: float, count: int) -> list[Proposal]:
        """Up to `count` sets near these, in which some or all of the grasps have changed."""
        rng, tries = self._rng, 4 * count
        chosen = [parents[index] for index in np.minimum(*rng.integers(len(parents), size=(2, tries)))]
        varied = iter(self._vary([each for parent in chosen for each in parent.choice if each], spread))
        children, gains = [], []
        for parent in chosen:
            changed = [each and next(varied) for each in parent.choice]
            kept = [
                new if new and rng.uniform() < 0.7 else old for old, new in zip(parent.choice, changed, strict=True)
            ]
            if rng.uniform() < _SAME_FIT:
                kept = [
                    old and old._replace(fitted=guessing.pressing_otherwise(old.fitted, spread, rng))
                    for old in parent.choice
                ]
            if any(old is not new for old, new in zip(parent.choice, kept, strict=True)):
                children.append((tuple(kept), parent.loads))
                gains.append(self._effort(*children[-1]) / parent.effort * np.exp(0.4 * rng.normal()))
        return self._proposals([children[index] for index in np.argsort(gains)[:count]])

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
        ends = role.keyframes[:2]
        wrists = geometry.compose(role.carriers(ends, fitted.follow, fitted.pivots), fitted.wrists[:, None])
        balls = geometry.transform(geometry.compose(geometry.invert(ends), wrists)[:, :, None], _ALONG_THE_HAND)
        usable = np.flatnonzero(clear & followed).tolist()
        options = [
            Option(
                slot,
                number,
                fitted.only(np.array([row])),
                _row(contacts, row),
                _row(approach, row),
                travel[row],
                balls[row],
            )
            for row in usable
        ]
        return rows[usable].tolist(), options

    def _reachable(self, role: Role, guesses: Guesses, count: int) -> Guesses:
        """Up to `count` of them. Most guesses ask too much of the arm, and that is quicker to find than a fit."""
        path = geometry.compose(role.carriers(role.keyframes, guesses.follow, guesses.pivots), guesses.wrists[:, None])
        return guesses.only(np.flatnonzero(self._reach(role.side, path, 9)[0])[:count]) if len(path) else guesses

    def _reach(self, side: int, path: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray]:
        """For (grasps, frames, 7) poses of one wrist: whether its arm takes them all, on the branch of its home pose
        and far from singular, and the (starts, grasps, frames, 2, 6) angles, with the other arm at home."""
        arms, path = self._arms, geometry.compose(metric.EXTREME_STARTS[:, None, None], path)
        wrists = np.tile(arms.wrists(arms.home), (*path.shape[:-1], 1, 1))
        wrists[..., side, :] = path
        first = arms.solve(wrists[:1, :, 0], arms.home + 0 * wrists[:1, :, 0, :, :6], 12) + 0 * wrists[:, :, 0, :, :6]
        angles = [arms.solve(wrists[:, :, 0], first, 6)]
        for frame in range(1, path.shape[2]):
            angles.append(arms.solve(wrists[:, :, frame], angles[-1], iterations))
        solved = np.stack(angles, axis=2)
        own, misses = solved[..., side, :], np.linalg.norm(arms.wrists(solved)[..., side, :3] - path[..., :3], axis=-1)
        taken = (misses < 0.002).all((0, 2)) & (regularity(own) > _MIN_REGULARITY).all((0, 2, 3))
        taken &= (np.sin(own[..., [2, 4]]) * np.sin(arms.home[side, [2, 4]]) > 0).all((0, 2, 3))
        return taken & (np.abs(own[0, :, 0] - arms.home[side]) < _MAX_ROLL_RAD).all(1), solved

    def _follow(self, role: Role, grasps: Guesses, approach: Approach) -> tuple[np.ndarray, np.ndarray]:
        """Whether the robot can take each grasp and follow it from every start, and how long it needs to get there."""
        side, speeds = role.side, _SPEED_FRACTION * self._limits.speed[:6]
        frames = role.carriers(role.states[[0, *range(len(role.states))]], grasps.follow, grasps.pivots)
        local = grasps.wrists[:, None].repeat(frames.shape[1], 1)
        local[:, 0, :3] += approach.ease + approach.away
        followed, solved = self._reach(side, geometry.compose(frames, local), 4)
        own = solved[..., side, :]
        followed &= (np.abs(np.diff(own[:, :, 1:], axis=2)) < speeds * np.diff(role.times)[:, None] + 1e-3).all(
            (0, 2, 3)
        )
        for row in np.flatnonzero(followed):
            motors = join(solved[:, row, [0, 1, solved.shape[2] // 2, -1]], np.tile(approach.opened[row], (3, 4, 2, 1)))
            jams = max(self._contact.depth(grasps.motors[row], 1.0), self._contact.depth(approach.opened[row])) > _JAM_M
            followed[row] = not jams and not any(self._guard.nearest(each)[1] for each in motors.reshape(-1, 2, 26))
        if self._before is None:
            return followed, np.zeros(len(followed))
        return followed, self._limits.smooth_step_s(np.abs(own[0, :, 0] - self._before[side])).max(1)

    def _combine(self, options: list[Option], loads: Loads, count: int) -> list[Choice]:
        """The least strenuous sets of these grasps. No grasp is in more than two."""
        edges, rng = self._edges(options, loads), self._rng
        balls = np.array([*(option.balls for option in options), np.full((2, len(_APART_M), 3), np.nan)])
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
            sets = sets[self._apart(balls, sets)]
            efforts = loads.efforts(edges, sets, _HOPELESS_EFFORT)
            sets, efforts = sets[efforts < _HOPELESS_EFFORT], efforts[efforts < _HOPELESS_EFFORT]
            noisy = (
                np.log(efforts + 0.01)
                + _TRAVEL_COST * travel[sets].max(1, initial=0)
                + 0.2 * rng.normal(size=len(sets))
            )
            scored, costs = np.concatenate([scored, sets]), np.concatenate([costs, noisy])
            if not len(scored):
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

    def _apart(self, balls: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Whether the hands of each set seem to be out of each other's way. The collision guard has the last word."""
        apart = np.ones(len(sets), dtype=bool)
        for right, left in combinations(range(len(self._slots)), 2):
            if self._slots[right][0].side != self._slots[left][0].side:
                gaps = np.linalg.norm(balls[sets[:, right], :, :, None] - balls[sets[:, left], :, None], axis=-1)
                apart &= ~(gaps < _APART_M[:, None] + _APART_M).any((1, 2, 3))
        return apart

    def _edges(self, options: Sequence[Option | None], loads: Loads) -> np.ndarray:
        """Of each option, and then zeros for a hand that stays away."""
        edges = np.zeros((len(options) + 1, CASES, EDGES, 7))
        for slot, role in {option[:2] for option in options if option}:
            own = {row: option for row, option in enumerate(options) if option and option[:2] == (slot, role)}
            contacts = Contacts(*map(np.concatenate, zip(*(option.contacts for option in own.values()), strict=True)))
            edges[list(own)] = loads.edges(self._slots[slot][role], contacts)
        return edges

    def _effort(self, choice: Choice, loads: Loads) -> float:
        return float(loads.efforts(self._edges(choice, loads), np.arange(len(choice))[None], _HOPELESS_EFFORT)[0])

    def _proposals(self, choices: Sequence[tuple[Choice, Loads]]) -> list[Proposal]:
        proposals = []
        for choice, loads in choices:
            options = [option for option in choice if option]
            firmness = np.array([option.fitted.firmness[0] for option in options])
            parts, contacts = (
                [self._slots[each.slot][each.role].part for each in options],
                [each.contacts for each in options],
            )
            squeezes = loads.squeezes(self._edges(options, loads)[:-1], parts, contacts, firmness)
            proposals.append(
                Proposal(choice, tuple(map(self._grasp, options, squeezes)), self._effort(choice, loads), loads)
            )
        return proposals

    def _grasp(self, option: Option, squeeze: np.ndarray) -> Grasp:
        role, fitted = self._slots[option.slot][option.role], option.fitted
        arrays = {"follow": fitted.follow, "pivot": fitted.pivots, "touching": fitted.motors}
        arrays |= option.approach._asdict() | {"squeeze": squeeze[None], "hinge": role.states[:, 7]}
        arrays |= {
            "wrist": fitted.wrists + np.pad(fitted.press, ((0, 0), (0, 4))),
            "ease": arrays["ease"] - fitted.press,
            "deepen": fitted.deepen * role.part,
        }
        names = {name: getattr(role, name) for name in ("side", "part", "window", "for_the_swing")}
        return Grasp(**names, **{name: values[0].round(7).tolist() for name, values in arrays.items()})


def _row(table: Table, row: int) -> Table:
    return type(table)(*(column[row : row + 1] for column in table))
