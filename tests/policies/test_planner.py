"""The shipped `box` on goals that it was not trained on, and a bundle of version 1, whose planner is a Transformer."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bimanual import geometry
from bimanual.cli.common import loaded
from bimanual.files import InputError
from bimanual.policies.action import GRIP_POINT
from bimanual.policies.bundle import SHIPPED, load_bundle
from bimanual.tasks.task import builtin_tasks
from tests.rig import VERSION_1
from tests.rig.harness import bimanual_json

LIFT = "[{t: 1.3}, {t: 3, position: [0.02, -0.03, 0.08], rpy_deg: [0, 0, -12]}]"


def goal_file(folder, keyposes, item="box"):
    (folder / "other goal.yaml").write_text(f"object: {item}\nkeyposes: {keyposes}\n")
    return str(folder / "other goal.yaml")


def grips(plan, frame):
    """In the object's frame."""
    return geometry.transform(geometry.compose(geometry.invert(plan.goal[frame]), plan.wrists[frame]), GRIP_POINT)


@pytest.mark.parametrize("name", builtin_tasks())
def test_every_built_in_task_has_a_bundle_whose_networks_give_their_known_answers(name):
    bundle = load_bundle(name)
    bundle.network()
    assert_allclose(
        bundle.following(SHIPPED.parents[1] / f"tasks/builtin/{name}.yaml").plan.wrists, bundle.plan.wrists, atol=1e-4
    )


def test_the_hands_keep_their_hold_along_an_unseen_goal(tmp_path, bundle):
    other = bundle.following(goal_file(tmp_path, LIFT))
    assert other.plan.duration == 3 and other.digest != bundle.digest
    assert_allclose(grips(other.plan, -1), grips(bundle.plan, 60), atol=0.01)


def test_a_goal_that_only_opens_starts_at_the_hold_for_opening(tmp_path, bundle):
    other = bundle.following(goal_file(tmp_path, "[{t: 1}, {t: 2.5, hinge_deg: 60}, {t: 3}]"))
    assert_allclose(grips(other.plan, -1), grips(bundle.plan, bundle.plan.steps - 52), atol=0.01)


def test_score_follows_another_goal(tmp_path):
    report = bimanual_json("score", "box", "--task", goal_file(tmp_path, LIFT), "--trials", 8)
    assert report["task"] == "other goal" and report["completion_rate"] > 0.9 > report["idle_completion_rate"]


def test_a_somewhat_wider_box_is_held_further_apart(tmp_path, bundle):
    (tmp_path / "wide.urdf").write_bytes(bundle.task.item.urdf.replace(b" 0.3 ", b" 0.32 "))
    usual, wide = (bundle.following(goal_file(tmp_path, LIFT, item)).plan for item in ("box", "wide.urdf"))
    assert np.ptp(grips(wide, -1)[:, 1]) - np.ptp(grips(usual, -1)[:, 1]) == pytest.approx(0.02, abs=0.005)


@pytest.mark.parametrize(
    ("item", "keyposes", "message"),
    [
        ("laptop", LIFT, "'laptop', is none of those trained"),
        ("box", "[{t: 1}, {t: 3, hinge_deg: 110}]", "hinge outside"),
        ("box", "[{t: 1}, {t: 3, position: [0, 0, 0.1], rpy_deg: [0, 0, 90]}]", "turns the object by more than"),
        ("box", "[{t: 1}, {t: 3, position: [0, 0, 0.1], hinge_deg: 30}]", "its moves are: carry and swing"),
        ("box", "[{t: 1}, {t: 9, position: [0.9, 0, 0.1]}]", "reach"),
        ("box", "[{t: 1}, {t: 3, rpy_deg: [25, 0, 0]}]", "through the support"),
        ("box", "[{t: 2}]", "never moves"),
    ],
)
def test_a_goal_that_the_policy_has_no_hold_for_is_refused(tmp_path, item, keyposes, message):
    with pytest.raises(InputError, match=message):
        loaded(None, "box", goal_file(tmp_path, keyposes, item))


def test_a_bundle_of_version_1_runs_and_plans_as_it_did(tmp_path):
    stored = load_bundle(VERSION_1 / "ketchup")
    stored.network()
    other = stored.following(goal_file(tmp_path, LIFT, "ketchup"))
    assert stored.manifest.version == 1 and stored.control.max_bend_rad is None and other.task.time_scale == 1
    assert_allclose(grips(other.plan, -1), grips(stored.plan, 60), atol=0.01)
    assert bimanual_json("score", stored.folder, "--trials", 4)["completion_rate"] > 0.1


def test_a_plan_that_is_not_the_planners_is_noticed(tmp_path):
    folder = shutil.copytree(VERSION_1 / "ketchup", tmp_path / "copy")
    plan = load_bundle(folder).plan
    np.savez(folder / "plan.npz", goal=plan.goal, wrists=plan.wrists + np.eye(7)[2] * 0.01, hands=plan.hands)
    with pytest.raises(InputError, match=r"planner\.onnx.*do not belong together"):
        load_bundle(folder, goal_file(tmp_path, LIFT, "ketchup"))
