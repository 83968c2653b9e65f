from dataclasses import replace
from types import SimpleNamespace

from bimanual.cell.config import Box
from bimanual.policies.action import Control
from bimanual.tasks.stages import stages
from bimanual.training.holds import slots_around
from bimanual.training.problem import Problem
from bimanual.training.search import _key
from bimanual.training.settings import TrainingSettings


def test_a_kept_hold_is_used_again_only_if_nothing_that_it_depends_on_has_changed(cell, task):
    problem, slots = Problem(cell, task, TrainingSettings()), slots_around(stages(task))

    def key(slot=slots[0], **changes):
        return _key(replace(problem, **changes), slot)

    def with_mesh(content):
        item = SimpleNamespace(files=task.item.files | {"lid.stl": content})
        return SimpleNamespace(goal_at=task.goal_at, item=item)

    assert key() == key(cell=cell.model_copy(update={"speed": 0.5}))
    keys = [
        key(),
        key(slots[1]),
        key(seed=1),
        key(task=with_mesh(b"one")),
        key(task=with_mesh(b"another")),
        key(settings=TrainingSettings(control=Control(rate_hz=60))),
        key(cell=cell.model_copy(update={"keep_out": {"post": Box(size=(0.1, 0.1, 0.1))}})),
    ]
    assert len(set(keys)) == len(keys)
