import pytest

from bimanual.policies.bundle import load_bundle
from bimanual.policies.skills.library import load_skills
from bimanual.skills import rollouts
from tests.rig import ROOT


@pytest.fixture(scope="session")
def base():
    return load_skills()


@pytest.fixture(scope="session")
def tipping(cell, tmp_path_factory):
    """The folder of eight demonstrations of a skill that the base lacks."""
    folder = tmp_path_factory.mktemp("tipping")
    rollouts.record(cell, [load_bundle("box", ROOT / "benchmarks/tasks/skills/tip_left.yaml")], 8, 0).segmented().save(
        folder
    )
    return folder
