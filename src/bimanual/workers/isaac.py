"""Steps a batch of worlds in Isaac Gym for `sim_bridge/isaac_backend.py`. It has not been run on Isaac Gym itself.

In shared memory, joints and bodies are in the trainer's order and quaternions are wxyz. PhysX runs on the GPU, with
Isaac Gym's CPU pipeline: the data has to reach the host anyway, and only that pipeline can change sizes while it runs.
"""

from __future__ import annotations

from isaacgym import gymapi, gymtorch  # isort: skip  # it refuses to load after torch

from typing import Any

import numpy as np
import torch
from protocol import serve

_FROM_XYZW, _TO_XYZW = [0, 1, 2, 6, 3, 4, 5, *range(7, 13)], [0, 1, 2, 4, 5, 6, 3, *range(7, 13)]
_HALF_SPACING_M = 2.0
_ROBOTS, _OBJECT = (0, 1), 2
"""Each world's actors. The furniture follows."""
_FREE_SPEED = 100.0
"""In rad/s. Speeds are limited by the action path, as in the other back ends."""


class Batch:
    def __init__(
        self,
        shared: np.ndarray,
        *,
        folder: str,
        gpu: int,
        timestep: float,
        gravity: list[float],
        furniture: list[dict[str, list[float]]],
        joints: list[str],
        bodies: list[str],
        filters: dict[str, int],
        couples: list[list[int]],
        preload: float,
    ) -> None:
        self._shared, self._count = shared, len(shared["root"])
        self._couples, self._preload = np.array(couples), preload
        self._gym = gym = gymapi.acquire_gym()
        self._sim = sim = _done(gym.create_sim(gpu, -1, gymapi.SIM_PHYSX, _parameters(timestep, gravity)), "start")
        assets = [self._load(folder, name, filters) for name in ("right.urdf", "left.urdf", "object.urdf")]
        self._own_joints = [[joints.index(name) for name in gym.get_asset_dof_names(asset)] for asset in assets]
        names = [gym.get_asset_rigid_body_names(asset) for asset in assets]
        self._own_bodies = [{at: bodies.index(name) for at, name in enumerate(own) if name in bodies} for own in names]
        self._joint_order = np.concatenate(self._own_joints)
        self._body_rows = [[name for own in names for name in own].index(name) for name in bodies]
        self._envs = self._populate(assets, furniture)
        _done(gym.prepare_sim(sim), "prepare the simulation")
        self._roots = self._view(gym.acquire_actor_root_state_tensor(sim))
        self._dofs = self._view(gym.acquire_dof_state_tensor(sim))
        self._bodies = self._view(gym.acquire_rigid_body_state_tensor(sim))
        self._contacts = self._view(gym.acquire_net_contact_force_tensor(sim))
        self._targets = np.zeros(self._dofs.shape[:2], np.float32)
        self._wrenches = np.zeros((2, *self._contacts.shape), np.float32)
        gym.refresh_actor_root_state_tensor(sim)
        gym.refresh_dof_state_tensor(sim)

    def vary(self, ids: list[int]) -> None:
        gym, shared = self._gym, self._shared
        for world in ids:
            env = self._envs[world]
            _done(gym.set_actor_scale(env, _OBJECT, float(shared["scale"][world])), "scale the object")
            for actor in (*_ROBOTS, _OBJECT):
                self._set_drives(world, actor)
                self._set_masses(world, actor)
            for actor, friction in enumerate(shared["friction"][world].tolist()):
                shapes = gym.get_actor_rigid_shape_properties(env, actor)
                for shape in shapes:
                    shape.friction = friction
                _done(gym.set_actor_rigid_shape_properties(env, actor, shapes), "set friction")

    def step(self, substeps: int, moved: list[int]) -> None:
        """The trainer has rewritten the state of the `moved` worlds."""
        gym, sim, shared = self._gym, self._sim, self._shared
        if moved:
            self._place(np.array(moved))
        self._wrenches[:, :, self._body_rows] = shared["wrenches"]
        forces, torques = (_tensor(array.reshape(-1, 3)) for array in self._wrenches)
        for targets in shared["targets"][:substeps]:
            self._targets[:] = self._coupled(targets)[:, self._joint_order]
            _done(gym.set_dof_position_target_tensor(sim, _tensor(self._targets)), "set targets")
            # A force lasts for one step only.
            _done(gym.apply_rigid_body_force_tensors(sim, forces, torques, gymapi.ENV_SPACE), "apply forces")
            gym.simulate(sim)
            gym.fetch_results(sim, True)
            gym.refresh_dof_state_tensor(sim)
            shared["joints"][:, self._joint_order] = self._dofs
        gym.refresh_actor_root_state_tensor(sim)
        gym.refresh_rigid_body_state_tensor(sim)
        gym.refresh_net_contact_force_tensor(sim)
        shared["root"] = self._roots[:, _OBJECT, _FROM_XYZW]
        shared["bodies"] = self._bodies[:, self._body_rows][..., _FROM_XYZW]
        shared["contacts"] = self._contacts[:, self._body_rows]

    def _coupled(self, targets: np.ndarray) -> np.ndarray:
        """A URDF has no tendons, so J1 and J2 have a drive each. They are aimed at `targets`, which are for free air,
        until the motor's load overcomes the spring at J1. From then on they share the motor's angle evenly."""
        targets, pairs, drives = targets.copy(), self._couples, self._shared["drives"]
        (angles, speeds), wanted = np.moveaxis(self._shared["joints"][:, pairs], -1, 0), targets[:, pairs]
        torques = drives["stiffness"][:, pairs] * (wanted - angles) - drives["damping"][:, pairs] * speeds
        loaded = torques.mean(-1, keepdims=True) > self._preload
        targets[:, pairs] = np.where(loaded, wanted.mean(-1, keepdims=True), wanted)
        return targets

    def _place(self, worlds: np.ndarray) -> None:
        """Each setter is called once a step, since a second call would replace the first."""
        gym, sim = self._gym, self._sim
        self._roots[worlds, _OBJECT] = self._shared["root"][worlds][:, _TO_XYZW]
        self._dofs[worlds] = self._shared["joints"][worlds][:, self._joint_order]
        actors = (worlds[:, None] * self._roots.shape[1] + [*_ROBOTS, _OBJECT]).astype(np.int32)
        # Isaac Gym borrows an index tensor until the next step.
        self._indices = objects, jointed = actors[:, _OBJECT].copy(), actors.ravel()
        roots, dofs = _tensor(self._roots.reshape(-1, 13)), _tensor(self._dofs.reshape(-1, 2))
        _done(gym.set_actor_root_state_tensor_indexed(sim, roots, _tensor(objects), len(objects)), "place the object")
        _done(gym.set_dof_state_tensor_indexed(sim, dofs, _tensor(jointed), len(jointed)), "set joints")

    def _set_drives(self, world: int, actor: int) -> None:
        env, wanted = self._envs[world], self._shared["drives"][world, self._own_joints[actor]]
        drives = self._gym.get_actor_dof_properties(env, actor)
        for name in wanted.dtype.names or ():
            drives[name] = wanted[name]
        drives["driveMode"], drives["velocity"], drives["friction"] = int(gymapi.DOF_MODE_POS), _FREE_SPEED, 0.0
        _done(self._gym.set_actor_dof_properties(env, actor, drives), "set drives")

    def _set_masses(self, world: int, actor: int) -> None:
        bodies = self._gym.get_actor_rigid_body_properties(self._envs[world], actor)
        for at, column in self._own_bodies[actor].items():
            body, mass = bodies[at], float(self._shared["masses"][world, column])
            inertia, factor = body.inertia, mass / body.mass
            inertia.x, inertia.y, inertia.z = (_scaled(row, factor) for row in (inertia.x, inertia.y, inertia.z))
            body.mass, body.inertia = mass, inertia
        _done(self._gym.set_actor_rigid_body_properties(self._envs[world], actor, bodies, False), "set masses")

    def _load(self, folder: str, name: str, filters: dict[str, int]) -> gymapi.Asset:
        """Shapes whose filters share a bit do not collide."""
        gym, options = self._gym, gymapi.AssetOptions()
        options.fix_base_link = options.replace_cylinder_with_capsule = name != "object.urdf"
        options.collapse_fixed_joints = options.use_physx_armature = True
        options.angular_damping = options.linear_damping = options.thickness = 0.0
        asset: gymapi.Asset = _done(gym.load_asset(self._sim, folder, name, options), f"load {name}")
        shapes, spans = gym.get_asset_rigid_shape_properties(asset), gym.get_asset_rigid_body_shape_indices(asset)
        for at, body in enumerate(gym.get_asset_rigid_body_names(asset)):
            for shape in shapes[spans[at].start : spans[at].start + spans[at].count]:
                shape.filter = filters.get(body, 0)
        _done(gym.set_asset_rigid_shape_properties(asset, shapes), "set collision filters")
        return asset

    def _populate(self, assets: list[gymapi.Asset], furniture: list[dict[str, list[float]]]) -> list[gymapi.Env]:
        gym, options, envs = self._gym, gymapi.AssetOptions(), []
        options.fix_base_link = True
        actors = [(asset, gymapi.Transform()) for asset in assets]
        for box in furniture:
            (length, width, height), (x, y, z, qw, qx, qy, qz) = box["size"], box["pose"]
            pose = gymapi.Transform(gymapi.Vec3(x, y, z), gymapi.Quat(qx, qy, qz, qw))
            actors.append((gym.create_box(self._sim, length, width, height, options), pose))
        low, high = (gymapi.Vec3(side, side, side) for side in (-_HALF_SPACING_M, _HALF_SPACING_M))
        for world in range(self._count):
            envs.append(gym.create_env(self._sim, low, high, int(self._count**0.5)))
            for index, (asset, pose) in enumerate(actors):
                gym.create_actor(envs[-1], asset, pose, f"actor{index}", world, -1)  # -1 keeps the asset's filters
        return envs

    def _view(self, tensor: gymapi.Tensor) -> np.ndarray:
        array = gymtorch.wrap_tensor(tensor).numpy()
        return array.reshape(self._count, -1, array.shape[-1])


def _parameters(timestep: float, gravity: list[float]) -> gymapi.SimParams:
    parameters = gymapi.SimParams()
    parameters.dt, parameters.substeps, parameters.use_gpu_pipeline = timestep, 2, False
    parameters.up_axis, parameters.gravity = gymapi.UP_AXIS_Z, gymapi.Vec3(*gravity)
    physx = parameters.physx
    physx.use_gpu, physx.solver_type = True, 1  # temporal Gauss-Seidel
    physx.num_position_iterations, physx.num_velocity_iterations = 8, 0
    physx.contact_offset, physx.rest_offset, physx.max_depenetration_velocity = 0.002, 0.0, 1.0
    physx.max_gpu_contact_pairs, physx.default_buffer_size_multiplier = 8 * 1024 * 1024, 5.0
    physx.contact_collection = gymapi.CC_LAST_SUBSTEP
    return parameters


def _scaled(vector: gymapi.Vec3, factor: float) -> gymapi.Vec3:
    return gymapi.Vec3(vector.x * factor, vector.y * factor, vector.z * factor)


def _tensor(array: np.ndarray) -> gymapi.Tensor:
    return gymtorch.unwrap_tensor(torch.from_numpy(array))


def _done(result: Any, what: str) -> Any:
    """Isaac Gym reports a failure by returning None or False."""
    if result is None or result is False:
        raise RuntimeError(f"Isaac Gym could not {what}")
    return result


if __name__ == "__main__":
    serve(Batch)
