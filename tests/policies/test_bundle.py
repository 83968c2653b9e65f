import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bimanual.files import InputError
from bimanual.policies.bundle import load_bundle
from tests.rig import reseal


@pytest.fixture
def folder(bundle, tmp_path):
    return shutil.copytree(bundle.folder, tmp_path / "copy")


def swap_hands(values):
    return values[24:48] + values[:24] + values[48:]


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("version", lambda _: 99, "version.*Upgrade"),
        ("observation", lambda blocks: [blocks[1], blocks[0], *blocks[2:]], "observation: item 0.*train"),
        ("known_observation", swap_hands, "do not belong together"),
        ("known_observation", lambda values: values[:-1], "known_observation"),
        ("joints", lambda names: names[:-1], "joints: item 59"),
        ("control", lambda control: control | {"limits": {"speed_share": 3}}, "control.limits.speed_share"),
        ("control", lambda control: control | {"rate_hz": 60}, "rate_hz"),
    ],
)
def test_a_bad_manifest_names_the_field(folder, field, change, message):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {field: change(manifest[field])}))
    reseal(folder)
    with pytest.raises(InputError, match=message):
        load_bundle(folder).network()


@pytest.mark.parametrize("name", ["manifest.json", "student.onnx", "plan.npz", "object.urdf"])
def test_a_cut_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:500])
    with pytest.raises(InputError, match=name):
        load_bundle(folder).network()
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        load_bundle(folder).network()


@pytest.mark.parametrize("name", ["manifest.json", "student.onnx", "plan.npz", "object.urdf", "task.yaml"])
def test_a_flipped_bit_is_refused(folder, name):
    content = bytearray((folder / name).read_bytes())
    content[content.rindex(b"2")] ^= 1
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name} is not as it was saved"):
        load_bundle(folder)


def test_sha256sum_reads_the_checksums(folder):
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)


def test_a_pickle_is_never_loaded(folder, bundle):
    np.savez(folder / "plan.npz", goal=np.array([{}]), wrists=bundle.plan.wrists, hands=bundle.plan.hands)
    reseal(folder)
    with pytest.raises(InputError, match="not a plan"):
        load_bundle(folder)


def test_running_a_policy_never_imports_torch():
    code = "import sys, bimanual.nodes.policy as node, bimanual.policies.bundle as b; b.load_bundle('box').network()"
    subprocess.run([sys.executable, "-c", code + "; assert 'torch' not in sys.modules"], check=True)


def test_the_network_holds_no_path_of_the_machine_that_trained_it(bundle):
    assert b".py" not in bundle.files["student.onnx"]
