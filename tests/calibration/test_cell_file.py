import re

import pytest
from ruamel.yaml import YAML

from bimanual.calibration.cell_file import update
from bimanual.cell.config import SIMULATED_CELL, load_cell
from bimanual.files import FailureError, InputError
from bimanual.nodes.graph import Options, declare
from tests.rig import ROOT

CHANGES = {
    ("cameras", "back_left", "position"): (-0.25, 0.71, 0.00001),
    ("cameras", "back_left", "rpy_deg"): (-120.5, 0.0, -160.0),
    ("cameras", "back_left", "color", "position"): (0.032, 0.0, 0.0),
    ("cameras", "back_left", "color", "rpy_deg"): (6.0, 0.0, 0.0),
    ("left", "arm", "base", "rpy_deg"): (0.0, 0.0, 1.5),
    ("timing", "camera_delay_s"): 0.04,
}
FLOW = "  back_left: {position: [-0.25, 0.7, 0.6], look_at: [0, 0, 0.1]}\n"
BLOCK = """  back_left:   # by the window
    Serial: 007
    look_at: [0,0,  0.1]   # the box
    Position:
    - -0.25   # from the wall, ±1 cm
    - 0.7
    - 0.6     # on the post
  # spare: {position: [1, 1, 1]}
"""
BLOCK_AFTER = """  back_left:   # by the window
    Serial: 007
    rpy_deg: [-120.5,0,  -160]   # the box
    Position:
    - -0.25   # from the wall, ±1 cm
    - 0.71
    - 0.00001     # on the post
    color: {position: [0.032, 0, 0], rpy_deg: [6, 0, 0]}
  # spare: {position: [1, 1, 1]}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_only_the_numbers_change(tmp_path, encoding, newline):
    text, file, link = SIMULATED_CELL.read_text(), tmp_path / "cell.yaml", tmp_path / "link.yaml"
    file.write_text(text.replace(FLOW, BLOCK), encoding, newline=newline)
    file.chmod(0o640)
    link.symlink_to(file)
    before = file.read_bytes()
    update(link, CHANGES, tmp_path / "before.yaml")
    after = text.replace(FLOW, BLOCK_AFTER).replace(" 0.5, -0.26]}", " 0.5, -0.26], rpy_deg: [0, 0, 1.5]}")
    after = after.replace("  # spare", "timing: {camera_delay_s: 0.04}\n  # spare")
    assert file.read_bytes() == after.replace("\n", newline).encode(encoding)
    assert (
        link.is_symlink() and file.stat().st_mode & 0o777 == 0o640 and (tmp_path / "before.yaml").read_bytes() == before
    )
    assert load_cell(file).cameras["back_left"].serial == "007"


def test_the_example_keeps_every_comment(tmp_path):
    (file := tmp_path / "cell.yaml").write_text(text := (ROOT / "examples/real_cell.yaml").read_text())
    update(file, {keys: value for keys, value in CHANGES.items() if "color" not in keys}, tmp_path / "before.yaml")
    assert (
        re.findall("#.*", file.read_text()) == re.findall("#.*", text) and load_cell(file).timing.camera_delay_s == 0.04
    )


def test_a_cell_that_a_program_wrote_with_its_nulls_is_updated(tmp_path, cell):
    YAML(typ="safe").dump(cell.model_dump(mode="json"), file := tmp_path / "cell.yaml")
    update(file, CHANGES, tmp_path / "before.yaml")
    camera = load_cell(file).cameras["back_left"]
    assert (camera.serial, camera.look_at, camera.rpy_deg[0], camera.color.rpy_deg[0]) == (None, None, -120.5, 6)


def test_a_value_shared_by_an_alias_is_left_for_the_user(tmp_path):
    text = SIMULATED_CELL.read_text().replace("[0, 0, 0.1]", "*box").replace("*box", "&box [0, 0, 0.1]", 1)
    (file := tmp_path / "cell.yaml").write_text(text)
    with pytest.raises(FailureError, match=r"cameras.back_left.rpy_deg: \[-120.5, 0, -160\]"):
        update(file, CHANGES, tmp_path / "before.yaml")
    assert file.read_text() == text and list(tmp_path.iterdir()) == [file]


def real(tmp_path, more="", first="serial: A1", second="serial: A2"):
    text = SIMULATED_CELL.read_text().replace("simulated: true\n", "")
    text = text.replace("front_right: {", f"front_right: {{{first}, ").replace(
        "back_left: {", f"back_left: {{{second}, "
    )
    (tmp_path / "cell.yaml").write_text(text + more)
    return load_cell(tmp_path / "cell.yaml")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"second": "serial: A1"}, "given twice"),
        ({"more": "femto: {primary: front_left}"}, "no camera with a serial"),
        ({"first": "registered: true, color: {position: [0, 0, 1]}"}, r"give position: \[-0\.10"),
        ({"more": "timing: {camera_rate_hz: 60}"}, "up to 30"),
        ({"first": "actual: {position: [1, 0, 1], rpy_deg: [0, 0, 0]}"}, "for simulated cells"),
    ],
)
def test_cameras_that_cannot_work_are_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        real(tmp_path, **fields)


def test_a_machine_drives_the_cameras_of_its_estimators_and_a_simulation_none(tmp_path):
    cell = real(tmp_path, "network: lan\nmachines: {vision: [estimator_back_left], other: [fusion]}")

    def drivers(cell, machine=None):
        return [each.name for each in declare(cell, Options(policy="box"), machine) if "femto" in each.name]

    assert [drivers(cell, machine) for machine in (None, "vision", "other")] == [["femto"], ["femto_vision"], []]
    assert drivers(cell.model_copy(update={"simulated": True})) == []
