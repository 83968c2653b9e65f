"""The hands' PC on loopback: Debian's own ROS 1, the script that `bimanual relay` writes, and `shadow_driver.py`."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from ruamel.yaml import YAML

from bimanual.cell.config import SIMULATED_CELL, load_cell
from bimanual.cli.drivers import relay
from bimanual.nodes import network
from tests.rig import ROOT, TWO_CAMERAS
from tests.rig.harness import Command, wait_for

PYTHON = ["/usr/bin/python3", "-I"]
FIRST_RAD, STEP_RAD = 0.45, 1e-7
"""The angle of the first command of a stream, and what each further one adds."""


def installed():
    check = [*PYTHON, "-c", "import rospy, rosmaster, diagnostic_msgs.msg, sensor_msgs.msg, trajectory_msgs.msg"]
    return Path(PYTHON[0]).exists() and subprocess.run(check, capture_output=True).returncode == 0


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_relayed_cell(folder, port):
    """A real cell whose hands are behind a relay on loopback, with its key and its script."""
    content = YAML(typ="safe").load(SIMULATED_CELL) | {"simulated": False, "cameras": TWO_CAMERAS}
    for side in ("right", "left"):
        content[side]["hand"] |= {"state_topic": "/joint_states", "relay": {"address": "127.0.0.1", "port": port}}
    YAML(typ="safe").dump(content, folder / "cell.yaml")
    relay(folder / "cell.yaml", folder)
    return folder / "cell.yaml"


class HandsPc(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.cell_file = folder, write_relayed_cell(folder, free_port(socket.SOCK_DGRAM))
        self.cell, self._port = load_cell(self.cell_file), free_port(socket.SOCK_STREAM)
        self._env = {"PATH": os.environ["PATH"], "ROS_HOME": str(folder), "ROS_IP": "127.0.0.1"}
        self._env["ROS_MASTER_URI"] = f"http://127.0.0.1:{self._port}"

    def start(self):
        self._run("-c", "import rosmaster; rosmaster.rosmaster_main()", "--core", "-p", self._port)
        wait_for(self._master_listens, "the ROS 1 master")
        self.driver = self._run(Path(__file__).with_name("shadow_driver.py"))
        self.start_relay()
        return self

    def start_relay(self):
        self.relay = self._run(self.folder / "shadow_relay.py")
        self.relay.expect("Relaying")

    def arrivals(self, last=0):
        """What has reached the driver's controllers: all of it, or the `last` few."""
        return [json.loads(line) for line in self.driver.lines[-last:] if line.startswith("{")]

    def _run(self, *arguments):
        return self.enter_context(Command(*arguments, program=PYTHON, env=self._env))

    def _master_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


def stream(pc, seconds, *flags):
    """The report of `hand_streamer.py`, which runs ROS 2 on loopback in a domain of its own."""
    domain, lock = network.claim_private()
    with lock:
        command = [sys.executable, "-m", "tests.rig.hand_streamer", *map(str, (pc.cell_file, domain, seconds, *flags))]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"ROS_DOMAIN_ID": str(domain)}))
