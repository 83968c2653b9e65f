"""The cameras' poses relative to each other, from a capture that has passed every check."""

from itertools import combinations

import numpy as np

from bimanual import geometry
from bimanual.calibration.adjust import Adjusted, Adjustment
from bimanual.calibration.capture import Capture
from bimanual.calibration.fitting import align, gaps, rms
from bimanual.files import InputError

MIN_SHARED_VIEWS, MIN_TRAVEL_M, MAX_RESIDUAL_MM = 6, 0.04, 5.0
MAX_SIZE_ERROR = 0.02
"""Against depth, which has an error of its own. Printing to fit the page shrinks by 3 to 6%."""
_SHIFTS = np.arange(-80, 81) / 4
_VISIBLE_LAG_M = 0.004


def solve_rig(capture: Capture) -> Adjusted:
    """In the first camera's frame. The boards are those of the views that two or more cameras share."""
    check_size(capture)
    located = capture.locate()
    if capture.step_s:
        _check_synchrony(capture, located, capture.step_s)
    shared = np.isfinite(located[..., 0]).sum(1) > 1
    start = _chain(list(capture.lenses), located[shared])
    together = capture.model_copy(update={"views": [view for view in capture.views if len(view) > 1]})
    adjusted = Adjustment(together).solve(start, located[shared])
    residuals = {name: rms(adjusted.errors_mm[adjusted.cameras == index]) for index, name in enumerate(capture.lenses)}
    if not max(residuals.values()) <= MAX_RESIDUAL_MM:
        listed = ", ".join(f"{name} {value:.1f}" for name, value in sorted(residuals.items(), key=lambda x: -x[1]))
        raise InputError(
            f"The cameras do not agree on the board: residuals are {listed} mm, and {MAX_RESIDUAL_MM:g} is the limit. "
            "Check that the worst has its own camera_info, did not move and is in step, and that the board is flat."
        )
    return adjusted


def check_size(capture: Capture) -> None:
    given = capture.board.square_mm
    sizes = [seen.square_by_depth_mm for view in capture.views for seen in view.values() if seen.square_by_depth_mm]
    if sizes and abs(np.median(sizes) / given - 1) > MAX_SIZE_ERROR:
        raise InputError(
            f"--square-mm is {given:g}, but the depth images make a square {np.median(sizes):.1f} mm. "
            "Printers rescale: measure the printed board across all its squares, and divide."
        )


def _chain(names: list[str], located: np.ndarray) -> np.ndarray:
    """`camera_from_rig`, linking one camera after another through the pair that shares the most views."""
    seen = np.isfinite(located[..., 0])
    shared, poses = seen.T.astype(int) @ seen, {0: geometry.IDENTITY}
    while rest := [index for index in range(len(names)) if index not in poses]:
        known, new = max(((a, b) for a in poses for b in rest), key=lambda pair: shared[pair])
        if shared[known, new] < MIN_SHARED_VIEWS:
            apart, linked = (", ".join(names[index] for index in group) for group in (rest, poses))
            raise InputError(
                f"{apart} saw the board together with {linked} in {shared[known, new]} views, and {MIN_SHARED_VIEWS} "
                "are needed. Show it to neighbouring cameras at once."
            )
        both = located[seen[:, known] & seen[:, new]]
        if (travel := rms(both[:, new, :3] - both[:, new, :3].mean(0))) < MIN_TRAVEL_M:
            raise InputError(
                f"The board moved by only {100 * travel:.1f} cm while {names[known]} and {names[new]} saw it, or an "
                "image is frozen. Move it through the whole space where the object will be."
            )
        options = geometry.compose(both[:, new], geometry.invert(both[:, known]))
        misses = geometry.transform(options[:, None], both[:, known, :3]) - both[:, new, :3]
        best = options[np.median(np.linalg.norm(misses, axis=-1), axis=1).argmin()]
        pose = geometry.compose(best, poses[known])
        for index, other in poses.items():
            if gaps(geometry.invert(pose), geometry.invert(other))[0] < 0.02:
                raise InputError(f"{names[index]} and {names[new]} show the same images. Give each camera its own.")
        poses[new] = pose
    return np.array([poses[index] for index in range(len(names))])


def _check_synchrony(capture: Capture, located: np.ndarray, step_s: float) -> None:
    """Two cameras see the board's middle on the same path. If it fits far better shifted in time, one is late."""
    names, paths, lags = list(capture.lenses), located[..., :3], {}
    for a, b in combinations(range(len(names)), 2):
        unshifted = _mismatch(paths[:, a], paths[:, b], 0.0)
        if _VISIBLE_LAG_M < unshifted < np.inf:
            misses = [_mismatch(paths[:, a], paths[:, b], shift) for shift in _SHIFTS]
            if min(misses) < unshifted / 2:
                lags[a, b] = _SHIFTS[np.argmin(misses)] * step_s
    if lags:
        odd = np.bincount(np.ravel(list(lags))).argmax()
        (a, b), lag = next(each for each in lags.items() if odd in each[0])
        raise InputError(
            f"The videos are not synchronised: {names[odd]} shows the same moment {abs(lag):.2f} s "
            f"{'later' if (lag > 0) == (odd == b) else 'earlier'} than {names[a + b - odd]}. Cut them to one start."
        )


def _mismatch(a: np.ndarray, b: np.ndarray, shift: float) -> float:
    """Infinite unless they share at least half of the views that they share unshifted."""
    steps = np.arange(len(a))
    later = np.stack([np.interp(steps + shift, steps, column, np.nan, np.nan) for column in b.T], axis=1)
    both = np.isfinite(a + later).all(1)
    enough = both.sum() >= max(2 * MIN_SHARED_VIEWS, np.isfinite(a + b).all(1).sum() / 2)
    return rms(align(a[both], later[both])[1][:, None]) if enough else np.inf
