import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from bimanual.cell.config import load_cell
from bimanual.policies.bundle import load_bundle
from bimanual.policies.course import Course
from bimanual.training.goal_set import GoalSet
from tests.rig import REFERENCE_DATA, leave_the_network

ALONE = leave_the_network()


@pytest.fixture(scope="session")
def cell():
    return load_cell()


@pytest.fixture(scope="session")
def bundle():
    return load_bundle("box")


@pytest.fixture(scope="session")
def task(bundle):
    return bundle.task


@pytest.fixture(scope="session")
def pilot(bundle, cell):
    return bundle.pilot(cell)


@pytest.fixture
def goals(bundle):
    category = bundle.manifest.categories[0]
    return GoalSet.of(category, [Course.of(bundle.task.original, category, 0)], bundle.control.rate_hz)


@pytest.fixture
def reference_data():
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return REFERENCE_DATA


@pytest.fixture
def own_network():
    if not ALONE:
        pytest.skip("default DDS discovery multicasts, so it runs only in a network namespace, which needs root")
