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

ROBOT = """<body name="robot{0}_right_hand" pos="0 {1} 0.02">
  <joint name="robot{0}_z" type="slide"/><geom type="mesh" mesh="link"/>
  <body><joint type="slide" axis="1 0 0"/><geom name="gripper{0}_pad1" size="0.005" pos="-0.06 0 0"/></body>
  <body><joint type="slide" axis="-1 0 0"/><geom name="gripper{0}_pad2" size="0.005" pos="0.06 0 0"/></body>
</body>"""
MODEL = f"""<mujoco><option collision="all"/>
<asset>
  <texture name="wood" file="/gone/wood.png"/><material name="wood" texture="wood"/>
  <mesh name="link" file="/gone/robots/link.stl"/><mesh name="cube" file="C:\\gone\\objects\\cube.stl"/>
</asset>
<worldbody>
  <geom type="plane" size="1 1 1" material="wood"/>{ROBOT.format(0, 0)}{ROBOT.format(1, 0.5)}
  <body pos="0 0.7 0.1"><joint name="drawer" type="slide" axis="0 1 0"/><geom size="0.02"/></body>
  <body name="cube_main"><freejoint/><geom SHAPE/></body>
</worldbody></mujoco>"""
BOX = 'type="box" size="0.02 0.02 0.02"'


def write_demo(path, shape=BOX, actions=True):
    """Robot 0 brushes the cube, then grasps, lifts and places it. Robot 1 opens and closes the drawer."""
    frames, qpos, closing = np.arange(200), np.zeros((200, 14)), -np.ones((200, 14))
    qpos[10:30, 1:3] = qpos[60:140, 1:3] = 0.037
    qpos[:, 0] = np.interp(frames, [70, 100, 130], [0, 0.1, 0])
    qpos[:, 6] = np.interp(frames, [20, 50, 100, 130], [0, -0.12, -0.12, 0])
    qpos[:, 9], qpos[:, 10], closing[55:140, 6] = qpos[:, 0] + 0.0199, 1, 1
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs["model_file"] = MODEL.replace("SHAPE", shape)
        demo["states"], demo["obs/height"] = np.column_stack([frames / 20, qpos, np.zeros((200, 13))]), qpos[:, 9]
        if actions:
            demo["actions"] = closing
    return path


def cut(path, *assets):
    return segment_file(path, assets, lambda share: None)


def test_human_grasps_are_found(reference_data):
    found = cut(reference_data / "robosuite_demos/robosuite_lift_demo.hdf5")
    assert [each.skill for each in found] == ["grasp", "lift"] * 3
    assert [each.end for each in found] == pytest.approx([414, 482, 434, 510, 332, 392], abs=5)
    with pytest.raises(InputError, match=r"demo_1 cannot be replayed.*only names the model, 'model_1.xml'"):
        cut(reference_data / "robosuite_demos/robosuite_wipe_demo.hdf5")


@pytest.mark.parametrize("actions", [True, False])
def test_each_hand_has_its_skills_and_a_brush_is_no_grasp(tmp_path, actions):
    found = cut(write_demo(tmp_path / "a.hdf5", actions=actions))
    assert [(each.hand, each.skill, each.object) for each in found] == [
        ("robot0_right", "grasp", "cube"),
        ("robot0_right", "place", "cube"),
        ("robot1_right", "open", "drawer"),
        ("robot1_right", "close", "drawer"),
    ]
    assert [each.end for each in found] == pytest.approx([60, 140, 50, 130], abs=3)


def test_the_data_set_has_a_demonstration_for_each_segment(tmp_path, capsys):
    skills.segment(write_demo(tmp_path / "a.hdf5"), out=tmp_path / "out", json=True)
    assert json.loads(capsys.readouterr().out)["segments"][1].items() >= {"demo": "demo_0", "start": 60}.items()
    with h5py.File(tmp_path / "out/skills.hdf5") as file:
        place = file["data/demo_1"]
        assert place.attrs["skill"] == "place" and len(place["obs/height"]) == 80 and place["states"][0, 0] == 3.0
    assert (tmp_path / "out/timeline.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="is not empty"):
        skills.segment(tmp_path / "a.hdf5", out=tmp_path / "out")


def test_an_object_made_of_a_mesh_needs_its_file(tmp_path):
    path = write_demo(tmp_path / "a.hdf5", 'type="mesh" mesh="cube"')
    with pytest.raises(InputError, match=r"cube_main collides as the mesh .*cube.stl.*--assets"):
        cut(path)
    (tmp_path / "objects").mkdir()
    trimesh.creation.box([0.04] * 3).export(tmp_path / "objects/cube.stl")
    assert cut(path, tmp_path) == cut(write_demo(tmp_path / "b.hdf5"))


def test_a_damaged_file_is_refused_with_the_cause(tmp_path):
    path = write_demo(tmp_path / "a.hdf5")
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
    assert [each.end / 30 for each in steps] == pytest.approx([0.7, 2.9, 4.0, 5.9, 9.4, 11], abs=0.25)
    assert {each.hand for each in steps} == {"both"}
    assert demos.demos["trial_1"].wrists[..., :3] == pytest.approx(demo.wrists[..., :3], abs=1e-4)


def test_segments_may_be_corrected_by_hand(tipping, tmp_path):
    path = shutil.copytree(tipping, tmp_path / "copy") / "segments.json"
    path.write_text(path.read_text().replace("tip left", "pour"), encoding="utf-8-sig", newline="\r\n")
    assert {each.skill for each in load_demos(path.parent).segments} == {"grasp", "lift", "pour"}
    path.write_text(path.read_text("utf-8-sig").replace('"start": 0', '"start": 900', 1))
    with pytest.raises(InputError, match=r"segments\[0\] is frames 900 to"):
        load_demos(path.parent)
