"""Table 8's physics: what differs between simulated worlds, and what that makes of the model's fields."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, join
from bimanual.cell.model import joint_columns
from bimanual.cell.robots import ARM_SERVO_LAG_S, COUPLED_JOINTS
from bimanual.sim_bridge.scene import GRIP_FRICTION, PARTS, SUPPORT_FRICTION, servo_joints

GRAVITY = np.array([0.0, 0.0, -9.81])
MAX_ARM_LAG_S = 0.04
"""A UR trails by its driver's look-ahead time and a few cycles. Users of the two drivers measure 34 and 35 ms."""


class Variation(NamedTuple):
    """One row a world. Factors, except for `limits` and `gravity`, which are added."""

    robot_mass: Array
    robot_friction: Array
    limits: Array
    stiffness: Array
    damping: Array
    finger_spring: Array
    """On what holds each coupled finger's J1 straight."""
    object_mass: Array
    object_friction: Array
    object_scale: Array
    object_stretch: Array
    """Along each of its axes. It is not drawn here, since the plan must be made for it."""
    gravity: Array

    @staticmethod
    def draw(rng: np.random.Generator, count: int) -> "Variation":
        def gains(low: float, high: float) -> np.ndarray:
            """Each hand joint has its own. An arm's joints share one, as they share a controller."""
            factors = np.exp(rng.uniform(np.log(low), np.log(high), (count, 2, 30)))
            factors[..., :6] = factors[..., :1]
            return factors

        stiffness, damping = gains(0.75, 1.5), gains(0.3, 3.0)
        # A servo lags by its damping over its stiffness.
        damping[..., :6] = stiffness[..., :6] * rng.uniform(1, MAX_ARM_LAG_S / ARM_SERVO_LAG_S, (count, 2, 1))
        return Variation(
            robot_mass=rng.uniform(0.5, 1.5, count),
            robot_friction=rng.uniform(0.7, 1.3, count),
            limits=rng.normal(0, 0.01, (count, 2, 30, 2)),
            stiffness=stiffness,
            damping=damping,
            finger_spring=2.0 ** rng.uniform(-1, 1, (count, 2, len(COUPLED_JOINTS))),
            object_mass=rng.uniform(0.5, 1.5, count),
            object_friction=rng.uniform(0.5, 1.5, count),
            object_scale=rng.uniform(0.95, 1.05, count),
            object_stretch=np.ones((count, 3)),
            gravity=rng.normal(0, 0.4, (count, 3)),
        )

    @staticmethod
    def nominal(count: int) -> "Variation":
        ones = Variation.draw(np.random.default_rng(0), count).map(np.ones_like)
        return ones._replace(limits=0 * ones.limits, gravity=0 * ones.gravity)

    @staticmethod
    def stack(rows: list["Variation"]) -> "Variation":
        return Variation(*map(np.concatenate, zip(*rows, strict=True)))

    def map(self, function: Callable[[Array], Array]) -> "Variation":
        return Variation(*map(function, self))

    def true_to_size(self) -> "Variation":
        """For trials. The tracker is given the object's shape, so the object has that shape."""
        return self._replace(object_scale=np.ones_like(self.object_scale))

    def summary(self) -> Array:
        """What a critic is told."""
        factors = self.object_mass, self.object_friction * self.robot_friction, self.object_scale
        arm_lag = self.damping[..., 0] / self.stiffness[..., 0]
        return join(*(factor[:, None] for factor in factors), arm_lag, self.gravity)


class VariedModel:
    """Every back end takes its worlds' masses, sizes, gains, limits, friction and gravity from here."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._parts = np.array([model.body(part).id for part in PARTS])
        self._geoms = np.flatnonzero(np.isin(model.geom_bodyid, self._parts))
        self._volumes = np.concatenate([model.body_bvhadr[p] + np.arange(model.body_bvhnum[p]) for p in self._parts])
        self._joints, self._driven = joint_columns(model).ravel(), servo_joints(model)
        self._sprung = joint_columns(model)[:, COUPLED_JOINTS[:, 0]].ravel()
        self.resizes = not (model.geom_type[self._geoms] == mujoco.mjtGeom.mjGEOM_MESH).any()
        """All worlds share one copy of a mesh, so an object that has meshes keeps its size."""

    def fields(self, v: Variation) -> dict[str, np.ndarray]:
        """Whole fields of the model by name, with a leading axis of worlds."""
        v = v if self.resizes else v.true_to_size()
        model, parts, joints, count = self._model, self._parts, self._joints, len(v.gravity)
        robots, servos = np.arange(1, parts[0]), np.arange(model.nu)
        stiffness, damping = (gains.reshape(count, -1) for gains in (v.stiffness, v.damping))
        kp, kv = (gains[:, self._driven] for gains in (stiffness, damping))
        fields: dict[str, np.ndarray] = {"opt.gravity": GRAVITY + v.gravity}

        def field(name: str) -> np.ndarray:
            if name not in fields:
                fields[name] = np.repeat(getattr(model, name)[None], count, axis=0)
            return fields[name]

        sizes = dict.fromkeys(("geom_size", "geom_pos", "geom_rbound", "geom_aabb"), self._geoms)
        sizes["bvh_aabb"] = self._volumes
        rows: Any
        for name, rows, factor in (
            ("body_mass", robots, v.robot_mass),
            ("body_inertia", robots, v.robot_mass),
            ("body_mass", parts, v.object_mass),
            ("body_inertia", parts, v.object_mass * v.object_scale**2),
            ("body_pos", parts, v.object_scale),
            ("body_ipos", parts, v.object_scale),
            *((name, rows, v.object_scale) for name, rows in sizes.items() if self.resizes),
            ("dof_damping", joints, damping),
            ("jnt_stiffness", self._sprung, v.finger_spring.reshape(count, -1)),
            ("actuator_gainprm", servos, kp),
        ):
            field(name)[:, rows] *= factor.reshape(factor.shape + (1,) * (field(name).ndim - factor.ndim))
        if self.resizes:
            self._stretch(fields, v.object_stretch)
        field("actuator_biasprm")[..., 1:3] *= np.stack([kp, kv], -1)
        field("jnt_range")[:, joints] += v.limits.reshape(count, -1, 2)
        friction = field("geom_friction")[..., 0]
        friction[:, self._geoms] = (GRIP_FRICTION * v.object_friction * v.robot_friction)[:, None]
        friction[:, model.geom_bodyid == 0] = (SUPPORT_FRICTION * v.object_friction)[:, None]
        return fields

    def _stretch(self, fields: dict[str, np.ndarray], stretch: np.ndarray) -> None:
        """Exact for boxes that lie along the object's axes. Round shapes stay round, and bounds only grow."""
        model, parts, geoms = self._model, self._parts, self._geoms

        def along(wxyz: np.ndarray) -> np.ndarray:
            return np.einsum("wi,nij->wnj", stretch, geometry.to_matrix(wxyz) ** 2)

        turns = model.body_quat[model.geom_bodyid[geoms]]
        sides, kinds = along(geometry.multiply(turns, model.geom_quat[geoms])), model.geom_type[geoms, None]
        cylinder = np.stack([sides[..., :2].mean(-1), sides[..., 2], sides[..., 2]], axis=-1)
        rounded = np.where(kinds == mujoco.mjtGeom.mjGEOM_CYLINDER, cylinder, sides.mean(-1, keepdims=True))
        fields["geom_size"][:, geoms] *= np.where(kinds == mujoco.mjtGeom.mjGEOM_BOX, sides, rounded)
        fields["geom_pos"][:, geoms] *= along(turns)
        fields["body_pos"][:, parts] *= stretch[:, None]
        fields["body_ipos"][:, parts] *= along(model.body_quat[parts])
        fields["geom_rbound"][:, geoms] *= stretch.max(1)[:, None]
        fields["geom_aabb"][:, geoms] *= stretch.max(1)[:, None, None]
        reach = np.linalg.norm(np.abs(model.bvh_aabb[self._volumes]).reshape(-1, 2, 3).sum(1), axis=1)
        fields["bvh_aabb"][:, self._volumes, 3:] += 1.1 * np.outer(np.abs(stretch - 1).max(1), reach)[..., None]
