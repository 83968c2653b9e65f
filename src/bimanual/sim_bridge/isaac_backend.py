"""Many worlds of one scene in Isaac Gym, which runs in `workers/isaac.py` under the user's own Python 3.8."""

import tempfile
from pathlib import Path

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import flatten, join
from bimanual.cell.config import Cell
from bimanual.cell.robots import SIDES
from bimanual.sim_bridge import isaac_scene
from bimanual.sim_bridge.backend import Backend
from bimanual.sim_bridge.device import Device, Rows
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import FRAME_VALUES, PARTS
from bimanual.sim_bridge.variation import GRAVITY, Variation
from bimanual.tasks.objects import HingedObject
from bimanual.worker_link import Worker

_CHUNK = 4
"""Physics steps a call, which sizes the shared memory."""
_TOUCH_M, _FELT_N = 0.06, 1e-3


class IsaacBackend(Backend):
    def __init__(
        self, cell: Cell, item: HingedObject, model: mujoco.MjModel, count: int, python: str, gpu: int
    ) -> None:
        super().__init__(model, count, Device())
        self._item, self._boxes = item, len(isaac_scene.furniture(cell))
        joints, bodies = isaac_scene.hinges(model), model.nbody - 1
        self._angles, self._speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self._hands = [
            np.flatnonzero([model.body(b + 1).name.startswith(f"{side}_hand") for b in range(bodies)]) for side in SIDES
        ]
        layout = [
            ("root", "f4", (count, 13)),
            ("joints", "f4", (count, len(joints), 2)),
            ("targets", "f4", (_CHUNK, count, len(joints))),
            ("wrenches", "f4", (2, count, bodies, 3)),
            ("bodies", "f4", (count, bodies, 13)),
            ("contacts", "f4", (count, bodies, 3)),
            ("drives", isaac_scene.DRIVE, (count, len(joints))),
            ("masses", "f4", (count, bodies)),
            ("friction", "f4", (count, len(SIDES) + 1 + self._boxes)),
            ("scale", "f4", (count,)),
        ]
        with tempfile.TemporaryDirectory() as folder:
            scene = isaac_scene.write_scene(Path(folder), cell, item, model)
            self._worker = Worker("Isaac Gym", python, "isaac.py", layout, gpu=gpu, **scene)
        # Isaac Gym's links show a reset only after its next step, so their poses then come from here.
        self._kinematics = MujocoBackend(model, count)
        self._qpos, self._qvel = np.zeros((count, model.nq)), np.zeros((count, model.nv))
        self._as_left = np.full((count, model.nq + model.nv), np.nan)
        self._lift, self._centres = np.zeros((2, count, bodies, 3))
        self.memory, self.diverged = [self._qpos, self._qvel, self._sensors], np.zeros(count, dtype=bool)
        self.vary(np.arange(count), Variation.nominal(count))

    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        model, shared, fields = self.model, self._worker.shared, self._varied.fields(variation)
        shared["drives"][ids] = isaac_scene.drives(model, fields)
        shared["friction"][ids] = isaac_scene.frictions(model, fields, self._boxes)
        shared["masses"][ids] = fields["body_mass"][:, 1:]
        shared["scale"][ids] = variation.object_scale if self._varied.resizes else 1.0
        # Isaac Gym has one gravity for all worlds. Forces make up the difference, and what the arms hold up.
        felt = (1 - model.body_gravcomp[1:, None]) * fields["opt.gravity"][:, None]
        self._lift[ids] = fields["body_mass"][:, 1:, None] * (felt - GRAVITY)
        self._centres[ids] = fields["body_ipos"][:, 1:]
        self._kinematics.set_fields(ids, fields)
        self._worker.call("vary", ids=ids.tolist())

    def reset(self, rows: Rows, motors: np.ndarray, states: np.ndarray) -> None:
        self._kinematics.reset(rows, motors, states)
        rows.put(self._qpos, self._positions(motors, states))
        rows.put(self._qvel, 0.0)
        rows.put(self._sensors, 0.0)
        rows.put(self._sensors[:, :FRAME_VALUES], flatten(rows.of(self._kinematics.frames), 2))

    def step(self, commands: np.ndarray, push: np.ndarray, alive: np.ndarray | None = None) -> None:
        shared, root = self._worker.shared, slice(self._object, self._object + 7)
        twist = slice(self._object, self._object + 6)
        moved = np.flatnonzero((join(self._qpos, self._qvel) != self._as_left).any(-1) & self._finite())
        shared["root"][moved] = join(self._qpos[moved, root], self._qvel[moved, twist])
        shared["joints"][moved] = np.stack([self._qpos[moved][:, self._angles], self._qvel[moved][:, self._speeds]], -1)
        self._set_wrenches(push, commands.shape[1] * self.model.opt.timestep)
        for first in range(0, commands.shape[1], _CHUNK):
            chunk = commands[:, first : first + _CHUNK].swapaxes(0, 1)
            for targets, motors in zip(shared["targets"], chunk, strict=False):
                targets[:, :-1] = self._positions(motors, self.states)[:, self._angles[:-1]]
            self._worker.call("step", substeps=len(chunk), moved=[] if first else moved.tolist())
        self._qpos[:, root], self._qvel[:, twist] = shared["root"][:, :7], shared["root"][:, 7:]
        self._qpos[:, self._angles], self._qvel[:, self._speeds] = np.moveaxis(shared["joints"], -1, 0)
        self._as_left, self.diverged = join(self._qpos, self._qvel), ~self._finite()
        bodies = shared["bodies"].astype(float)
        centres = geometry.transform(bodies, self._centres)
        self._sensors[:, :FRAME_VALUES] = flatten(isaac_scene.frames(self.model, bodies, centres), 2)
        self._sensors[:, FRAME_VALUES : FRAME_VALUES + 12] = flatten(self._grips(bodies, centres), 3)

    def _finite(self) -> np.ndarray:
        return np.isfinite(join(self._qpos, self._qvel)).all(-1)

    def _set_wrenches(self, push: np.ndarray, duration: float) -> None:
        """The hinge's drive stands in for its friction, so its damping is a torque that lasts for the whole step."""
        forces, torques = self._worker.shared["wrenches"]
        damping = min(self._item.hinge_damping, self.model.body(PARTS[1]).inertia.min() / duration)
        drag = -damping * self.hinge_speeds * geometry.rotate(self.frames[:, 3, 3:7], self._item.hinge_axis)
        forces[:], torques[:, -2], torques[:, -1] = self._lift, push[..., 3:] - drag, drag
        forces[:, -2] += push[..., :3]

    def _grips(self, bodies: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Isaac Gym gives each link's net contact force. It counts against the part that the link is nearest."""
        hands, contacts = np.array(self._hands), self._worker.shared["contacts"]
        gaps = []
        for row, part in zip((-2, -1), self._item.parts, strict=True):
            inside = geometry.transform(geometry.invert(bodies[:, row, None, None, :7]), centres[:, hands])
            gaps.append(np.linalg.norm(inside - np.clip(inside, *part.bounds), axis=-1))
        nearest = (np.argmin(gaps, axis=0)[..., None] == [0, 1]) & (np.min(gaps, axis=0) < _TOUCH_M)[..., None]
        forces = -nearest.swapaxes(-1, -2).astype(float) @ contacts[:, hands]
        return np.where(np.abs(forces) > _FELT_N, forces, 0.0)  # a hand's touches of itself cancel, but for rounding
