import subprocess
import sys
from xml.etree.ElementTree import parse

import mujoco
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from bimanual import geometry
from bimanual.files import InputError
from bimanual.policies.bundle import NETWORK, load_bundle, save_bundle
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.isaac_scene import write_scene
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import HIDDEN_GROUP, build_scene
from bimanual.sim_bridge.variation import Variation, VariedModel
from bimanual.tasks import decomposition, meshes
from bimanual.tasks.object_file import load_object
from bimanual.tasks.task import load_task

URDF = """<robot name="tin">
  <link name="base"><inertial><mass value="0.3"/></inertial>
    <collision><geometry><mesh filename="base.stl"/></geometry></collision></link>
  <link name="lid"><inertial><mass value="0.1"/></inertial>
    <collision><origin xyz="-0.1 0 0.01"/><geometry><box size="0.2 0.1 0.02"/></geometry></collision></link>
  <joint name="hinge" type="revolute"><parent link="base"/><child link="lid"/>
    <origin xyz="0.1 0 0.03"/><axis xyz="0 1 0"/><limit lower="0" upper="2"/></joint>
</robot>"""
BRICK = trimesh.creation.box([0.2, 0.1, 0.06])
BOUNDS = [[-0.1, -0.05, 0], [0.1, 0.05, 0.06]]


def written(folder, mesh=BRICK, name="base.stl", old="", new=""):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    mesh.export(folder / name)
    (folder / "urdf").mkdir(exist_ok=True)
    (folder / "urdf/tin.urdf").write_text(URDF.replace(old, new).replace('"base.stl"', f'"../{name}"'))
    return folder / "urdf/tin.urdf"


def channel():
    """A U, 20 x 10 x 6 cm with 2 cm walls."""
    outline = np.array([[-5, 0], [5, 0], [5, 6], [3, 6], [3, 2], [-3, 2], [-3, 6], [-5, 6]]) / 100
    faces = [[0, 1, 4], [0, 4, 5], [1, 2, 3], [1, 3, 4], [0, 5, 6], [0, 6, 7]]
    mesh = trimesh.creation.extrude_triangulation(outline, np.array(faces), 0.2)
    return trimesh.Trimesh(mesh.vertices[:, [2, 0, 1]] - [0.1, 0, 0.03], mesh.faces)


@pytest.fixture
def no_coacd(monkeypatch):
    monkeypatch.setitem(sys.modules, "coacd", None)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        *((f"base.{kind}", "", "") for kind in ("obj", "STL", "ply", "glb", "dae")),
        ("meshes/base.stl", "base.stl", "package://tin_description/meshes/base.stl"),
        ("a b.stl", "base.stl", "file://FOLDER/a%20b.stl"),
        ("base.stl", "base.stl", "FOLDER/base.stl"),
        ("urdf/meshes/base.stl", "base.stl", r"C:\Users\kim\meshes\base.stl"),
        ("base.stl", "collision", "visual"),
        ("base.stl", '"base.stl"', '"base.stl" scale="-1 1 1"'),
    ],
)
def test_a_convex_mesh_is_one_hull_however_it_is_stored_and_named(tmp_path, no_coacd, name, old, new):
    item = load_object(written(tmp_path, BRICK, name, old, new.replace("FOLDER", str(tmp_path))))
    (hull,) = item.bottom.shapes
    assert_allclose(item.bottom.bounds, BOUNDS, atol=1e-6)
    assert_allclose([hull.volume, item.bottom.mesh().volume], BRICK.volume, rtol=1e-4)
    assert_allclose(item.hinge_pose[:3], [0.1, 0, 0.06], atol=1e-6)


def test_a_mesh_in_millimetres_needs_its_scale(tmp_path):
    large = BRICK.copy().apply_scale(1000)
    with pytest.raises(InputError, match=r"base.stl is 200.0 m long.*millimetres.*scale"):
        load_object(written(tmp_path, large))
    scaled = '"base.stl"', '"base.stl" scale="0.001 0.001 0.001"'
    assert_allclose(load_object(written(tmp_path, large, "base.stl", *scaled)).bottom.bounds, BOUNDS, atol=1e-6)
    with pytest.raises(InputError, match=r"only 0.2 mm long"):
        load_object(written(tmp_path, BRICK, "base.stl", *scaled))


def test_an_obj_whose_relative_indices_would_be_misread_is_refused(tmp_path):
    (tmp_path / "a.obj").write_text("".join(f"v 0 0 {z}\nv 1 0 {z}\nv 0 1 {z}\nf -3 -2 -1\n" for z in (0, 1)))
    with pytest.raises(InputError, match="relative"):
        meshes.read_mesh(tmp_path / "a.obj")


def test_a_scenes_parts_are_placed_and_a_mirrored_one_still_faces_outwards(tmp_path):
    scene = trimesh.Scene(BRICK)
    scene.add_geometry(BRICK.copy(), transform=np.diag([-1.0, 1, 1, 1]) + np.eye(4, k=3))
    scene.export(tmp_path / "a.glb")
    mesh = meshes.read_mesh(tmp_path / "a.glb")
    assert_allclose([mesh.volume, mesh.vertices[:, 0].max()], [2 * BRICK.volume, 1.1], rtol=1e-5)


def test_fixed_links_join_their_part(tmp_path, no_coacd):
    extra = """<link name="foot"><inertial><mass value="0.2"/></inertial>
      <visual><geometry><mesh filename="base.stl" scale="0.5"/></geometry></visual></link>
      <joint name="weld" type="fixed"><parent link="foot"/><child link="base"/><origin xyz="0 0 0.05"/></joint>"""
    item = load_object(written(tmp_path, old="</robot>", new=f"{extra}</robot>"))
    assert (item.bottom.mass, len(item.bottom.shapes)) == (0.5, 2)
    assert_allclose(item.hinge_pose[:3], [0.1, 0, 0.095], atol=1e-6)
    for name, content in item.files.items():
        (tmp_path / name).write_bytes(content)
    assert_array_equal(load_object(tmp_path / "object.urdf").bottom.mesh().vertices, item.bottom.mesh().vertices)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("base.stl", "gone.obj", "'gone.obj' is missing"),
        ("base.stl", "tin.urdf", "cannot be read as a mesh"),
        ('"base.stl"', '"base.stl" scale="1 1 0"', "flat"),
        ("revolute", "continuous", "continuous.*<limit>"),
        ("revolute", "fixed", "joints: fixed.*one revolute joint"),
        ("</robot>", '<link name="knob"/><joint type="revolute"/></robot>', "joints: revolute, revolute"),
        ('child link="lid"', 'child link="top"', "the links are"),
    ],
)
def test_a_bad_mesh_object_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_object(written(tmp_path, old=old, new=new))


def test_a_fine_mesh_gets_a_light_surface_and_a_small_hull_up_to_the_limit(tmp_path, monkeypatch):
    path = written(tmp_path, trimesh.creation.icosphere(4, 0.05))
    ball = load_object(path).bottom
    assert len(ball.mesh().faces) <= decomposition.SURFACE_FACES
    assert len(ball.shapes[0].hull.vertices) <= decomposition.HULL_VERTICES
    assert_allclose(np.ptp(ball.mesh().vertices, axis=0), 0.1, atol=1e-3)
    monkeypatch.setattr(meshes, "MAX_FACES", 5000)
    with pytest.raises(InputError, match="5,120 faces, over the limit of 5,000"):
        load_object(path)


def test_a_concave_mesh_is_cut_once_and_keeps_its_hollow(tmp_path, cache, monkeypatch):
    path = written(tmp_path, channel())
    item = load_object(path)
    assert 3 <= len(item.bottom.shapes) <= decomposition.MAX_HULLS
    assert sum(shape.volume for shape in item.bottom.shapes) == pytest.approx(channel().volume, rel=0.15)
    assert_allclose(item.bottom.bounds, BOUNDS, atol=1e-3)
    monkeypatch.setitem(sys.modules, "coacd", None)
    assert load_object(path).files == item.files
    next(cache.rglob("*.npz")).write_bytes(b"PK")
    with pytest.raises(ModuleNotFoundError, match="coacd"):
        load_object(path)


def test_a_mesh_object_rests_in_the_scene_and_is_never_rescaled(tmp_path, cell):
    item = load_object(written(tmp_path))
    model = build_scene(cell, item, 1 / 180)
    assert model.body("bottom").mass == pytest.approx(0.3)
    larger = Variation.nominal(1)._replace(object_scale=np.array([1.05]))
    physics, motors = MujocoBackend(model, 1), np.pad(cell.home, ((0, 0), (0, 20)))[None]
    physics.vary(np.arange(1), larger)
    physics.reset(physics.device.rows(np.ones(1, dtype=bool)), motors, item.rest[None])
    physics.step(motors[:, None].repeat(90, axis=1), np.zeros((1, 6)))
    assert_allclose(physics.states[0], item.rest, atol=1e-3)
    fields, nominal = (VariedModel(model).fields(variation) for variation in (larger, Variation.nominal(1)))
    for name in fields:
        assert_array_equal(fields[name], nominal[name])
    write_scene(tmp_path, cell, item, model)
    hull = trimesh.load_mesh(tmp_path / parse(tmp_path / "object.urdf").find(".//mesh").get("filename"))
    assert hull.volume == pytest.approx(BRICK.volume, rel=1e-4)


def test_cameras_see_the_true_surface_and_not_the_hull(tmp_path, cell):
    item = load_object(written(tmp_path, trimesh.creation.icosphere(3, 0.05)))
    model, rng = build_scene(cell, item, 1.0), np.random.default_rng(0)
    data, visible = mujoco.MjData(model), (np.arange(mujoco.mjNGROUP) != HIDDEN_GROUP).astype(np.uint8)
    mujoco.mj_kinematics(model, data)
    for outward in geometry.rotate(geometry.from_rpy(rng.uniform(0, 6, (10, 1)) * [0, 0, 1]), np.eye(3)[0]):
        distance = mujoco.mj_ray(model, data, [0, 0, 0.05] + 0.06 * outward, -outward, visible, True, -1, None)
        assert distance == pytest.approx(0.01, abs=3e-4)


def test_a_bundle_holds_its_meshes_and_its_trajectory_and_loads_without_mesh_tools(tmp_path, bundle):
    source, folder = tmp_path / "source", tmp_path / "bundle"
    written(source)
    (source / "up.csv").write_text("t,z,yaw\n0,0,0\n1,0.1,0.3\n2,0.1,0\n")
    (source / "up.yaml").write_text("object: urdf/tin.urdf\ntrajectory: up.csv\n")
    task = load_task(source / "up.yaml")
    folder.mkdir()
    plan = Plan(30.0, task.goal(30), bundle.plan.wrists[:61], bundle.plan.hands[:61])
    save_bundle(
        folder, bundle.manifest.model_copy(update={"timing": ()}), [task], plan, {NETWORK: bundle.files[NETWORK]}
    )
    source.rename(tmp_path / "elsewhere")
    saved = load_bundle(folder)
    assert sorted(saved.files) == sorted(path.name for path in folder.iterdir())
    assert_array_equal(saved.task.item.bottom.mesh().vertices, task.item.bottom.mesh().vertices)
    assert_allclose(saved.task.states, task.states, atol=1e-8)
    code = f"import sys, bimanual.policies.bundle as b; b.load_bundle('{folder}')"
    subprocess.run([sys.executable, "-c", code + "; assert not {'trimesh', 'coacd'} & set(sys.modules)"], check=True)
    other = load_object(written(tmp_path, trimesh.creation.box([0.2, 0.1, 0.05])))
    (folder / "bottom.npz").write_bytes(other.files["bottom.npz"])
    with pytest.raises(InputError, match=r"bottom\.npz is not as it was saved"):
        load_bundle(folder)
    assert load_task(folder / "task.yaml").digest != saved.task.digest
    (folder / "bottom.npz").write_bytes(other.files["bottom.npz"][:300])
    with pytest.raises(InputError, match=r"bottom\.npz"):
        load_bundle(folder)
