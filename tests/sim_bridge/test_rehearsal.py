"""A policy against cells that it does not fit, and `score` against the command node's stops."""

import numpy as np
import pytest

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import SIMULATED_CELL, Box, load_cell
from bimanual.cli.cell import deploy
from bimanual.cli.evaluate import evaluate
from bimanual.control.routes import NoRouteError, Routes
from bimanual.files import InputError
from bimanual.sim_bridge.rehearsal import rehearse
from bimanual.sim_bridge.score import run_trials, student
from bimanual.sim_bridge.setups import trial_setup

MISFITS = {
    "far": (lambda text: text.replace("[-1.05,", "[-1.75,"), "out of the arms' reach"),
    "swapped": (
        lambda text: text.replace("\nright:", "\nother:").replace("\nleft:", "\nright:").replace("\nother:", "\nleft:"),
        "sides may be swapped",
    ),
    "off its support": (lambda text: text.replace("[0.075, 0, -0.1]", "[0.25, 0, -0.1]"), "does not stand"),
}


@pytest.mark.parametrize("name", MISFITS)
def test_deploy_and_evaluate_refuse_a_cell_that_the_policy_does_not_fit(tmp_path, name):
    change, cause = MISFITS[name]
    path = tmp_path / "cell.yaml"
    path.write_text(change(SIMULATED_CELL.read_text().replace("simulated: true", "speed: 1")))
    assert not load_cell(path).simulated
    with pytest.raises(InputError, match=cause):
        deploy(cell=path, describe=True)
    if name == "far":
        with pytest.raises(InputError, match=cause):
            evaluate(cell=path, out=tmp_path / "run")
        assert not (tmp_path / "run").exists()


def changed(cell, **safety):
    return cell.model_copy(update={"simulated": False, "safety": cell.safety.model_copy(update=safety)})


def reasons(cell, bundle):
    setups = [trial_setup(bundle.task, 0, index, None) for index in range(2)]
    return {
        trial.stop_reason.split(":")[0] for trial in run_trials(cell, bundle.pilot(cell), student(bundle), setups, 0)
    }


def test_a_policy_that_fits_is_accepted(cell, bundle):
    assert rehearse(changed(cell), bundle) == ""


@pytest.mark.parametrize(
    ("safety", "cause"),
    [
        ({"wrist_force_n": 1.0}, "wrist force"),
        ({"joint_effort": (0.2,) * 6}, "joint effort"),
        ({"tracking_error_rad": 1e-6}, "tracking error"),
    ],
)
def test_score_and_the_rehearsal_meet_the_same_stops(cell, bundle, safety, cause):
    assert reasons(changed(cell, **safety), bundle) == {cause}
    assert cause in rehearse(changed(cell, **safety), bundle)


def with_lamp(cell, position, size=0.04):
    return cell.model_copy(update={"keep_out": {"lamp": Box(position=tuple(position), size=(size,) * 3)}})


def test_an_obstacle_at_the_start_fails_score_and_the_rehearsal(cell, bundle):
    blocked = with_lamp(cell, bundle.plan.wrists[0, 0, :3], 0.1)
    assert reasons(blocked, bundle) == {"collision ahead"}
    assert "keep_out_lamp" in rehearse(blocked, bundle)


def test_the_approach_goes_round_an_obstacle_if_it_can(cell, pilot):
    """Lamps are hung under the usual way in turn. Those that leave its two ends clear are avoided or named."""
    home = join(cell.home, pilot.plan.hands[0])
    usual = Routes(cell, pilot).approach(home, geometry.IDENTITY)
    path = np.array([leg.at(share * leg.duration) for leg in usual for share in np.linspace(0, 1, 12)])
    avoided = 0
    for motors in path[4:9]:
        wrist = pilot.arms.wrists(motors[:, :6])[0]
        lit = with_lamp(cell, geometry.transform(wrist, np.array([0, 0, 0.17])), 0.02)
        guard = CollisionModel(lit)
        if guard.first_hit(path) and not (guard.nearest(path[0])[1] or guard.nearest(path[-1])[1]):
            try:
                legs = Routes(lit, pilot).approach(home, geometry.IDENTITY)
            except NoRouteError as error:
                assert "keep_out_lamp" in str(error)
            else:
                assert not guard.first_hit(np.array([leg.at(t) for leg in legs for t in np.linspace(0, leg.duration)]))
                avoided += 1
                break
    assert avoided
