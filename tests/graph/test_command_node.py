"""The ways to stop the command node, in real time and without cameras, and the ways that calls to it fail."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest

from bimanual.cell.topics import Topics
from bimanual.cli.cell import deploy, stop
from bimanual.control.commander import Standby
from bimanual.control.stream import RATE_HZ
from bimanual.files import InputError
from bimanual.nodes import hotline, network
from bimanual.nodes.__main__ import main
from bimanual.nodes.graph import Options
from bimanual.nodes.robots import Output
from tests.rig import PATIENT, write_cell
from tests.rig.harness import Rig, alive, wait_for

CALLER = """
import sys
from std_srvs.srv import Trigger
from bimanual.cell.config import load_cell
from bimanual.nodes import graph, link, services

services._OWN_GRAPH_S = 2.0
missing = graph.Process(name="fusion", command=[], environment={}, essential=True)
caller = link.GraphLink(load_cell(), int(sys.argv[1]), graph.Running([missing]))
server = caller.port.node.create_service(Trigger, "stop", lambda *_: Trigger.Response(success=True))
answers = [lambda *_: print("lost")]
send, server.send_response = server.send_response, lambda *reply: (answers.pop() if answers else send)(*reply)
caller.call("stop")
print("answered")
try:
    caller.connect(lambda share: None)
except services.AbortedError as error:
    print(error)
caller.port.close()
"""


def test_every_way_of_stopping_brakes_the_arms(tmp_path):
    def move():
        rig.order("wait")
        assert rig.call("clear")[0] == "done"
        starts.append(time.time())
        wait_for(lambda: rig.call("arm")[0] == "done", "arming")
        rig.order("move")
        wait_for(lambda: rig.status["state"] == "running", "the move")
        time.sleep(0.4)

    def cause():
        return wait_for(lambda: not rig.status["moving"] and rig.status["stop"], "the stop")["cause"]

    cell, starts = write_cell(tmp_path / "cell.yaml", simulated=False, speed=1.0, safety=PATIENT), []
    with Rig(tmp_path, cell, blind=True) as rig:
        with pytest.raises(InputError, match="already running"):
            deploy(cell=cell, describe=True)
        move()
        assert hotline.request_stop([hotline.stop_line(None)]) == []
        # From a terminal that has neither the graph's ROS domain nor, by now, a readable cell file.
        cell.write_text("{")
        rig.env = rig.env | {"ROS_DOMAIN_ID": "1"}
        assert json.loads(rig.run("stop", "--json").stdout) == {"result": "stopped", "simulated": False}
        assert cause() == "stop requested"
        move()
        answered = rig.call("stop")[1]
        assert cause() == "stop requested"
        move()
        rig.order("rival policy")
        assert cause() == "second publisher"
        rig.order("no rival")
        move()
        rig.order("garble")
        wait_for(lambda: not alive([rig.nodes["command"]]), "the command node to end")
    for commands in rig.commands():
        moves = np.split(commands, np.searchsorted(commands[:, 0], starts))[1:]
        for each in moves:
            speeds = np.abs(np.diff(each[:, 1])) * RATE_HZ
            assert speeds[-50:].max() > 0.02 and speeds[-1] < 1e-3
        assert len(moves) == 4 and moves[1][-1, 0] < answered + 0.05


def test_a_lost_answer_is_asked_for_again_and_a_stall_names_the_missing_node():
    domain, lock = network.claim_private()
    with lock:
        result = subprocess.run([sys.executable, "-c", CALLER, str(domain)], capture_output=True, text=True)
    assert result.stdout.split()[:2] == ["lost", "answered"], result.stderr
    assert "stalled" in result.stdout and result.stdout.endswith("have not joined it: fusion\n")


def test_a_frozen_command_node_is_not_taken_to_have_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(hotline, "_ANSWER_S", 0.01)
    stops = []
    with hotline.claim(hotline.stop_line(tmp_path / "cell.yaml")) as line:
        with pytest.raises(TimeoutError):
            hotline.request_stop([hotline.stop_line(tmp_path / "runs" / ".." / "cell.yaml")])
        hotline.answer_stop(line, lambda: stops.append(1), simulated=False)
    assert stops == [1]


def test_a_bare_stop_reaches_every_cell_on_the_machine_even_if_one_is_frozen(tmp_path, monkeypatch, capsys):
    def serve(name):
        wait_for(
            lambda: hotline.answer_stop(lines[name], lambda: stopped.append(name), name == "sim") or name in stopped,
            "a stop",
            5,
        )

    names = {name: hotline.stop_line(tmp_path / name) for name in ("real", "sim")}
    listed = hotline.stop_lines
    # Whatever else runs on this machine is left alone.
    monkeypatch.setattr(hotline, "stop_lines", lambda: [line for line in listed() if line in names.values()])
    with hotline.claim(names["real"]) as real, hotline.claim(names["sim"]) as sim, ThreadPoolExecutor() as pool:
        lines, stopped = {"real": real, "sim": sim}, []
        served = pool.map(serve, lines)
        stop()
        assert len(list(served)) == 2 and sorted(stopped) == ["real", "sim"]
        assert "The real cell is stopped." in capsys.readouterr().out
        monkeypatch.setattr(hotline, "_ANSWER_S", 0.01)
        with pytest.raises(SystemExit, match="emergency stop"):
            stop()
        stopped.clear()
        assert len(list(pool.map(serve, lines))) == len(stopped) == 2


def test_a_standby_command_goes_to_the_arm_or_the_hand_alone(cell):
    def publisher(kind, topic, depth):
        return lambda message: sent.update({topic: deepcopy(message)})

    sent, port = {}, SimpleNamespace(cell=cell, topics=Topics(cell), publisher=publisher)
    output = Output(port, 1)
    output.stand_by(Standby(hand=np.full(20, 0.1)), 0.008)
    assert set(sent) == {port.topics.hand(1, group) for group in ("wrist", "finger")}
    assert list(sent[port.topics.hand(1, "wrist")].points[0].positions) == [0.1, 0.1]
    sent.clear()
    output.stand_by(Standby(arm=cell.home[1]), 0.008)
    assert {topic: list(each.data) for topic, each in sent.items()} == {port.topics.arm(1, "command"): [*cell.home[1]]}


def test_a_simulations_node_refuses_a_cell_file_that_has_become_real(tmp_path):
    cell = write_cell(tmp_path / "cell.yaml", simulated=False)
    with pytest.raises(InputError, match="real cell"):
        main("command", Options(policy="box", cell=str(cell), domain=87, claim_domain=True))
