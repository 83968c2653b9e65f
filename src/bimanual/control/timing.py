"""Percentiles of durations over a whole run, in constant memory."""

import numpy as np

_BIN_S, _BINS = 2e-5, 2500


class Durations:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, dtype=np.int64)
        self._longest = 0.0

    def add(self, seconds: float) -> None:
        self._counts[min(max(int(seconds / _BIN_S), 0), _BINS - 1)] += 1
        self._longest = max(self._longest, seconds)

    def summary_ms(self, name: str) -> dict[str, float]:
        """Rounded up to 0.02 ms."""
        totals = self._counts.cumsum()
        if not totals[-1]:
            return {}
        median, p99 = (np.searchsorted(totals, totals[-1] * np.array([0.5, 0.99])) + 1) * _BIN_S
        figures = {"median": median, "p99": p99, "max": self._longest}
        return {f"{name}_{key}": round(1000 * float(value), 2) for key, value in figures.items()}
