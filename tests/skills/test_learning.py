import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
import torch

from bimanual.cli import skills
from bimanual.files import FailureError, InputError
from bimanual.policies.skills import features
from bimanual.policies.skills.features import COMPONENT, LAYERS, MOTION, QUERY, STATE
from bimanual.policies.skills.library import load_skills
from bimanual.skills.learning import Model


@pytest.fixture
def encoder(monkeypatch):
    from huggingface_hub import constants, try_to_load_from_cache

    if not try_to_load_from_cache(skills.ENCODER, "model.safetensors"):
        pytest.skip(f"{skills.ENCODER} is not in the Hugging Face cache. `make test` fetches it")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_prompts_are_weighted_by_cosine_without_softmax(base):
    rng, weights = np.random.default_rng(0), base.library.weights
    pool, moved, text = rng.normal(size=(LAYERS, 3, COMPONENT)), rng.normal(size=(1, MOTION)), weights["texts"][0]
    query = np.tanh(text @ weights["text"] + moved[0] @ weights["motion"]) @ weights["query"]
    expected = 0
    for key, attention, prompt in (np.split(component, [QUERY, 2 * QUERY]) for component in pool[1]):
        expected += prompt * ((query * attention) @ key) / np.linalg.norm(query * attention) / np.linalg.norm(key)
    assert features.prompts(weights, pool, text, moved)[0, 1] == pytest.approx(4 * expected)


def test_the_shipped_onnx_is_the_shipped_weights_and_every_layer_reads_its_prompt(base):
    inputs = np.tile(np.random.default_rng(0).normal(size=STATE + LAYERS * (COMPONENT - 2 * QUERY)), (LAYERS + 1, 1))
    inputs[1:, STATE:] *= np.repeat(1 - np.eye(LAYERS), COMPONENT - 2 * QUERY, axis=1)
    chunks = base.library.network(inputs)
    assert chunks == pytest.approx(Model(base.library.weights).run(inputs), abs=1e-3)
    assert np.abs(chunks[1:] - chunks[0]).max((1, 2)).min() > 0.01


def test_teaching_adds_a_skill_and_leaves_the_others_as_they_were(base, encoder, tipping, tmp_path, capsys):
    skills.teach("tip the box left", tipping, out=tmp_path, also=("pour", "café's"), updates=200, trials=2, json=True)
    out, err = capsys.readouterr()
    result, library = json.loads(out), load_skills(tmp_path).library
    assert shlex.split(err.splitlines()[-1])[-3:] == ["tip the box left", "--skills", str(tmp_path)]
    assert library.find("Cafe\u0301's") == library.find("pour")
    assert result["untaught"]["successes"] == 0 and result["skills"]["tip the box left"]["successes"] == 2
    assert len(result["skills"]) == 8 and library.find("pour").after == ("grasp the box", "lift the box")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000
    inputs, old = (np.ones((1, STATE)), np.ones((1, MOTION))), library.skills[0]
    assert (library.chunker(old)(*inputs) == base.library.chunker(old)(*inputs)).all()
    sharing = old.model_copy(update={"components": library.skills[-1].components})
    assert (replace(library, skills=(sharing,)).chunker(sharing)(*inputs) != base.library.chunker(old)(*inputs)).any()
    with pytest.raises(InputError, match="already names the skill 'tip the box left'"):
        skills.teach("Pour!", tipping, out=tmp_path)
    with pytest.raises(InputError, match="control character"):
        skills.teach("tilt \x1b[2J", tipping, out=tmp_path)
    with pytest.raises(InputError, match="Say which is the new skill with --label"):
        skills.teach("tilt it", tipping, out=tmp_path)
    pack = tmp_path / "pack.json"
    pack.write_text(pack.read_text().replace(base.base.digest, "0" * 16))
    with pytest.raises(InputError, match="taught on another base"):
        load_skills(tmp_path)


def test_pretraining_writes_a_base_and_says_what_it_did_not_learn(encoder, tipping, tmp_path):
    with pytest.raises(FailureError, match=r"Not learnt: .*'tip the box left'"):
        skills.pretrain((tipping,), out=tmp_path, updates=2, trials=1)
    stored = load_skills(tmp_path)
    assert [skill.label for skill in stored.library.skills] == ["grasp", "lift", "tip left"]
    assert stored.base.policy == "box" and stored.library.weights["texts"].shape == (3, 384)
