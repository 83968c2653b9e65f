"""Prints what other ROS tools would see of a deployed simulation: `python -m tests.rig.listener`."""

import json

from rcl_interfaces.msg import Log

from bimanual.cell.config import load_cell
from bimanual.nodes import network
from bimanual.nodes.port import Port

port = Port("listener", load_cell(), network.deployed_domain())
port.listen(Log, "/rosout", lambda entry: print("rosout", entry.name, entry.msg, flush=True), latched=True)
for _ in port.ticks(1.0):
    topics = {name: kinds[0] for name, kinds in port.node.get_topic_names_and_types()}
    print("graph", json.dumps({"topics": topics, "nodes": port.node.get_node_names()}), flush=True)
port.close()
