"""An object's shapes in MuJoCo, for the simulator and for the task check."""

import mujoco
import numpy as np

from bimanual.tasks.objects import HingedObject, Shape
from bimanual.tasks.solids import Mesh


def add_parts(spec: mujoco.MjSpec, item: HingedObject) -> list[mujoco.MjsGeom]:
    """As two bodies that are put in place by hand, for finding distances."""
    bodies = [spec.worldbody.add_body(mocap=True) for _ in item.parts]
    return [
        add_shape(spec, bodies[number], f"part_{number}.{index}", shape)
        for number, part in enumerate(item.parts)
        for index, shape in enumerate(part.shapes)
    ]


def add_shape(spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, shape: Shape) -> mujoco.MjsGeom:
    if shape.hull:
        geom = add_mesh(spec, body, name, shape.hull)
    else:
        geom = body.add_geom(name=name, type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"))
        geom.size = shape.half_size[[0, 2, 1]] if shape.kind == "cylinder" else shape.half_size
    geom.pos, geom.quat = shape.pose[:3], shape.pose[3:]
    return geom


def add_mesh(spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, mesh: Mesh) -> mujoco.MjsGeom:
    """Rays meet its faces. It collides and weighs as its convex hull."""
    asset = spec.add_mesh(name=name, uservert=np.ravel(mesh.vertices), userface=np.ravel(mesh.faces))
    asset.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
    return body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name)
