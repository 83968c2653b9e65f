import json
import shutil

import h5py
import numpy as np
import pytest
import trimesh

from bimanual.cell.kinematics import Arms
from bimanual.cli import skills
from bimanual.control.messages import Directive, Step
from bimanual.evaluation.results import Trace, Trial, describe_run
from bimanual.evaluation.store import RunFolder
from bimanual.files import InputError
from bimanual.perception.fusion import Fused, Sighting
from bimanual.skills import rollouts
from bimanual.skills.demos import load_demos
from bimanual.skills.robomimic import segment_file
from bimanual.skills.rules import both_hands
from tests.rig.robosuite import write_demos


def cut(path, *assets):
    return segment_file(path, assets, lambda share: None)


def test_human_grasps_are_found(reference_data):
    found = cut(reference_data / "robosuite_demos/robosuite_lift_demo.hdf5")
    assert [each.skill for each in found] == ["grasp", "lift"] * 3
    assert [each.end for each in found] == pytest.approx([414, 482, 434, 510, 332, 392], abs=5)
    with pytest.raises(InputError, match=r"demo_1 cannot be replayed.*only names the model, 'model_1.xml'"):
        cut(reference_data / "robosuite_demos/robosuite_wipe_demo.hdf5")


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({}, "robot0_right", "robot1_right"),
        ({"actions": False}, "robot0_right", "robot1_right"),
        ({"one_robot": True}, "right", "left"),
    ],
)
def test_each_hand_has_its_skills_and_a_brush_is_no_grasp(tmp_path, options, first, second):
    found = cut(write_demos(tmp_path / "a.hdf5", **options))
    assert [(each.hand, each.skill, each.object) for each in found] == [
        (first, "grasp", "cube"),
        (first, "place", "cube"),
        (second, "open", "drawer"),
        (second, "close", "drawer"),
    ]
    assert [each.end for each in found] == pytest.approx([60, 140, 50, 130], abs=3)


def test_the_data_set_has_a_demonstration_for_each_segment(tmp_path, capsys):
    name = r"=$\drawer$ [b]"  # a formula, to a spreadsheet, to matplotlib and to rich
    skills.segment(write_demos(tmp_path / "a.hdf5", drawer=name), out=tmp_path / "out", json=True)
    printed = json.loads(capsys.readouterr().out)["segments"]
    assert printed[1].items() >= {"demo": "demo_0", "start": 60}.items() and printed[2]["object"] == name
    with h5py.File(tmp_path / "out/skills.hdf5") as file:
        place = file["data/demo_1"]
        assert place.attrs["skill"] == "place" and place["states"][0, 0] == 3.0
        assert len(place["datagen_info/height"]) == 80 and list(place["src_demo_inds"]) == [3, 7]
        assert place["datagen_info"].attrs["env_interface_name"] == "MG_Toy"
        assert place["obs/agentview_image"].compression == "gzip"
    assert (tmp_path / "out/timeline.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="is not empty"):
        skills.segment(tmp_path / "a.hdf5", out=tmp_path / "out")


def test_an_object_made_of_a_mesh_needs_its_file(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", shape='type="mesh" mesh="cube"')
    with pytest.raises(InputError, match=r"cube_main collides as the mesh .*cube.stl.*--assets"):
        cut(path)
    (tmp_path / "objects").mkdir()
    trimesh.creation.box([0.04] * 3).export(tmp_path / "objects/cube.stl")
    assert cut(path, tmp_path) == cut(write_demos(tmp_path / "b.hdf5"))


def test_a_damaged_file_is_refused_with_the_cause(tmp_path):
    path = write_demos(tmp_path / "a.hdf5")
    (tmp_path / "half.hdf5").write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a readable HDF5"):
        cut(tmp_path / "half.hdf5")
    with h5py.File(path, "a") as file:
        file["data/demo_0/states"] = file.pop("data/demo_0/states")[:, :9]
    with pytest.raises(InputError, match=r"states has shape \(200, 9\).*rows of 28"):
        cut(path)


def test_a_slowed_run_of_our_own_is_cut_into_its_skills(cell, bundle, tmp_path):
    demo, messages = rollouts.record(cell, [bundle], 1, 0).demos["demo_0"], []
    targets = np.concatenate([Arms(cell).reach(demo.wrists), demo.hands], -1)
    for tick in range(2 * len(targets)):
        now, frame = 1 + tick / 30, tick // 2
        joints, target = (values[frame].ravel().tolist() for values in (demo.joints, targets))
        messages += [
            Directive(stamp=now, phase="run", time=tick / 60, speed=0.5),
            Fused(stamp=now, consensus=Sighting(stamp=now, state=demo.states[frame].tolist())),
            Step(stamp=now, directive_stamp=now, joints=joints, target=target),
        ]
    run = describe_run(bundle, simulated=False, clock="real time", seed=0, trials_requested=1)
    folder = RunFolder.create(tmp_path, run, cell, bundle)
    folder.save(Trial(index=0, completion=1, stop_reason="completed"), Trace(), messages)
    folder.close()
    demos = load_demos(tmp_path)
    steps = both_hands(demos.segments)
    assert [each.skill for each in steps] == ["grasp", "lift", "turn left", "place", "open", "close"]
    ends = [bundle.task.original_time(each.end / 30) for each in steps]
    assert ends == pytest.approx([0.7, 2.9, 4.0, 5.9, 9.4, 11], abs=0.25)
    assert {each.hand for each in steps} == {"both"}
    assert demos.demos["trial_1"].wrists[..., :3] == pytest.approx(demo.wrists[..., :3], abs=1e-4)


def test_segments_may_be_corrected_by_hand(tipping, tmp_path):
    path = shutil.copytree(tipping, tmp_path / "copy") / "segments.json"
    text = path.read_text().replace("tip left", " Pour", 1).replace("tip left", "pour")
    path.write_text(text.replace("pour", r"\u001b[2J"))
    with pytest.raises(InputError, match=r"skill: '\\x1b\[2J' is empty or holds a control character"):
        load_demos(path.parent)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert {each.skill for each in load_demos(path.parent).segments} == {"grasp", "lift", "pour"}
    path.write_text(path.read_text("utf-8-sig").replace('"start": 0', '"start": 900', 1))
    with pytest.raises(InputError, match=r"segments\[0\] is frames 900 to"):
        load_demos(path.parent)
