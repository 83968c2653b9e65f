"""The kinds of value that a cell file is made of."""

import math
import re
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from bimanual import geometry
from bimanual.cell.robots import Vector
from bimanual.files import Settings


def _in_metres(vector: Vector) -> Vector:
    if math.hypot(*vector) > 10:
        raise ValueError(f"{list(vector)} is {math.hypot(*vector):.0f} m long. Lengths are in metres.")
    return vector


def _matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"'{text}' is not allowed here. {remedy}")
        return text

    return AfterValidator(check)


Metres = Annotated[Vector, AfterValidator(_in_metres)]
Name = Annotated[str, _matching(r"[A-Za-z][A-Za-z0-9_]*", "Use letters, digits and _, starting with a letter.")]
Prefix = Annotated[str, _matching(r"[A-Za-z0-9_]*", "Use letters, digits and _.")]
Topic = Annotated[
    str, _matching(r"(?a)/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", "Use a ROS name such as /right_arm/joint_states.")
]
Serial = Annotated[str, _matching(r"[A-Za-z0-9]+", "Use the letters and digits on the camera's label.")]


def resolved(namespace: str, topic: str) -> str:
    """A topic's full name."""
    return "".join(f"/{part.strip('/')}" for part in ([topic] if topic.startswith("/") else [namespace, topic]) if part)


class Placement(Settings):
    position: Metres = (0.0, 0.0, 0.0)
    rpy_deg: Vector = (0.0, 0.0, 0.0)

    @property
    def pose(self) -> np.ndarray:
        return geometry.pose_of(self.position, np.radians(self.rpy_deg))

    @staticmethod
    def of(pose: np.ndarray) -> "Placement":
        """To 0.01 mm and a thousandth of a degree."""
        rpy_deg = np.degrees(geometry.to_rpy(pose[3:7]))
        return Placement(position=(pose[:3].round(5) + 0.0).tolist(), rpy_deg=(rpy_deg.round(3) + 0.0).tolist())
