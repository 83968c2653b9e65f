"""Checks a 4 x 4 transform that a user typed or a tool saved."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, FiniteFloat


def _rigid(decimals: int, rows: list[list[float]]) -> list[list[float]]:
    if [len(row) for row in rows] != [4] * 4:
        raise ValueError("it is not 4 x 4. Give four rows of four numbers.")
    rotation = np.array(rows)[:3, :3]
    if not np.allclose(rows[3], [0, 0, 0, 1], atol=1 / 100**decimals):
        raise ValueError(f"its last row is {rows[3]}, not 0 0 0 1. Give it row by row, with the position on the right.")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=2 / 10**decimals) or np.linalg.det(rotation) < 0:
        raise ValueError(f"its upper left 3 x 3 is not a rotation to {decimals} decimals, or is scaled or mirrored.")
    return rows


Rigid = Annotated[list[list[FiniteFloat]], AfterValidator(partial(_rigid, 3))]
RoughlyRigid = Annotated[list[list[FiniteFloat]], AfterValidator(partial(_rigid, 2))]
