import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.cli.task import import_arctic
from bimanual.files import InputError
from bimanual.tasks.arctic import import_clip
from bimanual.tasks.checks import find_faults
from bimanual.tasks.task import load_task
from tests.tasks.samples import HINGE, LIFT, SEQUENCE, WRISTS, YAW, upright, write_arctic


@pytest.fixture
def root(tmp_path):
    return write_arctic(tmp_path / "arctic")


def test_a_clip_becomes_the_task_that_the_person_did(root, tmp_path, cell, capsys):
    out = tmp_path / "new/clip.yaml"
    import_arctic(root, SEQUENCE, out, end=140, json=True)
    files = json.loads(capsys.readouterr().out)["files"]
    assert sorted(files) == sorted(map(str, out.parent.iterdir()))
    task, frames = load_task(out), slice(30, 141)
    assert_allclose(task.times, np.arange(111) / 30, atol=1e-8)
    assert_allclose(task.states[:, :3], upright(LIFT[frames]), atol=1e-4)
    assert_allclose(geometry.to_rotvec(task.states[:, 3:7]), upright(YAW[frames]), atol=1e-4)
    assert_allclose(task.states[:, 7], HINGE[frames], atol=1e-4)
    assert_allclose(task.item.bottom.bounds, [[-0.1, -0.15, 0], [0.1, 0.15, 0.06]], atol=1e-4)
    opened = geometry.transform(task.item.top_pose(task.item.rest + np.eye(8)[7]), task.item.top.corners)
    assert opened[:, 2].max() == pytest.approx(0.06 + 0.2 * np.sin(1) + 0.02 * np.cos(1), abs=1e-4)
    assert_allclose(task.wrists[..., :3], WRISTS + upright(LIFT[frames])[:, None], atol=1e-4)
    # Columns: +x is the right thumb's side, +y the back of the hand, +z the fingers.
    assert_allclose(geometry.to_matrix(task.wrists[0, :, 3:]), [[[0, 0, 1], [1, 0, 0], [0, 1, 0]]] * 2, atol=1e-4)
    # A relaxed hand, palm down: the fingers lie ahead of the wrist and curl down, and the thumbs face each other.
    tips = task.fingertips[0] - WRISTS[:, None]
    assert_allclose(tips[1], tips[0] * [1, -1, 1], atol=1e-4)
    assert (tips[0, :, 0] > 0.06).all() and (tips[0, :, 2] < -0.02).all()
    assert np.argsort(tips[0, :, 1]).tolist() == [3, 2, 1, 0, 4]
    assert task.item.name == "box" and find_faults(cell, task) == []


@pytest.mark.parametrize(
    ("sequence", "start", "end", "message"),
    [
        ("s1/box_use_01", 30, None, "Did you mean 's01/box_use_01'"),
        (SEQUENCE, 30, 280, "has frames 0 to 149"),
        (SEQUENCE, 70, None, "10 cm up"),
    ],
)
def test_a_bad_request_names_the_cause_and_writes_nothing(root, tmp_path, sequence, start, end, message):
    with pytest.raises(InputError, match=message):
        import_clip(root, sequence, tmp_path / "new/clip.yaml", start, end)
    assert not (tmp_path / "new").exists()


def test_no_file_is_overwritten(root, tmp_path):
    (tmp_path / "clip.csv").write_text("mine")
    with pytest.raises(InputError, match=r"clip\.csv exists"):
        import_clip(root, SEQUENCE, tmp_path / "clip.yaml", 30, None)
    assert (tmp_path / "clip.csv").read_text() == "mine" and not (tmp_path / "clip.yaml").exists()


class Loud:
    def __reduce__(self):
        return print, ("called",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mano", {"right": Loud()}, "holds builtins.print, and only NumPy arrays"),
        ("mano", {"right": {"rot": "text"}}, "right.rot should be 150 x 3 numbers, not str"),
        ("object", np.full((150, 7), np.nan), "NaN or infinity in frame 0"),
        ("object", np.zeros((150, 6)), "x 7 numbers"),
    ],
)
def test_a_file_with_anything_else_in_it_is_refused(root, tmp_path, capsys, name, content, message):
    np.save(root / f"raw_seqs/{SEQUENCE}.{name}.npy", content)
    with pytest.raises(InputError, match=rf"{name}\.npy.*{message}"):
        import_clip(root, SEQUENCE, tmp_path / "clip.yaml", 30, None)
    assert not capsys.readouterr().out
