"""The scheduler is faked, since the tests may run as root."""

import os
import resource
from unittest.mock import Mock

import pytest

from bimanual.nodes.priority import HIGHEST, take_priority


@pytest.mark.parametrize(("simulated", "lowered_by"), [(True, [0, 5, 20]), (False, [])])
def test_without_real_time_a_simulation_lowers_its_less_urgent_nodes(monkeypatch, simulated, lowered_by):
    monkeypatch.setattr(os, "sched_setscheduler", Mock(side_effect=PermissionError))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (0, 0))
    monkeypatch.setattr(os, "nice", (steps := []).append)
    assert not any(take_priority(priority, simulated) for priority in (HIGHEST, 60, 0))
    assert steps == lowered_by
