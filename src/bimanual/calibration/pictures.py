"""The board to print, and a picture of each calibration's residuals."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bimanual import geometry
from bimanual.calibration.adjust import Adjusted
from bimanual.calibration.board import Board
from bimanual.calibration.capture import Capture
from bimanual.calibration.delay import DELAYS_S, Delay
from bimanual.calibration.fitting import rms
from bimanual.calibration.hand_eye import HandEye
from bimanual.files import InputError, saving

PAPERS_MM = {"a3": (420, 297), "a4": (297, 210), "tabloid": (431.8, 279.4), "letter": (279.4, 215.9)}
_BORDER_MM, _MM_PER_INCH = 23, 25.4


def print_board(path: Path, paper: str) -> Board:
    """The largest default board that leaves a border."""
    if path.suffix.lower() != ".pdf" or path.exists():
        raise InputError(f"--out is {path}. Give the name of a PDF file that does not exist yet.")
    page, (across, down) = np.array(PAPERS_MM[paper]), Board.model_fields["squares"].default
    board = Board(square_mm=((page - 2 * _BORDER_MM) // (across, down)).min())
    size, figure = 1000 * board.size, Figure(figsize=tuple(page / _MM_PER_INCH))
    axes = figure.add_axes((*(1 - size / page) / 2, *size / page))
    axes.imshow(board.image(48), cmap="gray", interpolation="none", aspect="auto")
    axes.set_axis_off()
    above, below = 0.5 + np.array([1, -1]) * (size[1] / 2 + 10) / page[1]
    figure.text(0.5, above, "x: away from the robots  ⟶", ha="center", va="center", fontsize=14)
    advice = f"Glue it flat. Measure across all {across} squares ({size[0]:g} mm at 100%), and divide by {across}."
    figure.text(0.5, below, f"{advice}   {across} x {down}, {board.dictionary}", ha="center", va="center", fontsize=9)
    _save(figure, path)
    return board


def draw_cameras(path: Path, capture: Capture, adjusted: Adjusted) -> None:
    count, sizes = len(capture.lenses), np.linalg.norm(adjusted.errors_mm, axis=1)
    figure = Figure(figsize=(3.6 * count + 1, 6), layout="constrained")
    figure.suptitle(f"{len(sizes):,} corners, {rms(adjusted.errors_mm):.2f} mm RMS at the board")
    panels, limit = figure.subplots(2, count, height_ratios=(2, 3)), np.quantile(sizes, 0.99)
    for index, (name, lens) in enumerate(capture.lenses.items()):
        (image, spread), own, camera = panels[:, index], adjusted.cameras == index, lens.intrinsics
        dots = image.scatter(*adjusted.pixels[own].T, c=sizes[own], s=4, vmin=0, vmax=limit)
        image.set(xlim=(0, camera.width), ylim=(camera.height, 0), xticks=[], yticks=[], aspect="equal")
        image.set(title=f"{name}: {rms(adjusted.errors_mm[own]):.2f} mm", xlabel="where in the image")
        spread.scatter(*adjusted.errors_mm[own].T, s=4, alpha=0.4)
        spread.set(xlim=(-1.2 * limit, 1.2 * limit), ylim=(1.2 * limit, -1.2 * limit), aspect="equal")
        spread.set(xlabel="error to the right, mm", ylabel="" if index else "error downwards, mm")
        spread.grid(alpha=0.3)
    figure.colorbar(dots, ax=panels[0], label="error, mm")
    _save(figure, path)


def draw_hand_eye(path: Path, pairs: np.ndarray, fit: HandEye) -> None:
    figure = Figure(figsize=(12, 5), layout="constrained")
    figure.suptitle(f"{fit.kept.sum()} of {len(pairs)} pairs, {1000 * fit.residual_m:.2f} mm RMS")
    bars, plan = figure.subplots(1, 2, width_ratios=(3, 2))
    sizes = 1000 * np.linalg.norm(fit.errors[:, :3], axis=1)
    colours, width = np.where(fit.kept, "#2563a8", "#c2410c"), np.clip(300 / len(pairs), 0.5, 15)
    bars.vlines(np.arange(len(pairs)) + 1, 0, sizes, colors=colours.tolist(), linewidth=width)
    bars.set_ylim(bottom=0)
    bars.set(xlabel="pair (orange: left out)", ylabel="target by the arm to target by the camera, mm")
    targets = geometry.transform(fit.base_from_camera, pairs[fit.kept, 1, :3])
    figure.colorbar(plan.scatter(*targets.T[:2], c=sizes[fit.kept], vmin=0), label="error, mm")
    for name, place in (("base", (0, 0)), ("camera", tuple(fit.base_from_camera[:2]))):
        plan.plot(*place, "k^")
        plan.annotate(name, place, (6, 0), textcoords="offset points")
    plan.set(xlabel="x in the base, m", ylabel="y, m", aspect="equal")
    _save(figure, path)


def draw_delay(path: Path, delay: Delay) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for name, curve in delay.misses.items():
        axes.plot(1000 * DELAYS_S, 1000 * curve, label=f"{name}: {1000 * delay.cameras[name]:.0f} ms")
    axes.set(xlabel="delay, ms", ylabel="board by the arm to board by the camera, mm RMS", ylim=(0, None))
    axes.legend()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with saving(path) as scratch:
        figure.savefig(scratch, dpi=100)
