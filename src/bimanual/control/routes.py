"""The slow moves around a trial: to the start, down onto the support, off the object, and home."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.control.messages import Route
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.files import AbortedError
from bimanual.policies.action import GRIP_POINT
from bimanual.policies.pilot import Pilot
from bimanual.tasks.metric import placed

REAL_SPEED_RAD_S, _SIMULATED_SPEED_RAD_S = 0.3, 1.0
_HAND_WEIGHT = 0.3
"""A radian of a finger takes as long as this many of an arm."""
_MIN_LEG_S = 0.7
ABOVE_M, _APART_M = 0.1, 0.07
_ROOM_M, _LOOKS_A_LEG = 0.02, 24
_RISES_M = sorted(product((0.0, 0.1, 0.2, 0.3), repeat=2), key=sum)
"""How much higher the hands may go as they leave and before they arrive, lowest first."""


class Routes:
    """Each starts at `motors`, the current command, and is a list of legs, so that the arms stop at every corner."""

    def __init__(self, cell: Cell, pilot: Pilot) -> None:
        self._pilot, self._arms = pilot, pilot.arms
        self._nearness = Nearness(cell, pilot.item, _ROOM_M)
        allowed = 0.8 * cell.speed * pilot.control.limits.speed[:6].min()
        self._speed = min(allowed, _SIMULATED_SPEED_RAD_S if cell.simulated else REAL_SPEED_RAD_S)

    def at_home(self, motors: np.ndarray) -> bool:
        return bool(np.abs(motors[:, :6] - self._arms.home).max() < 0.02)

    def could_hold(self, motors: np.ndarray) -> bool:
        """Whether the hands are near enough to each other to have the object between them."""
        grips = geometry.transform(self._arms.wrists(motors[:, :6]), GRIP_POINT)
        return bool(np.linalg.norm(grips[0] - grips[1]) < self._pilot.item.longest_dimension + 4 * _APART_M)

    def home(self, motors: np.ndarray, seen: np.ndarray | None) -> list[Route]:
        """Over the object, if it is seen and in the way."""
        home = self._arms.wrists(self._arms.home)
        direct = [self._through([motors, join(self._arms.home, self._pilot.plan.hands[0])])]
        if seen is None:
            return direct
        return self._clearest(lambda up, down: self._over(motors, up, home, down) if up + down else direct, seen)[0]

    def approach(self, motors: np.ndarray, start: np.ndarray) -> list[Route]:
        """Over the object to above the plan's first pose, then down, and in from the side if need be."""
        first, state = self._pilot.planned(start, np.array(0.0)), placed(start, self._pilot.item.rest)
        tried = []
        for ready in ways_in(first):
            legs, gap = self._clearest(partial(self._down, motors, ready, first), state)
            tried.append((legs, gap))
            if gap >= 0:
                break
        legs, gap = max(tried, key=lambda each: each[1])
        if gap < -GRAZE_M:
            raise AbortedError("the hands cannot get to their start without striking the object. Raise arm.home_deg")
        return legs

    def _down(self, motors: np.ndarray, ready: np.ndarray, first: np.ndarray, up: float, down: float) -> list[Route]:
        legs = self._over(motors, up, ready, ABOVE_M + down)
        return legs if ready is first else legs + self._straight(legs[-1].at(legs[-1].duration), [ready, first])

    def _over(self, motors: np.ndarray, up: float, wrists: np.ndarray, down: float) -> list[Route]:
        here, over = self._arms.wrists(motors[:, :6]), _shifted(wrists, [0, 0, down])
        legs = self._straight(motors, [here, _shifted(here, [0, 0, up])]) if up else []
        risen = legs[-1].at(legs[-1].duration) if legs else motors
        above = join(self._arms.reach(over), self._pilot.plan.hands[0])
        return [*legs, self._through([risen, above]), *(self._straight(above, [over, wrists]) if down else [])]

    def _clearest(self, route: Callable[[float, float], list[Route]], state: np.ndarray) -> tuple[list[Route], float]:
        """The lowest that keeps half the room that its ends have, or else the roomiest. And its least gap."""
        parts, tried = self._pilot.item.part_poses(state), []
        for rises in _RISES_M:
            legs = route(*rises)
            times = np.linspace(0, 1, _LOOKS_A_LEG)
            gaps = [self._nearness.gap(leg.at(share * leg.duration), parts) for leg in legs for share in times]
            tried.append((legs, min(gaps)))
            if min(gaps) >= min(gaps[0], gaps[-1]) / 2 - GRAZE_M / 4:
                break
        return max(tried, key=lambda each: each[1])

    def lower(self, motors: np.ndarray, seen: np.ndarray, start: np.ndarray) -> list[Route]:
        """Both wrists move rigidly with the held object: level and over its start pose, then down."""
        held = geometry.compose(geometry.invert(seen), self._arms.wrists(motors[:, :6]))
        stations = seen[:7], _shifted(start, [0, 0, seen[2]]), start
        return self._straight(motors, [geometry.compose(station, held) for station in stations])

    def release(self, motors: np.ndarray) -> list[Route]:
        """The hands move apart, then up."""
        wrists = self._arms.wrists(motors[:, :6])
        opened = _shifted(wrists, _apart(wrists))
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


def ways_in(wrists: np.ndarray) -> list[np.ndarray]:
    """Where the hands may come down before they go to `wrists`: there, further apart, further back, or both."""
    apart, back = _apart(wrists), geometry.rotate(wrists[:, 3:], np.array([0.0, 0.0, -_APART_M]))
    return [wrists, *(_shifted(wrists, offset) for offset in (apart, back, apart + back))]


def _apart(wrists: np.ndarray) -> np.ndarray:
    across = (wrists[:, :3] - wrists[::-1, :3]) * [1, 1, 0]
    return _APART_M * across / np.linalg.norm(across[0])


def _shifted(poses: np.ndarray, offset: object) -> np.ndarray:
    return join(poses[..., :3] + np.asarray(offset), poses[..., 3:7])
