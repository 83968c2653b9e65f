"""The wheel and the ament package, used as a stranger would: outside the checkout, under paths with spaces."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest
from hatchling.builders.wheel import WheelBuilder

from bimanual.nodes import network
from tests.rig import PATIENT, ROOT, TWO_CAMERAS, write_cell
from tests.rig.harness import Command, alive, wait_for

SOURCE = ROOT / "src/bimanual"


def files_in(package):
    paths = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))) as wheel:
        wheel.extractall(folder / "a site")
    return folder / "a site"


def test_the_wheel_holds_the_whole_package_and_its_command(site):
    assert files_in(site / "bimanual") == files_in(SOURCE)
    assert "bimanual = bimanual.cli.main:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()


def test_the_workspace_builds_and_runs_the_main_job_from_the_wheel(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    if not (shutil.which("colcon") and shutil.which("cmake")):
        pytest.skip("colcon or cmake is not installed")
    # What Numba has compiled is valid for files of the same age. Without it, the estimators would each compile anew.
    shutil.copytree(SOURCE / "perception", site / "bimanual/perception", dirs_exist_ok=True)
    subprocess.run(["colcon", "build", "--base-paths", ROOT / "ros2_ws/src/bimanual"], check=True)
    prefix = tmp_path / "install/bimanual"
    for name in (
        "bimanual/launch/arms.launch.py",
        "bimanual/launch/deploy.launch.py",
        "bimanual/rviz/bimanual.rviz",
        "ament_index/resource_index/packages/bimanual",
    ):
        assert (prefix / "share" / name).exists()
    deploy, evaluate = (str(prefix / "lib/bimanual" / name) for name in ("deploy", "evaluate"))
    graph = json.loads(subprocess.check_output([deploy, "--describe"]))
    assert len(graph["processes"]) == 13 and graph["prefix"] == "/sim" and "<robot" in graph["urdf"]
    assert str(site) in graph["processes"][0]["command"][-1]
    cell = write_cell(tmp_path / "cell.yaml", safety=PATIENT, cameras=TWO_CAMERAS)
    with Command("--cell", cell, "--task", Path(__file__).with_name("lift.yaml"), program=[deploy]) as running:
        wait_for(network.deployed_domain, "the simulated cell")
        assert "already running" in subprocess.run([deploy], capture_output=True, text=True).stderr
        report = json.loads(subprocess.check_output([evaluate, "--trials", "1", "--json"]))
        nodes = psutil.Process(running.process.pid).children()
        running.process.send_signal(signal.SIGINT)
        assert running.wait() == 0
    assert report["clock"] == "real time" and report["completion_rate"] > 0.9
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
    assert len(nodes) == 9 and not alive(nodes)
