"""The two arms' driver settings, against what the graph expects and how ros2_control reads them. No driver runs."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from bimanual.cell.config import load_cell
from bimanual.cell.topics import Topics
from bimanual.cli.drivers import ur_settings
from bimanual.control.drivers import arm_joint_names
from bimanual.files import InputError
from bimanual.nodes import network
from tests.control.test_host import NOMINAL_HASH, write_kinematics
from tests.rig import ROOT


@pytest.fixture
def describe(tmp_path, capsys):
    def run(old, new):
        text = (ROOT / "examples/real_cell.yaml").read_text()
        assert old in text
        (tmp_path / "cell.yaml").write_text(text.replace(old, new, 1))
        ur_settings(tmp_path / "cell.yaml", tmp_path / "out")
        return load_cell(tmp_path / "cell.yaml"), json.loads(capsys.readouterr().out)

    return run


def test_each_arm_gets_its_own_namespace_ports_and_joints(describe):
    cell, settings = describe("namespace: /left_arm", "namespace: lab/second")
    ports = [port for arm in settings["arms"] for name, port in arm["description"].items() if name.endswith("_port")]
    assert len(set(ports)) == 8 and settings["environment"] == network.environment(cell, None)
    for side, arm in enumerate(settings["arms"]):
        # Under a namespace, ros2_control finds a node's parameters only by its full name.
        content = YAML(typ="safe").load(Path(arm["controllers_file"]))
        nodes = {name.removeprefix(arm["namespace"] + "/"): block["ros__parameters"] for name, block in content.items()}
        manager = nodes.pop("controller_manager")
        assert manager["update_rate"] == 500 and all(manager[name]["type"] for name in arm["controllers"])
        assert nodes["forward_position_controller"]["joints"] == arm_joint_names(cell, side)
        for kind in ("command", "speed", "program", "safety", "mode", "wrench"):
            assert Topics(cell).arm(side, kind).rpartition("/")[0] in content
        assert set(nodes) < set(arm["controllers"]) == {*arm["broadcasters"], "forward_position_controller"}
        given = cell.sides[side].arm
        assert (arm["description"]["robot_ip"], arm["description"]["tf_prefix"]) == (given.address, given.prefix)


def test_the_driver_gets_the_arms_own_kinematics_with_their_hash(describe, tmp_path):
    write_kinematics(original := tmp_path / "right_calibration.yaml")
    right, left = (arm["description"] for arm in describe("# kinematics: right", "kinematics: right")[1]["arms"])
    written = YAML(typ="safe").load(Path(right["kinematics_params_file"]))
    assert written == YAML(typ="safe").load(original) and written["kinematics"]["hash"] == NOMINAL_HASH
    assert "kinematics_params_file" not in left


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("address: 192.0.2.12", "", "left.arm.address is missing"),
        ("192.0.2.12", "192.0.2.11", "Both arms have the address"),
        ("192.0.2.12", "192.0.2", "left.arm.address.*no IPv4 address"),
        ("command_topic: forward_position_controller", "command_topic: servo", "right.arm.command_topic is"),
        ("version: 1", "simulated: true", "needs no drivers"),
    ],
)
def test_a_cell_that_the_driver_would_not_serve_is_refused(describe, old, new, message):
    with pytest.raises(InputError, match=message):
        describe(old, new)
