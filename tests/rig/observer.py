"""Prints what a graph says, a line a message: `python -m tests.rig.observer CELL DOMAIN`.

Typing `rival` makes it a second publisher on a command topic until `no rival`.
`rviz` makes it subscribe as the rviz layout does.
"""

import json
import select
import sys
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from ruamel.yaml import YAML
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from visualization_msgs.msg import MarkerArray

from bimanual.cell.config import load_cell
from bimanual.control.messages import Directive, Status
from bimanual.nodes.port import Port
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


port = Port("observer", load_cell(Path(sys.argv[1])), int(sys.argv[2]))
port.receive(Status, "status", lambda s: say("status", s.model_dump(exclude={"motors"}) | {"motors": bool(s.motors)}))
port.receive(Directive, "directive", lambda d: say("directive", d.model_dump(include={"phase", "time", "speed"})))
port.receive(Fused, "fused", lambda f: say("fused", {"accepted": set(f.verdicts.values()) == {"accepted"}}))
for _ in port.ticks(0.05):
    line = sys.stdin.readline() if select.select([sys.stdin], [], [], 0)[0] else "\n"
    order = line.strip()
    if not line:  # whoever started it has gone
        break
    if order == "rival":
        rival = port.node.create_publisher(Float64MultiArray, port.topics.arm(1, "command"), 1)
    elif order == "no rival":
        port.node.destroy_publisher(rival)
    elif order == "rviz":
        watch_like_rviz()
port.close()
