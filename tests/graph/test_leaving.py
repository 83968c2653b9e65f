import signal
import subprocess
import sys

from bimanual.nodes import network

HANGS = """
import sys, time
from bimanual.cell.config import load_cell
from bimanual.nodes import port
port._LEAVING_S, joined = 1, port.Port("stuck", load_cell(), int(sys.argv[1]))
joined.node.destroy_node = lambda: time.sleep(600)
joined.close()
"""


def test_a_node_that_hangs_as_it_leaves_ros_does_not_stay_behind():
    domain, lock = network.claim_private()
    with lock:
        assert subprocess.run([sys.executable, "-c", HANGS, str(domain)], timeout=120).returncode == -signal.SIGALRM
