"""Finds the board in videos that were recorded together, one a camera."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from bimanual.calibration.board import Board, Corners, Finder
from bimanual.calibration.camera_info import read_camera_info
from bimanual.calibration.capture import MAX_VIEWS, Capture, Lens, View, why_unseen
from bimanual.files import InputError

MAX_FRAMES, MAX_CAMERAS = 20_000, 8
_VIEWS_HZ = 6


class _Video:
    def __init__(self, path: Path, info: Path, board: Board) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file. Check the path.")
        self.path, self.finder, self._reader = path, Finder(board), cv2.VideoCapture(str(path.resolve()))
        self.rate, self.frames = self._reader.get(cv2.CAP_PROP_FPS), self._reader.get(cv2.CAP_PROP_FRAME_COUNT)
        if not (self._reader.isOpened() and self.rate > 0):
            raise InputError(f"{path}: not a video that OpenCV reads. Convert it to MP4.")
        if self.frames > MAX_FRAMES:
            raise InputError(f"{path}: {self.frames:,.0f} frames are more than the limit of {MAX_FRAMES:,}. Cut it.")
        if not info.exists():
            raise InputError(f"{info}: no such file. Give each video's ROS camera_info, with --camera-info.")
        self.lens = lens = read_camera_info(info)
        width, height = (round(self._reader.get(key)) for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if (width, height) != (lens.width, lens.height):
            raise InputError(
                f"{info} is for {lens.width}x{lens.height} pixels, and {path} has {width}x{height}. "
                "Give the camera_info of the stream that was recorded."
            )

    def advance(self, stride: int) -> tuple[bool, Corners | None]:
        """Whether there was another frame, and the board in it."""
        read, frame = self._reader.read()
        for _ in range(stride - 1):
            self._reader.grab()
        return read, self.finder.find(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)) if read else None


def read_videos(
    paths: Sequence[Path], infos: Sequence[Path], board: Board, report: Callable[[float], None] = lambda share: None
) -> Capture:
    """A camera is named after its video. Without `infos`, each is the YAML file of the same name."""
    if not 2 <= len({path.stem for path in paths}) == len(paths) <= MAX_CAMERAS:
        raise InputError(f"Give 2 to {MAX_CAMERAS} videos, each named after its camera.")
    if infos and len(infos) != len(paths):
        raise InputError(f"--camera-info has {len(infos)} files for {len(paths)} videos. Give one each, in order.")
    infos = infos or [path.with_suffix(".yaml") for path in paths]
    videos = {path.stem: _Video(path, info, board) for path, info in zip(paths, infos, strict=True)}
    first, *others = videos.values()
    for other in others:
        if not math.isclose(other.rate, first.rate, rel_tol=0.005):
            raise InputError(
                f"{first.path} has {first.rate:.2f} frames a second and {other.path} {other.rate:.2f}, so they are "
                "not synchronised. Record all cameras on one trigger."
            )
    frames = max(1.0, min(video.frames for video in videos.values()))
    stride, views = max(1, round(first.rate / _VIEWS_HZ), math.ceil(frames / MAX_VIEWS)), list[View]()
    with ThreadPoolExecutor() as pool:
        while len(views) < MAX_VIEWS:
            read, found = zip(*pool.map(lambda video: video.advance(stride), videos.values()), strict=True)
            if not all(read):
                break
            views.append({name: corners for name, corners in zip(videos, found, strict=True) if corners})
            report(len(views) * stride / frames)
    for name, video in videos.items():
        if sum(name in view for view in views) <= video.finder.misfits:
            raise InputError(f"{video.path} does not show the board. {why_unseen(board, video.finder)}")
    lenses = {name: Lens(intrinsics=video.lens) for name, video in videos.items()}
    return Capture(board=board, lenses=lenses, views=views, step_s=stride / first.rate)
