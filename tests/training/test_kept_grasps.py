from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from bimanual.cell.config import Box
from bimanual.policies.action import Control
from bimanual.training.problem import Problem
from bimanual.training.search import _key
from bimanual.training.settings import TrainingSettings


def test_a_kept_grasp_is_used_again_only_if_nothing_that_it_depends_on_has_changed(cell, task, goals):
    problem, course = Problem(cell, task, TrainingSettings()), goals.courses[0]

    def key(stage=0, course=course, **changes):
        return _key(replace(problem, **changes), course, stage)

    def with_mesh(content):
        item = SimpleNamespace(files=task.item.files | {"lid.stl": content})
        return SimpleNamespace(goal_at=task.goal_at, item=item)

    assert key() == key(cell=cell.model_copy(update={"speed": 0.5}))
    keys = [
        key(),
        key(1),
        key(course=replace(course, task=replace(task, hands=np.tile([True, False], (len(task.times), 1))))),
        key(seed=1),
        key(task=with_mesh(b"one")),
        key(task=with_mesh(b"another")),
        key(settings=TrainingSettings(control=Control(rate_hz=60))),
        key(cell=cell.model_copy(update={"keep_out": {"post": Box(size=(0.1, 0.1, 0.1))}})),
    ]
    assert len(set(keys)) == len(keys)
