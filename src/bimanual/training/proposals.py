"""Guesses at holds from the object's geometry, and variations on the ones that did well."""

from itertools import islice
from typing import NamedTuple

import mujoco
import numpy as np
import trimesh
from scipy.spatial import KDTree

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell.config import Cell
from bimanual.sim_bridge.scene import build_scene
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.stages import BOTTOM, TOP, Stage
from bimanual.tasks.task import Task
from bimanual.training import holds
from bimanual.training.holds import MIRRORS, NORMAL, PART, PRESS, ROLL, SLIP, SPOT, STYLE

_SAMPLES, _SPOTS_A_FACE = 30_000, 150
_FINGER_M = 0.02
"""A spot needs this much room in front of it."""
_WAYS_OUT = np.array([[-1.0, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, 1]])
_MIRRORED = join(MIRRORS, MIRRORS, np.ones((2, 1)))
_BALANCE_M, _AJAR_RAD = 0.025, 0.3
_HUMAN_TIPS, _HUMAN_SPREAD_M, _HUMAN_SPREAD_RAD = np.array([0.0, -0.04, 0.13]), 0.015, 0.25
_SETTLED_S = 0.1
_FIRST_SPREAD, _LAST_SPREAD, _SPOT_RANGE_M = 0.1, 0.02, 0.05


class _Odds(NamedTuple):
    """Of spots, for one way of moving the object."""

    swings: bool
    pairs: np.ndarray
    pair_odds: np.ndarray
    moving: list[np.ndarray]


class Proposer:
    """Either both hands press alike from opposite sides, or one moves a part while the other steadies or waits.

    Where a person's wrists were captured, some guesses press where that person did, with the hands turned alike.
    """

    def __init__(
        self, cell: Cell, task: Task, stage: Stage, bounds: tuple[np.ndarray, np.ndarray], rng: np.random.Generator
    ) -> None:
        self._rng, self._bounds = rng, bounds
        item, states = task.item, task.goal_at(np.linspace(stage.start, stage.end, 20))
        spots, faces = _exposed_spots(cell, task, states[0], rng)
        moves = geometry.compose(item.part_poses(states), geometry.invert(item.part_poses(item.rest)))
        moves = moves[:, spots[:, 6].astype(int)]
        self._spots = spots * _MIRRORED[:, None]
        near = self._spots[..., 4] < 0.5  # a hand does not reach round to the far side
        self._steadying = [_odds(_by_face((spots[:, 6] == BOTTOM) * 1.0 * side, faces)) for side in near]
        kinds = [False] * stage.carries + [True] * stage.swings
        self._kinds = [_odds_for(item, states, moves, spots, faces, near, swings) for swings in kinds]
        self._human = None
        if task.wrists is not None:
            wrists = task.wrists[np.abs(task.times - stage.start - _SETTLED_S).argmin()]
            tips = geometry.transform(wrists, _HUMAN_TIPS)[:, None]
            gaps = norm(geometry.transform(moves[0], spots[:, :3]) - tips)[..., 0]
            odds = [_odds(np.exp((gap.min() - gap) / _HUMAN_SPREAD_M)) for gap in gaps]
            self._human = odds, holds.angles_of(geometry.compose(geometry.invert(states[0]), wrists)[:, 3:])

    def anywhere(self, count: int) -> np.ndarray:
        table = self._rng.permutation(np.concatenate([self._guesses(kind, count) for kind in self._kinds]))[:count]
        if self._human:
            odds, angles = self._human
            seeded = table[::3]
            for side, spots in enumerate(self._spots):
                seeded[:, side, SPOT.start :] = self._rng.choice(spots, len(seeded), p=odds[side])
            seeded[..., holds.RPY] = self._rng.normal(angles, _HUMAN_SPREAD_RAD, (len(seeded), 2, 3))
        return self._bounded(table)

    def _guesses(self, kind: _Odds, count: int) -> np.ndarray:
        rng, table = self._rng, np.zeros((count, 2, PART + 1))
        table[..., STYLE] = rng.uniform(*self._bounds, (count, 2, len(holds.RANGES)))
        table[..., PRESS] = rng.uniform(0.003 if kind.swings else 0.012, holds.HIGH[PRESS], (count, 2))
        table[..., SLIP] *= rng.uniform(size=(count, 2)) < 0.4
        mover = rng.integers(2, size=count)
        for side, spots in enumerate(self._spots):
            picks = (rng.choice(len(spots), count, p=odds[side]) for odds in (kind.moving, self._steadying))
            table[:, side, SPOT.start :] = spots[np.where(mover == side, *picks)]
            waits = (mover != side) & (rng.uniform(size=count) < 0.5) & kind.swings
            table[waits, side, PRESS] = holds.LOW[PRESS]
        alike = rng.uniform(size=count) < (0.5 if kind.swings else 1.0)
        table[alike, :, SPOT.start :] = rng.choice(kind.pairs, alike.sum(), p=kind.pair_odds)
        table[alike, :, PRESS] = table[alike, :, PRESS].max(1, keepdims=True)
        # The palm turns towards the surface.
        forearm = geometry.from_rpy(table[..., holds.RPY] * [0, 1, 1])
        inward = geometry.rotate(geometry.conjugate(forearm), -table[..., NORMAL])
        inward += 0.3 * rng.normal(size=inward.shape)
        table[..., ROLL] = np.arctan2(inward[..., 2], inward[..., 1])
        table[alike, 1, STYLE] = table[alike, 0, STYLE]
        return table

    def near(self, elites: np.ndarray, progress: float, count: int) -> np.ndarray:
        """Around the better elites, each drawn halfway to the mean of those that press on the same faces."""
        rng = self._rng
        faces = elites[..., NORMAL.start :].reshape(len(elites), -1)
        kin = np.abs(faces[:, None] - faces).max(-1) < 0.3
        means, spreads = (np.array([statistic(elites[row], axis=0) for row in kin]) for statistic in (np.mean, np.std))
        floor = join(holds.HIGH - holds.LOW, np.full(3, _SPOT_RANGE_M), np.zeros(4))
        floor[PRESS] /= 2
        spreads = 0.6 * spreads + floor * _FIRST_SPREAD * (_LAST_SPREAD / _FIRST_SPREAD) ** progress
        parents = np.minimum(*rng.integers(len(elites), size=(2, count)))
        noise = rng.normal(size=(count, 2, PART + 1))
        symmetric = np.abs(np.diff(elites[..., STYLE], axis=1)).max((1, 2)) < 1e-9
        noise[symmetric[parents], 1] = noise[symmetric[parents], 0]
        steps = (means - elites)[parents] / 2 + spreads[parents] * noise
        normals = elites[parents][..., NORMAL]
        steps[..., SPOT] -= normals * (steps[..., SPOT] * normals).sum(-1, keepdims=True)
        steps[..., NORMAL.start :] = 0.0
        return self._bounded(elites[parents] + steps)

    def _bounded(self, table: np.ndarray) -> np.ndarray:
        table[..., STYLE] = np.clip(table[..., STYLE], *self._bounds)
        return table


def _odds_for(
    item: HingedObject,
    states: np.ndarray,
    moves: np.ndarray,
    spots: np.ndarray,
    faces: np.ndarray,
    near: np.ndarray,
    swings: bool,
) -> _Odds:
    """For swinging the top, or else for carrying the whole. `moves` take each spot from rest to each of `states`."""
    places, normals, parts = spots[:, :3], spots[:, 3:6], spots[:, 6].astype(int)
    travel = geometry.transform(geometry.invert(moves[0]), geometry.transform(moves, places)) - places
    distances = np.linalg.norm(travel, axis=-1)
    need = travel[(distances >= 0.2 * distances.max(0)).argmax(0), np.arange(len(spots))]
    lifts = not swings and states[:, 2].max() > _FINGER_M / 2
    need = np.array([0.0, 0.0, 1.0]) + 0 * need if lifts else need / (norm(need) + 1e-9)
    along = (normals * need).sum(-1)
    # A hand can push a spot, or drag it by friction. It does most where the spot travels furthest.
    ajar = abs(states[0, 7] - item.rest[7]) > _AJAR_RAD
    usable = parts == TOP if swings else (parts == BOTTOM) | (not ajar)
    leverage = (along < 0.3) * usable * (1.0 if lifts else distances.max(0) ** 3)
    # Two hands carry well if they push or oppose each other, on a line through the centre of mass.
    centre = item.centre_at(states[0, 7])
    middles = np.resize([centre[1], (places[:, 1].min() + places[:, 1].max()) / 2], len(spots))
    opposite = _opposite(spots, middles, swings or ajar)
    lever = (places + opposite[:, :3]) / 2 - centre
    for free in (need, (opposite[:, :3] - places) / (norm(opposite[:, :3] - places) + 1e-9)):
        lever -= free * (lever * free).sum(-1, keepdims=True)
    balance = 1.0 if swings else np.exp(-((norm(lever)[:, 0] / _BALANCE_M) ** 2))
    paired = (np.minimum(along, normals[:, 1]) < -0.5) & (places[:, 1] < centre[1])
    pairs = np.stack([spots, opposite * _MIRRORED[1]], axis=1)
    moving = [_odds(_by_face(leverage * side, faces)) for side in near]
    return _Odds(swings, pairs, _odds(_by_face(paired * leverage * balance, faces)), moving)


def _exposed_spots(
    cell: Cell, task: Task, state: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a spot, its normal and its part, laid out at rest; and for each a number that its face shares.

    A face here is all of a part that looks most nearly along one axis. Each gets as many spots, so thin edges count.
    """
    item, model = task.item, build_scene(cell, task.item, 1.0)
    data, hit, normal, spots, faces = mujoco.MjData(model), np.zeros(1, np.int32), np.zeros(3), [], []
    data.qpos[-len(state) :] = state
    model.geom_group[(model.geom_bodyid > 0) & (model.geom_bodyid < model.body("bottom").id)] = mujoco.mjNGROUP - 1
    groups = (np.arange(mujoco.mjNGROUP) == 0).astype(np.uint8)
    mujoco.mj_kinematics(model, data)

    def has_room(origin: np.ndarray, direction: np.ndarray) -> bool:
        """For a fingertip, with a way out. A ray that meets a surface from behind began inside a shape."""
        distance = mujoco.mj_ray(model, data, origin, direction, groups, True, -1, hit, normal)
        if distance < 0 or distance < _FINGER_M or normal @ direction > 0:
            return distance < 0
        tip = origin + direction * _FINGER_M / 2
        return any(mujoco.mj_ray(model, data, tip, way, groups, True, -1, hit) < 0 for way in _WAYS_OUT)

    for part, (rest, now) in enumerate(zip(item.part_poses(item.rest), item.part_poses(state), strict=True)):
        mesh = trimesh.Trimesh(*item.parts[part].mesh(), process=False)
        points, triangles = trimesh.sample.sample_surface(mesh, _SAMPLES, seed=int(rng.integers(2**31)))[:2]
        normals = mesh.face_normals[triangles]
        rows = join(geometry.transform(rest, points), geometry.rotate(rest[3:], normals), np.full((_SAMPLES, 1), part))
        rays = np.stack([geometry.transform(now, points + 1e-3 * normals), geometry.rotate(now[3:], normals)], axis=1)
        looks = join(rows[:, 3:6], -rows[:, 3:6]).argmax(-1)
        for look in range(6):
            free = (row for row in np.flatnonzero(looks == look)[: 10 * _SPOTS_A_FACE] if has_room(*rays[row]))
            spots.append(rows[list(islice(free, _SPOTS_A_FACE))])
            faces += [6 * part + look] * len(spots[-1])
    return np.concatenate(spots), np.array(faces)


def _opposite(spots: np.ndarray, middles: np.ndarray, same_part: bool) -> np.ndarray:
    """For each spot, the one that is most like its mirror image in its plane y = `middles`."""
    wanted = spots * _MIRRORED[1] + np.outer(2 * middles, np.eye(7)[1])
    weights = np.array([1, 0.3, 2, 0.1, 0.1, 0.1, 0.1 * same_part])
    found = spots[KDTree(spots * weights).query(wanted * weights)[1]]
    # Samples are sparse. Where the image lies near, it is taken as it is, on the plane that was found.
    gap = wanted[:, :3] - found[:, :3]
    slide = gap - found[:, 3:6] * (gap * found[:, 3:6]).sum(-1, keepdims=True)
    found[:, :3] += slide * (norm(slide) < _FINGER_M)
    return found


def _by_face(weights: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The same weights, scaled so that each face counts as much as its best spot."""
    best = np.zeros(faces.max() + 1)
    np.maximum.at(best, faces, weights)
    return weights * (best / (np.bincount(faces, weights) + 1e-30))[faces]


def _odds(weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-30
    return weights / weights.sum()
