"""The calls. Parameter blocks take only the attributes that the real ones have, and start at the real defaults."""

import copy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from isaacgym import physics

SIM_PHYSX, SIM_FLEX, UP_AXIS_Y, UP_AXIS_Z = range(4)
DOF_MODE_POS, CC_LAST_SUBSTEP, ENV_SPACE = 1, 1, 0


def _block(**defaults):
    def start(self, *values):
        for name, value in {**copy.deepcopy(defaults), **dict(zip(defaults, values))}.items():
            setattr(self, name, value)

    return type("Block", (), {"__slots__": tuple(defaults), "__init__": start})


Vec3, Quat = _block(x=0.0, y=0.0, z=0.0), _block(x=0.0, y=0.0, z=0.0, w=1.0)
Transform, Mat33, Tensor = _block(p=Vec3(), r=Quat()), _block(x=Vec3(), y=Vec3(), z=Vec3()), _block(array=None)
RigidBodyProperties, RigidShapeProperties = _block(mass=0.0, inertia=Mat33()), _block(friction=1.0, filter=0)
PhysXParams = _block(
    use_gpu=False,
    solver_type=1,
    num_position_iterations=4,
    num_velocity_iterations=1,
    contact_offset=0.02,
    rest_offset=0.001,
    max_depenetration_velocity=100.0,
    max_gpu_contact_pairs=1024 * 1024,
    default_buffer_size_multiplier=2.0,
    contact_collection=2,
)
SimParams = _block(
    dt=1 / 60, substeps=2, up_axis=UP_AXIS_Y, gravity=Vec3(0, -9.8, 0), use_gpu_pipeline=False, physx=PhysXParams()
)
AssetOptions = _block(
    fix_base_link=False,
    collapse_fixed_joints=False,
    replace_cylinder_with_capsule=False,
    use_physx_armature=True,
    angular_damping=0.5,
    linear_damping=0.0,
    thickness=0.02,
)


def _checked(tensor, kind, size):
    assert tensor.array.dtype == kind and tensor.array.size == size, (tensor.array.dtype, tensor.array.shape, size)
    return tensor.array


class Gym:
    def create_sim(self, compute_device, graphics_device, kind, params):
        assert kind == SIM_PHYSX and params.up_axis == UP_AXIS_Z and not params.use_gpu_pipeline
        return SimpleNamespace(params=params, envs=[], ready=False, fetched=True, called=set(), tensors={})

    def load_asset(self, sim, folder, name, options):
        assert options.collapse_fixed_joints and not options.angular_damping, "which the fake does not model"
        asset = physics.Asset((Path(folder) / name).read_text(), options)
        asset.shapes = [RigidShapeProperties() for link in asset.links for _ in link.shapes]
        return asset

    def create_box(self, sim, width, height, depth, options):
        shape = f'<collision><geometry><box size="{width} {height} {depth}"/></geometry></collision>'
        asset = physics.Asset(f'<robot name="box"><link name="box">{shape}</link></robot>', options)
        asset.shapes = [RigidShapeProperties()]
        return asset

    def get_asset_dof_names(self, asset):
        return [link.joint for link in asset.links[1:]]

    def get_asset_rigid_body_names(self, asset):
        return [link.name for link in asset.links]

    def get_asset_rigid_body_shape_indices(self, asset):
        counts = [len(link.shapes) for link in asset.links]
        return [SimpleNamespace(start=sum(counts[:at]), count=count) for at, count in enumerate(counts)]

    def get_asset_rigid_shape_properties(self, asset):
        return copy.deepcopy(asset.shapes)

    def set_asset_rigid_shape_properties(self, asset, shapes):
        assert all(0 <= shape.filter < 2**31 for shape in shapes)
        asset.shapes = copy.deepcopy(shapes)
        return True

    def create_env(self, sim, lower, upper, per_row):
        assert not sim.ready and per_row > 0
        sim.envs.append(physics.World(sim.params))
        return sim.envs[-1]

    def create_actor(self, env, asset, pose, name, group, mask):
        assert group >= 0, "it would collide with every world"
        shapes = copy.deepcopy(asset.shapes)
        for shape in shapes:
            shape.filter = shape.filter if mask == -1 else mask
        return env.add(asset, pose, shapes)

    def get_actor_dof_properties(self, env, actor):
        return env.actors[actor].drives.copy()

    def set_actor_dof_properties(self, env, actor, drives):
        return env.change(actor, drives=drives.copy())

    def get_actor_rigid_shape_properties(self, env, actor):
        return copy.deepcopy(env.actors[actor].shapes)

    def set_actor_rigid_shape_properties(self, env, actor, shapes):
        frictions = np.array([shape.friction for shape in shapes])
        assert frictions.min() >= 0
        assert np.allclose(frictions, frictions.round(4), rtol=0, atol=1e-6), "PhysX would run out of materials"
        return env.change(actor, shapes=copy.deepcopy(shapes))

    def get_actor_rigid_body_properties(self, env, actor):
        rows = zip(env.actors[actor].masses, env.actors[actor].inertias)
        return [RigidBodyProperties(mass, Mat33(*(Vec3(*row) for row in inertia))) for mass, inertia in rows]

    def set_actor_rigid_body_properties(self, env, actor, bodies, recompute):
        inertias = [[[row.x, row.y, row.z] for row in (b.inertia.x, b.inertia.y, b.inertia.z)] for b in bodies]
        return env.change(actor, masses=np.array([body.mass for body in bodies]), inertias=np.array(inertias))

    def set_actor_scale(self, env, actor, scale):
        old = env.actors[actor]
        ratio = scale / old.scale
        return env.change(actor, scale=scale, masses=old.masses * ratio**3, inertias=old.inertias * ratio**5)

    def prepare_sim(self, sim):
        sim.ready = True
        return True

    def simulate(self, sim):
        assert sim.ready
        for env in sim.envs:
            env.step()
        sim.fetched, sim.called = False, set()

    def fetch_results(self, sim, wait):
        sim.fetched = wait

    def set_dof_position_target_tensor(self, sim, tensor):
        targets = _checked(tensor, np.float32, len(sim.tensors["dof_state"]))
        for env, row in zip(sim.envs, targets.reshape(len(sim.envs), -1)):
            env.targets[:] = row
        return self._once(sim, "targets")

    def apply_rigid_body_force_tensors(self, sim, forces, torques, space):
        size = len(sim.tensors["rigid_body_state"]) * 3
        parts = [_checked(tensor, np.float32, size).reshape(len(sim.envs), -1, 3) for tensor in (forces, torques)]
        for env, wrenches in zip(sim.envs, np.concatenate(parts, -1)):
            env.wrenches = wrenches
        return self._once(sim, "forces")

    def set_actor_root_state_tensor_indexed(self, sim, tensor, indices, count):
        return self._set(sim, "actor_root_state", tensor, indices, count)

    def set_dof_state_tensor_indexed(self, sim, tensor, indices, count):
        return self._set(sim, "dof_state", tensor, indices, count)

    def _set(self, sim, name, tensor, indices, count):
        whole = sim.tensors[name]
        values = _checked(tensor, np.float32, whole.size).reshape(len(sim.envs), -1, whole.shape[1])
        for index in _checked(indices, np.int32, count):
            world, actor = divmod(index, len(sim.envs[0].actors))
            getattr(sim.envs[world], f"set_{name}")(actor, values[world])
        return self._once(sim, name)

    def _once(self, sim, name):
        assert name not in sim.called, f"{name} was set twice in a step"
        sim.called.add(name)
        return True

    def __getattr__(self, call):
        """acquire_..._tensor and refresh_..._tensor."""
        verb, name = call[:7], call[8:-7]

        def read(sim):
            assert sim.ready and sim.fetched and not sim.called, "refresh after fetch_results and before any setter"
            values = np.concatenate([getattr(env, name)() for env in sim.envs]).astype(np.float32)
            if verb == "acquire":
                sim.tensors[name] = np.zeros_like(values)
                return Tensor(sim.tensors[name])
            sim.tensors[name][:] = values
            return True

        return {"acquire": read, "refresh": read}[verb]


acquire_gym = Gym
