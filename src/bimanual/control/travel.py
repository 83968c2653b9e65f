"""How far a move turns the arms' joints. A UR's joints run a full turn each way, so one pose has several readings."""

from dataclasses import dataclass

import numpy as np

from bimanual.cell.robots import ARM_JOINTS, SIDES
from bimanual.control.messages import Route

_LONG_RAD = np.radians([120, 120, 120, 180, 180, 180])
"""The first three joints swing the whole arm, and the last three only the hand."""


def whole_turns(angles: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The multiple of 2 pi by which each angle is wound from its reference."""
    return 2 * np.pi * np.round((angles - reference) / (2 * np.pi))


@dataclass(frozen=True)
class Travel:
    radians: np.ndarray
    """The span that each of the (2, 6) arm joints covers."""

    @staticmethod
    def of(legs: list[Route]) -> "Travel":
        waypoints = np.concatenate([leg.waypoints for leg in legs])
        return Travel(np.ptp(waypoints, axis=0).reshape(2, -1)[:, :6])

    @property
    def long(self) -> bool:
        """Whether it is a sweep that a person must ask for."""
        return bool((self.radians > _LONG_RAD).any())

    def __str__(self) -> str:
        side, joint = divmod(int(self.radians.argmax()), 6)
        return f"largest joint travel {np.degrees(self.radians.max()):.0f} degrees, {SIDES[side]} {ARM_JOINTS[joint]}"
