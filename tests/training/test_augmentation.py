from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Course, Move
from bimanual.policies.observation import EVEN
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.plans import Plans
from bimanual.sim_bridge.scene import build_scene
from bimanual.sim_bridge.score import blind, run_trials
from bimanual.sim_bridge.setups import trial_setup
from bimanual.sim_bridge.variation import Variation, VariedModel
from bimanual.tasks.task import builtin_tasks, load_task
from bimanual.training.environment import time_gaps
from bimanual.training.variants import vary


@pytest.mark.parametrize("name", builtin_tasks())
def test_variants_start_at_rest_stay_above_the_support_and_are_set_down_flat(name):
    own, rng = Course.of(load_task(name), load_bundle(name).manifest.categories[0], 0), np.random.default_rng(0)
    variants = [vary(own, rng, resizes=True) for _ in range(30)]
    for course in variants:
        task, low, high = course.task, *own.task.item.hinge_limits
        assert (np.diff(task.times) > 0).all() and task.states[:, 2].min() > -1e-9
        assert_allclose(task.goal_at(np.array(course.stages[0].start)), own.task.item.rest, atol=1e-9)
        assert low <= task.states[:, 7].min() and task.states[:, 7].max() <= high
        for stage in course.stages[:-1]:
            assert_allclose(task.goal_at(np.array(stage.end))[[2, 4, 5]], 0, atol=1e-9)
        for hold, stage in enumerate(course.stages, course.first):
            ours, trained = Move.of(task, stage), Move.of(own.task, own.stages[hold])
            assert ours.kind == trained.kind and not ours.beyond(trained)
    sizes = np.array([course.size for course in variants])
    assert 0.9 <= sizes.min() < 0.93 and 1.07 < sizes.max() <= 1.1
    assert {course.first for course in variants} == set(range(len(own.stages)))


def test_a_stretched_world_has_the_stretched_object(cell, task):
    model, stretch = build_scene(cell, task.item, 0.01), np.array([0.9, 1.1, 1.05])
    fields = VariedModel(model).fields(Variation.nominal(1)._replace(object_stretch=stretch[None]))
    for name in ("geom_size", "geom_pos", "body_pos"):
        getattr(model, name)[:] = fields[name][0]
    data, geoms = mujoco.MjData(model), model.geom_bodyid >= model.body("bottom").id
    mujoco.mj_kinematics(model, data)
    low, high = (data.geom_xpos - model.geom_size)[geoms].min(0), (data.geom_xpos + model.geom_size)[geoms].max(0)
    assert_allclose([*(high - low), low[2]], [*task.item.size * stretch, 0], atol=1e-9)


def test_each_world_follows_its_own_plan_to_its_own_end(cell, bundle, pilot):
    frames = [np.minimum(np.arange(count), 0) for count in (5, 9)]
    plans = [
        replace(pilot.plan, **{name: getattr(pilot.plan, name)[held] for name in ("goal", "wrists", "hands")})
        for held in frames
    ]
    plans[1].goal[4:, 2] = 1.0
    picked, setups = Plans.stack(plans, np.array([1, 0])), [trial_setup(bundle.task, 0, 0, None)] * 2
    assert [trial.completion for trial in run_trials(cell, pilot, blind, setups, 0, plans=picked)] == [3 / 8, 1]


def test_time_gaps_space_the_window_and_leave_the_present_alone(cell, task, pilot):
    gaps = time_gaps(np.random.default_rng(0), 500)
    assert (gaps[:, 0] == 0).all() and (np.diff(gaps) >= 0).all()
    assert 0.25 < (gaps == EVEN).all(1).mean() < 0.45 and gaps[:, -1].min() < 3.1 and gaps[:, -1].max() > 26
    episodes = Episodes(cell, pilot, 1, np.random.default_rng(0))
    episodes.set_up([trial_setup(task, 0, 0, None)])
    episodes.spacing[:] = 3 * EVEN
    window = episodes.observe()[0, 77:147].reshape(10, 7)
    assert_allclose(window[:, :3], geometry.transform(episodes.start, task.goal_at(0.3 * EVEN)[:, :3]), atol=1e-9)
