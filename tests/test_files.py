"""Properties that every reader has, on seeded random respellings of a sample and random damage to it."""

import json
import re
from contextlib import suppress
from dataclasses import astuple

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_equal
from pydantic import ValidationError
from ruamel.yaml import YAML

from bimanual import geometry
from bimanual.calibration.camera_info import read_camera_info
from bimanual.calibration.pose_files import read_poses
from bimanual.cell.config import SIMULATED_CELL, Cell, load_cell
from bimanual.files import InputError, Settings, read_json, read_yaml
from bimanual.tasks.meshes import read_mesh
from bimanual.tasks.object_file import load_object
from bimanual.tasks.task import BUILTIN, load_task
from bimanual.tasks.trajectory import read_trajectory
from tests.calibration.reference import sampled_pairs
from tests.rig import ROOT

ROUNDS = 8
BOX = load_task("box").item
BRICK = trimesh.creation.box([0.2, 0.1, 0.06])
CAMERA_INFO = """image_width: 640
image_height: 480
camera_name: 0814a0
camera_matrix: {rows: 3, cols: 3, data: [500.5, 0, 320.25, 0, 501.5, 240.75, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.36, 0.11, 0.001, 0.0005, 0]}
"""
CALIB = """parameters: {name: 007, calibration_type: eye_on_base, robot_base_frame: base}
transform:
  translation: {x: 0.66, y: -0.25, z: 0.83}
  rotation: {x: 0.6, y: 0.0, z: 0.0, w: 0.8}
"""
MOTION = "t,x (mm),y,z,roll,pitch,yaw_deg,hinge\n" + "".join(
    f"{t}.5,1{t}.25,-0.3,0.9{t},0.0,0.0,{t}.0,0.{t}\n" for t in range(4)
)
SAMPLES = {
    "task.yaml": ((ROOT / "examples/lift_and_open.yaml").read_text(), lambda path: astuple(load_task(path))[3:]),
    "cell.yaml": (SIMULATED_CELL.read_text().replace("front_left: {", "front_left: {serial: 0012, "), load_cell),
    "info.yaml": (CAMERA_INFO, read_camera_info),
    "easy.calib": (CALIB, read_poses),
    "pairs.json": (
        json.dumps(geometry.to_homogeneous(sampled_pairs(geometry.IDENTITY, count=2)).round(9).tolist()),
        read_poses,
    ),
    "motion.csv": (MOTION, lambda path: astuple(read_trajectory(path, BOX))),
    "box.urdf": ((BUILTIN / "box.urdf").read_text(), lambda path: astuple(load_object(path))[:-2]),
    "brick.obj": (BRICK.export(file_type="obj", header=None).strip(), read_mesh),
    "brick.stl": (BRICK.export(file_type="stl_ascii"), read_mesh),
}
KEYS = {
    "yaml": r"(?<!\w)(?!front_|back_)[a-z_]+(?=: |:\n)",  # not the cameras' names
    "csv": r"[a-z]+",
    "urdf": r"(?<=<)[a-z]+(?= \w+=[^>]*/>)|[a-z]+(?==)",
}
KEYS["calib"] = KEYS["yaml"]
CHOICES = r"(?<=: )(box|true|plumb_bob|eye_on_base|base)\b"


def respelt(text, kind, rng):
    def sometimes(pattern, change):
        return re.sub(pattern, lambda found: change(found[0]) if rng.random() < 0.5 else found[0], text)

    text = sometimes(r'(?<!version=")\b\d+\.\d+(?![\de])', lambda n: np.format_float_scientific(float(n), trim="-"))
    if kind in ("yaml", "calib", "csv"):
        text = sometimes(f"{KEYS[kind]}|{CHOICES}", str.upper)
        text = rng.choice(["", "# Take 3, at 20 °C\n"]) + text
    if kind == "csv":
        text = text.replace(",", delimiter := rng.choice(list(",;\t")))
        text = text.replace(".", rng.choice(list(".,")) if delimiter != "," else ".")
    if kind in ("obj", "stl"):
        text = sometimes(" ", lambda _: "\t").replace(".", rng.choice(list(".,")))
        text = sometimes("\n", lambda _: "\n  ")
    text = sometimes("\n", lambda _: " \n\n").replace("\n", rng.choice(["\n", "\r\n"]))
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def reader(folder, name):
    def read(content):
        (folder / name).write_bytes(content)
        return SAMPLES[name][1](folder / name)

    return read, SAMPLES[name][0], np.random.default_rng(list(name.encode()))


@pytest.mark.parametrize("name", SAMPLES)
def test_any_respelling_reads_the_same(tmp_path, name):
    read, text, rng = reader(tmp_path, name)
    clean = read(text.encode())
    for _ in range(ROUNDS):
        assert_equal(read(respelt(text, name.split(".")[1], rng)), clean)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.split(".")[1] in KEYS])
def test_a_slip_in_a_name_is_refused_or_changes_nothing(tmp_path, name):
    read, text, rng = reader(tmp_path, name)
    clean, keys = read(text.encode()), list(re.finditer(KEYS[name.split(".")[1]], text))
    for index in rng.integers(len(keys), size=ROUNDS):
        at = rng.integers(*keys[index].span())
        with suppress(InputError):
            assert_equal(read((text[:at] + rng.choice(["j", 2 * text[at]]) + text[at + 1 :]).encode()), clean)


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_raises_only_an_error_that_names_the_file(tmp_path, name):
    read, text, rng = reader(tmp_path, name)
    content, junk = text.encode(), [b"", b"\xff\0", b"e999", b"nan", *(bytes([each]) for each in b'\n"-,:[{<&*!#0')]
    for _ in range(ROUNDS):
        at = rng.integers(len(content))
        try:
            read(content[:at] + junk[rng.integers(len(junk))] + content[at + rng.choice([0, 1, 20, len(content)]) :])
        except InputError as error:
            assert name in str(error)


def test_a_misspelt_key_gets_its_suggestion_at_every_depth():
    def blocks(block, named_freely=False):
        yield from [] if named_freely else [block]
        for key, value in block.items():
            yield from blocks(value, key in ("cameras", "keep_out")) if isinstance(value, dict) else []

    content = YAML(typ="base").load(ROOT / "examples/real_cell.yaml")
    for block in list(blocks(content)):
        for key in list(block):
            block[key + "s"] = block.pop(key)
            with pytest.raises(ValidationError, match=f"'{key}s'. Did you mean '{key}'"):
                Cell.model_validate(content)
            block[key] = block.pop(key + "s")


class Counted(Settings):
    steps: int


def test_a_count_may_have_an_exponent_and_a_json_key_may_not_be_repeated(tmp_path):
    (path := tmp_path / "a").write_text("steps: 1.4e6")
    assert read_yaml(path, Counted).steps == 1_400_000
    path.write_text('{"steps": 1, "steps": 2}')
    with pytest.raises(InputError, match="'steps' is given twice"):
        read_json(path, Counted)
