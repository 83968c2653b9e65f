"""How far past the surface to send the fingers, for their servos to press with the forces that carry the object."""

import numpy as np
from scipy.optimize import nnls

from bimanual import geometry
from bimanual.arrays import join, norm
from bimanual.cell import robots
from bimanual.sim_bridge.variation import GRAVITY
from bimanual.tasks.objects import HingedObject
from bimanual.training.tracing.figure import MOTORS, Posed
from bimanual.training.tracing.touches import RATE_HZ, Touches, airborne, blur

_FRICTION = 0.36
"""About the least that a trial has."""
_PRELOAD_N, _PRELOAD_N_PER_KG, _FINGERTIP_N_PER_M = 0.9, 1.8, 300.0
_SWINGING_RAD_S, _AT_STOP_RAD, _THUMB = 0.3, 0.06, 4


def squeezes(item: HingedObject, touches: Touches, posed: Posed) -> np.ndarray:
    """(frames, 2, 20), to add to the hands' targets."""
    figure, gaps = posed.figure, posed.on_object
    fingers, is_tip = posed.fingers_of(gaps), figure.is_tip[gaps.shapes[:, 1]]
    nearness = np.where(
        is_tip,
        geometry.smoothstep((0.008 - gaps.widths) / 0.005),
        0.6 * geometry.smoothstep((0.004 - gaps.widths) / 0.003),
    )
    shares = nearness * touches.firmness[fingers] * (fingers[2] >= 0)
    across = np.cross(gaps.normals, [0.3, 0.5, 0.81])
    across = np.stack([across, np.cross(gaps.normals, across)], axis=1) / norm(across)[:, None]
    edges = shares[:, None, None] * (_FRICTION * np.concatenate([across, -across], axis=1) - gaps.normals[:, None])
    load, forces = _Load(item, touches.states), np.zeros_like(gaps.places)
    preloads = (_PRELOAD_N + _PRELOAD_N_PER_KG * item.mass) * is_tip * (1 + (fingers[2] == _THUMB))
    for frame in np.unique(gaps.frames[shares > 0.1]):
        rows = (gaps.frames == frame) & (shares > 0.1)
        forces[rows] = load.shared(
            frame, gaps.places[rows], figure.top[gaps.shapes[rows, 0]], edges[rows], preloads[rows]
        )
    forces -= _FINGERTIP_N_PER_M * gaps.widths.clip(-0.005, 0.006)[:, None] * gaps.normals * np.tanh(norm(forces))
    levers = posed.shifts(gaps.frames, figure.model.geom_bodyid[gaps.shapes[:, 1]], gaps.places)
    torques = np.zeros((len(touches.states), MOTORS))
    np.add.at(torques, gaps.frames, (levers * forces[..., None]).sum(1))
    efforts, stiffness = np.array([(link.effort, link.stiffness) for link in robots.SERVOS[6:]]).T
    offsets = blur(torques, 2).reshape(len(torques), 2, -1)[..., 6:].clip(-efforts, efforts) / stiffness
    offsets[:2] = 0.0
    return offsets


class _Load:
    """The force, the torque about the centre of mass, and the torque on the hinge that the motion needs."""

    def __init__(self, item: HingedObject, states: np.ndarray) -> None:
        poses, masses = item.part_poses(states), np.array([[part.mass] for part in item.parts])
        centres = geometry.transform(poses, np.array([part.centre for part in item.parts]))
        weights, rate = (
            masses * (blur(centres, 2, order=2) * RATE_HZ**2 - GRAVITY),
            blur(states[:, 7], 1.5, 1) * RATE_HZ,
        )
        self._centre, self._lever = (masses * centres).sum(1) / item.mass, item.longest_dimension / 3
        self._hinge, self._axis = poses[:, 1, :3], geometry.rotate(poses[:, 1, 3:], item.hinge_axis)
        hinge = (np.cross(centres[:, 1] - self._hinge, weights[:, 1]) * self._axis).sum(-1)
        hinge += item.hinge_damping * rate + item.hinge_friction * np.tanh(rate / _SWINGING_RAD_S)
        still, lifted = np.abs(rate) < _SWINGING_RAD_S, airborne(states)
        self._stops = np.array([1, -1]) * ((np.abs(states[:, 7:] - item.hinge_limits) < _AT_STOP_RAD) & still[:, None])
        hinge[still & item.stays_open(states) & ~self._stops.any(1)] = 0.0
        self._needs = join(weights.sum(1) * lifted, 0 * self._centre, hinge[:, None] / self._lever)
        soon, swinging = ((blur(values, 4) / 0.3).clip(max=1) for values in (lifted[:, 0], ~still))
        self._weights = np.column_stack([1 + 3 * soon] * 6 + [0 * soon + 4])
        self._firmness = np.maximum(soon, 0.4 * swinging).clip(0.15)

    def shared(
        self, frame: int, places: np.ndarray, on_top: np.ndarray, edges: np.ndarray, preloads: np.ndarray
    ) -> np.ndarray:
        """A force at each place, between the `edges` of its friction cone and near its preload."""
        about_hinge = (np.cross((places - self._hinge[frame])[:, None], edges) @ self._axis[frame]) * on_top[:, None]
        torques = join(np.cross((places - self._centre[frame])[:, None], edges), about_hinge[..., None]) / self._lever
        effects = np.vstack([join(edges, torques).reshape(-1, 7), np.outer(self._stops[frame], np.eye(7)[6])])
        count, weights = len(effects) - 2, self._weights[frame]
        wanted = np.concatenate([self._needs[frame] * weights, np.repeat(preloads / 4 * self._firmness[frame], 4)])
        amounts = nnls(np.vstack([(effects * weights).T, np.eye(count, count + 2)]), wanted)[0]
        return (edges * amounts[:count].reshape(-1, 4, 1)).sum(1)
