import json
import re

import cv2
import pytest

from bimanual.cell.config import Box
from bimanual.cli.task import check
from bimanual.files import FailureError, InputError
from bimanual.tasks.checks import find_faults
from bimanual.tasks.picture import draw_task
from bimanual.tasks.task import BUILTIN, builtin_tasks, load_task

LIFT = "{t: 2, position: [0, 0, 0.15]}"


def task_of(folder, keyposes, old="", new=""):
    (folder / "it.urdf").write_text((BUILTIN / "box.urdf").read_text().replace(old, new))
    (folder / "task.yaml").write_text(f"object: it.urdf\nkeyposes: [{{t: 1}}, {keyposes}]")
    return load_task(folder / "task.yaml")


@pytest.mark.parametrize("name", builtin_tasks())
def test_a_built_in_task_has_no_fault(cell, name):
    assert find_faults(cell, load_task(name)) == []


@pytest.mark.parametrize(
    ("keyposes", "change", "kind", "seconds", "words"),
    [
        (f"{LIFT}, {{t: 6, position: [0.9, 0, 0.15]}}", (), "out of reach", (4.5, 5.5), "arm"),
        ("{t: 1.2, position: [0, 0, 0.4]}", (), "too fast", (1, 1), "moves at up to 2 m/s"),
        (f"{LIFT}, {{t: 2.2, rpy_deg: [0, 0, 90]}}", (), "too fast", (2, 2), "turns at up to 450 degrees/s"),
        ("{t: 1.1, hinge_deg: 90}", (), "too fast", (1, 1), "hinge swings"),
        (LIFT, ('"0.35"', '"12"'), "too heavy", (1, 1.2), "12.15 kg.*lift"),
        ("{t: 2, position: [0.05, 0, 0]}", ('"0.35"', '"350"'), "too heavy", (1, 1), "slide"),
        ("{t: 2, hinge_deg: 40}", ('friction="0.005"', 'friction="50"'), "too heavy", (1, 1), "hinge takes"),
        ("{t: 3, rpy_deg: [0, 30, 0]}", (), "collision", (1.2, 1.6), "through the support"),
    ],
)
def test_a_fault_is_named_with_its_second(tmp_path, cell, keyposes, change, kind, seconds, words):
    faults = find_faults(cell, task_of(tmp_path, keyposes, *change))
    assert {fault.kind for fault in faults} == {kind}
    assert seconds[0] <= faults[0].time_s <= seconds[1]
    assert re.search(words, faults[0].detail)


def test_what_is_too_heavy_to_lift_may_still_slide_and_open(tmp_path, cell):
    keyposes = "{t: 2, position: [0.05, 0, 0]}, {t: 3, hinge_deg: 90}"
    assert find_faults(cell, task_of(tmp_path, keyposes, '"0.35"', '"12"')) == []


def test_the_cell_decides_what_is_in_the_way(tmp_path, cell):
    shelf = cell.model_copy(update={"keep_out": {"shelf": Box(position=(0, 0, 0.2), size=(1, 1, 0.002))}})
    (fault,) = find_faults(shelf, task_of(tmp_path, LIFT))
    assert "keep-out box shelf" in fault.detail and fault.time_s == pytest.approx(1 + 0.079 / 0.15, abs=0.04)


def test_check_fails_on_a_fault_and_still_draws_and_summarises(tmp_path, cell, capsys):
    task, picture = task_of(tmp_path, "{t: 3, rpy_deg: [0, 30, 0]}"), tmp_path / "motion.png"
    with pytest.raises(FailureError, match="through the support"):
        check(str(tmp_path / "task.yaml"), picture=picture, json=True)
    summary = json.loads(capsys.readouterr().out)
    assert (summary["duration_s"], summary["faults"][0]["kind"]) == (3, "collision")
    blue, _, red = cv2.imread(str(picture))[:300].astype(int).transpose(2, 0, 1)
    assert (red > blue + 50).sum() > 5000 and (blue > red + 50).sum() > 5000  # both parts are drawn
    picture.write_bytes(b"a photograph")
    with pytest.raises(InputError, match="no drawing of a task"):
        draw_task(picture, cell, task, [])
    assert picture.read_bytes() == b"a photograph"
