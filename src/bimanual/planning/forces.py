"""Whether grasps can apply the loads that a stage needs, and with which contact forces.

A load has seven values: the force on the object, the torque about its centre of mass, and the torque on its hinge.
A contact's force is a sum of the four edges of its friction cone, each taken a positive number of times.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell.config import Cell
from bimanual.planning.fitting import Contacts
from bimanual.planning.hand_model import EFFORTS, FINGERS, STIFFNESS
from bimanual.planning.roles import Role
from bimanual.policies.reference import airborne
from bimanual.sim_bridge.variation import GRAVITY
from bimanual.tasks.objects import HingedObject

EDGES = 4 * FINGERS
CASES = 12
_GRIP_FRICTION, _STANDING_FRICTION, _SLIDING_FRICTION, _HEAVY = 0.45, 0.3, 0.45, 1.3
"""Near the unfavourable ends of what trials draw."""
_LEAST_FRICTION = 0.06
_LEVER_DOUBT_M = 0.02
"""Taken off each lever about the hinge, since a push that passes close by it cannot be relied on."""
_FULL_FORCE_N = 30.0
"""A force on a finger that needs no torque from its motors counts as full drive at this size."""
_WEAKER = np.array([1.0, 1.0, 1.2, 1.5, 0.8])
"""The ring and the little finger are spared."""
_RESIDUAL = 0.03
"""An unbalanced load of this fraction costs as much as one finger at full drive."""
_PRELOAD_N, _PRESS_M, _MAX_DRIVE = 1.5, 0.001, 0.7


class Loads:
    """Moments of a stage, each with its load a little disturbed, and what the support and the hinge's stops add."""

    def __init__(
        self,
        cell: Cell,
        item: HingedObject,
        times: np.ndarray,
        states: np.ndarray,
        firm_n: float,
        rng: np.random.Generator,
    ) -> None:
        """`times` are evenly spaced over the stage, and `states` are the object's.

        A stiff hand cannot keep up a small squeeze. So for a light load, a grasp is granted only the friction at which
        that load takes a squeeze of `firm_n` newtons.
        """
        frames = np.linspace(0, len(times) - 1, CASES + 2)[1:-1].round().astype(int)
        frames = frames[np.argsort(np.arange(CASES) * 5 % CASES)]  # unlike ones first, so that a bad grasp fails early
        masses = _HEAVY * np.array([[part.mass] for part in item.parts])
        centres = geometry.transform(item.part_poses(states), np.array([part.centre for part in item.parts]))
        velocities = np.gradient(centres, times, axis=0)
        weights = (masses * (np.gradient(velocities, times, axis=0) - GRAVITY))[frames]
        swing, spin = (
            np.gradient(values, times)[frames] for values in (states[:, 7], np.unwrap(geometry.to_planar(states)[:, 2]))
        )
        self._item, self.times, self._states = item, times[frames], states[frames]
        self._poses, centres = item.part_poses(self._states), centres[frames]
        self._centres = (masses * centres).sum(1) / masses.sum()
        self._axes = geometry.rotate(self._poses[:, 1, 3:], item.hinge_axis)
        hinge = (np.cross(centres[:, 1] - self._poses[:, 1, :3], weights[:, 1]) * self._axes).sum(-1)
        hinge += item.hinge_damping * swing + item.hinge_friction * np.tanh(swing / 0.02)
        weight, size = masses.sum() * -GRAVITY[2], item.longest_dimension
        lid = (
            np.linalg.norm(np.cross(item.top.centre, item.hinge_axis)) * masses[1, 0] * -GRAVITY[2]
            + item.hinge_friction
        )
        scales = np.repeat([weight, weight * size / 3, lid + 1e-4], [3, 3, 1])
        lever = np.linalg.norm(np.cross(item.top.corners, item.hinge_axis), axis=1).max()
        self._frictions = (np.array([weight, lid / lever]) / firm_n).clip(_LEAST_FRICTION, _GRIP_FRICTION)
        self._weights = 1 / (_RESIDUAL * scales)
        self.nominal = join(weights.sum(1), 0 * self._centres, hinge[:, None]) * self._weights
        aloft = airborne(self._states) > 0.5
        self.disturbed = (
            self.nominal + aloft * rng.choice([-1, 1], (CASES, 7)) * [1, 1, 1, 1, 1, 1, 0] * 0.08 / _RESIDUAL
        )
        still = np.abs(swing) < 0.02
        self._swinging = np.sign(hinge) * ~still
        at_stop = (np.abs(self._states[:, 7:] - item.hinge_limits) < 0.05) | item.stays_open(self._states)[:, None]
        stops = (at_stop & still[:, None])[..., None] * np.outer([1, -1], np.eye(7)[6]) * 10 * scales[6]
        feet = self._feet(cell, velocities[frames, 0], spin) * ~aloft[..., None] * 10 * weight
        self.given = np.concatenate([feet, stops], axis=1) * self._weights

    def edges(self, role: Role, contacts: Contacts) -> np.ndarray:
        """The load that each edge applies at full drive: (grasps, CASES, EDGES, 7), and 0 outside the role."""
        pose = self._poses[:, role.part]
        points = geometry.transform(pose[:, None], contacts.points.repeat(4, 1)[:, None])
        forces = _cone_edges(contacts, self._frictions[role.part])[:, None] @ geometry.to_matrix(pose[:, 3:]).swapaxes(
            1, 2
        )
        during = (self.times >= role.span[0]) & (self.times <= role.span[1])
        return (
            self._loads(points, forces, contacts.on_top.repeat(4, 1)[:, None]) * self._weights * during[:, None, None]
        )

    def efforts(self, edges: np.ndarray, choices: np.ndarray, most: float) -> np.ndarray:
        """For each row of `choices` among the grasps of `edges`, the mean over the cases of the squared drives.

        The work on a row ends once it is sure to be over `most`, which is then returned.
        """
        return _efforts(edges, choices, self.given, self.disturbed, most)

    def squeezes(
        self, edges: np.ndarray, parts: Sequence[int], contacts: Sequence[Contacts], firmness: np.ndarray
    ) -> np.ndarray:
        """For one set of grasps, what to add to each one's motor targets, (grasps, 20).

        The fingers keep one squeeze throughout, so it must give each contact the most that any case needs of it.
        """
        columns = np.concatenate([*edges, self.given], axis=1)
        own, unloaded = slice(0, len(edges) * EDGES), np.zeros(columns.shape[1])
        needed = np.array([_amounts(*case, unloaded)[1][own] for case in zip(columns, self.disturbed, strict=True)])
        needed = needed.reshape(CASES, len(edges), FINGERS, 4).sum(-1)
        cones = np.array([_cone_edges(*pair) for pair in zip(contacts, self._frictions[list(parts)], strict=True)])
        cones = cones.reshape(-1, FINGERS, 4, 3)
        preload = _PRELOAD_N / np.linalg.norm(cones, axis=-1).mean(-1).clip(1e-6) * cones.any((2, 3))
        wanted = (needed.max(0) + preload) * firmness[:, None]
        unloaded[own] = wanted.repeat(4) / 4
        squeezes = []
        for index, (cone, each) in enumerate(zip(cones, contacts, strict=True)):
            # The hands of a pair get the same case, so that they balance each other.
            case = np.argmax(needed.sum((1, 2)) + 1e3 * edges[index].any((1, 2)) - 10 * edges.any((2, 3)).sum(0))
            amounts = _amounts(columns[case], self.nominal[case], unloaded)[1][own].reshape(-1, FINGERS, 4)[index]
            jacobians, inward = each.jacobians[0], -each.normals[0]
            torques = np.einsum("fe,fei,fim->m", amounts, cone, jacobians)
            torques /= max(1.0, np.abs(torques / EFFORTS).max() / _MAX_DRIVE)
            pressing = np.einsum("fi,fim->fm", inward, jacobians)
            # Each fingertip also crosses what is left of its gap, and a little more.
            depths = (each.gaps[0] + _PRESS_M * firmness[index]) * each.touching[0]
            reach = pressing / STIFFNESS
            compliance = (reach @ pressing.T + 1e-4 * np.eye(FINGERS))[each.touching[0]][:, each.touching[0]]
            squeezes.append(
                torques / STIFFNESS + np.linalg.solve(compliance, depths[each.touching[0]]) @ reach[each.touching[0]]
            )
        return np.array(squeezes)

    def _feet(self, cell: Cell, velocities: np.ndarray, spin: np.ndarray) -> np.ndarray:
        """The loads of the cone edges at the four corners on which the object stands. A sliding corner has one edge."""
        corners = np.concatenate([shape.mesh().vertices for shape in self._item.bottom.shapes])
        corners = corners[corners[:, 2] < corners[:, 2].min() + 0.003]
        corners = corners[(corners[:, :2] @ [[1, 1, -1, -1], [1, -1, 1, -1]]).argmax(0)]
        points = geometry.transform(self._states[:, None], corners)
        stand = cell.support or cell.table
        reach = np.array(stand.size) / 2 - [0.01, 0.01, 0.0]
        points = points.clip(stand.position - reach, stand.position + reach).repeat(4, 1)
        slip = (velocities[:, None] + np.cross(np.outer(spin, [0, 0, 1])[:, None], points - self._centres[:, None])) * [
            1,
            1,
            0,
        ]
        standing = np.tile(_STANDING_FRICTION * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]), (4, 1))
        friction = np.where(norm(slip) > 0.015, -_SLIDING_FRICTION * slip / norm(slip).clip(1e-9), standing)
        return self._loads(points, friction + np.array([0.0, 0.0, 1.0]), np.array(False))

    def _loads(self, points: np.ndarray, forces: np.ndarray, on_top: np.ndarray) -> np.ndarray:
        about_hinge = (geometry.cross(points - self._poses[:, 1, None, :3], forces) * self._axes[:, None]).sum(-1)
        across = norm(geometry.cross(forces, self._axes[:, None]))[..., 0]
        about_hinge -= _LEVER_DOUBT_M * across * self._swinging[:, None]
        return join(forces, geometry.cross(points - self._centres[:, None], forces), (about_hinge * on_top)[..., None])


def _cone_edges(contacts: Contacts, friction: float) -> np.ndarray:
    """The forces on the object, (grasps, EDGES, 3), each as large as the finger's motors allow."""
    normals = contacts.normals
    across = np.cross(normals, [0.05, 0.1, 1.0]) + 1e-6
    across = np.stack([across, np.cross(normals, across)], axis=2) / norm(across)[:, :, None]
    edges = friction * np.concatenate([across, -across], axis=2) - normals[:, :, None]
    drives = np.hypot(np.abs(edges @ contacts.jacobians / EFFORTS).max(-1), 1 / _FULL_FORCE_N) * _WEAKER[:, None]
    return (edges * (contacts.touching[..., None] / drives)[..., None]).reshape(-1, EDGES, 3)


@njit(cache=True, fastmath=True)
def _efforts(edges: np.ndarray, choices: np.ndarray, given: np.ndarray, loads: np.ndarray, most: float) -> np.ndarray:
    efforts, held = np.zeros(len(choices)), choices.shape[1] * EDGES
    columns, unloaded = np.empty((held + given.shape[1], 7)), np.zeros(held + given.shape[1])
    for row in range(len(choices)):
        for case in range(len(loads)):
            for slot in range(choices.shape[1]):
                columns[slot * EDGES : (slot + 1) * EDGES] = edges[choices[row, slot], case]
            columns[held:] = given[case]
            efforts[row] += _amounts(columns, loads[case], unloaded)[0] / len(loads)
            if efforts[row] >= most:
                efforts[row] = most
                break
    return efforts


@njit(cache=True, fastmath=True)
def _amounts(columns: np.ndarray, load: np.ndarray, preferred: np.ndarray) -> tuple[float, np.ndarray]:
    """The x >= 0 that minimises |x - preferred|² + |x @ columns - load|², and that minimum.

    Newton's method on the dual problem, whose seven unknowns are the residual.
    """
    residual, amounts = np.zeros(7), preferred.copy()
    value = 0.5 * (amounts**2).sum()
    for step in range(40):
        hessian, gradient = np.eye(7), residual - load
        for column in range(len(columns)):
            if amounts[column] > 0 or not step:
                for i in range(7):
                    gradient[i] += amounts[column] * columns[column, i]
                    for j in range(7):
                        hessian[i, j] += columns[column, i] * columns[column, j]
        direction = _solved(hessian, gradient)
        promised = (direction * gradient).sum()
        if promised < 1e-4 * abs(value) + 1e-9 and step:
            break
        before, length = value, 1.0
        for _ in range(20):
            tried = residual - length * direction
            value = (tried * (0.5 * tried - load)).sum()
            for column in range(len(columns)):
                total = preferred[column]
                for i in range(7):
                    total += columns[column, i] * tried[i]
                amounts[column] = max(total, 0.0)
                value += 0.5 * amounts[column] ** 2
            if value <= before - 0.01 * length * promised:
                break
            length *= 0.3
        residual = tried
    return (preferred**2).sum() - 2 * value, amounts


@njit(cache=True, fastmath=True)
def _solved(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """By elimination, which overwrites the positive definite `matrix`. For this size LAPACK's call costs more."""
    solution = vector.copy()
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                solution[row] -= factor * solution[pivot]
                for column in range(pivot, len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return solution / np.diag(matrix)
