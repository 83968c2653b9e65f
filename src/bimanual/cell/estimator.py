"""The cell file's choice of pose estimator."""

from typing import Literal

from bimanual.files import Settings


class Estimator(Settings):
    kind: Literal["builtin"] = "builtin"
