"""The estimator node on the topics of Orbbec's own ROS driver, whose stand-in is `tests/rig/orbbec_driver.py`."""

import json
import subprocess
import sys

import numpy as np

from bimanual.nodes import network
from tests.rig import ROOT, write_cell
from tests.rig.coloured import fake_estimator

LIMITS = {"builtin": [0.004, 0.015, 0.02], "foundationpose": [0.012, 0.05, 0.06]}


def test_each_kind_takes_orbbecs_topics(tmp_path):
    fake = fake_estimator(tmp_path)
    cells = [write_cell(tmp_path / f"{kind}.yaml", estimator=fake | {"kind": kind}) for kind in LIMITS]
    domain, lock = network.claim_private()
    with lock:
        command = [sys.executable, "-m", "tests.rig.orbbec_driver", str(domain), *cells]
        runs = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    for errors, (kind, limits) in zip(runs, LIMITS.items(), strict=True):
        assert len(errors) >= 4 and (np.array(errors[-1]) < limits).all(), kind
