import cv2
import numpy as np
import pytest

from bimanual import geometry
from bimanual.calibration import outcomes
from bimanual.calibration.board import Board, Corners, Finder, project
from bimanual.calibration.camera_info import read_camera_info
from bimanual.calibration.capture import Capture, Lens, why_unseen
from bimanual.calibration.fitting import gaps, rms
from bimanual.calibration.pictures import print_board
from bimanual.calibration.rig import solve_rig
from bimanual.calibration.simulated import COLOUR, DEPTH_FROM_COLOUR, Renderer
from bimanual.calibration.videos import read_videos
from bimanual.cell.cameras import Camera
from bimanual.cell.fields import Placement
from bimanual.files import InputError
from bimanual.perception.camera import Intrinsics
from tests.calibration.reference import BOARD, four_cameras, write_camera_info

K = [500, 0, 320, 0, 501, 240, 0, 0, 1]


def waved(cell, board=None, start=geometry.IDENTITY, reach=1.0, late=0.0):
    """Corners as four videos would give them. The last camera's is `late` by some views."""
    board, rng, views = board or Board(square_mm=50), np.random.default_rng(0), [{} for _ in range(40)]
    for name, camera in cell.cameras.items():
        steps = np.maximum(0, np.arange(40) - 3 - late * (name == "back_left"))
        wave = reach * np.sin(steps[:, None] * np.arange(2, 8) / 20)
        poses = geometry.compose(start, geometry.pose_of(wave[:, :3] * 0.15, wave[:, 3:] * 0.4))
        poses = geometry.compose(geometry.invert(geometry.compose(camera.pose, DEPTH_FROM_COLOUR)), poses)
        pixels = project(geometry.transform(poses[:, None], board.points).reshape(-1, 3), COLOUR)[0]
        for view, seen in zip(views, rng.normal(pixels, 0.15).reshape(40, 24, 2), strict=True):
            view[name] = Corners(ids=list(range(24)), pixels=seen.tolist())
    lenses = {name: Lens(intrinsics=COLOUR, depth_from_colour=DEPTH_FROM_COLOUR.tolist()) for name in cell.cameras}
    return Capture(board=Board(square_mm=50), lenses=lenses, views=views, step_s=0.2)


def shifted(cell, **shifts):
    cameras = {
        name: Camera(**dict(Placement.of(geometry.compose(cell.cameras[name].pose, geometry.pose_of(shift)))))
        for name, shift in shifts.items()
    }
    return cell.model_copy(update={"cameras": cell.cameras | cameras})


def moves(outcome):
    return [each["moved_mm"] for each in outcome.fields["cameras"].values()]


@pytest.fixture(scope="module")
def capture(cell):
    return waved(cell)


def test_the_reference_videos_reproject_as_well_as_their_published_calibration(reference_data, tmp_path):
    videos, infos, published = four_cameras(reference_data, tmp_path)
    adjusted = solve_rig(read_videos(videos, infos, BOARD))
    assert len(adjusted.pixels) >= 2000 and rms(adjusted.errors_px) <= 1.66
    metres, degrees = gaps(
        geometry.invert(adjusted.camera_from_rig), geometry.compose(published[0], geometry.invert(published))
    )
    assert metres.max() < 0.01 and degrees.max() < 1
    with pytest.raises(InputError, match="is for 640x480 pixels"):
        read_videos(videos, [reference_data / "camera_info/test_calibration.yaml"] * 4, BOARD)
    with pytest.raises(InputError, match="not a video"):
        read_videos(infos, infos, BOARD)


def test_ros_camera_info_files_are_read(reference_data, tmp_path):
    lens = read_camera_info(reference_data / "camera_info/usb_cam_camera_info.yaml")
    assert (lens.width, lens.fx, lens.cy, lens.distortion[0]) == (640, 438.783367, 243.738352, -0.361976)
    with pytest.raises(InputError, match="camera_matrix"):
        read_camera_info(write_camera_info(tmp_path / "a.yaml", (640, 480), np.zeros(9), []))


def test_a_camera_info_as_ros2_topic_echo_prints_it_is_read(tmp_path):
    lists = "".join(
        f"{key}:\n" + "".join(f"- {n}\n" for n in values) for key, values in {"d": [0.1] * 8, "k": K}.items()
    )
    head = "header:\n  frame_id: a\nheight: 480\nwidth: 640\ndistortion_model: rational_polynomial\n"
    (tmp_path / "a.yaml").write_text(f"{head}{lists}binning_x: 0\n---\n")
    assert read_camera_info(tmp_path / "a.yaml") == Intrinsics(640, 480, 500, 501, 320, 240, (0.1,) * 8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.3, 0.1", "-0,3, 0,1", "7 numbers for 1 x 5"),
        ("plumb_bob", "equidistant", "plumb_bob"),
        ("distortion_model: plumb_bob", "distortion_modle: equidistant", "Did you mean 'distortion_model'"),
        ("0, 0, 1]", "320, 240, 1]", "camera_matrix is"),
    ],
)
def test_a_camera_info_that_would_be_misread_is_refused(tmp_path, old, new, message):
    path = write_camera_info(tmp_path / "a.yaml", (640, 480), K, [-0.3, 0.1, 0, 0, 0])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_camera_info(path)


def test_a_dictionary_may_be_spelt_freely_but_must_fill_the_board():
    assert Board(square_mm=50, dictionary="5x5_100").dictionary == "DICT_5X5_100"
    with pytest.raises(ValueError, match="has 50 markers, and this board 54"):
        Board(square_mm=20, squares=(12, 9))


def test_a_photographed_board_is_found_and_swapped_counts_are_named(reference_data):
    photo = cv2.imread(str(reference_data / "hand_eye/test_charuco_board_detection.jpg"), cv2.IMREAD_GRAYSCALE)
    boards = [
        Board(squares=squares, square_mm=24, marker_ratio=0.625, dictionary="DICT_5X5_250")
        for squares in ((5, 7), (7, 5))
    ]
    assert len(Finder(boards[0]).find(photo).ids) >= 20
    assert (finder := Finder(boards[1])).find(photo) is None and "is it 5 7?" in why_unseen(boards[1], finder)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("inverted", [False, True])
def test_every_print_of_a_board_with_even_rows_gives_the_same_corners(legacy, inverted):
    board = Board(squares=(5, 4), square_mm=40)
    image = np.pad(board.pattern(legacy).generateImage((5 * 48, 4 * 48)), 30, constant_values=255)
    seen = Finder(board).find(255 - image if inverted else image)
    assert np.array(seen.pixels) == pytest.approx(board.points[:, :2] * [1200, -1200] + [149.5, 125.5], abs=0.25)


def test_a_rendered_board_is_located():
    board, pose = Board(square_mm=50), geometry.pose_of((0.1, -0.05, 0.9), (2.6, 0.3, 1.0))
    metres, degrees = gaps(Finder(board).find(Renderer(board, 0).grey(pose)).locate(board, COLOUR), pose)
    assert metres < 0.002 and degrees < 0.2


def test_the_printed_page_has_the_papers_size_and_replaces_nothing(tmp_path):
    assert print_board(tmp_path / "board.pdf", "letter").square_mm == 33
    assert b"/MediaBox [ 0 0 792 612 ]" in (tmp_path / "board.pdf").read_bytes()
    with pytest.raises(InputError, match="does not exist yet"):
        print_board(tmp_path / "board.pdf", "a4")


def test_the_origin_lies_under_the_board_by_its_thickness(cell):
    assert max(moves(outcomes.cameras(waved(cell, start=geometry.pose_of((0, 0, 0.006))), cell, 6))) < 2


def test_a_bumped_camera_is_put_right_and_the_world_stays(cell, capture):
    found = moves(outcomes.cameras(capture, shifted(cell, front_left=(0.02, 0, 0)), None))
    assert found == pytest.approx([0, 20, 0, 0], abs=0.5)
    with pytest.raises(InputError, match="Give --origin-mm"):
        outcomes.cameras(capture, shifted(cell, front_left=(0.02, 0, 0), back_left=(0, 0.02, 0)), None)


@pytest.mark.parametrize(
    ("mistake", "origin_mm", "message"),
    [
        ({"board": Board(square_mm=48)}, None, r"make a square 48\.0 mm"),
        ({"start": geometry.pose_of((0, 0, 0), (0, 0, np.pi))}, 0, "turned by 180"),
        ({"start": geometry.pose_of((0, 0, -0.4))}, 0, "Begin with the board on the origin"),
        ({"reach": 0.1}, 0, "moved by only"),
        ({"late": 2}, 0, r"back_left shows the same moment 0\.40 s later"),
        ({"late": -0.5}, 0, r"back_left shows the same moment 0\.10 s earlier"),
    ],
)
def test_a_mistake_in_the_capture_is_named(cell, mistake, origin_mm, message):
    with pytest.raises(InputError, match=message):
        outcomes.cameras(waved(cell, **mistake), cell, origin_mm)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda view, step: view.pop("back_left") if step > 3 else None,
            "back_left saw the board together .* in 4 views",
        ),
        (lambda view, step: view.update(back_left=view["front_left"]), "show the same images"),
        (lambda view, step: view.clear() if step == 0 else None, "must begin with the board lying still"),
        (
            lambda view, step: view.update(
                back_left=Corners(
                    ids=list(range(24)), pixels=np.add(view["back_left"].pixels, 30 * (step > 25)).tolist()
                )
            ),
            "residuals are back_left",
        ),
    ],
)
def test_a_fault_of_one_camera_is_named(cell, capture, change, message):
    faulty = capture.model_copy(update={"views": [dict(view) for view in capture.views]})
    for step, view in enumerate(faulty.views):
        change(view, step)
    with pytest.raises(InputError, match=message):
        outcomes.cameras(faulty, cell, 0)


def test_videos_alone_do_not_say_where_the_depth_camera_is(cell, capture):
    videos = capture.model_copy(update={"lenses": dict.fromkeys(cell.cameras, Lens(intrinsics=COLOUR))})
    with pytest.raises(InputError, match="tf2_echo front_right_depth_optical_frame"):
        outcomes.cameras(videos, cell, 0)


def test_a_registered_camera_gets_the_colour_frames_pose_whatever_the_capture_says(cell, capture):
    cameras = {name: each.model_copy(update={"registered": True}) for name, each in cell.cameras.items()}
    outcome = outcomes.cameras(capture, cell.model_copy(update={"cameras": cameras}), 0)
    assert moves(outcome) == pytest.approx([32.3] * 4, abs=1.5) and not any("color" in keys for keys in outcome.changes)
