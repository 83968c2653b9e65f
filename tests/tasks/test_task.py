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
    ("text", "encoding"),
    [
        (EXAMPLE.replace("\n", "\r\n"), "utf-8-sig"),
        (EXAMPLE, "utf-16"),
        (EXAMPLE.replace("0.15", "15e-2").replace("keyposes", "KeyPoses").replace("box", "Box"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, text, encoding):
    assert_allclose(task_from(tmp_path, text, encoding).states, task_from(tmp_path, EXAMPLE).states)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hinge_deg", "hinge", r"keyposes\[4\].*Did you mean 'hinge_deg'"),
        ("0.15]", "150]", r"keyposes\[1\].position.*metres"),
        ("0.15]", "1.5]", r"keyposes\[1\].position.*metres"),
        ("0.15]", "0,15]", r"keyposes\[1\].position"),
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
        ("</robot>", "", "not valid XML"),
    ],
)
def test_a_bad_object_names_the_cause(tmp_path, old, new, message):
    (tmp_path / "it.urdf").write_text((BUILTIN / "box.urdf").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_object(tmp_path / "it.urdf")


def test_tolerances_and_completion_follow_c4(task):
    limits = metric.tolerances(task.item)
    assert_allclose(limits, [0.05, 0.025 / 0.3, 0.5])
    errors = np.array([[0.049, 0.08, 0.49], [0, 0, 0], [0, 0.084, 0], [0, 0, 0], [np.nan, 0, 0]])
    assert metric.breached(errors, limits).tolist() == [False, False, True, False, True]
    assert metric.completion(metric.breached(errors, limits)) == 0.4
    # The goal rises at 0.1 m/s from 1 s, so it is 5 cm away at 1.5 s of 11.
    assert metric.idle_completion(task, 30) == pytest.approx(1.5 / 11, abs=1.01 / 330)


def test_the_shipped_bundle_is_for_the_built_in_task(task):
    assert_allclose(task.goal(30), load_task("box").goal(30))
    assert task.item.urdf == load_task("box").item.urdf


@pytest.mark.parametrize(("item", "count"), [("laptop", 2), ("box", 1)])
def test_the_hands_may_leave_a_top_open_only_if_its_hinge_holds_it(tmp_path, item, count):
    keyposes = "[{t: 1}, {t: 2, hinge_deg: 80}, {t: 4}, {t: 5, position: [0, 0, 0.1]}]"
    assert len(stages(task_from(tmp_path, f"object: {item}\nkeyposes: {keyposes}"))) == count
