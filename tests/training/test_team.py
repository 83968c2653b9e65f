import os

import pytest

from bimanual.files import FailureError
from bimanual.sim_bridge.simulator import MUJOCO
from bimanual.training.team import joined


class Fatal:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (3,)


def test_a_helper_that_dies_as_it_starts_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1})
    with pytest.raises(FailureError, match="ended as it started"), joined(MUJOCO, Fatal()):
        pass
