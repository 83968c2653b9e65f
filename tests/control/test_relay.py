"""The hands' relay under Debian's real ROS 1, on loopback. Shadow's driver is the fake in `rig/shadow_driver.py`.

No test here depends on how fast the machine is. `benchmarks/relay.py` takes the times.
"""

import ast
import json
import os
import signal
import time
from contextlib import closing

import pytest

from bimanual.cell.config import load_cell
from bimanual.control.relay_link import RelayLink
from bimanual.control.relay_script import relays, write_scripts
from bimanual.files import InputError
from bimanual.nodes import network
from bimanual.nodes.graph import Options, declare
from tests.rig import ros1
from tests.rig.harness import PATIENCE_S, bimanual

WRIST, JOINTS = "/rh_wr_trajectory_controller/command", ["rh_WRJ2", "rh_WRJ1"]


@pytest.fixture(scope="module")
def pc(tmp_path_factory):
    if not ros1.installed():
        pytest.skip("it needs Debian's python3-rospy, python3-rosmaster and messages, which .ci/run installs")
    with ros1.HandsPc(tmp_path_factory.mktemp("hands")) as running:
        yield running.start()


@pytest.fixture
def link(pc):
    with closing(RelayLink(pc.cell.right.hand.relay)) as opened:
        deliver(pc, opened)
        yield opened


def poll_until(link, condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition(state := link.poll()):
        assert time.monotonic() < deadline
    return state


def command(link, value, age_s=0.0, topic=WRIST, after_s=0.008):
    link.command(topic, JOINTS, [(after_s, [value, 0.0])], time.time() - age_s)


def deliver(pc, link):
    """Stream a new angle until the driver follows it. Whatever was sent before has then arrived, or never will."""
    value = time.monotonic() % 0.1

    def followed(_):
        command(link, value, after_s=1.0)  # so that a busy machine does not put it in the past
        return any(each["value"] == value and each["verdict"] == "followed" for each in pc.arrivals(last=3))

    poll_until(link, followed)
    return value


def values(pc):
    return [each["value"] for each in pc.arrivals()]


class Wire:
    """Takes the place of a link's socket for one call, and keeps the datagram that would have been sent."""

    def __init__(self, link, send):
        self._socket, link._socket = link._socket, self
        send()
        link._socket = self._socket

    def sendto(self, *datagram):
        self._datagram = datagram

    def release(self):
        self._socket.sendto(*self._datagram)


def test_a_command_moves_the_hand_and_its_state_comes_back(pc, link):
    value = round(deliver(pc, link), 6)
    state = poll_until(link, lambda state: state and value in state.values["position"])
    assert len(state.names) == 24 and state.values["position"][state.names.index("rh_WRJ2")] == value
    assert set(state.values) == {"position", "effort"} and time.time() - PATIENCE_S < state.stamp < time.time()


def test_no_stale_repeated_overtaken_or_broken_command_is_delivered(pc, link):
    for _ in range(5):  # ROS 1's queue of one could hide a single wrong delivery
        command(link, 0.21, age_s=0.05)
        late = Wire(link, lambda: command(link, 0.22))
        time.sleep(0.05)
        late.release()
        time.sleep(0.01)
        overtaken = Wire(link, lambda: command(link, 0.23))
        command(link, 0.0)
        overtaken.release()
        command(link, float("nan"))
        command(link, 0.24, topic="/another/command")
        time.sleep(0.01)
        deliver(pc, link)
    repeated = Wire(link, lambda: command(link, 0.25))
    for _ in range(3):
        repeated.release()
        time.sleep(0.005)
    deliver(pc, link)
    assert all(value < 0.2 or value == 0.25 for value in values(pc)) and values(pc).count(0.25) <= 1


@pytest.mark.parametrize(("frozen", "value"), [("relay", 0.31), ("driver", 0.32)])
def test_commands_that_waited_for_a_frozen_process_move_nothing(pc, link, frozen, value):
    process = getattr(pc, frozen).process
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    for _ in range(5):
        command(link, value)
        link.poll()
    time.sleep(0.1)
    process.send_signal(signal.SIGCONT)
    deliver(pc, link)
    assert {each["verdict"] for each in pc.arrivals() if each["value"] == value} <= {"past"}


def test_another_cell_gets_no_answer_and_moves_nothing(pc, link, tmp_path):
    other = load_cell(ros1.write_relayed_cell(tmp_path, pc.cell.right.hand.relay.port))
    with closing(RelayLink(other.right.hand.relay)) as stranger:
        time.sleep(0.6)  # the relay is free for a new graph, so that only the key tells them apart
        for _ in range(20):
            stranger._heard = link._heard
            command(stranger, 0.41)
            assert stranger.poll() is None and stranger._heard is link._heard
        pc.relay.expect("another cell's key")
    deliver(pc, link)
    assert 0.41 not in values(pc)


def test_a_second_program_of_the_cell_is_told_that_the_relay_is_taken(pc, link):
    with closing(RelayLink(pc.cell.right.hand.relay)) as second:
        poll_until(second, lambda state: link.poll() and "another of this cell's" in second.finding().detail)
        assert second.finding().ok


def test_states_grow_stale_within_100_ms_if_only_the_way_to_the_relay_fails(pc, link, monkeypatch):
    monkeypatch.setattr(link, "_send", lambda *_: None)
    cut, stamps = time.time(), []
    poll_until(link, lambda state: (state and stamps.append(state.stamp)) or time.time() > cut + 0.3)
    assert max(stamps, default=cut) + pc.cell.safety.stale_joints_s < cut + 0.095


def test_a_lost_relay_is_named_and_a_new_one_takes_no_command_that_was_made_for_it(pc, link):
    pc.relay.process.kill()
    pc.relay.wait()
    lost, states = time.time(), []
    poll_until(link, lambda state: states.append(state) or not link.finding().ok)
    assert all(state.stamp < lost for state in states if state)
    poll_until(link, lambda _: link.finding().detail == "does not answer")
    pc.start_relay()
    command(link, 0.51)
    deliver(pc, link)
    assert 0.51 not in values(pc)


def test_the_command_nodes_messages_reach_the_driver_unless_the_run_is_dry(pc):
    before = len(pc.arrivals())
    dry = ros1.stream(pc, 0.5, "dry")
    assert dry["sent"] and not dry["followed"] and all(value < 0.1 for value in values(pc)[before:])
    report = ros1.stream(pc, 0.1)
    assert report["followed"] and report["effort"] == 20 and min(report["ages"]) > -0.02
    assert len(report["diagnostics"]) == 48 and report["diagnostics"]["rh SRDMotor WRJ1"] == {"Temperature": "41.5"}
    assert len({each["topic"] for each in pc.arrivals()}) == 4
    assert "refused" not in {each["verdict"] for each in pc.arrivals()}


def test_doctor_reaches_the_hands_with_no_graph_deployed_and_commands_nothing(pc):
    before, (domain, lock) = len(pc.arrivals()), network.claim_private()
    with lock:
        result = bimanual("doctor", "--cell", pc.cell_file, "--json", env=os.environ | {"ROS_DOMAIN_ID": str(domain)})
    findings = {each["check"]: each for each in json.loads(result.stdout)["findings"]}
    assert findings[WRIST]["ok"] and "nothing publishes" not in findings["/joint_states"]["detail"]
    assert {f"hands' relay at 127.0.0.1:{pc.cell.right.hand.relay.port}", "socket buffers"} < set(findings)
    assert len(pc.arrivals()) == before


def test_a_hand_whose_controller_is_gone_is_named_and_no_longer_reported(pc, link):
    pc.driver.type("unload")
    poll_until(link, lambda _: "no controller listens" in link.finding().detail)
    assert WRIST in link.finding().detail
    time.sleep(0.1)
    named = time.time()
    for _ in range(10):
        assert poll_until(link, lambda state: state and state.stamp > named).names[0].startswith("lh_")


def test_the_script_is_private_stands_alone_in_python_3_8_and_keeps_its_key(tmp_path):
    cell = load_cell(ros1.write_relayed_cell(tmp_path, 7350))
    script, key = (tmp_path / "shadow_relay.py").read_text(), (tmp_path / "relay.key").read_text().strip()
    tree = ast.parse(script, feature_version=(3, 8))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "bimanual" in node.module]
    assert [(tmp_path / name).stat().st_mode & 0o77 for name in ("shadow_relay.py", "relay.key")] == [0, 0]
    assert key in script and key not in cell.model_dump_json()
    assert [path.read_text() for path in write_scripts(cell, tmp_path / "again").values()] == [script]
    (tmp_path / "relay.key").write_text("")
    with pytest.raises(InputError, match="holds no relay's key"):
        RelayLink(cell.right.hand.relay)


def test_the_hands_node_runs_beside_the_command_node_and_never_in_a_simulation(tmp_path):
    def has_node(cell, machine=None):
        return "hands" in [each.name for each in declare(cell, Options(policy="box"), machine)]

    cell = load_cell(ros1.write_relayed_cell(tmp_path, 7350))
    split = cell.model_copy(update={"network": "lan", "machines": {"control": ["command"]}})
    assert has_node(cell) and has_node(split, "control") and not has_node(split)
    simulated = cell.model_copy(update={"simulated": True})
    assert not has_node(simulated) and not relays(simulated)
