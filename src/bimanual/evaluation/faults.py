"""The faults that a simulated trial can be given."""

from typing import Literal

Fault = Literal["drop", "nudge", "camera-loss", "bad-pose"]
BAD_POSE_OFFSET_M = (0.2, 0.0, 0.0)


def faulty_camera(seed: int, cameras: list[str]) -> str:
    """The camera that `camera-loss` and `bad-pose` strike, the same one throughout a run."""
    return cameras[seed % len(cameras)]
