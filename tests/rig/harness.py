"""Starts graphs and commands as a user would, and watches them from outside."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

from bimanual.cell.config import load_cell
from bimanual.control.stream import RATE_HZ
from bimanual.files import write_text
from bimanual.nodes import graph, network
from bimanual.policies.bundle import load_bundle
from tests.rig import ROOT

BIMANUAL = [sys.executable, "-P", "-m", "bimanual"]
PATIENCE_S = 180


def bimanual(*arguments, timeout=900, **options):
    return subprocess.run([*BIMANUAL, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options)


def bimanual_json(*arguments, **options):
    result = bimanual(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def browse(page, profile):
    """The document once chromium has run its scripts."""
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", f"--user-data-dir={profile}"]
    command = ["chromium", *flags, *["--no-sandbox"] * (os.geteuid() == 0), "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def wait_for(condition, what, timeout=PATIENCE_S):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


class Command:
    """A program whose lines can be awaited and answered."""

    def __init__(self, *arguments, program=BIMANUAL, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([*program, *map(str, arguments)], text=True, env=env, **pipes)
        self.lines, self._unread = [], queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            self._unread.put(line)
        self._unread.put(None)

    def expect(self, *phrases):
        """The next line that holds one of `phrases`."""
        while (line := self._unread.get(timeout=PATIENCE_S)) is not None:
            if any(phrase in line for phrase in phrases):
                return line
        raise AssertionError(f"ended without saying {phrases}:\n{''.join(self.lines)}")

    def type(self, text=""):
        self.process.stdin.write(text + "\n")
        self.process.stdin.flush()

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.wait()


class Rig:
    """A graph in real time whose devices and estimators are stand-ins. A `blind` one has only the robots' nodes."""

    def __init__(self, folder, cell_file, policy="box", faults=None, dry_run=False, blind=False):
        self._blind = blind
        self.folder, self.cell_file, self.cell = Path(folder), cell_file, load_cell(cell_file)
        self.bundle, self._dry_run, self._stack = load_bundle(policy), dry_run, ExitStack()
        self.inject(**faults or {})

    def __enter__(self):
        cell, stack = self.cell, self._stack
        if cell.simulated:
            domain = network.deploy_domain()
        else:
            domain, lock = network.claim_private()
            stack.enter_context(lock)
        self.env = os.environ | ({} if cell.simulated else {"ROS_DOMAIN_ID": str(domain)})
        options = graph.Options(
            policy=str(self.bundle.folder),
            cell=str(self.cell_file),
            domain=domain,
            claim_domain=cell.simulated,
            dry_run=self._dry_run,
        )
        processes = graph.declare(cell.model_copy(update={"simulated": True}), options)
        if self._blind:
            processes = [process for process in processes if process.name in ("cell", "policy", "command")]
        for process in processes:
            process.environment = process.environment | self.env | {"PYTHONPATH": f"{ROOT / 'src'}:{ROOT}"}
            if process.name.startswith(("cell", "camera", "estimator")):
                process.command = [sys.executable, "-m", "tests.rig.stand_in", *process.command[-2:], str(self.folder)]
        running = stack.enter_context(graph.Running(processes))
        self.nodes = {name: psutil.Process(child.pid) for name, child in running._children.items()}
        stack.callback(lambda: [node.resume() for node in alive(self.nodes.values())])
        observer = [sys.executable, "-m", "tests.rig.observer"]
        self._observer = stack.enter_context(
            Command(self.cell_file, domain, program=observer, env=processes[0].environment)
        )
        wait_for(lambda: self.status and self.status["motors"], "the graph")
        wait_for(lambda: self._blind or self.heard("fused", {}).get("accepted"), "the cameras")
        return self

    def __exit__(self, *error):
        self._stack.close()

    def inject(self, **faults):
        write_text(self.folder / "faults.json", json.dumps(faults))

    def history(self, kind):
        return [json.loads(line[len(kind) :]) for line in list(self._observer.lines) if line.startswith(f"{kind} ")]

    def heard(self, kind, default=None):
        line = next((line for line in reversed(self._observer.lines) if line.startswith(f"{kind} ")), None)
        return json.loads(line[len(kind) :]) if line else default

    @property
    def status(self):
        return self.heard("status")

    def order(self, text):
        """To the observer."""
        self._observer.type(text)

    def call(self, service):
        """Through the observer. Returns the answer's text and when it came."""
        count = len(self.history("answer"))
        self.order(f"call {service}")
        return wait_for(lambda: self.history("answer")[count:], f"an answer to {service}")[0]

    def await_goal_time(self, seconds, evaluate):
        def reached():
            assert evaluate.process.poll() is None, f"the run ended early:\n{''.join(evaluate.lines)}"
            return (seen := self.heard("directive")) and seen["phase"] == "run" and seen["time"] >= seconds

        wait_for(reached, "the trial")

    def command(self, *arguments):
        return Command(*arguments, "--cell", self.cell_file, env=self.env)

    def run(self, *arguments, **options):
        return bimanual(*arguments, "--cell", self.cell_file, env=self.env, **options)

    def commands(self):
        """After the graph has ended: for each arm, rows of arrival time and six angles."""
        with np.load(self.folder / "commands.npz") as log:
            return [log["arr_0"].reshape(-1, 7), log["arr_1"].reshape(-1, 7)]


def limit_shares(commands, limits):
    """The largest speed, acceleration and jerk of an arm's commands, each as a share of its limit.

    Commands are taken at the nominal rate, as the driver takes them. A new arming starts a new run.
    """
    shares = np.zeros(3)
    for run in np.split(commands[:, 1:], np.flatnonzero(np.diff(commands[:, 0]) > 0.08) + 1):
        for order, limit in enumerate((limits.speed, limits.acceleration, limits.jerk), start=1):
            rates = np.abs(np.diff(run, order, axis=0)) * RATE_HZ**order / limit[:6]
            shares[order - 1] = max(shares[order - 1], rates.max(initial=0))
    return shares


@contextmanager
def deployed(*arguments):
    with Command("deploy", *arguments) as deploy:
        deploy.expect("Starting")
        wait_for(network.deployed_domain, "the simulated cell")
        yield deploy
