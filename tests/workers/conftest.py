from pathlib import Path

import pytest

from tests.rig import ROOT


@pytest.fixture(scope="session")
def isaac_python():
    """A real Python 3.8, in which `isaacgym` is the fake beside this file."""
    home = ROOT / ".venv/python3.8"
    if not home.exists():
        pytest.skip("`make test` makes this environment where pyenv or the PATH has a Python 3.8")
    (home / "lib/python3.8/site-packages/fake.pth").write_text(str(Path(__file__).with_name("fake_isaacgym")))
    return home / "bin/python"
