"""The estimator node on the topics of Orbbec's own ROS driver, whose stand-in is `tests/rig/orbbec_driver.py`."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bimanual.nodes import network
from tests.rig import ROOT, write_cell
from tests.rig.coloured import fake_estimator


@pytest.mark.parametrize(
    ("kind", "limits"), [("builtin", [0.004, 0.015, 0.02]), ("foundationpose", [0.012, 0.05, 0.06])]
)
def test_it_takes_orbbecs_topics(tmp_path, kind, limits):
    cell = write_cell(tmp_path / "cell.yaml", estimator=fake_estimator(tmp_path) | {"kind": kind})
    domain, lock = network.claim_private()
    with lock:
        command = [sys.executable, "-m", "tests.rig.orbbec_driver", cell, str(domain)]
        errors = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert len(errors) >= 4 and (np.array(errors[-1]) < limits).all()
