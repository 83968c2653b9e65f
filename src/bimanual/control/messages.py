"""The values that the graph's nodes exchange, besides poses. They travel and are recorded as JSON."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.perception.fusion import Sighting
from bimanual.tasks.metric import Tolerances

Fault = Literal["drop", "nudge", "camera-loss", "bad-pose"]
BAD_POSE_OFFSET_M = 0.2


class Scene(BaseModel):
    """One placement of the object. A simulated cell sets itself up anew when this changes."""

    run: str
    trial: int
    seed: int = 0
    inject: Fault | None = None

    def strikes(self, fault: Fault, camera: str, cameras: list[str]) -> bool:
        """A camera fault strikes one camera, the same throughout a run."""
        return self.inject == fault and camera == cameras[self.seed % len(cameras)]


class Route(BaseModel):
    """A slow move through motor positions, each 52 values."""

    waypoints: list[list[float]]
    shares: list[float]
    """How far along the route each waypoint is, from 0 to 1."""
    duration: float

    def at(self, time: float) -> np.ndarray:
        place = np.interp(geometry.smoothstep(np.array(time / self.duration)), self.shares, range(len(self.shares)))
        index = min(int(place), len(self.shares) - 2)
        before, after = np.array(self.waypoints[index : index + 2])
        return (before + (after - before) * (place - index)).reshape(2, -1)


class Cue(BaseModel):
    """A skill to carry out in place of the policy's goal."""

    instruction: str
    place: int
    """In its chain, which tells a repeated skill from the one before."""


class Directive(BaseModel):
    """What the evaluator wants now. It is also the evaluator's heartbeat."""

    stamp: float
    scene: Scene | None = None
    phase: Literal["wait", "move", "run"] = "wait"
    time: float = 0.0
    """The clock of the goal, or of the route, at `stamp`."""
    speed: float = 0.0
    start: tuple[float, float, float] | None = None
    """x, y and yaw of the trial's start pose."""
    tolerances: Tolerances = "strict"
    """Those by which the trial is scored. Fusion widens its gate for the loose ones."""
    route: Route | None = None
    skills: str | None = None
    """The base or pack that the policy node should have ready."""
    cue: Cue | None = None
    text: str = ""

    def time_at(self, stamp: float) -> float:
        return self.time + self.speed * (stamp - self.stamp)

    @property
    def start_pose(self) -> np.ndarray:
        return geometry.from_planar(np.array(self.start or (0.0, 0.0, 0.0)))


class Step(BaseModel, ser_json_inf_nan="constants"):
    """One tick of the policy node: what it read and what it asked for, which may be NaN."""

    stamp: float
    directive_stamp: float | None = None
    fused_stamp: float | None = None
    joints: list[float] | None = None
    action: list[float] | None = None
    target: list[float] | None = None
    skills: str | None = None
    """The digest of those that it has ready, or why it has none."""


class Stop(BaseModel):
    cause: str
    detail: str = ""
    stamp: float = 0.0

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class Status(BaseModel):
    """Of the command node."""

    stamp: float
    state: Literal["idle", "armed", "running", "stopped"]
    directive_stamp: float | None = None
    stop: Stop | None = None
    stops: int = 0
    """How many there have been, so that one that was cleared at once is still noticed."""
    slider: float = 1.0
    motors: list[float] | None = None
    """The last command, or while none is sent, the one that arming would start from."""
    moving: bool = False
    dry_run: bool = False
    timing_ms: dict[str, float] = {}


class HandTemperatures(BaseModel):
    """From the diagnostics of the hands' drivers."""

    stamp: float
    celsius: dict[str, float]
    """By the side and the motor, as in `right FFJ0`."""


class Identity(BaseModel):
    """What a running graph was started with."""

    policy: str
    task: str | None = None
    policy_digest: str
    cell: str | None
    cell_digest: str


class Truth(Sighting):
    """A simulated cell's real state. Only its cameras and the report read it."""

    scene: Scene | None = None
    joints: list[float]
    ignored_commands: int = 0
