"""The slow moves around a trial: to the start, down onto the support, off the object, and home."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise, product

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.robots import MOTOR_LIMITS
from bimanual.control.feasibility import missed
from bimanual.control.messages import Route, Stop
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.control.travel import whole_turns
from bimanual.files import AbortedError
from bimanual.policies.pilot import Pilot
from bimanual.tasks.metric import EXTREME_STARTS, placed

REAL_SPEED_RAD_S, _SIMULATED_SPEED_RAD_S = 0.3, 1.0
_HAND_WEIGHT = 0.3
"""A radian of a finger takes as long as this many of an arm."""
_MIN_LEG_S = 0.7
ABOVE_M, _APART_M = 0.1, 0.07
_ROOM_M, _LOOKS_A_LEG = 0.02, 24
_RISES_M = sorted(product((0.0, 0.1, 0.2, 0.3), repeat=2), key=sum)
"""How much higher the hands may go as they leave and before they arrive, lowest first."""
_WOUND_RAD, _SPARE_RAD = np.pi / 2, 0.3
_PALM_OUT, _FINGERS_BACK = np.array([0.0, 1.0, 0.0]), np.array([0.0, 0.0, -1.0])
"""In the wrist frame."""


class NoRouteError(AbortedError):
    """No way that was tried is clear."""

    @property
    def stop(self) -> Stop:
        """As the reason for which a trial ends."""
        return Stop(cause="collision ahead", detail=str(self))


class Routes:
    """Each starts at `motors`, the current command, and is a list of legs, so that the arms stop at every corner.

    A route keeps the collision guard's clearance and does not strike the object, or NoRouteError says what is in its
    way. `seen` is the object's state, or None if it is not known.
    """

    def __init__(self, cell: Cell, pilot: Pilot, keep_alive: Callable[[], None] = lambda: None) -> None:
        """`keep_alive` is called between the ways that are tried, since a long search would outlast the heartbeat."""
        self._pilot, self._arms, self._keep_alive = pilot, pilot.arms, keep_alive
        self._nearness, self._guard = Nearness(cell, pilot.item, _ROOM_M), CollisionModel(cell)
        allowed = 0.8 * cell.speed * pilot.control.limits.speed[:6].min()
        self._speed = min(allowed, _SIMULATED_SPEED_RAD_S if cell.simulated else REAL_SPEED_RAD_S)
        self._home_turns = np.zeros((2, 6))

    def at_home(self, motors: np.ndarray) -> bool:
        return bool(np.abs(motors[:, :6] - self._home_for(motors)).max() < 0.02)

    def near(self, motors: np.ndarray, seen: np.ndarray, within_m: float = _ROOM_M) -> np.ndarray:
        """For each side, whether the robot is this near to the object."""
        parts = self._pilot.item.part_poses(seen)
        return np.array([self._gap_of(side, motors, parts) < within_m for side in range(2)])

    def home(self, motors: np.ndarray, seen: np.ndarray | None) -> list[Route]:
        """Over whatever is in the way."""
        angles = self._home_for(motors)
        direct, turns = [self._through([motors, join(angles, self._pilot.plan.hands[0])])], angles - self._arms.home
        wrists = self._arms.wrists(angles)
        legs, gap, why = self._clearest(
            lambda up, down: self._over(motors, up, wrists, down, turns) if up + down else direct, seen
        )
        if why or gap < min(0.0, self._gaps(direct, seen)[0]) - GRAZE_M:
            raise NoRouteError(f"the arms cannot get home: {why or 'they would strike the object'}")
        return legs

    def approach(self, motors: np.ndarray, start: np.ndarray) -> list[Route]:
        """Over the object to above the plan's first pose, then down, and in from the side if need be."""
        first, state = self._pilot.planned(start, np.array(0.0)), placed(start, self._pilot.item.rest)
        tried = []
        for ready in ways_in(first):
            tried.append(self._clearest(partial(self._down, motors, ready, first), state))
            if tried[-1][1] >= GRAZE_M:  # as much to spare, since the object is seen a little off
                break
        legs, gap, why = max(tried, key=lambda each: each[1])
        if why or missed(self._arms, _end(legs)[:, :6], first):
            raise NoRouteError(f"the hands cannot get to their start: {why or 'it is out of reach'}")
        if gap < -GRAZE_M:
            raise NoRouteError("the hands cannot get to their start without striking the object. Raise arm.home_deg")
        return legs

    def lower(self, motors: np.ndarray, seen: np.ndarray, start: np.ndarray) -> list[Route]:
        """The wrists that hold the object move rigidly with it: up if need be, level and over its start, then down."""
        item, wrists, holding = self._pilot.item, self._arms.wrists(motors[:, :6]), self.near(motors, seen)
        if not holding.any():
            raise NoRouteError("no hand is on it")
        stations = [seen[:7], _shifted(start, [0, 0, max(seen[2], 0.0)]), start]
        states = join(
            geometry.interpolate(stations[0], stations[1], np.linspace(0, 1, 8)[:, None]), np.full((8, 1), seen[7])
        )
        corners = geometry.transform(
            item.part_poses(states)[:, :, None], np.array([part.corners for part in item.parts])
        )
        if (depth := -corners[..., 2].min()) > GRAZE_M:  # or a corner would be dragged through the support
            stations[1:2] = [_shifted(each, [0, 0, depth + _ROOM_M / 2]) for each in stations[:2]]
        # A free hand waits where it is, unless the object would be set down on it.
        down = item.part_poses(np.concatenate([states, [join(start, seen[7:])]]))
        moving = holding | [min(self._gap_of(side, motors, parts) for parts in down) < _ROOM_M for side in range(2)]
        held = geometry.compose(geometry.invert(seen), wrists)
        carried = np.array([geometry.compose(station, held) for station in stations])
        legs = self._straight(motors, list(np.where(moving[:, None], carried, wrists)))
        return self._checked(legs, "it cannot be set down")

    def open(self, motors: np.ndarray) -> list[Route]:
        """The fingers take the shape that they start a trial with."""
        return self._checked([self._through([motors, self._opened(motors)])], "the fingers cannot open")

    def release(self, motors: np.ndarray, seen: np.ndarray | None) -> list[Route]:
        """Each hand opens, before it backs away or as it does, and leaves in the direction that is clearest."""
        wrists, opened = self._arms.wrists(motors[:, :6]), self._opened(motors)
        parts = None if seen is None else self._pilot.item.part_poses(seen)
        local = (_PALM_OUT, _FINGERS_BACK, (_PALM_OUT + _FINGERS_BACK) / np.sqrt(2))
        ways = [_apart(wrists), *(geometry.rotate(wrists[:, 3:], _APART_M * each) for each in local)]
        ways += [way + np.array([0, 0, _APART_M]) for way in (0 * ways[0], *ways[:3])]
        away = [join(self._arms.solve(_shifted(wrists, way), motors[:, :6], 10), opened[:, 6:]) for way in ways]
        paths = [np.array([motors, first, last]) for first in (opened, motors) for last in away]
        path = np.array([motors] * 3)
        for side in range(2):
            options = [np.where(np.arange(2)[:, None] == side, each, path) for each in paths]
            self._keep_alive()
            if parts is not None:
                options.sort(key=partial(self._crowding, side, parts))
            path = next((each for each in options if not self._guard.first_hit(each)), options[0])
        legs = [self._through([before, after]) for before, after in pairwise(path)]
        return self._checked(legs, "the hands cannot back away")

    def _crowding(self, side: int, parts: np.ndarray, path: np.ndarray) -> float:
        """How near one robot keeps to the object along a path, to the millimetre. Pressing deeper counts most."""
        looks = [a + (b - a) * share for a, b in pairwise(path) if (a != b).any() for share in np.linspace(0, 1, 12)]
        gaps = np.array([self._gap_of(side, look, parts) for look in looks])
        return round(20 * (min(0.0, gaps[0]) - gaps.min()).clip(0) - gaps.mean() - gaps[-1], 3)

    def _opened(self, motors: np.ndarray) -> np.ndarray:
        """The hand's two wrist motors stay, since they would swing the whole hand."""
        return join(motors[:, :8], self._pilot.plan.hands[0][:, 2:])

    def _gap_of(self, side: int, motors: np.ndarray, parts: np.ndarray) -> float:
        """Of one robot, with the other one at home."""
        alone = motors.copy()
        alone[1 - side, :6] = self._arms.home[1 - side]
        return self._nearness.gap(alone, parts)

    def _home_for(self, motors: np.ndarray) -> np.ndarray:
        """Home as the joints read it. A joint that was found a turn away stays wound, if a trial fits its limits so.

        No joint is ever wound by a route, since the hands' cables would be wound with it.
        """
        home = self._arms.home
        turns = whole_turns(motors[:, :6], home)
        found = np.abs(motors[:, :6] - home - turns) < _WOUND_RAD
        if turns.any():
            low, high = self._trial_range + turns
            found &= (turns == 0) | ((low > MOTOR_LIMITS[0, :6]) & (high < MOTOR_LIMITS[1, :6]))
        self._home_turns = np.where(found, turns, self._home_turns)
        return home + self._home_turns

    @cached_property
    def _trial_range(self) -> np.ndarray:
        """The lowest and highest angle of each joint in a trial, with room for feedback."""
        wrists = geometry.compose(EXTREME_STARTS[:, None, None], self._pilot.plan.wrists[::10])
        angles = np.concatenate([[self._arms.home], *self._arms.reach(wrists)])
        return np.array([angles.min(0) - _SPARE_RAD, angles.max(0) + _SPARE_RAD])

    def _down(self, motors: np.ndarray, ready: np.ndarray, first: np.ndarray, up: float, down: float) -> list[Route]:
        legs = self._over(motors, up, ready, ABOVE_M + down, whole_turns(motors[:, :6], self._arms.home))
        return legs if ready is first else legs + self._straight(_end(legs), [ready, first])

    def _over(self, motors: np.ndarray, up: float, wrists: np.ndarray, down: float, turns: np.ndarray) -> list[Route]:
        here, over = self._arms.wrists(motors[:, :6]), _shifted(wrists, [0, 0, down])
        legs = self._straight(motors, [here, _shifted(here, [0, 0, up])]) if up else []
        risen = _end(legs) if legs else motors
        above = join(self._arms.reach(over) + turns, self._pilot.plan.hands[0])
        return [*legs, self._through([risen, above]), *(self._straight(above, [over, wrists]) if down else [])]

    def _clearest(
        self, route: Callable[[float, float], list[Route]], seen: np.ndarray | None
    ) -> tuple[list[Route], float, str]:
        """The lowest that keeps half the room that its ends have, or else the roomiest.

        Also returns its least gap to the object, and what blocks it if every one is blocked.
        """
        tried = []
        for rises in _RISES_M:
            legs = route(*rises)
            why = self._obstruction(legs)
            gaps = [-np.inf] if why else self._gaps(legs, seen)
            tried.append((legs, min(gaps), why))
            if not why and min(gaps) >= min(gaps[0], gaps[-1]) / 2 - GRAZE_M / 4:
                break
            self._keep_alive()
        return max(tried, key=lambda each: each[1])

    def _gaps(self, legs: list[Route], seen: np.ndarray | None) -> list[float]:
        if seen is None:
            return [_ROOM_M]
        parts, times = self._pilot.item.part_poses(seen), np.linspace(0, 1, _LOOKS_A_LEG)
        return [self._nearness.gap(leg.at(share * leg.duration), parts) for leg in legs for share in times]

    def _obstruction(self, legs: list[Route]) -> str:
        path = np.concatenate([leg.waypoints for leg in legs]).reshape(-1, 2, 26)
        if (np.abs(path[..., :6]) > MOTOR_LIMITS[1, :6]).any():
            return "a joint would pass its limit"
        names = self._guard.first_hit(path)
        return f"{names} would collide" if names else ""

    def _checked(self, legs: list[Route], complaint: str) -> list[Route]:
        if why := self._obstruction(legs):
            raise NoRouteError(f"{complaint}: {why}")
        return legs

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
        # A smooth step peaks at 1.5 times its mean speed.
        slowest = max(_MIN_LEG_S, 1.5 * lengths.sum() / self._speed)
        return Route(
            waypoints=[waypoint.ravel().tolist() for waypoint in waypoints],
            shares=[0.0, *np.cumsum(lengths) / lengths.sum()],
            duration=max(slowest, self._pilot.control.limits.smooth_step_s(moves.sum(0)).max()),
        )


def ways_in(wrists: np.ndarray) -> list[np.ndarray]:
    """Where the hands may come down before they go to `wrists`: there, further apart, further back, or both."""
    apart, back = _apart(wrists), geometry.rotate(wrists[:, 3:], np.array([0.0, 0.0, -_APART_M]))
    return [wrists, *(_shifted(wrists, offset) for offset in (apart, back, apart + back))]


def _end(legs: list[Route]) -> np.ndarray:
    return legs[-1].at(legs[-1].duration)


def _apart(wrists: np.ndarray) -> np.ndarray:
    across = (wrists[:, :3] - wrists[::-1, :3]) * [1, 1, 0]
    return _APART_M * across / np.linalg.norm(across[0])


def _shifted(poses: np.ndarray, offset: object) -> np.ndarray:
    return join(poses[..., :3] + np.asarray(offset), poses[..., 3:7])
