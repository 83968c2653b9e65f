import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.files import InputError
from bimanual.tasks import metric
from bimanual.tasks.object_file import load_object
from bimanual.tasks.stages import Stage, stages
from bimanual.tasks.task import BUILTIN, load_task
from tests.rig import ROOT

EXAMPLE = (ROOT / "examples/lift_and_open.yaml").read_text()


def task_from(tmp_path, text, encoding="utf-8"):
    (tmp_path / "task.yaml").write_bytes(text.encode(encoding))
    return load_task(tmp_path / "task.yaml")


def test_keyposes_keep_their_last_values_and_are_interpolated(tmp_path):
    task = task_from(tmp_path, EXAMPLE)
    halfway, end = task.goal_at(np.array([2.0, 8.0]))
    assert_allclose(halfway, [*geometry.pose_of([0, 0, 0.075], np.radians([0, 0, 5])), 0], atol=1e-12)
    assert_allclose(end, [*geometry.pose_of([0, 0, 0], np.radians([0, 0, 10])), np.pi / 3], atol=1e-12)
    assert stages(task) == [Stage(1, 5, carries=True, swings=False), Stage(6, 8, carries=False, swings=True)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hinge_deg", "hinge", r"keyposes\[4\].*Did you mean 'hinge_deg'"),
        ("0.15]", "150]", r"keyposes\[1\].position.*metres"),
        ("0.15]", "1.5]", r"keyposes\[1\].position.*metres"),
        ("0.15]", "0,15]", r"keyposes\[1\].position.*decimal comma"),
        ("t: 5.0", "t: 5,5", r"keyposes\[2\].*decimal comma"),
        ("t: 5.0", "t:5.0", "space after the colon"),
        ("0.15]", "-0.1]", "below the surface"),
        ("0.15]", "nan]", "finite"),
        ("0, 0.15]", "0.15]", r"keyposes\[1\].position"),
        ("t: 5.0", "t: 3.0", "time order"),
        ("t: 8.0", "t: 8000", r"keyposes\[4\].t"),
        ("hinge_deg: 60", "hinge_deg: 160", "from 0 to 115 degrees"),
        ("[0, 0, 10]", "[0, 0, 180]", "half a turn"),
        ("[0, 0, 10]", "[0, 0, 350]", "half a turn"),
        ("object: box", "object: bx", "Did you mean 'box'"),
        ("object: box", "", "object is missing"),
        ("{t: 1.0}", "{t: 1.0", "not valid YAML.*line"),
    ],
)
def test_a_bad_task_names_the_field_and_the_remedy(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        task_from(tmp_path, EXAMPLE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"revolute"', '"prismatic"', "one revolute joint"),
        ('size="0.2 0.3 0.03"', 'size="200 300 30"', "metres"),
        ('size="0.2 0.3 0.03"', 'size="0,2 0,3 0,03"', "decimal points"),
        ('<box size="0.2 0.3 0.03"/>', '<mesh filename="lid.obj"/>', "lid.obj. is missing"),
        ('upper="2.0"', 'upper="115"', "radians"),
        ('<mass value="0.15"/>', "", "mass"),
        ('<origin xyz="0.1', '<orgin xyz="0.1', "joint 'hinge'.*Did you mean 'origin'"),
        ('xyz="0.1 0 0.09"', 'xyz="0.1 0 0.09" rpy="0 0 90"', "radians"),
        ('xyz="0.1 0 0.09"', 'quat_xyzw="0 0 1 0"', "only xyz and rpy"),
        ("<axis", '<axis xyz="1 0 0"/><axis', "<axis> is given twice"),
        ('name="top"', 'name="bottom"', "share names"),
        ('friction="0.005"', 'friction="-1"', "negative"),
        ("</robot>", '<xacro:lid xmlns:xacro="http://ros.org/wiki/xacro"/></robot>', "Expand"),
        ("robot", "mujoco", "root is <mujoco>"),
        ("</robot>", "", "not valid XML"),
    ],
)
def test_a_bad_object_names_the_cause(tmp_path, old, new, message):
    (tmp_path / "it.urdf").write_text((BUILTIN / "box.urdf").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_object(tmp_path / "it.urdf")


def test_a_urdf_means_what_it_means_to_mujoco(tmp_path):
    text = (BUILTIN / "box.urdf").read_text().replace('<axis xyz="0 1 0"/>', "")
    text = text.replace('0.09"/>', '0.09" rpy="0.3 -0.5 1"/>').replace('0.015"/>', '0.015" rpy="1 2 3"/>')
    text = text.replace("<inertial>", '<inertial><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>')
    (tmp_path / "it.urdf").write_text(text.replace("<robot", '<robot xmlns="http://www.ros.org"'))
    item, data = load_object(tmp_path / "it.urdf"), mujoco.MjData(mujoco.MjModel.from_xml_string(text))
    data.qpos = 0.7
    mujoco.mj_kinematics(data.model, data)
    lid = geometry.compose(item.top_pose(np.append(geometry.IDENTITY, 0.7)), item.top.shapes[0].pose)
    assert_allclose(
        [*lid[:3], *geometry.to_matrix(lid[3:]).flat], [*data.geom_xpos[-1], *data.geom_xmat[-1]], atol=1e-9
    )
    assert_allclose(item.top.shapes[0].half_size, data.model.geom_size[-1])


def test_names_that_worked_on_windows_work_or_are_explained(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/Tür.URDF").write_bytes((BUILTIN / "box.urdf").read_bytes())
    text = EXAMPLE.replace("object: box", "object: parts\\Tür.URDF")
    assert task_from(tmp_path, text).item.name == load_task("Box").name == "box"
    with pytest.raises(InputError, match=r"did you mean 'Tür\.URDF'"):
        task_from(tmp_path, text.replace(".URDF", ".urdf"))
    with pytest.raises(InputError, match="object has a letter that is not UTF-8"):
        task_from(tmp_path, text, "cp1252")


def test_tolerances_and_completion_follow_c4(task):
    limits = metric.tolerances(task.item)
    assert_allclose(limits, [0.05, 0.025 / 0.3, 0.5])
    errors = np.array([[0.049, 0.08, 0.49], [0, 0, 0], [0, 0.084, 0], [0, 0, 0], [np.nan, 0, 0]])
    assert metric.breached(errors, limits).tolist() == [False, False, True, False, True]
    assert metric.completion(metric.breached(errors, limits)) == 0.4
    # The goal rises at 0.1 m/s from 1 s, so it is 5 cm away at 1.5 s of 11.
    assert metric.idle_completion(task.original, 30) == pytest.approx(1.5 / 11, abs=1.01 / 330)


def test_the_shipped_bundle_is_for_the_built_in_task(task):
    assert_allclose(task.original.goal(30), load_task("box").goal(30))
    assert task.item.urdf == load_task("box").item.urdf


@pytest.mark.parametrize(("item", "count"), [("laptop", 2), ("box", 1)])
def test_the_hands_may_leave_a_top_open_only_if_its_hinge_holds_it(tmp_path, item, count):
    keyposes = "[{t: 1}, {t: 2, hinge_deg: 80}, {t: 4}, {t: 5, position: [0, 0, 0.1]}]"
    assert len(stages(task_from(tmp_path, f"object: {item}\nkeyposes: {keyposes}"))) == count
