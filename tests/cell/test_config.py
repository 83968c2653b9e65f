import numpy as np
import pytest

from bimanual import geometry
from bimanual.cell.config import SIMULATED_CELL, Cell, Safety, load_cell
from bimanual.cell.topics import Topics
from bimanual.files import InputError
from bimanual.nodes.graph import Options, declare
from tests.rig import ROOT

REAL = ROOT / "examples/real_cell.yaml"


def edited(tmp_path, old, new, source=REAL):
    assert old in source.read_text()
    (tmp_path / "cell.yaml").write_text(source.read_text().replace(old, new, 1))
    return load_cell(tmp_path / "cell.yaml")


def test_a_cell_is_real_slow_and_local_unless_its_file_says_otherwise(tmp_path, cell):
    real = edited(tmp_path, "simulated: true\n", "", SIMULATED_CELL)
    assert (real.simulated, real.speed, real.network) == (False, 0.25, "local")
    assert cell.speed == 1
    assert Topics(real).arm(0, "command") == "/right_arm/forward_position_controller/commands"
    assert all(topic.startswith("/sim/") for topic in Topics(cell).commands)


def test_yaml_keeps_its_meaning_for_yes_null_and_merged_keys(tmp_path):
    assert edited(tmp_path, "simulated: true", "simulated: Yes", SIMULATED_CELL).speed == 1
    more = "a: &a {serial: 007, position: [1, 0, 1], look_at: [0, 0, 0]}\n  b: {<<: *a, serial: null}\n  front_right:"
    cameras = edited(tmp_path, "front_right:", more, SIMULATED_CELL).cameras
    assert (cameras["a"].serial, cameras["b"].serial, cameras["b"].position) == ("007", None, (1, 0, 1))


def test_the_examples_agree_with_the_defaults_and_each_other():
    real = load_cell(REAL)
    assert real.safety.model_dump(exclude={"joint_effort"}) == Safety().model_dump(exclude={"joint_effort"})
    assert real.safety.joint_effort == pytest.approx(Safety().joint_effort)
    assert real.right.hand.relay == real.left.hand.relay and real.right.arm.payload == real.left.arm.payload
    assert Cell.model_validate_json(real.model_dump_json()) == real


def test_look_at_gives_a_level_optical_frame(cell):
    camera = cell.cameras["front_right"]
    axes, view = geometry.to_matrix(camera.pose[3:]), np.subtract(camera.look_at, camera.position)
    assert axes[:, 2] == pytest.approx(view / np.linalg.norm(view))
    assert axes[2, 0] == pytest.approx(0) and axes[2, 1] < 0
    assert camera.pose == pytest.approx(load_cell(REAL).cameras["front_right"].pose, abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.55, -0.5, 0.5]", "[550, -500, 500]", r"cameras.front_right.position.*in metres"),
        ("speed: 0.25", "speed: 25", r"speed is '25'"),
        ("speed: 0.25", "sped: 0.25", "Did you mean 'speed'"),
        ("version: 1", "version: 2", "Upgrade"),
        ("[-12, -110, 107, -140, -71, -104]", "[-0.2, -1.9, 1.9, -2.4, -1.2, -1.8]", "home_deg.*degrees"),
        ("/left_arm", "/right_arm", "each side its own"),
        ("/lh_trajectory", "rh_trajectory", "left.hand.finger_topic is /rh_trajectory.*right.hand.finger_topic"),
        ("/rh_wr_trajectory", "/rh_trajectory", "right.hand.wrist_topic.*its own topic"),
        ("front_left: {", "front_left: {depth_topic: /front_right/depth/image_raw, ", "front_left.depth_topic"),
        ("/left_arm", "right_arm", "both arms have the command_topic"),
        ("forward_position_controller/commands", "forward_position_controller/commands/", "command_topic"),
        ("speed: 0.25", "speed: 0,25", "speed is '0,25'.*decimal point"),
        ("speed: 0.25", "speed:", "speed has no value"),
        ("speed: 0.25", "speed: 0.25\nSpeed: 1", "given twice"),
        ("speed: 0.25", "speed: 0.25\n---", "2 documents"),
        ("/left_arm", "/left arm", "left.arm.namespace"),
        ("# kinematics: right", "kinematics: right", "right_calibration.yaml: No such file"),
        ("[0, 0, -0.1]", "[0, 0, 0.1]", "support: its top"),
        ("# machines:\n#  ", "machines:\n  ", "network: lan"),
        ("speed: 0.25", "speed: 0.25\nspeed: 1", "duplicate key"),
    ],
)
def test_a_bad_cell_file_names_the_field(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        edited(tmp_path, old, new)


def test_machines_divide_the_nodes_between_them():
    real = load_cell(REAL).model_copy(update={"network": "lan", "machines": {"vision": ["estimator_back_left"]}})
    names = {machine: [p.name for p in declare(real, Options(policy="box"), machine)] for machine in (None, "vision")}
    assert names["vision"] == ["femto_vision", "estimator_back_left"]
    assert names[None] == [
        "femto",
        "hands",
        *(f"estimator_{name}" for name in ("front_right", "front_left", "back_right")),
        *("fusion", "policy", "command", "monitor"),
    ]
    with pytest.raises(InputError, match="Did you mean 'fusion'"):
        declare(real.model_copy(update={"machines": {"vision": ["fusoin"]}}), Options(policy="box"))
