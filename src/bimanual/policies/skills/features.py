"""The steps on both sides of the skill network, which learning and running share.

Everything is expressed in the `anchor`: where the object stood on the floor plan as the skill began.
"""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, flatten, join, namespace, norm, unflatten
from bimanual.cell.robots import JOINTS_TO_MOTORS
from bimanual.policies.action import GRIP_POINT
from bimanual.tasks.objects import HingedObject

KNOTS = np.array([2, 4, 6, 8])
"""A chunk gives targets this many control periods after the last one sent, and is straight in between."""
MOTION_LAG = 6
STATE, MOTION, ACTION = 90, 24, 52
LAYERS, WIDTH, PREFIX, QUERY = 4, 64, 16, 32
COMPONENT = 2 * QUERY + PREFIX * WIDTH
"""In each layer: a key, an attention vector and a prompt."""
_PROMPT_GAIN = 4.0
# Fixed units, and not the data's spread: a later skill moves along axes that pre-training left still.
_M, _RAD, _FINGER_RAD, _STEP_M, _STEP_RAD = 0.05, 0.2, 0.3, 0.01, 0.04


class Targets(NamedTuple):
    wrists: np.ndarray
    hands: np.ndarray


def anchor_at(state: np.ndarray) -> np.ndarray:
    return geometry.from_planar(geometry.to_planar(state))


def situation(anchor: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The object's place, rotation vector and hinge angle."""
    pose = geometry.compose(geometry.invert(anchor), state)
    return join(pose[..., :3], geometry.to_rotvec(pose[..., 3:]), state[..., 7:])


def grips_in(frame: np.ndarray, wrists: np.ndarray) -> np.ndarray:
    """Both hands' grip points, as six values."""
    return flatten(geometry.transform(geometry.invert(frame)[..., None, :], geometry.transform(wrists, GRIP_POINT)), 2)


def observe(
    item: HingedObject, anchor: np.ndarray, time: np.ndarray, joints: np.ndarray, seen: np.ndarray, sent: np.ndarray
) -> np.ndarray:
    """`sent` is the last wrist targets: the hands hold by pressing, which only the targets show."""
    frames, own = (anchor, seen, item.top_pose(seen)), situation(anchor, seen)
    turned = [geometry.multiply(geometry.conjugate(frame[..., None, 3:7]), sent[..., 3:]) for frame in frames[:2]]
    return join(
        np.tanh(time[..., None] / 3) * 4,
        own / [_M, _M, _M, _RAD, _RAD, _RAD, 2 * _RAD],
        *(grips_in(frame, sent) / _M for frame in frames),
        *(flatten(geometry.to_matrix(rotation)[..., 1:], 3) / (2 * _RAD) for rotation in turned),
        flatten((joints @ JOINTS_TO_MOTORS)[..., 6:], 2) / (2 * _FINGER_RAD),
    )


def keypoints(item: HingedObject, wrists: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(..., 8, 3): each hand's wrist and grip point, and two opposite corners of each part."""
    corners = np.stack([part.corners[pair] for part, pair in zip(item.parts, ([0, 7], [1, 2]), strict=True)])
    parts = geometry.transform(item.part_poses(seen)[..., None, :], corners)
    return np.concatenate([wrists[..., :3], geometry.transform(wrists, GRIP_POINT), *np.moveaxis(parts, -3, 0)], -2)


def motion(anchor: np.ndarray, before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """How the keypoints have moved. It takes the place of optical flow."""
    return flatten((now - before) @ geometry.to_matrix(anchor[..., 3:]), 2) / _M


def prompts(weights: dict[str, Array], pool: Array, text: Array, moved: Array) -> Array:
    """The motion-aware query weights a pool of (LAYERS, components, COMPONENT) into (batch, LAYERS, PREFIX * WIDTH)."""
    hidden = text @ weights["text"] + moved @ weights["motion"]
    query = namespace(hidden).tanh(hidden) @ weights["query"]
    keys, attention = pool[..., :QUERY], pool[..., QUERY : 2 * QUERY]
    along = query @ (attention * keys / norm(keys)).swapaxes(-1, -2)
    cosines = along / ((query * query) @ (attention * attention).swapaxes(-1, -2) + 1e-9) ** 0.5
    return ((_PROMPT_GAIN * cosines) @ pool[..., 2 * QUERY :]).swapaxes(0, 1)


def encode(anchor: np.ndarray, sent: np.ndarray, ahead: Targets) -> np.ndarray:
    """Targets at the knots as a chunk: each grip point's shift and each wrist's turn from `sent`, and the fingers."""
    axes, sent = geometry.to_matrix(anchor[..., None, 3:]), sent[..., None, :, :]
    shift = geometry.transform(ahead.wrists, GRIP_POINT) - geometry.transform(sent, GRIP_POINT)
    turn = geometry.turn(sent[..., 3:], ahead.wrists[..., 3:])
    return flatten(join(shift @ axes / _STEP_M, turn @ axes / _STEP_RAD, ahead.hands / _FINGER_RAD), 2)


def decode(anchor: np.ndarray, sent: np.ndarray, chunk: np.ndarray) -> Targets:
    sides, axes = unflatten(chunk, 2, -1), geometry.to_matrix(anchor[..., None, 3:]).swapaxes(-1, -2)
    shift, turn = sides[..., :3] @ axes * _STEP_M, sides[..., 3:6] @ axes * _STEP_RAD
    return Targets(nudged(sent[..., None, :, :], shift, turn), sides[..., 6:] * _FINGER_RAD)


def nudged(wrists: np.ndarray, shift: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Shifted, and turned about their grip points."""
    rotation = geometry.multiply(geometry.from_rotvec(turn), wrists[..., 3:])
    return join(geometry.transform(wrists, GRIP_POINT) + shift - geometry.rotate(rotation, GRIP_POINT), rotation)
