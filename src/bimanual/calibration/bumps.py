"""Notices a camera that has been moved, by where it keeps seeing the object compared with the other cameras."""

from collections import deque

import numpy as np

from bimanual.perception.fusion import MIN_CONFIDENCE, Fused

MOVED_M = 0.012
"""Twice what a good calibration leaves. A bump of 2 cm passes every gate of the fusion."""
_DEVIATIONS, _EXACT = 1.5, [1e-3, 0.0, 1e-3, 0.0, 0.0, 1e-3]
_STEP_S, _WINDOW_S, _MAX_GAP_S, _KEPT = 0.05, 2.0, 0.3, 900


class BumpWatch:
    """It takes three cameras to tell which one has moved."""

    def __init__(self) -> None:
        self._paths: dict[str, deque[list[float]]] = {}

    def add(self, fused: Fused) -> None:
        for name, estimate in fused.estimates.items():
            path = self._paths.setdefault(name, deque(maxlen=_KEPT))
            if estimate.confidence >= MIN_CONFIDENCE and (not path or estimate.stamp > path[-1][0]):
                path.append([estimate.stamp, *estimate.state[:3], *(estimate.spread or _EXACT)[:6]])

    def moved(self) -> dict[str, float]:
        """Offsets from the median camera, in metres, over the last two seconds in which each could be compared."""
        paths = {name: np.array(path) for name, path in self._paths.items() if len(path) > 1}
        if len(paths) < 3:
            return {}
        end = max(path[-1, 0] for path in paths.values())
        times = end - _STEP_S * np.arange(_KEPT)[::-1]
        places = np.array([_sampled(path, times) for path in paths.values()])
        places = places[:, np.isfinite(places[..., 0]).sum(0) >= 3]
        offsets, count = {}, round(_WINDOW_S / _STEP_S)
        places[..., :3] -= np.nanmedian(places[..., :3], axis=0) if places.size else 0.0
        for name, rows in zip(paths, places, strict=True):
            recent, spreads = np.hsplit(rows[np.isfinite(rows[:, 0])][-count:], [3])
            if len(recent) == count:
                usual = np.median(recent, axis=0)
                size, scatter = float(np.linalg.norm(usual)), np.quantile(np.linalg.norm(recent - usual, axis=1), 0.75)
                # A tracker that flounders is no bump, nor is an offset in a direction that the camera cannot see.
                if size > max(MOVED_M, 2 * scatter) and _deviations(usual, spreads) > _DEVIATIONS:
                    offsets[name] = round(size, 4)
        return offsets


def _deviations(offset: np.ndarray, spreads: np.ndarray) -> float:
    """The offset in the estimates' own standard deviations. A spread begins with the position's Cholesky factor."""
    factors = np.zeros((len(spreads), 3, 3))
    factors[:, *np.tril_indices(3)] = spreads
    return float(np.median(np.linalg.norm(np.linalg.pinv(factors) @ offset, axis=1)))


def _sampled(path: np.ndarray, times: np.ndarray) -> np.ndarray:
    """At common times, since the object moves between two cameras' exposures. NaN in the gaps."""
    stamps = path[:, 0]
    places = np.stack([np.interp(times, stamps, column, np.nan, np.nan) for column in path.T[1:]], axis=1)
    places[np.diff(stamps)[(np.searchsorted(stamps, times) - 1).clip(0, len(stamps) - 2)] > _MAX_GAP_S] = np.nan
    return places


def describe(name: str, metres: float) -> str:
    return (
        f"Camera {name} sees the object {1000 * metres:.0f} mm from where the others do. "
        "It may have been bumped: calibrate the cameras again."
    )
