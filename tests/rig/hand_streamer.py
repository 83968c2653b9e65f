"""Streams to the hands through the real `hands` node: `python -m tests.rig.hand_streamer CELL DOMAIN SECONDS [dry]`.

It sends and reads with the command node's own code. Once the hands are heard it streams for SECONDS, and then until
they follow. Each command's angles tell its number. It prints their times, and what came back.
"""

import json
import sys
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from bimanual.cell.config import load_cell
from bimanual.control.drivers import Joints
from bimanual.nodes import graph
from bimanual.nodes.port import Port
from bimanual.nodes.priority import HIGHEST
from bimanual.nodes.robots import Output, joint_input
from tests.rig.harness import PATIENCE_S
from tests.rig.ros1 import FIRST_RAD, STEP_RAD

path, domain, seconds, dry = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), "dry" in sys.argv[4:]
cell, sent, ages, reports = load_cell(Path(path)), [], [], []
nodes = graph.declare(cell, graph.Options(policy="box", cell=path, domain=domain, dry_run=dry))
with graph.Running([each for each in nodes if each.name == "hands"]) as running:
    port, joints = Port("command", cell, domain, priority=HIGHEST), Joints(cell)
    update, outputs, deadline = (
        joint_input(port, joints),
        [Output(port, side) for side in (0, 1)],
        port.now + PATIENCE_S,
    )
    port.listen(DiagnosticArray, "/diagnostics", reports.append)
    for now in port.ticks(1 / 125, lambda: port.now > deadline or running.ended()):
        update(now)
        followed = all((hand.positions > FIRST_RAD / 3).sum() == 20 for hand in joints.hands)  # each J1 stays straight
        if sent and now - sent[0] > seconds and (dry or (followed and reports)):
            break
        if sent or all(hand.positions.any() for hand in joints.hands):
            ages.append(max(now - hand._stamps.min() for hand in joints.hands))
            sent.append(port.now)
            for output in outputs:
                output.send([np.full(26, FIRST_RAD + STEP_RAD * (len(sent) - 1))], 1 / 125, hands=True)
    port.close()
    assert not running.ended()
statuses = {each.name: {pair.key: pair.value for pair in each.values} for report in reports for each in report.status}
heard = {"ages": ages, "followed": followed, "effort": joints.hands[1].efforts[0], "diagnostics": statuses}
print(json.dumps({"sent": sent} | heard))
