"""Fits a hand to guessed contacts by Gauss-Newton steps, without penetration, and finds its way in.

A weight is the inverse of the residual that costs 1.
"""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell.robots import MOTOR_LIMITS
from bimanual.planning.distances import ConvexUnion
from bimanual.planning.guesses import Guesses
from bimanual.planning.hand_model import FINGERS, MOTORS, UNKNOWNS, HandModel, PosedHand, posture
from bimanual.planning.roles import Role, Surroundings
from bimanual.tasks.stages import TOP

STANDOFF_M = 0.045
_FREE_STEPS, _STEPS, _PRUNING_STEP = 2, 16, 9
"""In the free steps links pass through everything, so that the thumb can get to its side of a part."""
_NEAR_M, _LINK_CLEARANCE_M, _IDLE_TIP_CLEARANCE_M, _OPEN_CLEARANCE_M = 0.11, 0.003, 0.006, 0.009
_MAX_DRAG_M, _SEAM_M, _HOOK_DOUBT_M = 0.01, 0.0004, 0.0018
_SPARE_M = 0.006
"""Kept from the furniture beyond the collision guard's clearance, for the squeeze and for feedback."""
_RANGE = MOTOR_LIMITS[:, 6:] + np.array([0.04 + posture(WRJ1=0.06, WRJ2=0.06), np.full(MOTORS, -0.1)])
_POSTURE_WEIGHTS = 1 / (0.4 - posture(FJ4=0.27, LFJ5=0.25, WRJ1=0.15, WRJ2=0.2, FJ0=0.15))
_DAMPING = np.concatenate([np.full(3, 50.0), np.full(3, 4.0), np.full(MOTORS, 3.0)]) ** 2


class Contacts(NamedTuple):
    """Of each fingertip as the role begins, (grasps, 5, ...), in the frame of the role's part."""

    touching: np.ndarray
    gaps: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    on_top: np.ndarray
    jacobians: np.ndarray
    """How each point moves with the motors, (grasps, 5, 3, 20)."""


class Approach(NamedTuple):
    """The fields of a `Grasp` that describe the way in."""

    opened: np.ndarray
    ease: np.ndarray
    away: np.ndarray


class _Placements(NamedTuple):
    """Poses in the frame that carries each grasp, at each keyframe: (grasps, keyframes, 7)."""

    parts: list[np.ndarray]
    world: np.ndarray


class Fitter:
    def __init__(self, role: Role, around: Surroundings, model: HandModel, guard_clearance_m: float) -> None:
        self._role, self._around, self._model, self._guarded = role, around, model, guard_clearance_m + _SPARE_M
        self._spheres = np.arange(len(model.radii))

    def fit(self, guesses: Guesses) -> tuple[np.ndarray, Guesses, Contacts]:
        """The rows of the guesses that can be met, those grasps as they were fitted, and their contacts."""
        rows, wrists, motors = np.arange(len(guesses.wrists)), guesses.wrists, guesses.motors.clip(*_RANGE)
        for step in range(_STEPS + 1):
            hand = self._model.posed(wrists, motors)
            now = guesses._replace(tips=hand.centres[:, self._model.tips])
            guesses = guesses._replace(
                follow=np.maximum(guesses.follow, self._least_follow(now) * (step >= _FREE_STEPS))
            )
            placements = self._placements(now._replace(follow=guesses.follow))
            gaps, normals, on_top = self._tip_gaps(hand, placements)
            room, outward = self._room(hand, placements, self._clearances(guesses.touches))
            if step == _STEPS:
                break
            firmness = 1000 * min(1.0, (step + 1) / 6)
            terms = self._priors(guesses, hand, wrists, motors, 1 / 0.005 if step < _FREE_STEPS else 1 / 0.012)
            if step >= _FREE_STEPS:
                tips = np.tile(self._model.tips, gaps.shape[1])
                jacobian = self._model.jacobian(hand, tips, normals.reshape(len(rows), -1, 3))
                weights = firmness * guesses.touches[:, None] / gaps.shape[1] ** 0.5 * _forgiving(gaps / 0.003)
                terms += [(jacobian, gaps.reshape(len(rows), -1), weights.reshape(len(rows), -1))]
                terms += self._keeping_clear(hand, room, outward, 1.5 * firmness)
            wrists, motors = _stepped(wrists, motors, terms, 1.0 if step < _STEPS - 4 else 0.6)
            if step == _PRUNING_STEP and (kept := room.min(1) > -0.006).any():
                rows, guesses, wrists, motors = rows[kept], guesses.only(kept), wrists[kept], motors[kept]
        tips, radii = hand.centres[:, self._model.tips], self._model.radii[self._model.tips, None]
        # A fingertip presses with its pad or its end. A straight finger can press with its back too.
        own = (-normals[:, 0, :, None] @ hand.tip_axes)[:, :, 0]
        straight = np.pad(motors[:, posture(FJ0=1) > 0] < 0.3, ((0, 0), (0, 1)), constant_values=True)
        touching = guesses.touches & (np.abs(gaps).max(1) < 0.003) & (own[..., 2] > -0.3)
        if self._role.swings:  # or a fingertip would seem to hook into the seam between two flush parts
            other = 1 - self._role.part
            to_other = self._around.parts[other].nearest(tips, placements.parts[other], _NEAR_M)[0] - radii[:, 0]
            touching &= to_other > gaps[:, 0] + _SEAM_M
        sound = (~touching | straight | (own[..., 1] < 0.2)).all(1) & touching[:, :2].any(1) & (room.min(1) > -0.0015)
        axes = np.broadcast_to(np.tile(np.eye(3), (FINGERS, 1)), (len(rows), 3 * FINGERS, 3))
        jacobians = self._model.jacobian(hand, self._model.tips.repeat(3), axes)[..., 6:].reshape(
            -1, FINGERS, 3, MOTORS
        )
        pressing = self._with_doubt(tips, normals[:, 0]) if self._role.part == TOP else normals[:, 0]
        contacts = Contacts(touching, gaps.mean(1), tips - radii * normals[:, 0], pressing, on_top, jacobians)
        fitted = guesses._replace(wrists=wrists, motors=motors, tips=tips)
        return rows[sound], fitted.only(sound), Contacts(*(column[sound] for column in contacts))

    def approach(self, grasps: Guesses, contacts: Contacts) -> tuple[np.ndarray, Approach]:
        """Whether each grasp can be taken as the role begins and left as it ends, and how."""
        model, wrists, motors = self._model, grasps.wrists, grasps.motors
        every = self._placements(grasps)
        ends = _Placements([poses[:, :2] for poses in every.parts], every.world[:, :2])
        clearances = np.where(model.on_last_link, _OPEN_CLEARANCE_M, _IDLE_TIP_CLEARANCE_M) + 0 * wrists[:, :1]
        tips = model.posed(wrists, motors).centres[:, model.tips]
        lifted = tips + contacts.touching[..., None] * _OPEN_CLEARANCE_M * contacts.normals
        aims = grasps._replace(tips=lifted, touches=np.ones_like(grasps.touches))
        for _ in range(6):
            hand = model.posed(wrists, motors)
            terms = self._priors(aims, hand, wrists, motors, 1 / 0.004, 3.0)
            terms += self._keeping_clear(hand, *self._room(hand, ends, clearances), 500.0)
            wrists, motors = _stepped(wrists, motors, terms, 1.0, turns=False)
        hand = model.posed(wrists, motors)
        axes, up = geometry.to_matrix(wrists[:, 3:]), geometry.to_matrix(ends.world[:, 0, 3:])[..., 2]
        basis = np.stack([(contacts.normals * contacts.touching[..., None]).sum(1), -axes[..., 2], axes[..., 1], up], 1)
        basis[:, 0] /= norm(basis[:, 0]).clip(1.0)
        mixes = np.array(
            [[2, 0, 0, 0], [2, 0, 0, 1], [1, 1, 0, 0], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 2, 0], [0, 0, 0, 1]]
        )
        ways = mixes @ basis + 1e-6 * up[:, None]
        ways = STANDOFF_M * ways / norm(ways)
        rooms = np.array(
            [
                [
                    self._room(hand._replace(centres=hand.centres + share * way[:, None]), ends, 0.0)[0].min(1)
                    for share in (0.25, 0.6, 1.0)
                ]
                for way in ways.swapaxes(0, 1)
            ]
        )
        furthest = [self._to_object(hand.centres + way[:, None], ends)[0] - model.radii for way in ways.swapaxes(0, 1)]
        best = (np.min(furthest, axis=2) + 20 * rooms.clip(max=0.0).sum(1) + 2 * rooms[:, 0].clip(max=0.008)).argmax(0)
        each = np.arange(len(best))
        clear = rooms[best, :, each].min(1) > -0.001
        clear &= (self._to_object(hand.centres, ends)[0] - model.radii).min(1) > 0.002
        return clear, Approach(motors, wrists[:, :3] - grasps.wrists[:, :3], ways[each, best])

    def _with_doubt(self, tips: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The normals that fingertips under the top's edge would meet if they were a little less far under it."""
        moving = np.cross(self._role.item.hinge_axis, tips)
        moving /= norm(moving)
        along = (normals * moving).sum(-1, keepdims=True)
        cosine = norm(normals - along * moving)
        flatter = (cosine + _HOOK_DOUBT_M / self._model.radii[self._model.tips, None]).clip(max=1)
        doubted = (normals - along * moving) * flatter / cosine.clip(1e-6) + np.sign(along) * np.sqrt(
            1 - flatter**2
        ) * moving
        return np.where(cosine > 0.3, doubted, normals)

    def _least_follow(self, grasps: Guesses) -> np.ndarray:
        """A hand that turns less than the top drags all fingertips that are not on the axis about which it rolls."""
        levers = (
            norm(np.cross(grasps.tips - grasps.pivots[:, None], self._role.item.hinge_axis))[..., 0] * grasps.touches
        )
        return 1 - _MAX_DRAG_M / (levers.max(1) * np.ptp(self._role.states[:, 7]) + 1e-9)

    def _placements(self, grasps: Guesses) -> _Placements:
        role = self._role
        world = geometry.invert(role.carriers(role.keyframes, grasps.follow, grasps.pivots))
        parts = geometry.compose(world[:, :, None], role.item.part_poses(role.keyframes))
        return _Placements(list(np.moveaxis(parts if role.swings else parts[:, :1], 2, 0)), world)

    def _clearances(self, touches: np.ndarray) -> np.ndarray:
        model = self._model
        clearances = np.select([model.on_forearm, model.on_last_link], [0.02, 0.0], _LINK_CLEARANCE_M)
        clearances = np.tile(clearances, (len(touches), 1))
        clearances[:, model.tips] = np.where(touches, -0.001, _IDLE_TIP_CLEARANCE_M)
        return clearances

    def _tip_gaps(self, hand: PosedHand, placements: _Placements) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """To the surface that they may touch, at each keyframe: gaps, normals, and whether it is the top's."""
        role, tips = self._role, hand.centres[:, self._model.tips]
        parts = [role.part] if role.swings else [0, 1]
        found = [
            [
                self._around.parts[part].nearest(tips, pose[:, None], _NEAR_M)
                for part in parts
                for pose in [placements.parts[part][:, frame]]
            ]
            for frame in range(placements.parts[0].shape[1] if role.part else 1)
        ]
        distances, normals = (np.array([[each[kind] for each in frame] for frame in found]) for kind in (0, 1))
        nearer = distances.argmin(1)
        normals = np.take_along_axis(normals, nearer[:, None, ..., None], 1)[:, 0]
        gaps = distances.min(1) - self._model.radii[self._model.tips]
        return gaps.swapaxes(0, 1), normals.swapaxes(0, 1), np.array(parts)[nearer[0]] == 1

    def _to_object(self, centres: np.ndarray, placements: _Placements) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(self._around.parts, placements.parts, strict=True)
        return _least([self._distances(part, centres, poses) for part, poses in pairs])

    def _distances(self, shapes: ConvexUnion, centres: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return shapes.nearest(centres, poses, self._model.radii + 0.03)

    def _room(
        self, hand: PosedHand, placements: _Placements, clearances: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """How much more room than it needs each sphere has to the object and the furniture, and which way."""
        model, around = self._model, self._around
        obstacles = [(self._to_object(hand.centres, placements), clearances)]
        obstacles += [(self._distances(around.furniture, hand.centres, placements.world), self._guarded)]
        if around.support:  # the guard lets a finger's last link touch it
            support = self._distances(around.support, hand.centres, placements.world)
            obstacles += [(support, np.where(model.on_last_link, 0.001, self._guarded))]
        return _least([(distances - model.radii - needed, normals) for (distances, normals), needed in obstacles])

    def _keeping_clear(self, hand: PosedHand, room: np.ndarray, outward: np.ndarray, weight: float) -> list["_Term"]:
        """Of the obstacles, and the fingers of each other."""
        model = self._model
        first, second = model.neighbours
        between = hand.centres[:, first] - hand.centres[:, second]
        apart = norm(between)[..., 0] - model.radii[first] - model.radii[second] - 0.003
        between = between / norm(between)
        return [
            (model.jacobian(hand, self._spheres, outward), room, weight * (room < 0) * _forgiving(room / 0.006)),
            (model.jacobian(hand, first, between) - model.jacobian(hand, second, between), apart, 500.0 * (apart < 0)),
        ]

    def _priors(
        self,
        guesses: Guesses,
        hand: PosedHand,
        wrists: np.ndarray,
        motors: np.ndarray,
        tip_weight: float,
        stiffness: float = 1.0,
    ) -> list["_Term"]:
        """The fingertips, the wrist's orientation and the posture stay near the guess, and the motors in range."""
        model, count = self._model, len(wrists)
        axes = np.broadcast_to(np.tile(np.eye(3), (FINGERS, 1)), (count, 3 * FINGERS, 3))
        misses = (hand.centres[:, model.tips] - guesses.tips).reshape(count, -1)
        beyond = motors - motors.clip(*_RANGE)
        residuals = join(
            geometry.turn(guesses.wrists[:, 3:], wrists[:, 3:]),
            np.where(beyond, beyond, motors - guesses.motors.clip(*_RANGE)),
        )
        weights = join(np.full((count, 3), 1 / 0.2), np.where(beyond, 60.0, stiffness * _POSTURE_WEIGHTS))
        return [
            (model.jacobian(hand, model.tips.repeat(3), axes), misses, tip_weight * guesses.touches.repeat(3, 1)),
            (np.broadcast_to(np.eye(UNKNOWNS)[3:], (count, UNKNOWNS - 3, UNKNOWNS)), residuals, weights),
        ]


_Term = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A Jacobian, the residuals, and their weights."""


def _stepped(
    wrists: np.ndarray, motors: np.ndarray, terms: list[_Term], length: float, turns: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    jacobian, residuals, weights = (np.concatenate(columns, axis=1) for columns in zip(*terms, strict=True))
    jacobian = jacobian * weights[..., None]
    jacobian[..., 3:6] *= turns
    normal = jacobian.swapaxes(1, 2) @ jacobian + np.diag(_DAMPING)
    step = -np.linalg.solve(normal, jacobian.swapaxes(1, 2) @ (weights * residuals)[..., None])[..., 0]
    step *= length / (np.abs(step[:, 3:]).max(1, keepdims=True) / 0.5).clip(1.0)
    turned = geometry.multiply(geometry.from_rotvec(step[:, 3:6]), wrists[:, 3:])
    return join(wrists[:, :3] + step[:, :3], turned), (motors + step[:, 6:]).clip(_RANGE[0] - 0.02, _RANGE[1] + 0.02)


def _least(found: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Of several distances with their normals, the least for each point."""
    distances, normals = found[0]
    for other, its_normals in found[1:]:
        distances, normals = (
            np.minimum(distances, other),
            np.where((other < distances)[..., None], its_normals, normals),
        )
    return distances, normals


def _forgiving(residuals: np.ndarray) -> np.ndarray:
    """A factor on weights, so that what cannot be met does not pull all else along."""
    return (1 + residuals**2) ** -0.25
