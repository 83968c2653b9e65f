"""What the way to the Shadow Hands' ROS 1 driver adds, on loopback."""

import time
from pathlib import Path

import numpy as np

from bimanual.control.drivers import Joints
from bimanual.control.relay_link import RelayLink
from tests.rig.ros1 import FIRST_RAD, STEP_RAD, HandsPc, stream

_STREAM_S, _LOSSES = 30.0, 10


def relay(folder: Path) -> dict[str, float]:
    """A command's latency is from before the command node's code publishes a tick's messages to the driver's callback.

    So it holds the ROS 2 hop, the `hands` node, the relay and the ROS 1 hop.
    """
    with HandsPc(folder) as pc:
        report = stream(pc.start(), _STREAM_S)
        arrivals = [each for each in pc.arrivals() if each["verdict"] == "followed"]
        losses = [_noticed_s(pc) for _ in range(_LOSSES)]
    figures = {"commands": len(report["sent"]), "loss_noticed_max_ms": 1000 * max(losses)}
    # A wrist's first angle is its motor's, which tells the command's number. Fingers' are split between two joints.
    wrists = [each for each in arrivals if "_wr_" in each["topic"]]
    late = [each["at"] - report["sent"][round((each["value"] - FIRST_RAD) / STEP_RAD)] for each in wrists]
    figures |= {f"latency_p{percent}_ms": 1000 * np.percentile(late, percent) for percent in (50, 99)}
    figures["followed_fraction"] = len(arrivals) / (4 * len(report["sent"]))
    figures["state_age_p99_ms"] = 1000 * np.percentile(report["ages"], 99)
    return {name: round(float(value), 3) for name, value in figures.items()}


def _noticed_s(pc: HandsPc) -> float:
    """From killing the relay until the command node's check of the joints fails. The relay is then started again."""
    link, hand, killed = RelayLink(pc.cell.right.hand.relay), Joints(pc.cell).hands[0], None
    while True:
        if state := link.poll():
            hand.update(time.time(), state.stamp, state.names, state.values["position"], ())
        stale = hand.fault(time.time(), pc.cell.safety.stale_joints_s)
        if killed and stale:
            break
        if not (killed or stale):
            killed = time.time()
            pc.relay.process.kill()
    noticed = time.time() - killed
    link.close()
    pc.relay.wait()
    pc.start_relay()
    return noticed
