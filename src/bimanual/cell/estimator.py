"""The cell file's choice of pose estimator."""

import shutil
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from bimanual.files import Settings

INSTALL = "Install FoundationPose as docs/perception.md says, or use `kind: builtin`."
_PAPER_RATE_HZ = 15.0
_WEIGHTS = ("weights/2023-10-28-18-33-37", "weights/2024-01-11-20-02-45")
"""In a checkout: the refiner's and the scorer's."""
_NEEDED = ("estimater.py", *(f"{folder}/{name}" for folder in _WEIGHTS for name in ("model_best.pth", "config.yml")))


class Estimator(Settings):
    kind: Literal["builtin", "foundationpose"] = "builtin"
    python: str | None = None
    """The program of FoundationPose's own environment."""
    checkout: str | None = None
    """Its repository, with the weights. Neither need exist on a machine that runs no estimator."""
    gpus: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)
    """The cameras take them in turn."""
    rate_hz: float | None = Field(default=None, ge=2, le=60)
    """Poses a second from each camera: every frame for the built-in tracker and 15 for FoundationPose, unless given."""

    @field_validator("python", "checkout")
    @classmethod
    def _beside_the_file(cls, path: str | None, info: ValidationInfo) -> str | None:
        """A `~` is left for the machine that uses it, and a bare program name for its PATH."""
        if not path or path.startswith("~") or (info.field_name == "python" and "/" not in path):
            return path
        return str((info.context or {}).get("folder", Path()) / path)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "foundationpose" and not (self.python and self.checkout):
            raise ValueError("foundationpose needs `python`, its environment's program, and `checkout`, its folder.")
        return self

    @property
    def needs_colour(self) -> bool:
        return self.kind == "foundationpose"

    @property
    def program(self) -> str | None:
        return shutil.which(Path(self.python or "").expanduser())

    @property
    def folder(self) -> Path:
        return Path(self.checkout or "").expanduser()

    def pose_rate_hz(self, camera_rate_hz: float) -> float:
        return min(camera_rate_hz, self.rate_hz or (_PAPER_RATE_HZ if self.needs_colour else camera_rate_hz))

    def fault(self) -> str:
        """What FoundationPose lacks on this machine, if anything."""
        if not self.program:
            return f"estimator.python is {self.python}, which is not a program"
        missing = [name for name in _NEEDED if not (self.folder / name).is_file()]
        return f"estimator.checkout is {self.checkout}, which lacks {missing[0]}" if missing else ""
