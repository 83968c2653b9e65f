"""Against the fake in `tests/rig/fake_foundationpose`, in a process of its own. The real one needs a GPU."""

import numpy as np
import pytest

from bimanual.cell.config import load_cell
from bimanual.cell.estimator import Estimator
from bimanual.files import FailureError, InputError
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.perception.foundationpose import FoundationPose
from bimanual.perception.fusion import MIN_CONFIDENCE
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.tasks import metric
from tests.perception.test_tracker import at_home, moved
from tests.rig import write_cell
from tests.rig.coloured import fake_estimator, painted

NAME, NEAR = "front_left", [0.012, 0.05, 0.06]


@pytest.fixture(scope="module")
def running(cell, task, tmp_path_factory):
    chosen = Estimator(**fake_estimator(tmp_path_factory.mktemp("checkout")))
    return FoundationPose(cell.model_copy(update={"estimator": chosen}), task.item, NAME)


@pytest.fixture
def see(cell, task, running):
    camera = DepthCamera(cell, task.item, NAME)
    running.forget()

    def see(state, hint=None, change=lambda depth, rgb: (depth, rgb)):
        depth = (camera.render(at_home(cell), state) / 1000).astype(np.float32)
        rgb = painted(task.item, state, depth, FEMTO_BOLT, cell.cameras[NAME].pose)
        depth, rgb = change(depth, rgb)
        return running.track(depth, FEMTO_BOLT, hint, None, rgb)

    return see


def near(fit, state):
    return fit.confidence > 0.8 and (metric.errors(fit.state, state) < NEAR).all()


@pytest.mark.parametrize("yaw", [-0.5, 0.0, 0.5])
def test_it_registers_from_the_expected_pose_and_undoes_a_symmetric_flip(task, see, yaw):
    state = moved(task.item, (0.02, 0.02, 0), yaw)
    assert near(see(state), state)


def test_the_hinge_angle_follows_from_the_two_parts(task, see):
    for share in np.linspace(0, 1, 12):
        state = moved(task.item, (0, 0, 0.1 * share), 0.3 * share, share)
        fit = see(state)
        assert near(fit, state) and fit.hinge_confidence > MIN_CONFIDENCE


def test_a_silent_loss_shows_in_the_depth_and_the_other_cameras_seed_it_again(task, see):
    see(task.item.rest)
    knocked = moved(task.item, (0.06, 0.1, 0.12), 0.7)
    assert see(knocked).confidence < MIN_CONFIDENCE
    assert near(see(knocked, hint=knocked), knocked)


def test_a_lost_lid_leaves_the_hinge_unseen_until_another_camera_gives_it(task, see):
    see(task.item.rest)
    opened = moved(task.item, hinge=1.2)
    fit = see(opened)
    assert fit.hinge_confidence < MIN_CONFIDENCE and (metric.errors(fit.state, opened)[:2] < NEAR[:2]).all()
    assert near(see(opened, hint=opened), opened)


def test_a_registration_without_pixels_is_not_believed(task, see):
    def one_corner(depth, rgb):
        return np.where(np.arange(288)[:, None] < 105, np.float32(2), np.float32(0)) + 0 * depth, rgb

    assert see(task.item.rest, change=one_corner).confidence < MIN_CONFIDENCE
    assert see(task.item.rest, change=lambda depth, rgb: (0 * depth, rgb)).confidence < MIN_CONFIDENCE


def test_the_fake_notices_swapped_channels(task, see):
    state = moved(task.item, (0.03, 0, 0), 0.5)
    assert not near(see(state, change=lambda depth, rgb: (depth, rgb[..., ::-1])), state)


def test_a_broken_installation_is_named(cell, task, tmp_path):
    def start():
        FoundationPose(cell.model_copy(update={"estimator": Estimator(**settings)}), task.item, NAME)

    settings = fake_estimator(tmp_path)
    (tmp_path / "FoundationPose/mycpp/build").rmdir()
    with pytest.raises(FailureError, match="mycpp is not built"):
        start()
    next((tmp_path / "FoundationPose").glob("weights/*/*.pth")).unlink()
    with pytest.raises(InputError, match="lacks weights/"):
        start()


def test_the_cell_file_gives_paths_beside_itself_and_needs_both(tmp_path):
    block = {"kind": "foundationpose", "python": "env/bin/python", "checkout": "~/FoundationPose"}
    chosen = load_cell(write_cell(tmp_path / "cell.yaml", estimator=block)).estimator
    assert (chosen.python, chosen.checkout) == (str(tmp_path / "env/bin/python"), "~/FoundationPose")
    assert chosen.pose_rate_hz(30) == 15 and Estimator().pose_rate_hz(30) == 30
    with pytest.raises(InputError, match="estimator: foundationpose needs `python`"):
        load_cell(write_cell(tmp_path / "cell.yaml", estimator={"kind": "foundationpose"}))
