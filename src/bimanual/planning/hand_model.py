"""A kinematic model of one hand, as spheres, for many poses at once."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import robots
from bimanual.cell.robots import Block, Capsule
from bimanual.cell.urdf import hand_links

MOTORS = len(robots.HAND_MOTORS)
UNKNOWNS = 6 + MOTORS
"""A shift and a turn of the wrist, then the motors."""
FINGERS, THUMB = len(robots.FINGERTIPS), robots.FINGERTIPS.index("thdistal")
EFFORTS, STIFFNESS = np.array([(link.effort, link.stiffness) for link in robots.SERVOS[6:]]).T
FINGER_MOTORS = np.array([[motor[:2] == tip[:2].upper() for motor in robots.HAND_MOTORS] for tip in robots.FINGERTIPS])
_SPLIT = robots.EVEN_SPLIT[6:, 6:]
"""A finger that presses with its pad has J1 = J2."""


def posture(**angles: float | np.ndarray) -> np.ndarray:
    """Motor positions by name. A name such as `FJ3` sets that motor of all four fingers, and the rest are 0."""
    columns = [angles.get(motor, angles.get(motor[1:], 0.0)) for motor in robots.HAND_MOTORS]
    return np.stack(np.broadcast_arrays(*columns), axis=-1).astype(float)


class PosedHand(NamedTuple):
    """In the frame in which the wrist poses were given."""

    centres: np.ndarray
    """Of the spheres, (hands, spheres, 3)."""
    tip_axes: np.ndarray
    """The rotation matrices of the fingers' last links, whose pads face -y."""
    twists: np.ndarray
    """Of the wrist's six freedoms and each joint, as an axis and a moment: (hands, 6, freedoms)."""


class HandModel:
    def __init__(self, side: int) -> None:
        links = hand_links(robots.SIDES[side])
        names = ["forearm", *(link.name for link in links)]
        self._parents = [names.index(link.parent) for link in links]
        origins = geometry.to_homogeneous(np.array([geometry.pose_of(link.position, link.rpy) for link in links]))
        self._axes = np.array([link.axis for link in links], dtype=float)
        # By Rodrigues' formula, a link's frame in its parent's is the sum of these times 1, sin and 1 - cos.
        skews = np.pad(np.cross(np.eye(3), self._axes[:, None]), ((0, 0), (0, 1), (0, 1)))
        self._terms = np.stack([origins, origins @ skews, origins @ skews @ skews], axis=1).reshape(-1, 3, 16)
        shapes = [robots.FOREARM_SHAPES, *(link.shapes for link in links)]
        spheres = [(link, *sphere) for link, own in enumerate(shapes) for shape in own for sphere in _spheres(shape)]
        self._links, self._centres, self.radii = (np.array(column) for column in zip(*spheres, strict=True))
        self._tip_links = [names.index(tip) for tip in robots.FINGERTIPS]
        self.tips = np.array([np.flatnonzero(self._links == link)[-1] for link in self._tip_links])
        """The sphere at the end of each finger."""
        knuckles = [np.flatnonzero(self._links == link - 1)[-1] for link in self._tip_links[:THUMB]]
        self.neighbours = np.array([*combinations(self.tips, 2), *pairwise(knuckles)]).T
        """Pairs of spheres that could run into each other: any two tips, and the last joints of adjacent fingers."""
        self.on_last_link = np.isin(self._links, self._tip_links)
        self.on_forearm = self._links == 0
        carried = np.zeros((len(names), 6 + len(links)))
        carried[:, :6] = 1
        for link, parent in enumerate(self._parents, start=1):
            carried[link] = carried[parent] + np.eye(len(carried.T))[5 + link]
        self._carried = carried[self._links]

    def posed(self, wrists: np.ndarray, motors: np.ndarray) -> PosedHand:
        """For (hands, 7) wrist poses and (hands, 20) motor positions."""
        angles = (motors @ _SPLIT).T
        steps = np.stack([np.ones_like(angles), np.sin(angles), 1 - np.cos(angles)], axis=-1) @ self._terms
        frames = [
            geometry.to_homogeneous(geometry.compose(wrists, geometry.pose_of((0, 0, -robots.WRIST_PAST_MOUNT_M))))
        ]
        for parent, step in zip(self._parents, steps, strict=True):
            frames.append(frames[parent] @ step.reshape(-1, 4, 4))
        stacked = np.stack(frames, axis=1)[:, :, :3]
        centres = np.einsum(
            "nsij,sj->nsi", stacked[:, self._links], np.pad(self._centres, (0, 1), constant_values=1)[:-1]
        )
        axes = np.einsum("nlij,lj->nli", stacked[:, 1:, :, :3], self._axes)
        unit = np.broadcast_to(np.eye(3), (len(wrists), 3, 3))
        shifts, turns = join(0 * unit, unit), join(unit, geometry.cross(wrists[:, None, :3], unit))
        twists = np.concatenate([shifts, turns, join(axes, geometry.cross(stacked[:, 1:, :, 3], axes))], axis=1)
        return PosedHand(centres, stacked[:, self._tip_links, :, :3], twists.swapaxes(1, 2))

    def jacobian(self, hand: PosedHand, spheres: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How far each of these spheres moves along its direction, for each unknown: (hands, spheres, UNKNOWNS)."""
        lines = join(geometry.cross(hand.centres[:, spheres], directions), directions)
        by_freedom = (lines @ hand.twists) * self._carried[spheres]
        return join(by_freedom[..., :6], by_freedom[..., 6:] @ _SPLIT.T)


def _spheres(shape: Capsule | Block) -> list[tuple[np.ndarray, float]]:
    """They overlap by enough to stand for the shape. A capsule's last is at its end."""
    if isinstance(shape, Capsule):
        count = int(np.ceil(np.linalg.norm(np.subtract(shape.end, shape.start)) / (2 * shape.radius))) + 1
        return [(centre, shape.radius) for centre in np.linspace(shape.start, shape.end, count)]
    half, thickness = np.array(shape.size) / 2, min(shape.size)
    inner = half - 0.4 * thickness
    rows = [np.linspace(-reach, reach, round(size / thickness)) for reach, size in zip(inner, shape.size, strict=True)]
    places = np.stack(np.meshgrid(*(row if len(row) > 1 else [0.0] for row in rows)), axis=-1).reshape(-1, 3)
    return [(shape.centre + place, 0.6 * thickness) for place in places]
