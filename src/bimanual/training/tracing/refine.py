"""Makes a retargeted plan work in physics, a stretch at a time.

A person's grasp is too loose for a Shadow Hand, so an evolution strategy changes each grasp by a constant until
randomised worlds stay together. What they all miss by is taken off the wrists' path as it goes.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell import robots
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.screen import Screen
from bimanual.sim_bridge.worlds import SCORING_HZ, TRAINING_HZ
from bimanual.tasks import metric
from bimanual.training.problem import Problem
from bimanual.training.tracing.rehearsal import Rehearsal, Troupe
from bimanual.training.tracing.retarget import Retargeter
from bimanual.training.tracing.touches import RATE_HZ, Touches, airborne, blur

_GROUPS = (("FFJ3", "MFJ3"), ("RFJ3", "LFJ3"), ("FFJ0", "MFJ0"), ("RFJ0", "LFJ0"), ("FFJ4", "LFJ4"))
_BENDS = np.array([[m in group for m in robots.HAND_MOTORS] for group in (*_GROUPS, *((f"THJ{k}",) for k in "5421"))])
SPREADS = np.array([*[0.009] * 3, *[0.09] * 3, 0.25, *[0.13] * 5, *[0.16] * 4])
"""Of a change of grasp: a shift and a turn in the wrist's axes, the logarithm of the squeeze, and `_BENDS`."""
_UNSEEN_S, _RAMP_S = 0.2, 0.4
"""The action path reads this far ahead, so a plan can change only later than that."""
_HELD_BOLDNESS = 0.3
_MOST_MOVE = np.repeat([0.015, 0.15], 3)
_LOST_COST, _ELITES = 3.8, 7


@dataclass
class Changes:
    """For each frame of the touches."""

    grasps: np.ndarray
    moves: np.ndarray
    """A shift and a turn of the object's path as the hands are to take it, in its axes."""
    motors: np.ndarray
    """Retargeted to that path."""


class Refiner:
    def __init__(self, problem: Problem, touches: Touches) -> None:
        self._problem, self._touches = problem, touches
        self._retargeter = Retargeter(problem.cell, problem.task.item, problem.settings.control)
        self._base = self._retargeter.fit(touches)
        self._settings, self._rate = problem.settings.tracing, problem.settings.control.rate_hz
        self._times, self._tolerances = np.arange(len(touches.states)) / RATE_HZ, metric.tolerances(problem.task.item)
        self.changes = Changes(
            np.zeros((len(self._times), 2, len(SPREADS))), np.zeros((len(self._times), 6)), self._base.motors
        )
        self._holding = (
            geometry.smoothstep(blur(touches.firmness.sum(-1), 1.5) / 2)[..., None]
            * (self._times > 0.05)[:, None, None]
        )
        self._screen = Screen(problem.cell, problem.task.item, problem.settings.control.limits)
        self._many = Rehearsal(problem, self.plan(), self._settings.worlds, TRAINING_HZ)
        self._one = Rehearsal(problem, self.plan(), self._settings.troupe, SCORING_HZ)
        self._eased = self._offsets_of(touches.states)

    def plan(self, more: np.ndarray | float = 0.0) -> Plan:
        """With the changes so far, and `more` of those to the grasps."""
        base, task, control = self._base, self._problem.task, self._problem.settings.control
        grasps, motors = (self.changes.grasps + more) * SPREADS, self.changes.motors
        wrists = geometry.compose(self._retargeter.arms.wrists(motors[..., :6]), _about(base.grips, grasps))
        # Smoothing flattens the hands' quick moves, and this sharpens them by as much beforehand.
        flattening = control.smoothing_s * (control.smoothing_s + control.period) * RATE_HZ**2 / 2
        hands = motors[..., 6:] - flattening * np.pad(np.diff(motors[..., 6:], 2, axis=0), ((1, 1), (0, 0), (0, 0)))
        hands += base.squeezes * np.exp(grasps[..., 6:7]) + self._holding * (grasps[..., 7:] @ _BENDS)
        traced = Plan(RATE_HZ, self._touches.states, wrists, hands.clip(*robots.MOTOR_LIMITS[:, 6:]))
        times = task.frame_times(self._rate)
        return Plan(
            self._rate,
            task.goal(self._rate),
            traced.wrists_at(np.array(geometry.IDENTITY), times),
            traced.hands_at(times),
        )

    def evolve(self, troupe: Troupe, until: int, pace: float, rng: np.random.Generator) -> float:
        """One generation, on the steps from the troupe's. `pace` scales the spread. Returns the better ones' cost."""
        shapes, count = (
            self._grasps_in(troupe.step / self._rate, until / self._rate),
            self._settings.worlds // len(troupe.setups),
        )
        draws = pace * rng.normal(size=(count // 2, len(shapes), len(SPREADS)))
        candidates = np.einsum("cgk,gfs->cfsk", np.concatenate([draws, -draws]), shapes)
        plans = [self.plan(candidate) for candidate in candidates]
        wrists, hands = np.array([plan.wrists for plan in plans]), np.array([plan.hands for plan in plans])
        offsets = self._many.run(wrists, hands, troupe, until)
        frames = np.sort(rng.integers(troupe.step, until + 1, 4))
        costs = self._costs(offsets, troupe.step, 0.4)
        costs += 0.01 * ((self.changes.grasps + candidates)[:, round(until / self._rate * RATE_HZ) - 1] ** 2).mean(
            (1, 2)
        )
        best = np.argsort(costs)[: 2 * _ELITES]
        # Rehearsals run without the collision guard, and begin wherever the hands are put.
        costs[best] += 0.7 * self._screen.risks(wrists[best][:, frames], hands[best][:, frames])
        if not troupe.step:
            costs[best] += [0.5 * self._screen.shut_out(plans[index]) for index in best]
        best = best[np.argsort(costs[best])[:_ELITES]]
        weights = np.log(len(best) + 0.5) - np.log(np.arange(1, len(best) + 1))
        self.changes.grasps += np.tensordot(weights / weights.sum(), candidates[best], 1)
        self._mend(offsets[:, best].reshape(len(offsets), -1, 7), troupe.step, 0.3)
        return float(costs[best].mean())

    def polish(self, troupe: Troupe, until: int) -> tuple[float, float]:
        """Mends what a whole troupe misses by. Returns the cost before that, and the share that got through."""
        offsets = self._rehearse(troupe, until)
        self._mend(offsets, troupe.step, 0.8)
        return self._costs(offsets[:, None], troupe.step, 0.0)[0], float(np.mean(self._shares(offsets).max(0) < 1))

    def advance(self, troupe: Troupe, until: int) -> tuple[Troupe, np.ndarray]:
        """The troupe at a later step, and each world's worst error on the way, as a share of its tolerance."""
        worst = self._shares(self._rehearse(troupe, until)).max(0)
        return self._one.troupe(troupe.setups, until), worst

    def _rehearse(self, troupe: Troupe, until: int) -> np.ndarray:
        """At the trials' own physics step."""
        plan = self.plan()
        return self._one.run(plan.wrists[None], plan.hands[None], troupe, until)[:, 0]

    def _shares(self, offsets: np.ndarray) -> np.ndarray:
        """The largest of the three errors, as a share of its tolerance."""
        errors = join(norm(offsets[..., :3]), norm(offsets[..., 3:6]), np.abs(offsets[..., 6:])) / self._tolerances
        return np.nan_to_num(errors, nan=np.inf).max(-1)

    def _grasps_in(self, start: float, end: float) -> np.ndarray:
        """(grasps, frames, 2): where each grasp that a hand has between these times can still be changed."""
        numbers, shapes = self._touches.grasps, []
        during = (self._times >= start + _UNSEEN_S) & (self._times <= end)
        for side in (0, 1):
            for number in np.flatnonzero(np.bincount(numbers[during, side]) > _UNSEEN_S * RATE_HZ):
                own = numbers[:, side] == number
                # To change a grasp that already holds the object is to move the object.
                boldness = _HELD_BOLDNESS if start and self._times[own.argmax()] < start - _RAMP_S else 1.0
                shapes.append(np.outer(boldness * blur(own, 3) * self._open(start), np.eye(2)[side]))
        return np.reshape(shapes, (-1, len(self._times), 2))

    def _open(self, start: float) -> np.ndarray:
        """How far each frame may still be changed."""
        return geometry.smoothstep((self._times - start - _UNSEEN_S) / _RAMP_S) if start else 0 * self._times + 1

    def _costs(self, offsets: np.ndarray, step: int, hope: float) -> np.ndarray:
        """`hope` is the share of a small error, common to all worlds, that is taken to be mended later."""
        frames = slice(step + 1, step + 1 + len(offsets))
        with warnings.catch_warnings(action="ignore"):  # of steps at which all are lost
            shared = np.nanmean(offsets, axis=2, keepdims=True)
        scales = np.repeat(self._tolerances * [0.5, 0.6, 0.5], [3, 3, 1])
        mendable = airborne(self._problem.task.goal(self._rate)[frames]) * [0, 0, 1, 1, 1, 1, 0]
        left = shared - hope * mendable[:, None, None] * shared.clip(-2 * scales, 2 * scales)
        squares = (1.3 * (offsets - shared) ** 2 + left**2) / scales**2
        costs = np.nan_to_num(np.log1p(squares.sum(-1)), nan=_LOST_COST)
        # A trial ends at its first breach, so an error that passes by itself must go on costing.
        ended = expit((np.maximum.accumulate(self._shares(offsets - shared + left)) - 0.9) / 0.15)
        return (0.4 * costs + 0.35 * np.maximum.accumulate(costs) + ended).mean((0, 2))

    def _mend(self, offsets: np.ndarray, step: int, gain: float) -> None:
        steps = step + 1 + np.arange(len(offsets))
        known, misses = np.isfinite(offsets[..., 0]).mean(1) >= 0.5, np.zeros((len(offsets), 6))
        misses[known] = (np.nanmedian(offsets[known], axis=1) - self._eased[steps[known]])[:, :6].clip(-0.1, 0.1)
        misses = np.column_stack([np.interp(self._times, steps / self._rate, column, 0, 0) for column in misses.T])
        misses *= airborne(self._touches.states) * [0, 0, 0.5, 1, 1, 1]
        changes, opened = self.changes, self._open(step / self._rate)
        changes.moves = (changes.moves - gain * blur(misses, 1.2) * opened[:, None]).clip(-_MOST_MOVE, _MOST_MOVE)
        end = steps[-1] / self._rate + _RAMP_S
        frames = slice(round(step / self._rate * RATE_HZ), round((end + _RAMP_S) * RATE_HZ))
        moved = self._touches.moved(_about(self._problem.task.item.centre, changes.moves)).only(frames)
        fitted = self._retargeter.refit(moved, changes.motors[frames], self._base.squeezes[frames])
        shares = opened * geometry.smoothstep(1 + (end - self._times) / _RAMP_S)
        changes.motors[frames] += shares[frames, None, None] * (fitted - changes.motors[frames])

    def _offsets_of(self, states: np.ndarray) -> np.ndarray:
        task, plan = self._problem.task, Plan(RATE_HZ, states, states, states)
        off = geometry.compose(
            geometry.invert(task.goal(self._rate)),
            plan.goal_at(np.array(geometry.IDENTITY), task.frame_times(self._rate)),
        )
        return join(off[:, :3], geometry.to_rotvec(off[:, 3:]), 0 * off[:, :1])


def _about(point: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The pose that makes the shift and the turn in `move`, the latter about `point`."""
    turn = geometry.from_rotvec(move[..., 3:6])
    return join(move[..., :3] + point - geometry.rotate(turn, point), turn)
