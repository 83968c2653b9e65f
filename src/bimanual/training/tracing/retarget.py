"""Fits both arms and hands to the touches, over the whole motion at once, by Gauss-Newton steps.

A weight is the inverse of the miss that costs 1.
"""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.policies.action import GRIP_POINT, Control
from bimanual.tasks.metric import RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject
from bimanual.training.tracing.figure import MOTORS, Figure, Gaps, Posed
from bimanual.training.tracing.grip import squeezes
from bimanual.training.tracing.squares import Squares
from bimanual.training.tracing.touches import RATE_HZ, Touches, blur

_STEPS, _FREE_STEPS, _SQUEEZE_EVERY, _REFIT_STEPS = 40, 6, 8, 6
"""In the free steps links pass through everything, so that a finger can get to its side of a thin part."""
_FINGERS = np.array([1.0, 1.0, 0.7, 0.4, 1.3])
_DRIVES = np.array([[motor[:2] == tip[:2].upper() for motor in robots.MOTORS] for tip in robots.FINGERTIPS])
_RELAXED = {"FJ3": 0.5, "FJ0": 0.8, "HJ5": 0.1, "HJ4": 0.7, "HJ1": 0.3}
_POSTURE = np.array([_RELAXED.get(motor[1:], 0.0) for motor in robots.MOTORS])
_POSTURE_WEIGHTS = np.array(
    [0.0] * 6 + [2.4, 2.0] + [2.8 if m[1:] in ("FJ4", "FJ5") else 1.2 for m in robots.MOTORS[8:]]
)
_SPEED_SHARES, _ACCELERATION_SHARES = np.repeat([0.62, 0.66], [6, 20]), np.repeat([0.52, 0.4], [6, 20])
"""Of the limits. The rest is left for feedback."""
_DAMPING = np.tile(np.repeat([150.0, 25.0], [6, 20]), 2)
_TURNED_STARTS = geometry.from_planar(np.outer([-0.8, 0.8], [0, 0, RESET_YAW_RAD]))


class Retargeted(NamedTuple):
    motors: np.ndarray
    """At which the fingers just touch."""
    squeezes: np.ndarray
    grips: np.ndarray
    """The middle of each hand's fingertips, in its wrist's frame."""


class Retargeter:
    def __init__(self, cell: Cell, item: HingedObject, control: Control) -> None:
        self._item, self._figure, self.arms = item, Figure(cell, item), Arms(cell)
        limits = control.limits
        self._bounds = _SPEED_SHARES * limits.speed / RATE_HZ, _ACCELERATION_SHARES * limits.acceleration / RATE_HZ**2
        # The elbow and the middle wrist joint stay on the home pose's branch, and regular from every start.
        low, high = self._range = np.stack([robots.MOTOR_LIMITS + np.array([[0.04], [-0.04]])] * 2, axis=1)
        middles = np.floor(cell.home[:, [2, 4]] / np.pi) * np.pi + np.pi / 2
        low[:, [2, 4]], high[:, [2, 4]] = middles - [1.0, 0.47], middles + np.array([1.0, 0.47])
        low[:, 3], high[:, 3] = cell.home[:, 3] - 1.5, cell.home[:, 3] + 1.5

    def fit(self, touches: Touches) -> Retargeted:
        wrists = join(touches.places.mean(2) - geometry.rotate(touches.palms, GRIP_POINT), touches.palms)
        angles = [self.arms.reach(wrists[0])]
        for wrist in wrists[1:]:
            angles.append(self.arms.solve(wrist, angles[-1], 1))
        motors = np.tile(_POSTURE, (len(wrists), 2, 1))
        motors[..., :6] = blur(np.clip(angles, *self._range[..., :6]), 4)
        pressed = np.zeros_like(motors[..., 6:])
        for first in range(0, _STEPS, _SQUEEZE_EVERY):
            motors = self._improved(touches, motors, pressed, range(first, first + _SQUEEZE_EVERY))
            posed = self._posed(touches, motors)
            pressed = squeezes(self._item, touches, posed) * (first > 0)
        grips = geometry.transform(geometry.invert(self.arms.wrists(motors[..., :6])), posed.pads.mean(2))
        return Retargeted(motors, pressed, grips)

    def refit(self, touches: Touches, motors: np.ndarray, pressed: np.ndarray) -> np.ndarray:
        """The motors for touches that have moved a little."""
        return self._improved(touches, motors, pressed, range(_STEPS // 2, _STEPS // 2 + _REFIT_STEPS))

    def _posed(self, touches: Touches, motors: np.ndarray) -> Posed:
        return self._figure.along(motors.reshape(-1, MOTORS), self._item.part_poses(touches.states))

    def _improved(self, touches: Touches, motors: np.ndarray, pressed: np.ndarray, steps: range) -> np.ndarray:
        turned = np.stack([motors[..., :6]] * 2, axis=1)
        for step in steps:
            squares, posed = Squares(len(motors), MOTORS), self._posed(touches, motors)
            self._touch(squares, touches, posed, step >= _FREE_STEPS)
            self._move_gently(squares, touches, motors)
            if step >= _FREE_STEPS:
                turned = self._suit_turned_starts(squares, motors, turned)
                commanded = self._posed(touches, join(motors[..., :6], motors[..., 6:] + pressed))
                self._keep_clear(squares, posed, commanded, min(1.0, (step + 1) / _FREE_STEPS - 1))
            change = squares.step(_DAMPING).reshape(motors.shape)
            motors = motors + change * min(1.0, 0.5 / np.abs(change).max()) ** 0.5 * (
                1.0 if step < 0.6 * _STEPS else 0.5
            )
        return motors.clip(*robots.MOTOR_LIMITS)

    def _touch(self, squares: Squares, touches: Touches, posed: Posed, on_hulls: bool) -> None:
        """Each fingertip is near its place, on the surface, and does not slip."""
        figure, frames = self._figure, np.arange(len(touches.states))[:, None, None]
        slopes, misses = posed.shifts(frames, figure.tips, posed.pads), posed.pads - touches.places
        trust, firmness = _FINGERS * _forgiving(norm(misses)[..., 0] / 0.02), touches.firmness
        squares.add(slopes, misses, (trust * (1 / 0.025 + firmness / 0.012))[..., None])
        normals, heights = touches.normals.copy(), (misses * touches.normals).sum(-1)
        if on_hulls:  # physics meets the hulls, which lie a little outside the surface
            gaps = posed.on_object
            tips = posed.fingers_of(gaps)
            own = figure.is_tip[gaps.shapes[:, 1]] & (touches.parts[tips] == figure.top[gaps.shapes[:, 0]])
            gaps = gaps.only(own & ((gaps.normals * normals[tips]).sum(-1) > 0))
            normals[posed.fingers_of(gaps)], heights[posed.fingers_of(gaps)] = gaps.normals, gaps.widths
        squares.add(normals[..., None, :] @ slopes, heights, trust * firmness / 0.003)
        inward = geometry.to_matrix(self._item.part_poses(touches.states)[frames, touches.parts, 3:]).swapaxes(-1, -2)
        held = _FINGERS * firmness[1:] * firmness[:-1] * (np.diff(touches.parts, axis=0) == 0)
        squares.add(inward @ slopes, np.diff(inward @ misses[..., None], axis=0)[..., 0], held[..., None] / 0.0006, 1)
        askew = geometry.turn(touches.palms[:, :, None], posed.links[:, figure.palms, 3:])
        squares.add(posed.turns(frames, figure.palms), askew, 1 / 0.3)

    def _move_gently(self, squares: Squares, touches: Touches, motors: np.ndarray) -> None:
        same = np.broadcast_to(np.eye(MOTORS), (len(motors), MOTORS, MOTORS))
        over = motors - motors.clip(*self._range)
        squares.add(same, np.where(over, over, motors - _POSTURE), np.where(over, 1 / 0.02, _POSTURE_WEIGHTS))
        # Fingers that hold are soft, so they should be the last to move.
        _bound(squares, same, motors, 1, self._bounds[0], 0.5 + 6 * touches.firmness[1:] @ _DRIVES, 150)
        _bound(squares, same, motors, 2, self._bounds[1], 1.5, 60)

    def _suit_turned_starts(self, squares: Squares, motors: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The arms move gently from those too. Returns their angles there, which are solved from `near`."""
        arms, angles = self.arms, motors[:, None, :, :6]
        turned = arms.solve(geometry.compose(_TURNED_STARTS[:, None], arms.wrists(angles)), near, 6)
        there, axes = arms.jacobian(turned), np.kron(np.eye(2), geometry.to_matrix(_TURNED_STARTS[:, None, 3:]))
        normal = there @ there.swapaxes(-1, -2) + 1e-3 * np.eye(6)
        follows = np.linalg.solve(normal, there @ axes @ arms.jacobian(angles).swapaxes(-1, -2))
        slopes = follows @ np.eye(MOTORS).reshape(2, -1, MOTORS)[:, :6]
        _bound(squares, slopes, turned, 1, 1.1 * self._bounds[0][:6], 0.2, 60)
        _bound(squares, slopes, turned, 2, 1.1 * self._bounds[1][:6], 0.5, 30)
        return turned

    def _keep_clear(self, squares: Squares, posed: Posed, commanded: Posed, strength: float) -> None:
        """The collision guard sees what is commanded, squeezes and all."""
        figure, pairs = self._figure, ((posed.gaps, True), (commanded.gaps, False))
        kinds = [gaps.only(figure.is_object[gaps.shapes].any(1) == on_object) for gaps, on_object in pairs]
        gaps = Gaps(*map(np.concatenate, zip(*kinds, strict=True)))
        item, support, tip, arm = (
            kind[gaps.shapes].any(1) for kind in (figure.is_object, figure.is_support, figure.is_tip, figure.is_arm)
        )
        cases = [item & arm, item & (gaps.frames < 2), item & tip, item, support & tip, arm]
        misses = gaps.widths - np.select(cases, [0.015, 0.006, 0.0, 0.002, 0.003, 0.024], 0.016)
        gaps, misses = gaps.only(misses < 0), misses[misses < 0]
        first, second = (
            posed.shifts(gaps.frames, bodies, gaps.places) for bodies in figure.model.geom_bodyid[gaps.shapes].T
        )
        slopes = (gaps.normals[:, None] @ (second - first))[:, 0]
        squares.add_some(gaps.frames, slopes, misses, strength * _forgiving(misses / 0.006) / 0.002)


def _forgiving(misses: np.ndarray) -> np.ndarray:
    """A factor on weights, so that what cannot be met does not pull all else along."""
    return (1 + misses**2) ** -0.25


def _bound(
    squares: Squares,
    slopes: np.ndarray,
    values: np.ndarray,
    order: int,
    most: np.ndarray,
    within: np.ndarray | float,
    beyond: float,
) -> None:
    """Differences of `values` over time cost `within` at `most`, and what exceeds that costs `beyond` more."""
    changes = np.diff(values, order, axis=0)
    steep = beyond * (np.abs(changes) > 0.96 * most)
    misses = changes - steep / (within + steep) * changes.clip(-most, most)
    squares.add(slopes, misses, np.sqrt(within + steep) / most, order)
