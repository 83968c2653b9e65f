"""How long after its exposure an image is stamped, by the clock of an arm that waves the board."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.calibration.fitting import rms
from bimanual.calibration.live import Wrists
from bimanual.files import InputError

DELAYS_S = np.arange(-100, 401, 2) / 1000
MAX_DELAY_S, MAX_SPREAD_S, MAX_RESIDUAL_M = 0.3, 0.015, 0.01
_MIN_IMAGES, _TELLING_S = 20, 0.03


@dataclass(frozen=True)
class Delay:
    misses: dict[str, np.ndarray]
    """For each camera that can tell, the RMS distance between its path and the arm's at each of `DELAYS_S`."""

    @property
    def cameras(self) -> dict[str, float]:
        return {name: float(DELAYS_S[curve.argmin()]) for name, curve in self.misses.items()}

    @property
    def seconds(self) -> float:
        """Joint states have a few milliseconds of delay themselves, which can leave this under 0."""
        return round(max(0.0, float(np.median(list(self.cameras.values())))), 3)


def solve_delay(paths: dict[str, np.ndarray], wrists: Wrists) -> Delay:
    """Each camera's path has rows of a stamp and the board's position in the arm's base."""
    curves = {}
    for name, path in paths.items():
        path = path[(path[:, 0] >= path[0, 0] + DELAYS_S[-1]) & (path[:, 0] <= path[-1, 0] + DELAYS_S[0])]
        if len(path) >= _MIN_IMAGES:
            curves[name] = np.array([_miss(wrists(path[:, 0] - delay), path[:, 1:]) for delay in DELAYS_S])
    if not curves:
        raise InputError(f"No camera saw the board in {_MIN_IMAGES} images. Keep it in view, and give more --seconds.")
    if (least := min(curve.min() for curve in curves.values())) > MAX_RESIDUAL_M:
        raise InputError(
            f"At no delay does the board follow this arm: it misses by {1000 * least:.0f} mm. Check --arm and "
            "--square-mm, that the board is fixed firmly, that cameras and base are calibrated, and the clocks."
        )
    delay = Delay({name: curve for name, curve in curves.items() if _tells(curve)})
    if not delay.misses:
        raise InputError("The board moved too little to show a delay. Swing it to and fro by 20 cm, once a second.")
    found = delay.cameras
    listed = ", ".join(f"{name} {1000 * value:.0f} ms" for name, value in found.items())
    if not -MAX_SPREAD_S <= min(found.values()) <= max(found.values()) <= MAX_DELAY_S:
        raise InputError(
            f"The delays ({listed}) are not from 0 to {MAX_DELAY_S:g} s. Synchronise the machines' clocks."
        )
    if np.ptp(list(found.values())) > MAX_SPREAD_S:
        raise InputError(f"The cameras' delays differ: {listed}. Give all one driver, one setting and one clock.")
    return delay


def _tells(curve: np.ndarray) -> bool:
    """Whether a delay that is a little off fits clearly worse."""
    off = np.abs(DELAYS_S - DELAYS_S[curve.argmin()]) >= _TELLING_S
    return curve.min() <= MAX_RESIDUAL_M and curve[off].min() > max(1.3 * curve.min(), 0.001)


def _miss(wrists: np.ndarray, seen: np.ndarray) -> float:
    """With the board's place on the arm free, and a shift and a small turn of the camera, which are all linear."""
    free = geometry.to_matrix(wrists[:, 3:]), np.tile(np.eye(3), (len(seen), 1, 1)), np.cross(seen[:, None], np.eye(3))
    design, apart = np.concatenate(free, axis=2).reshape(-1, 9), (seen - wrists[:, :3]).ravel()
    return rms((design @ np.linalg.lstsq(design, apart, rcond=None)[0] - apart).reshape(-1, 3))
