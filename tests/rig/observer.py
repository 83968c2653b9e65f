"""Prints what a graph says, a line a message: `python -m tests.rig.observer CELL DOMAIN`.

It takes orders on its input:
- `rival`, or `rival policy`: be a second publisher of commands, or of targets, until `no rival`.
- `rviz`: subscribe as the rviz layout does.
- `call SERVICE`.
- `move`: ask for the arms to swing outwards, until `wait`.
- `garble`: send fused poses that are no JSON.
"""

import json
import select
import sys
from collections import deque
from functools import cache
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from ruamel.yaml import YAML
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from visualization_msgs.msg import MarkerArray

from bimanual.cell.config import load_cell
from bimanual.control.messages import Directive, Route, Status
from bimanual.files import RefusedError
from bimanual.nodes.services import Services
from bimanual.perception.fusion import Fused
from tests.rig import ROOT


def say(kind, value):
    print(kind, json.dumps(value), flush=True)


def watch_like_rviz():
    layout = YAML(typ="safe").load(ROOT / "ros2_ws/src/bimanual/rviz/bimanual.rviz")
    topic = next(
        each["Topic"] for each in layout["Visualization Manager"]["Displays"] if "MarkerArray" in each["Class"]
    )
    qos = QoSProfile(
        depth=topic["Depth"],
        reliability=ReliabilityPolicy[topic["Reliability Policy"].upper().replace(" ", "_")],
        durability=DurabilityPolicy[topic["Durability Policy"].upper().replace(" ", "_")],
    )

    def on_markers(message):
        say("markers", {each.ns: [each.text, each.color.r, each.color.g, each.color.b] for each in message.markers})

    port.node.create_subscription(MarkerArray, f"{port.topics.prefix}/{topic['Value']}", on_markers, qos)
    port.listen(JointState, port.topics.own("joint_states"), lambda message: say("joints", message.name))
    port.listen(
        DiagnosticArray,
        f"{port.topics.prefix}/diagnostics",
        lambda message: say("diagnostics", {each.name: each.message for each in message.status}),
    )


def on_fused(text):
    if not garbling:
        say("fused", {"accepted": set(Fused.model_validate_json(text.data).verdicts.values()) == {"accepted"}})


def swing():
    here = np.array(statuses[-1].motors)
    there = here + 0.5 * (np.eye(52)[26] - np.eye(52)[0])
    route = Route(waypoints=[here.tolist(), there.tolist()], shares=[0, 1], duration=4.0)
    return Directive(stamp=port.now, phase="move", speed=1.0, route=route)


def call(service):
    try:
        services.call(service)
    except RefusedError as error:
        return str(error)
    return "done"


services = Services("observer", load_cell(Path(sys.argv[1])), int(sys.argv[2]))
port, statuses, directive, garbling = services.port, deque(maxlen=1), None, False
publisher = cache(lambda name: port.publisher(String, port.topics.own(name)))  # on demand, or `evaluate` would refuse
port.receive(Status, "status", statuses.append, depth=1)
port.receive(Status, "status", lambda s: say("status", s.model_dump(exclude={"motors"}) | {"motors": bool(s.motors)}))
port.receive(Directive, "directive", lambda d: say("directive", d.model_dump(include={"phase", "time", "speed"})))
port.listen(String, port.topics.own("fused"), on_fused)
orders = sys.stdin.buffer.raw  # select does not see what a buffer holds
for now in port.ticks(0.05):
    line = orders.readline().decode() if select.select([orders], [], [], 0)[0] else "\n"
    order = line.strip()
    if not line:  # whoever started it has gone
        break
    if order == "rival":
        rival = port.node.create_publisher(Float64MultiArray, port.topics.arm(1, "command"), 1)
    elif order == "rival policy":
        rival = port.node.create_publisher(JointState, port.topics.own("target"), 1)
    elif order == "no rival":
        port.node.destroy_publisher(rival)
    elif order == "rviz":
        watch_like_rviz()
    elif order.startswith("call "):
        say("answer", [call(order.split()[1]), port.now])
    elif order in ("move", "wait"):
        directive = swing() if order == "move" else Directive(stamp=now)
    elif order == "garble":
        garbling = True
    if garbling:
        publisher("fused")(String(data="{"))
    if directive:
        latest = directive.model_copy(update={"stamp": port.now, "time": directive.time_at(port.now)})
        publisher("directive")(String(data=latest.model_dump_json()))
port.close()
