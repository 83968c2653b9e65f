"""Keeps a simulated cell away from real robots: a DDS domain of its own, and loopback only."""

import os
import socket
from importlib.metadata import version
from pathlib import Path

from bimanual.cell.config import Cell
from bimanual.files import InputError
from bimanual.nodes import hotline

DEPLOY_DOMAINS = (87, 86)
"""Of a deployed simulation: the first one, unless that is the user's own."""
PRIVATE_DOMAINS = range(88, 102)
_PROFILE = str(Path(__file__).with_name("loopback.xml"))
_LOOPBACK = {
    "FASTDDS_DEFAULT_PROFILES_FILE": "",
    "FASTRTPS_DEFAULT_PROFILES_FILE": "",
    # Fast DDS carries on with its defaults if it cannot load a profile. With this it then reaches nothing at all.
    "FASTDDS_BUILTIN_TRANSPORTS": "NONE",
    "SKIP_DEFAULT_XML_FILE": "1",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # any other value replaces the profile's transports
    "ROS_LOCALHOST_ONLY": "",
    "ROS_STATIC_PEERS": "",
    "ROS_DISCOVERY_SERVER": "",
    "ROS2_EASY_MODE": "",
    "FASTDDS_ENVIRONMENT_FILE": "",
    "RMW_FASTRTPS_USE_QOS_FROM_XML": "",  # it was meant for the user's own profile
}


def environment(cell: Cell, domain: int | None) -> dict[str, str]:
    """What must be set before a process joins the graph. A real cell stays on the user's domain and middleware."""
    if cell.simulated:
        assert domain is not None
        return _loopback() | {"ROS_DOMAIN_ID": str(domain), "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp"}
    if cell.network == "lan":
        return {}
    fast_dds = "fastrtps" in (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp")
    return _loopback() if fast_dds else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}


def _loopback() -> dict[str, str]:
    jazzy = version("rclpy").startswith("7.")
    return _LOOPBACK | {f"{'FASTRTPS' if jazzy else 'FASTDDS'}_DEFAULT_PROFILES_FILE": _PROFILE}


def deploy_domain() -> int:
    return next(domain for domain in DEPLOY_DOMAINS if not _users_own(domain))


def deployed_domain() -> int | None:
    """That of the simulated cell that is running in real time, if one is."""
    return next((domain for domain in DEPLOY_DOMAINS if hotline.claimed(f"domain-{domain}")), None)


def claim(domain: int) -> socket.socket | None:
    """Hold a domain until the socket closes."""
    return hotline.claim(f"domain-{domain}")


def claim_private() -> tuple[int, socket.socket]:
    for domain in PRIVATE_DOMAINS:
        if not _users_own(domain) and (lock := claim(domain)):
            return domain, lock
    raise InputError("Too many simulated cells are running on this machine. End one first.")


def _users_own(domain: int) -> bool:
    return os.environ.get("ROS_DOMAIN_ID", "").strip().lstrip("0") == str(domain)
