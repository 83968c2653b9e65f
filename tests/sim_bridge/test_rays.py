import mujoco
import numpy as np
import pytest
import trimesh

from bimanual import geometry
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.sim_bridge.rays import RayCaster

SHAPES = (
    'type="box" size=".1 .05 .2"',
    'type="capsule" size=".04 .15"',
    'type="cylinder" size=".08 .1"',
    'type="sphere" size=".07"',
    'type="mesh" mesh="ring"',
)


@pytest.mark.parametrize("seed", range(3))
def test_depths_and_slants_are_those_of_mujocos_own_rays(seed):
    rng = np.random.default_rng(seed)

    def numbers(spread, count):
        return " ".join(map(str, rng.normal(0, spread, count)))

    geoms = "".join(f'<geom {shape} pos="{numbers(0.3, 3)}" quat="{numbers(1, 4)}"/>' for shape in SHAPES * 4)
    ring = trimesh.creation.torus(0.12, 0.03, 10, 6)  # rays must pass through its hole
    vertices, faces = (" ".join(map(str, each.ravel())) for each in (ring.vertices, ring.faces))
    floor = '<geom type="box" size="3 3 .1" pos="0 0 -.8"/>'  # partly behind the camera
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><mesh name="ring" vertex="{vertices}" face="{faces}"/></asset>'
        f"<worldbody>{geoms}{floor}</worldbody></mujoco>"
    )
    data, pose, window = mujoco.MjData(model), geometry.pose_of((0, -1.4, 0.5), (-1.9, 0, 0)), np.s_[20:260, 30:300]
    mujoco.mj_kinematics(model, data)
    depth, cosine = RayCaster(model, np.arange(model.ngeom), pose, FEMTO_BOLT).cast(data, *window)
    rays = FEMTO_BOLT.rays()[window].reshape(-1, 3) @ geometry.to_matrix(pose[3:]).T
    hits, ranges, normals = np.empty(len(rays), np.int32), np.empty(len(rays)), np.empty(rays.size)
    mujoco.mj_multiRay(model, data, pose[:3], rays.ravel(), None, True, -1, hits, ranges, normals, len(rays), 100)
    slants = np.abs((normals.reshape(-1, 3) * rays).sum(1)) / np.linalg.norm(rays, axis=1) * (hits >= 0)
    assert len(set(model.geom_type[hits[hits >= 0]])) == len(SHAPES) and (hits < 0).any()
    assert (np.abs(depth.ravel() - ranges.clip(0)) > 1e-5).sum() <= 3  # at an edge, rounding decides
    assert (np.abs(cosine.ravel() - slants) > 1e-3).sum() <= 3
