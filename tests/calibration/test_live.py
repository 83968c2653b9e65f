"""On the simulated cell's rendered images."""

import numpy as np
import pytest

from bimanual import geometry
from bimanual.calibration import live
from bimanual.calibration.board import Board
from bimanual.calibration.delay import solve_delay
from bimanual.calibration.fitting import gaps
from bimanual.calibration.live import Collector, wrist_history
from bimanual.calibration.rig import check_size
from bimanual.calibration.simulated import SimulatedFeed
from bimanual.cell.config import Timing, load_cell
from bimanual.cli.calibrate import Print, Target
from bimanual.cli.calibration import Job
from bimanual.files import FailureError, InputError
from tests.calibration.reference import misplaced_cell

BOARD = Board(square_mm=50)


def collector(feed, board=BOARD):
    return Collector(feed, board, lambda share, detail: None)


def errors(cell):
    return gaps(*(np.array([camera.pose for camera in each.cameras.values()]) for each in (cell, cell.as_built)))


def test_misplaced_cameras_are_calibrated_back_and_the_capture_can_be_solved_again(tmp_path):
    file = misplaced_cell(tmp_path / "cell.yaml", seed=0)
    before = file.read_text()
    assert errors(load_cell(file))[0].min() > 0.029
    Job(Print(), Target(file, tmp_path / "first")).cameras((), (), None, views=12)
    metres, degrees = errors(load_cell(file))
    assert metres.max() < 0.002 and degrees.max() < 0.2 and (tmp_path / "first/residuals.png").exists()
    file.write_text(before)
    with pytest.raises(InputError, match=r"depth images make a square (49\.[89]|50\.[012]) mm"):
        Job(Print(square_mm=53), Target(file, tmp_path / "second")).cameras(
            [tmp_path / "first/capture.json"], (), 0, 25
        )
    assert file.read_text() == before and not (tmp_path / "second").exists()


def test_a_print_that_was_shrunk_is_noticed_in_depth(cell):
    taking = collector(SimulatedFeed(cell, Board(square_mm=48)))
    with pytest.raises(InputError, match=r"make a square (47\.[89]|48\.[012]) mm"):
        check_size(taking.capture([view for _, view in taking.at_rest(1)]))


@pytest.mark.parametrize(
    ("board", "waving", "message"),
    [(BOARD, True, "Hold it still"), (Board(square_mm=50, dictionary="DICT_6X6_50"), False, "--dictionary")],
)
def test_a_board_that_never_rests_or_is_never_found_gives_no_view(cell, monkeypatch, board, waving, message):
    monkeypatch.setattr(live, "PATIENCE_S", 0.45)
    with pytest.raises(FailureError, match=message):
        next(collector(SimulatedFeed(cell, BOARD, 0, waving), board).at_rest(1))


def test_the_camera_delay_is_measured(cell):
    late = cell.model_copy(
        update={"timing": Timing(camera_delay_s=0.07), "cameras": dict(list(cell.cameras.items())[::2])}
    )
    feed, base = SimulatedFeed(late, BOARD, 0, waving=True), geometry.invert(cell.right.arm.base.pose)
    paths = collector(feed).in_motion(
        3.5, {name: geometry.compose(base, each.pose) for name, each in late.cameras.items()}
    )
    assert solve_delay(paths, feed.history()).seconds == pytest.approx(0.07, abs=0.003)


def swing(reach=0.1, phase=0.0):
    def wrists(stamps):
        wave = np.sin(6 * stamps[:, None] + phase) * np.cos(0.4 * stamps[:, None])
        return geometry.pose_of(wave * [reach, 0, 0] + [1, 0, 0.3], wave * [0, 0, reach])

    return wrists


def seen(wrists, *delays):
    stamps, rng = np.arange(150) / 15, np.random.default_rng(0)
    off = geometry.pose_of((0.02, 0, -0.01), (0.02, 0.01, 0.03))
    boards = [
        geometry.transform(geometry.compose(off, wrists(stamps - delay)), np.array([0, 0.1, 0.2])) for delay in delays
    ]
    return {f"c{index}": np.column_stack([stamps, rng.normal(board, 0.001)]) for index, board in enumerate(boards)}


def test_a_swing_along_one_line_is_enough():
    assert solve_delay(seen(swing(), 0.05, 0.05), swing()).seconds == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(
    ("paths", "arm", "message"),
    [
        (seen(swing(0.002), 0.05), swing(0.002), "moved too little"),
        (seen(swing(), 0.05), swing(0.0), "Check --arm"),
        (seen(swing(), -0.06), swing(), "clocks"),
        (seen(swing(), 0.02, 0.08), swing(), "c0 20 ms, c1 80 ms"),
    ],
)
def test_a_delay_that_cannot_be_trusted_is_refused(paths, arm, message):
    with pytest.raises(InputError, match=message):
        solve_delay(paths, arm)


def test_joint_states_with_a_gap_are_refused(cell):
    wrists = wrist_history(cell, 0, np.array([[stamp, *cell.home[0]] for stamp in (1.0, 1.01, 2.0)]))
    assert wrists(np.array([1.005])).shape == (1, 7)
    for stamp in (0.5, 1.5, 2.5):
        with pytest.raises(FailureError, match="stale"):
            wrists(np.array([stamp]))


def test_a_real_board_must_be_measured(tmp_path):
    job = Job(Print(), Target(out=tmp_path / "out"))
    with pytest.raises(InputError, match="--square-mm is missing"):
        job.cameras([tmp_path / "a.mp4", tmp_path / "b.mp4"], (), None, 25)
    with pytest.raises(InputError, match=r"--square-mm: 0\.05 .* millimetres"):
        Job(Print(square_mm=0.05), Target(out=tmp_path / "out")).delay(None, 5)
