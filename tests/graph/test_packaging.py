import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from bimanual.nodes import network
from tests.rig import PATIENT, ROOT, write_cell
from tests.rig.harness import Command, alive, wait_for


def test_the_workspace_builds_and_its_executables_run(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if not (shutil.which("colcon", path=env["PATH"]) and shutil.which("cmake")):
        pytest.skip("colcon or cmake is not installed")
    subprocess.run(
        ["colcon", "build", "--base-paths", ROOT / "ros2_ws/src/bimanual"], cwd=tmp_path, env=env, check=True
    )
    prefix = tmp_path / "install/bimanual"
    for name in (
        "bimanual/launch/deploy.launch.py",
        "bimanual/rviz/bimanual.rviz",
        "ament_index/resource_index/packages/bimanual",
    ):
        assert (prefix / "share" / name).exists()
    deploy, evaluate = (str(prefix / "lib/bimanual" / name) for name in ("deploy", "evaluate"))
    graph = json.loads(subprocess.check_output([deploy, "--describe"]))
    assert len(graph["processes"]) == 13 and graph["prefix"] == "/sim" and "<robot" in graph["urdf"]
    with Command("--cell", write_cell(tmp_path / "cell.yaml", safety=PATIENT), program=[deploy]) as running:
        wait_for(network.deployed_domain, "the simulated cell")
        command = [evaluate, "--trials", "1", "--json"]
        report = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert "already running" in subprocess.run([deploy], capture_output=True, text=True).stderr
        nodes = psutil.Process(running.process.pid).children()
        running.process.send_signal(signal.SIGINT)
        assert running.wait() == 0
    assert report["clock"] == "real time" and report["completion_rate"] > 0.5
    assert len(nodes) == 13 and not alive(nodes)


def test_a_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, ROOT], check=True)
    site = tmp_path / "a site"
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])}

    def run(*arguments):
        return json.loads(
            subprocess.check_output([sys.executable, "-m", "bimanual", *arguments], cwd=tmp_path, env=env)
        )

    assert str(site) in run("deploy", "--describe")["processes"][0]["command"][-1]
    assert run("evaluate", "--trials", "1", "--json")["completion_rate"] > 0.9
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
