import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML

from bimanual.cell.config import SIMULATED_CELL
from bimanual.control.autopilot import TrialFusion
from bimanual.control.messages import Cue, Directive
from bimanual.control.skill_pilot import SkillPilot
from bimanual.files import InputError
from bimanual.perception.fusion import Estimate
from bimanual.policies.skills import features
from bimanual.policies.skills.chain import chain
from bimanual.policies.skills.features import Targets
from bimanual.policies.skills.library import load_skills
from bimanual.policies.skills.performer import Performer
from bimanual.policies.skills.skill import DONE, GOING, LATE, STRAYED, Watch
from bimanual.sim_bridge.skill_score import Examiner
from bimanual.skills.demos import load_demos
from bimanual.skills.examples import clips
from tests.rig import VERSION_1, write_cell
from tests.rig.harness import bimanual_json


def test_every_shipped_skill_succeeds(cell, base):
    examiner = Examiner(cell, base.bundle, base.library, 2, 1)
    successes = [examiner.score(skill, base.library.chunker(skill)).successes for skill in base.library.skills]
    assert len(successes) == 7 and min(successes) == 2


def test_a_skill_is_not_late_because_the_hands_first_changed_their_grasp(cell, base):
    after = "grasp the box", "lift the box", "place the box"
    skill, examiner = base.library.find("open the lid"), Examiner(cell, base.bundle, base.library, 2, 1)
    assert examiner.score(skill.model_copy(update={"after": after}), base.library.chunker(skill)).successes == 2


def test_a_pack_of_the_first_release_keeps_the_base_that_it_was_taught_on(base):
    stored = load_skills(VERSION_1 / "skill_pack")
    assert stored.base.digest == stored.pack.base_digest != base.base.digest
    chunker = stored.library.chunker(stored.library.find("move the box right"))
    assert np.isfinite(chunker(np.zeros((1, features.STATE)), np.zeros((1, features.MOTION)))).all()


def test_standing_still_succeeds_at_nothing(cell, base):
    def idle(states, moved):
        return np.zeros((len(states), len(features.KNOTS), features.ACTION))

    examiner = Examiner(cell, base.bundle, base.library, 1, 1)
    for words in ("grasp the box", "open the lid"):
        assert examiner.score(base.library.find(words), idle).successes == 0


def test_skills_run_through_the_graph(tmp_path):
    two = {name: YAML(typ="safe").load(SIMULATED_CELL)["cameras"][name] for name in ("front_right", "back_left")}
    report = bimanual_json("skills", "run", "Pick up the box.", "--cell", write_cell(tmp_path / "a.yaml", cameras=two))
    assert report["task"] == "grasp the box, lift the box"
    assert report["simulated"] and report["success_rate"] == report["true_completion_rate"] == 1


@pytest.mark.parametrize(
    "words", ["do not open the lid", "tip the box left", "turn the box", "lower the box", "open the door", "", "开盖"]
)
def test_near_words_are_refused_with_the_nearest_listed(base, words):
    with pytest.raises(InputError, match=r"No skill is known as .* The nearest are '\w+ the"):
        base.library.find(words)


def test_a_chain_gets_its_grasp_and_its_approaches(base, task):
    links = chain(base.library, task.item, ["open lid", "Please shut the lid!", "pick up the box", "put the box down"])
    assert [skill.label for skill, _ in links] == ["open", "close", "grasp", "lift", "place"]
    assert [approach for _, approach in links] == [True, False, True, False, False]
    assert len(chain(base.library, task.item, ["lift box", "turn box left", "place box", "open lid", "close lid"])) == 6


@pytest.mark.parametrize(
    "words",
    [
        ["close lid"],
        ["turn box left"],
        ["lift box", "open lid"],
        ["lift box", "lift box"],
        ["open lid", "lift box"],
        ["grasp box", "place box"],
        ["lift box", "turn box left", "turn box left"],
    ],
)
def test_a_skill_is_refused_where_it_was_never_shown(base, task, words):
    with pytest.raises(InputError, match="never shown from there"):
        chain(base.library, task.item, words)


def test_the_end_condition(base, task, tipping):
    frames, wrists, *_ = clips([load_demos(tipping)])["lift"][0]

    def verdicts(*moments):
        watch = Watch(base.library.find("lift the box"), task.item, features.anchor_at(frames.states[0]))
        return [watch.verdict(time, state, hands) for time, state, hands in moments]

    start, end = (frames.states[0], wrists[0]), (frames.states[-1], wrists[-1])
    assert verdicts((2.5, *start), (2.6, *end), (2.9, *end)) == [GOING, GOING, DONE]
    assert verdicts((5.0, *start)) == [LATE]
    assert verdicts((2.0, frames.states[0], wrists[-1])) == [STRAYED]  # dropped, and still in the cameras' view


def test_a_slowed_cell_takes_the_same_path(pilot):
    chunk = np.zeros((1, len(features.KNOTS), features.ACTION))
    chunk[0, :, 2] = features.KNOTS / 2  # the right hand rises 5 mm a period
    joints, seen = np.pad(pilot.arms.home, ((0, 0), (0, 24)))[None], pilot.item.rest[None]
    sent = Targets(pilot.arms.wrists(joints[..., :6]), np.zeros((1, 2, 20)))
    for steps in (30, 100):
        performer = Performer(pilot, lambda *_: chunk, features.anchor_at(seen), sent)
        for time in np.linspace(0, 1, steps + 1):
            wrists = performer.step(time, joints, seen).wrists
        assert (wrists - sent.wrists)[0, :, 2] == pytest.approx([0.155, 0], abs=1e-6)


def test_without_a_goal_the_consensus_gates(cell, pilot):
    heights = dict(zip(cell.cameras, (0.2, 0.2, 0.2, 0.0), strict=True))
    estimates = {
        name: Estimate(stamp=1, state=[0, 0, z, 1, 0, 0, 0, 0], confidence=1, hinge_confidence=1)
        for name, z in heights.items()
    }
    directive = Directive(stamp=1, phase="run", cue=Cue(instruction="lift the box", place=0))
    assert TrialFusion(cell, pilot).step(1, estimates, directive).pose.state[2] == pytest.approx(0.2)


def test_the_policy_node_loads_skills_only_at_rest_and_outlives_a_bad_folder(base, pilot, tmp_path):
    skills = SkillPilot(pilot)
    skills.rest(Directive(stamp=0, phase="move", skills="base"))
    assert skills.loaded is None
    skills.rest(Directive(stamp=0, skills="base"))
    assert skills.loaded == base.digest
    skills.rest(Directive(stamp=0, skills=str(tmp_path)))
    assert "has no base.json" in skills.loaded
    assert skills.targets(Cue(instruction="open the lid", place=0), 0, None, None, None) is None


def test_a_changed_network_is_refused(base, tmp_path):
    path = shutil.copytree(base.folder, tmp_path / "copy") / "network.onnx"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"network.onnx.* has changed"):
        load_skills(path.parent)
