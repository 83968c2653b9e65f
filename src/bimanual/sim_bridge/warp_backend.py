"""Many worlds of one scene in MuJoCo Warp. Its arrays are shared with torch, so nothing leaves the device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp

from bimanual.files import FailureError
from bimanual.sim_bridge.backend import Backend
from bimanual.sim_bridge.device import Rows
from bimanual.sim_bridge.scene import PARTS, is_pose_sensor
from bimanual.sim_bridge.torch_device import TorchDevice
from bimanual.sim_bridge.variation import Variation

_ROWS_A_CONTACT = 4
"""A contact takes three constraint rows. The fourth leaves room for joint limits and the fingers' couplings."""
_DERIVED = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "actuator_acc0", "dof_length"),
    *("geom_aabb", "geom_rbound"),
)
"""What `set_const` writes for each world."""
_CPU_ONLY = "bvh_aabb"
"""Warp has no mid phase."""
_FLAGS = mjw.OverflowType
_OUT_OF_ROOM = _FLAGS.ALL & ~(_FLAGS.ITERATIONS | _FLAGS.LS_ITERATIONS | _FLAGS.BADQACC | _FLAGS.EPA_HORIZON)
"""What more `contacts` mend. The horizon's size is fixed, and its overflow costs one pair of shapes one step."""


class WarpBackend(Backend):
    device: TorchDevice

    def __init__(self, model: mujoco.MjModel, count: int, device: TorchDevice, contacts: int) -> None:
        """There is room for `contacts` a world."""
        super().__init__(model, count, device)
        wp.config.log_level = wp.LOG_WARNING
        wp.init()
        self._warp, self._contacts = wp.device_from_torch(device.torch), contacts
        self._stream = wp.stream_from_torch(device.torch) if self._warp.is_cuda else None
        fields = [name for name in self._varied.fields(Variation.nominal(1)) if name not in (_CPU_ONLY, "opt.gravity")]
        with wp.ScopedDevice(self._warp):
            self._m = mjw.put_model(model, batch_sizes=dict.fromkeys([*fields, *_DERIVED], count))
            self._m.opt.gravity = wp.array(np.tile(model.opt.gravity, (count, 1)), dtype=wp.vec3)
            self._m.opt.warn_overflow, self._m.opt.contact_sensor_maxmatch = False, max(1, 2 * contacts // 3)
            self._d = d = mjw.make_data(model, count, nconmax=contacts, njmax=_ROWS_A_CONTACT * contacts)
            self._step, self._sense_poses = self._graph(mjw.step), self._graph(_sense_poses)
            mjw.reset_data(self._m, d)
            wp.synchronize_device()
        self._qpos, self._qvel, self._warmstart, self._ctrl, self._sensed, self._flags, applied = map(
            wp.to_torch, (d.qpos, d.qvel, d.qacc_warmstart, d.ctrl, d.sensordata, d.overflow, d.xfrc_applied)
        )
        self._push, self._is_pose = applied[:, model.body(PARTS[0]).id], device.array(is_pose_sensor(model))
        self._overflows = torch.zeros_like(self._flags)
        self.memory, self.diverged = [self._qpos, self._qvel, self._warmstart, self._sensors], self._flags != 0

    def vary(self, ids: np.ndarray, variation: Variation) -> None:
        rows = self.device.array(ids)
        for name, values in self._varied.fields(variation).items():
            if name != _CPU_ONLY:
                field = wp.to_torch(reduce(getattr, name.split("."), self._m))
                field[rows] = self.device.array(values).reshape(len(ids), *field.shape[1:])
        with self._after_torch():
            mjw.set_const(self._m, self._d)

    def reset(self, rows: Rows, motors: torch.Tensor, states: torch.Tensor) -> None:
        rows.put(self._qpos, self._positions(motors, states))
        rows.put(self._qvel, 0.0)
        rows.put(self._warmstart, 0.0)
        self.device.launch(self._sense_poses)
        rows.put(self._sensors, torch.where(self._is_pose, self._sensed, torch.zeros_like(self._sensed)))

    def step(self, commands: torch.Tensor, push: torch.Tensor, alive: torch.Tensor | None = None) -> None:
        before = [array.clone() for array in self.memory]
        self._push.copy_(push)
        self._flags.zero_()
        for command in commands.flatten(2).unbind(1):
            self._ctrl.copy_(command)
            self.device.launch(self._step)
        self._sensors.copy_(self._sensed)
        self._overflows |= self._flags & int(_OUT_OF_ROOM)
        self.diverged.copy_(self._flags & int(_FLAGS.BADQACC) != 0)
        # Warp cannot skip a world, and one that ran wild would use up the contacts that all worlds share.
        held = self.device.rows(self.diverged if alive is None else self.diverged | ~alive)
        for array, old in zip(self.memory, before, strict=True):
            held.put(array, old)

    def check(self) -> None:
        if flags := int(np.bitwise_or.reduce(self.device.numpy(self._overflows))):
            raise FailureError(
                f"MuJoCo Warp ran out of room for contacts or constraints ({_FLAGS(flags).name}), so its physics was "
                f"wrong. Run the same command with --contacts {2 * self._contacts}."
            )

    def _graph(self, kernels: Callable[[Any, Any], None]) -> Callable[[], None]:
        run: Callable[[], None] = partial(kernels, self._m, self._d)
        if self._warp.is_cuda:
            run()  # loads the kernels, which cannot be done during a capture
            with wp.ScopedCapture() as capture:
                run()
            run = partial(wp.capture_launch, capture.graph)

        def launch() -> None:
            with self._after_torch():
                run()

        return launch

    def _after_torch(self) -> AbstractContextManager[Any]:
        """On a GPU, Warp's work joins torch's queue."""
        return wp.ScopedStream(self._stream, sync_enter=False) if self._stream else wp.ScopedDevice(self._warp)


def _sense_poses(model: Any, data: Any) -> None:
    mjw.fwd_kinematics(model, data)
    mjw.sensor_pos(model, data)
