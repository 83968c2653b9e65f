"""A strict stand-in for Shadow's driver under real ROS 1: `python3 shadow_driver.py`, in the Python that has rospy.

It publishes both hands' joints in alphabetical order at 125 Hz, and their diagnostics at 1 Hz.
Its four controllers act as ros_control's do: they refuse joints that are not theirs, and drop points that lie in the
past. A hand is at its target at once.
Each trajectory gives a line of JSON. The line `unload` on its input ends one controller.
"""

import json
import sys
import threading
import time

import rospy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

FINGERS = [
    f"{name}J{n + 1}" for name, count in {"FF": 4, "LF": 5, "MF": 4, "RF": 4, "TH": 5}.items() for n in range(count)
]
CONTROLLERS = {
    f"/{hand}_{part}trajectory_controller/command": {f"{hand}_{joint}" for joint in joints}
    for hand in ("lh", "rh")
    for part, joints in (("", FINGERS), ("wr_", ["WRJ1", "WRJ2"]))
}
POSITIONS = dict.fromkeys(sorted(set().union(*CONTROLLERS.values())), 0.1)


def on_command(message, topic):
    now, names, stamp = time.time(), message.joint_names, message.header.stamp.to_sec()
    verdict, last = "followed", message.points[-1]
    if sorted(names) != sorted(CONTROLLERS[topic]) or any(len(each.positions) != len(names) for each in message.points):
        verdict = "refused"
    elif (stamp or now) + last.time_from_start.to_sec() <= now:
        verdict = "past"
    else:
        POSITIONS.update(zip(names, last.positions, strict=True))
    sys.stdout.write(json.dumps({"topic": topic, "verdict": verdict, "value": last.positions[0], "at": now}) + "\n")
    sys.stdout.flush()


def obey():
    for _ in sys.stdin:
        subscribers.pop().unregister()


rospy.init_node("shadow_driver")
subscribers = [rospy.Subscriber(topic, JointTrajectory, on_command, topic) for topic in CONTROLLERS]
publisher, rate = rospy.Publisher("/joint_states", JointState, queue_size=4), rospy.Rate(125)
diagnostics = rospy.Publisher("/diagnostics", DiagnosticArray, queue_size=1)
values = [KeyValue("Temperature", "41.5"), *(KeyValue(f"Another value {index}", "0") for index in range(30))]
motors = [DiagnosticStatus(name=joint.replace("_", " SRDMotor "), values=values) for joint in POSITIONS]
rospy.Timer(rospy.Duration(1), lambda _: diagnostics.publish(status=motors))
threading.Thread(target=obey, daemon=True).start()
while not rospy.is_shutdown():
    state = JointState(name=list(POSITIONS), position=list(POSITIONS.values()), effort=[20.0] * len(POSITIONS))
    state.header.stamp = rospy.Time.now()
    publisher.publish(state)
    rate.sleep()
