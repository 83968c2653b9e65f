"""What rules a task out before any training. Each limit is one that no hold gets round; passing promises nothing."""

from collections.abc import Iterator
from typing import Literal

import mujoco
import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.tasks import metric
from bimanual.tasks.geoms import add_shape
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.stages import stages
from bimanual.tasks.task import Task

_RATE_HZ, _GRAVITY = 30.0, 9.81
_GRIP_PAST_WRIST_M = 0.14
"""To the fingers' middle joints."""
_MAX_SPEED = 1.5
"""In m/s: a hand 1 m from a shoulder that turns at the motion filter's limit. A lid's edge has the same limit."""
_MAX_TURN = 2 * robots.ARM[-1].speed
"""Several joints can share a turn."""
_SPANS_S = (0.1, 0.2, 0.4, 0.8, 1.6)
_RATED_PAYLOAD_KG = 12.5
_HAND_FORCE_N = robots.HAND[1].effort / 2 / _GRIP_PAST_WRIST_M
"""Half of what the hand's wrist joint bears at the grip, since it must not stay at full drive."""
_SLIDING_FRICTION, _AIRBORNE_M = 0.5, 0.01
_SINK_M = 0.01
"""How far a goal may dip into what the object stands on, as captured ones do."""


class Fault(BaseModel, frozen=True):
    kind: Literal["out of reach", "too fast", "too heavy", "collision", "no hand"]
    time_s: float
    """When it first happens."""
    detail: str

    def __str__(self) -> str:
        return f"At {self.time_s:.1f} s, {self.kind}: {self.detail}"


def find_faults(cell: Cell, task: Task) -> list[Fault]:
    """The first of each cause, in time order."""
    goal = task.goal(_RATE_HZ)
    found = [*_reach(cell, task.item, goal), *_speed(task.item, goal), *_weight(cell, task, goal), *_handovers(task)]
    return sorted([*found, *_collisions(cell, task.item, goal)], key=lambda fault: fault.time_s)


def _first(happens: np.ndarray) -> list[float]:
    """The time of the first frame in which it does, if any."""
    return (np.flatnonzero(happens)[:1] / _RATE_HZ).round(2).tolist()


def _reach(cell: Cell, item: HingedObject, goal: np.ndarray) -> Iterator[Fault]:
    poses = item.part_poses(goal)
    low, high = np.stack([part.bounds for part in item.parts], axis=1)
    for name, side in zip(robots.SIDES, cell.sides, strict=True):
        links = np.abs([link.position for link in robots.ARM])
        tool = links[5, 1] + side.hand.mount.position[2] + robots.WRIST_PAST_MOUNT_M + _GRIP_PAST_WRIST_M
        reach = np.hypot(links[2, 0] + links[3, 0] + np.hypot(links[4, 1], tool), links[3, 2])
        shoulder = geometry.transform(geometry.invert(poses), geometry.transform(side.arm.base.pose, links[0]))
        distances = np.linalg.norm(shoulder - shoulder.clip(low, high), axis=-1).min(1)
        for time in _first(distances > reach):
            detail = f"the object goes {distances.max():.2f} m from the {name} arm, which reaches {reach:.2f} m."
            yield Fault(kind="out of reach", time_s=time, detail=f"{detail} Keep it nearer to the robots.")


def _lever(item: HingedObject) -> float:
    """From the hinge to the top part's farthest corner."""
    return float(np.linalg.norm(np.cross(item.top.corners, item.hinge_axis), axis=1).max())


def _speed(item: HingedObject, goal: np.ndarray) -> Iterator[Fault]:
    """A short burst is no fault while the object may trail the goal, so half of each tolerance is allowed on top."""
    limits = np.array([_MAX_SPEED, _MAX_TURN, _MAX_SPEED / _lever(item)])
    speeds = np.zeros((len(goal), 3))
    for span in _SPANS_S:
        steps = round(span * _RATE_HZ)
        moves = metric.errors(goal[:-steps], goal[steps:])
        excessive = moves > limits * span + metric.tolerances(item) / 2
        speeds[:-steps] = np.maximum(speeds[:-steps], np.where(excessive, moves / span, 0))
    # A long span starts well before the burst that it holds.
    speeds *= np.append(metric.errors(goal[:-1], goal[1:]), np.zeros((1, 3)), axis=0) * _RATE_HZ > limits
    degrees = "degrees/s", 180 / np.pi
    wording = ("the object moves", "m/s", 1), ("the object turns", *degrees), ("the hinge swings", *degrees)
    for speed, limit, (what, unit, scale) in zip(speeds.T, limits, wording, strict=True):
        for time in _first(speed > 0):
            detail = f"{what} at up to {scale * speed.max():.4g} {unit}, and the robots manage {scale * limit:.3g}."
            yield Fault(kind="too fast", time_s=time, detail=f"{detail} Give this move more time.")


def _weight(cell: Cell, task: Task, goal: np.ndarray) -> Iterator[Fault]:
    item, times = task.item, np.arange(len(goal)) / _RATE_HZ
    each = [min(_HAND_FORCE_N / _GRAVITY, _RATED_PAYLOAD_KG - side.arm.payload_kg) for side in cell.sides]
    lifts = task.hands_at(times) @ each
    carried, swung = np.zeros((2, len(goal)), dtype=bool)
    for stage in stages(task):
        during = (times >= stage.start) & (times <= stage.end)
        carried, swung = carried | (during & stage.carries), swung | (during & stage.swings)
    poses = item.part_poses(goal)
    corners = geometry.transform(poses[:, :, None], np.stack([part.corners for part in item.parts]))
    airborne = corners[..., 2].min((1, 2)) > _AIRBORNE_M
    for verb, when, limit in (("lift", airborne, lifts), ("slide", carried & ~airborne, lifts / _SLIDING_FRICTION)):
        for time in _first(when & (item.mass > limit)):
            detail = (
                f"the object weighs {item.mass:g} kg, and the hands can {verb} {limit[round(time * _RATE_HZ)]:.1f} kg."
            )
            yield Fault(kind="too heavy", time_s=time, detail=f"{detail} Check its <mass>, which is in kilograms.")
    weight = (
        item.top.mass * _GRAVITY * geometry.rotate(poses[:, 1, 3:], np.cross(item.top.centre, item.hinge_axis))[:, 2]
    )
    torques, limit = np.abs(weight) + item.hinge_friction, 2 * _HAND_FORCE_N * _lever(item)
    for time in _first(swung & (torques > limit)):
        detail = f"the hinge takes {torques[swung].max():.3g} N m to turn, and the hands give {limit:.3g}."
        yield Fault(kind="too heavy", time_s=time, detail=f"{detail} Check the top's <mass> and the hinge's friction.")


def _handovers(task: Task) -> Iterator[Fault]:
    hands = task.hands_at(task.times)
    for row in np.flatnonzero(~(hands[:-1] & hands[1:]).any(1) & (task.states[1:, 2] > _AIRBORNE_M))[:1] + 1:
        detail = "one hand must let go in the air before the other may touch."
        yield Fault(kind="no hand", time_s=task.times[row], detail=f"{detail} Put `hands: [left, right]` between them.")


def _collisions(cell: Cell, item: HingedObject, goal: np.ndarray) -> Iterator[Fault]:
    spec, boxes = mujoco.MjSpec(), cell.obstacles
    for box in boxes.values():
        geom = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=np.array(box.size) / 2)
        geom.pos, geom.quat, geom.contype, geom.conaffinity = box.pose[:3], box.pose[3:], 0, 1
    for number, part in enumerate(item.parts):
        body = spec.worldbody.add_body()
        body.add_freejoint()
        for index, shape in enumerate(part.shapes):
            add_shape(spec, body, f"{number}.{index}", shape).conaffinity = 0
    model = spec.compile()
    data, depths = mujoco.MjData(model), np.zeros((len(boxes), len(goal)))
    for frame, poses in enumerate(item.part_poses(goal)):
        data.qpos = poses.ravel()
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        np.maximum.at(depths[:, frame], data.contact.geom.min(1), -data.contact.dist)
    for name, depth in zip(boxes, depths, strict=True):
        place = name.replace("keep_out_", "keep-out box ")
        for time in _first(depth > (_SINK_M if place == name else 0)):
            detail = f"the object goes through the {place}, by up to {100 * depth.max():.1f} cm."
            yield Fault(kind="collision", time_s=time, detail=f"{detail} Lift it clear, or take another path.")
