"""The slow moves around a trial: to the start, down onto the support, off the object, and home."""

from itertools import pairwise

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.control.messages import Route
from bimanual.policies.action import GRIP_POINT
from bimanual.policies.pilot import Pilot

REAL_SPEED_RAD_S, _SIMULATED_SPEED_RAD_S = 0.3, 1.0
_HAND_WEIGHT = 0.3
"""A radian of a finger takes as long as this many of an arm."""
_MIN_LEG_S = 0.7
ABOVE_M, _APART_M = 0.1, 0.07


class Routes:
    """Each starts at `motors`, the current command, and is a list of legs, so that the arms stop at every corner."""

    def __init__(self, cell: Cell, pilot: Pilot) -> None:
        self._pilot, self._arms = pilot, pilot.arms
        allowed = 0.8 * cell.speed * pilot.control.limits.speed[:6].min()
        self._speed = min(allowed, _SIMULATED_SPEED_RAD_S if cell.simulated else REAL_SPEED_RAD_S)

    def at_home(self, motors: np.ndarray) -> bool:
        return bool(np.abs(motors[:, :6] - self._arms.home).max() < 0.02)

    def could_hold(self, motors: np.ndarray) -> bool:
        """Whether the hands are near enough to each other to have the object between them."""
        grips = geometry.transform(self._arms.wrists(motors[:, :6]), GRIP_POINT)
        return bool(np.linalg.norm(grips[0] - grips[1]) < self._pilot.item.longest_dimension + 4 * _APART_M)

    def home(self, motors: np.ndarray) -> list[Route]:
        return [self._through([motors, join(self._arms.home, self._pilot.plan.hands[0])])]

    def approach(self, motors: np.ndarray, start: np.ndarray) -> list[Route]:
        """To above the plan's first pose, then straight down."""
        first = self._pilot.planned(start, np.array(0.0))
        over = _shifted(first, [0, 0, ABOVE_M])
        above = join(self._arms.reach(over), self._pilot.plan.hands[0])
        return [self._through([motors, above]), *self._straight(above, [over, first])]

    def lower(self, motors: np.ndarray, seen: np.ndarray, start: np.ndarray) -> list[Route]:
        """Both wrists move rigidly with the held object: level and over its start pose, then down."""
        held = geometry.compose(geometry.invert(seen), self._arms.wrists(motors[:, :6]))
        stations = seen[:7], _shifted(start, [0, 0, seen[2]]), start
        return self._straight(motors, [geometry.compose(station, held) for station in stations])

    def release(self, motors: np.ndarray) -> list[Route]:
        """The hands move apart, then up."""
        wrists = self._arms.wrists(motors[:, :6])
        apart = (wrists[:, :3] - wrists[::-1, :3]) * [1, 1, 0]
        opened = _shifted(wrists, _APART_M * apart / np.linalg.norm(apart[0]))
        return self._straight(motors, [wrists, opened, _shifted(opened, [0, 0, ABOVE_M])])

    def _straight(self, motors: np.ndarray, stations: list[np.ndarray]) -> list[Route]:
        legs = []
        for before, after in pairwise(stations):
            waypoints = [motors]
            for share in np.linspace(0.25, 1, 4):
                wrists = geometry.interpolate(before, after, np.array([share]))
                motors = join(self._arms.solve(wrists, motors[:, :6], 10), motors[:, 6:])
                waypoints.append(motors)
            legs.append(self._through(waypoints))
        return legs

    def _through(self, waypoints: list[np.ndarray]) -> Route:
        moves = np.abs(np.diff(waypoints, axis=0))
        lengths = np.maximum(moves[..., :6].max((1, 2)), _HAND_WEIGHT * moves[..., 6:].max((1, 2))) + 1e-6
        return Route(
            waypoints=[waypoint.ravel().tolist() for waypoint in waypoints],
            shares=[0.0, *np.cumsum(lengths) / lengths.sum()],
            duration=max(_MIN_LEG_S, 1.5 * lengths.sum() / self._speed),  # smoothstep peaks at 1.5 times its mean speed
        )


def _shifted(poses: np.ndarray, offset: object) -> np.ndarray:
    return join(poses[..., :3] + np.asarray(offset), poses[..., 3:7])
