"""The name of every topic and service. In a simulated cell all of them are under `/sim`."""

from dataclasses import dataclass

from bimanual.cell.config import Cell
from bimanual.cell.fields import resolved


@dataclass(frozen=True)
class Topics:
    """Sides are 0 for right and 1 for left. A `kind` is a `<kind>_topic` field of the cell file."""

    cell: Cell

    @property
    def prefix(self) -> str:
        return "/sim" if self.cell.simulated else ""

    def arm(self, side: int, kind: str) -> str:
        return self.prefix + self.cell.sides[side].arm.topic(kind)

    def hand(self, side: int, kind: str) -> str:
        return self.prefix + resolved("", getattr(self.cell.sides[side].hand, f"{kind}_topic"))

    def camera(self, name: str, kind: str) -> str:
        return self.prefix + resolved(name, getattr(self.cell.cameras[name], f"{kind}_topic"))

    def colour_pose(self, camera: str) -> str:
        """Where the Femto Bolt node tells the colour camera's pose in the depth image's frame."""
        return self.own(f"color_poses/{camera}")

    def own(self, name: str) -> str:
        return f"{self.prefix}/bimanual/{name}"

    def estimate(self, camera: str, half: str) -> str:
        """`half` is pose or hinge."""
        return self.own(f"estimates/{camera}/{half}")

    @property
    def clock(self) -> str:
        return f"{self.prefix}/clock"

    @property
    def commands(self) -> list[str]:
        """The topics that move motors."""
        return [
            topic
            for side in range(2)
            for topic in (self.arm(side, "command"), self.hand(side, "finger"), self.hand(side, "wrist"))
        ]
