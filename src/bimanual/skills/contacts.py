"""Replays a demonstration's positions in MuJoCo, without dynamics, to learn who touches what."""

from dataclasses import dataclass

import mujoco
import numpy as np

_LEAST_TRAVEL = {int(mujoco.mjtJoint.mjJNT_HINGE): 0.25, int(mujoco.mjtJoint.mjJNT_SLIDE): 0.04}


@dataclass(frozen=True)
class Loose:
    """An object that can be carried."""

    poses: np.ndarray
    gripped: np.ndarray
    """(frames, hands)."""
    supported: np.ndarray


@dataclass(frozen=True)
class Jointed:
    """A lid, door or drawer."""

    opening: np.ndarray
    """How far it is from shut, in units of the least travel that counts."""
    touched: np.ndarray
    distance: np.ndarray
    """Both are (frames, hands)."""


@dataclass(frozen=True)
class Contacts:
    rate_hz: float
    hands: list[str]
    loose: dict[str, Loose]
    jointed: dict[str, Jointed]


def subtree(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Which geoms belong to a body or to one below it."""
    inside = np.arange(model.nbody) == body
    for child in range(body + 1, model.nbody):
        inside[child] = inside[model.body_parentid[child]]
    return inside[model.geom_bodyid]


def replay(
    model: mujoco.MjModel, qpos: np.ndarray, rate_hz: float, hands: dict[str, int], pads: np.ndarray | None = None
) -> Contacts:
    """`hands` names their bodies. A grip is two of a hand's `pads` on an object, or without pads any touch."""
    data, found, places = mujoco.MjData(model), [], np.empty((len(qpos), model.nbody, 7))
    for frame, values in enumerate(qpos):
        data.qpos[:] = values
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        found.append(data.contact.geom.copy())
        places[frame, :, :3], places[frame, :, 3:] = data.xpos, data.xquat
    pairs, frames = np.concatenate(found), np.repeat(np.arange(len(qpos)), [len(each) for each in found])

    def meet(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.bincount(frames[(ours[pairs] & theirs[pairs[:, ::-1]]).any(1)], minlength=len(qpos)) > 0

    def grips(hand: np.ndarray, thing: np.ndarray) -> np.ndarray:
        if pads is None:
            return meet(hand, thing)
        fingers = np.unique(model.geom_bodyid[hand & pads])
        return sum((meet(pads & (model.geom_bodyid == each), thing) for each in fingers), np.zeros(len(qpos))) >= 2

    bodies, loose, jointed = list(hands.values()), {}, {}
    shapes = [subtree(model, body) for body in bodies]
    robots = np.isin(model.body_rootid, model.body_rootid[bodies])
    for joint, body in enumerate(model.jnt_bodyid):
        if robots[body]:
            continue
        thing, kind = subtree(model, body), int(model.jnt_type[joint])
        if kind == mujoco.mjtJoint.mjJNT_FREE:
            gripped = np.stack([grips(hand, thing) for hand in shapes], axis=1)
            supported = meet(thing, ~thing & ~robots[model.geom_bodyid])
            name = model.body(body).name.removesuffix("_main") or f"body {body}"
            loose[name] = Loose(places[:, body], gripped, supported)
        elif kind in _LEAST_TRAVEL:
            # Models put the shut position at 0, and open towards either sign.
            jointed[model.joint(joint).name or f"joint {joint}"] = Jointed(
                np.abs(qpos[:, model.jnt_qposadr[joint]]) / _LEAST_TRAVEL[kind],
                np.stack([meet(hand, thing) for hand in shapes], axis=1),
                np.linalg.norm(places[:, bodies, :3] - places[:, body, None, :3], axis=-1),
            )
    return Contacts(rate_hz, list(hands), loose, jointed)
