"""`doctor`'s checks of the machine and of the arms' calibrations.

USB is a folder laid out as Linux's sysfs. A UR controller is a fake on loopback, which sends what a real one sends a
new client and fails the test if anything is sent to it.
"""

import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from bimanual.calibration import arm_hash
from bimanual.cell import robots
from bimanual.cell.config import SIMULATED_CELL, load_cell
from bimanual.control import doctor, host
from bimanual.nodes import network

THETA, A = [0] * 6, [0, -0.6127, -0.57155, 0, 0, 0]
D, ALPHA = [0.1807, 0, 0, 0.17415, 0.11985, 0.11655], [1.570796327, 0, 0, 1.570796327, -1.570796327, 0]
NOMINAL_HASH = "calib_5119701370761913513"
"""In Universal Robots' own default_kinematics.yaml for the UR10e, whose Denavit-Hartenberg table is above."""


def failed(findings):
    return {each.check: f"{each.detail}. {each.fix}" for each in findings if not each.ok}


def test_the_probe_reads_the_kernels_limit_and_asks_for_what_the_dds_profile_does():
    assert f"<receiveBufferSize>{host.BUFFER_BYTES}<" in Path(network.__file__).with_name("loopback.xml").read_text()
    assert host.receive_buffer(50_000) == 50_000
    if (limit := Path("/proc/sys/net/core/rmem_max")).exists():
        assert host.receive_buffer(2**29) == min(2**29, int(limit.read_text()))


@pytest.mark.parametrize(
    ("limit", "lan", "settings"),
    [(212_992, False, ["max"]), (212_992, True, ["max", "default"]), (2**22, True, ["default"]), (2**22, False, [])],
)
def test_small_socket_buffers_fail_with_the_line_to_run(monkeypatch, limit, lan, settings):
    monkeypatch.setattr(host, "receive_buffer", lambda asked: min(asked, limit) if asked else 212_992)
    finding = host.check_buffers(lan)
    assert finding.ok == (not settings)
    assert [word for word in finding.fix.split() if "rmem" in word] == [f"net.core.rmem_{x}=4194304" for x in settings]


def test_a_user_without_real_time_priority_is_told_how_to_get_it():
    script = """
import os, resource
from bimanual.control import host
host.check_priority(1)
resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
os.geteuid() or os.setuid(65534)
print(os.sched_getscheduler(0), host.check_priority(80).fix)
"""
    policy, fix = subprocess.check_output([sys.executable, "-c", script], text=True).split(maxsplit=1)
    assert int(policy) == os.sched_getscheduler(0) and "rtprio 99" in fix


def plug(root, port, controller, speed=5000, product="066b", permitted=True):
    bus, number = port.split("-")[0], len(list(root.glob("sys/bus/usb/devices/*"))) + 2
    device = root / f"sys/devices/pci0000:00/{controller}/usb{bus}/{port}"
    for folder in (device / f"{port}:1.0", root / "sys/bus/usb/devices", root / f"dev/bus/usb/00{bus}"):
        folder.mkdir(parents=True, exist_ok=True)
    for name, value in {
        "idVendor": "2bc5",
        "idProduct": product,
        "speed": speed,
        "busnum": bus,
        "devnum": number,
    }.items():
        (device / name).write_text(f"{value}\n")
    for entry in (device, device / f"{port}:1.0"):
        (root / "sys/bus/usb/devices" / entry.name).symlink_to(entry)
    if permitted:
        (root / f"dev/bus/usb/00{bus}/{number:03}").touch()


def test_usb_that_cannot_carry_the_cameras_is_named(tmp_path):
    assert list(host.check_usb(0, tmp_path)) == [] and list(failed(host.check_usb(4, tmp_path))) == ["USB cameras"]
    for port, controller in ("2-1", "a"), ("2-2", "a"), ("4-1", "b"), ("4-2", "b"):
        plug(tmp_path, port, controller)
    plug(tmp_path, "2-3", "a", product="0001")
    assert failed(host.check_usb(4, tmp_path)) == {}
    plug(tmp_path, "1-1", "a", speed=480)  # a controller's USB 2 ports are a bus of their own
    plug(tmp_path, "6-1", "c", permitted=False)
    (memory := tmp_path / "sys/module/usbcore/parameters").mkdir(parents=True)
    (memory / "usbfs_memory_mb").write_text("16\n")
    faults = failed(host.check_usb(0, tmp_path))
    assert list(faults) == ["USB port 1-1", "USB port 6-1", "USB controller a", "USB memory"]
    assert "USB 3" in faults["USB port 1-1"] and "udev" in faults["USB port 6-1"] and "512" in faults["USB memory"]


def package(kind, body):
    return struct.pack(">IB", 5 + len(body), kind) + body


def greeting(d=D):
    kinematics = package(5, struct.pack(">6I24dI", *[2**32 - 1] * 6, *THETA, *A, *d, *ALPHA, 1))
    return package(20, b"version") + package(16, package(0, bytes(42)) + kinematics + package(9, bytes(48)))


@contextmanager
def controller(monkeypatch, sent):
    def serve():
        with server.accept()[0] as client:
            client.sendall(sent)
            client.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(arm_hash, "PORT", server.getsockname()[1])
        monkeypatch.setattr(arm_hash, "_PATIENCE_S", 60)
        server.settimeout(60)
        served = thread.submit(serve)
        yield
        served.result()


def write_kinematics(path, name=NOMINAL_HASH):
    keys = "x", "y", "z", "roll", "pitch", "yaw"
    links = {link.name: dict(zip(keys, (*link.position, *link.rpy), strict=True)) for link in robots.ARM}
    YAML(typ="safe").dump({"kinematics": links | {"hash": name}}, path)


def calibration_fault(folder, *lines):
    write_kinematics(folder / "right.yaml")
    (folder / "cell.yaml").write_text(
        SIMULATED_CELL.read_text().replace("right_\n", "\n    ".join(["right_", *lines]) + "\n")
    )
    (finding,) = doctor.check_calibrations(load_cell(folder / "cell.yaml"))
    return failed([finding]).get("right arm's calibration")


def test_a_kinematics_file_must_be_its_arms(tmp_path, monkeypatch):
    address, kinematics = "address: 127.0.0.1", "kinematics: right.yaml"
    with controller(monkeypatch, greeting()):
        assert calibration_fault(tmp_path, address, kinematics) is None
    with controller(monkeypatch, greeting(d=[0.1809, *D[1:]])):
        assert "robot_ip:=127.0.0.1" in calibration_fault(tmp_path, address, kinematics)
    with controller(monkeypatch, greeting()):
        assert "the cell file's is missing" in calibration_fault(tmp_path, address)
    with controller(monkeypatch, b"SSH-2.0-OpenSSH\r\n"):
        assert "sends no kinematics" in calibration_fault(tmp_path, address, kinematics)
    assert "right.arm.address" in calibration_fault(tmp_path, kinematics)


def test_the_default_payload_is_shadows(cell):
    given = cell.right.arm.model_dump(include={"base", "home_deg", "namespace"})
    assert type(cell.right.arm)(**given).payload == "5 kg at (0, 0, 120) mm"
