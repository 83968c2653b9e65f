"""The task file: an object, and the keyposes or the dense trajectory that it should follow."""

import io
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator
from ruamel.yaml import YAML

from bimanual import geometry
from bimanual.cell.fields import Metres
from bimanual.cell.robots import SIDES, Vector
from bimanual.files import (
    InputError,
    Settings,
    beside,
    digest_of,
    make_folder,
    other_case,
    read_yaml,
    suggest,
    versions_up_to,
)
from bimanual.tasks.object_file import load_object
from bimanual.tasks.objects import URDF, HingedObject
from bimanual.tasks.trajectory import MAX_DURATION_S, MAX_TRAVEL_M, MIN_DURATION_S, Trajectory, Up, read_trajectory

TASK_VERSION = 1
TASK, TRAJECTORY = "task.yaml", "trajectory.csv"
BUILTIN = Path(__file__).with_name("builtin")


class Keypose(Settings):
    """Relative to the object at rest. A field left out keeps its last value."""

    t: float = Field(ge=0, le=MAX_DURATION_S)
    position: Metres | None = None
    rpy_deg: Vector | None = None
    hinge_deg: float | None = None
    hands: tuple[Literal["right", "left"], ...] | None = Field(default=None, min_length=1, max_length=2)
    """The hands that may touch the object, from this keypose on. Until one is given, both may."""


class TaskFile(Settings):
    version: Annotated[int, versions_up_to(TASK_VERSION)] = TASK_VERSION
    object: str
    keyposes: tuple[Keypose, ...] = Field(default=(), min_length=1)
    trajectory: str = ""
    """The path of a CSV file, in place of keyposes."""
    up: Up = "z"
    """Which axis of the trajectory's tracked frame points up at rest."""

    @model_validator(mode="after")
    def _one_motion(self) -> Self:
        if bool(self.keyposes) == bool(self.trajectory):
            raise ValueError("give either keyposes or trajectory, the path of a CSV file.")
        if self.keyposes and self.up != "z":
            raise ValueError("up is for a trajectory. In keyposes z is up; remove the line.")
        return self

    def yaml(self) -> str:
        text, yaml = io.StringIO(), YAML(typ="safe")
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.default_flow_style = None if self.keyposes else False
        yaml.dump({"version": self.version} | self.model_dump(mode="json", exclude_defaults=True), text)
        return text.getvalue()

    @field_validator("keyposes")
    @classmethod
    def _ordered(cls, keyposes: tuple[Keypose, ...]) -> tuple[Keypose, ...]:
        for index, (before, after) in enumerate(pairwise(keyposes), start=1):
            if after.t <= before.t:
                raise ValueError(f"[{index}].t is {after.t}, not later than {before.t}. List keyposes in time order.")
        if keyposes[-1].t < MIN_DURATION_S:
            raise ValueError(f"the last t is {keyposes[-1].t}. A task lasts at least 1 s; times are in seconds.")
        return keyposes


@dataclass(frozen=True)
class Task:
    name: str
    item: HingedObject
    file: TaskFile
    times: np.ndarray
    """Of the keyposes or the trajectory's rows, from 0."""
    states: np.ndarray
    wrists: np.ndarray | None = None
    """A person's, at `times`, if they were captured: (frames, 2, 7), with the axes of the robots' wrists."""
    fingertips: np.ndarray | None = None
    """Likewise: (frames, 2, 5, 3), from the index finger to the little finger, then the thumb."""
    hands: np.ndarray | None = None
    """Which hands may touch the object from each of `times` on, (frames, 2), if the task restricts them."""
    original_s: np.ndarray | None = None
    """What each of `times` is on the clock of the `original`."""
    original: "Task | None" = None
    """The task as its file has it, if this one is played more slowly."""

    @property
    def time_scale(self) -> float:
        """The duration of the motion as it is played, over its duration in the task file."""
        return self.duration / self.original.duration if self.original else 1.0

    def original_time(self, played_s: float) -> float:
        """The second of the task file's motion that is played at this time."""
        return played_s if self.original_s is None else float(np.interp(played_s, self.times, self.original_s))

    def retimed(self, played_s: np.ndarray, original_s: np.ndarray) -> "Task":
        """The same path on another clock, which reaches each of `original_s` at the matching `played_s`."""
        rows = np.searchsorted(self.times, original_s + 1e-9, "right") - 1
        per_row = {name: getattr(self, name) for name in ("wrists", "fingertips", "hands")}
        per_row = {name: None if values is None else values[rows] for name, values in per_row.items()}
        return replace(
            self, times=played_s, states=self.goal_at(original_s), original=self, original_s=original_s, **per_row
        )

    def hands_at(self, times: np.ndarray) -> np.ndarray:
        """Whether the right and the left hand may touch the object at these times, (..., 2)."""
        if self.hands is None:
            return np.ones((*np.shape(times), 2), dtype=bool)
        return self.hands[(np.searchsorted(self.times, times, "right") - 1).clip(0)]

    @property
    def dense(self) -> bool:
        """Whether it was captured, and so has noise."""
        return not self.file.keyposes

    @property
    def files(self) -> dict[str, bytes]:
        """By name, a folder from which this task loads, wherever it is and without mesh tools."""
        if self.original:
            return self.original.files
        rows = Trajectory(self.times, self.states, self.wrists, self.fingertips)
        motion = {TRAJECTORY: rows.csv().encode()} if self.dense else {}
        file = self.file.model_copy(update={"object": URDF, "trajectory": TRAJECTORY * self.dense, "up": "z"})
        return {TASK: file.yaml().encode()} | self.item.files | motion

    @property
    def digest(self) -> str:
        """Of the object, its meshes and the motion, whatever their files were called."""
        return digest_of(*self.files.values())

    @property
    def duration(self) -> float:
        return float(self.times[-1])

    def goal_at(self, times: np.ndarray) -> np.ndarray:
        """Object states, linear between `times` with slerp for rotations."""
        place = np.interp(times, self.times, np.arange(len(self.times)))
        index = np.minimum(place.astype(int), len(self.times) - 2)
        return geometry.interpolate(self.states[index], self.states[index + 1], (place - index)[..., None])

    def goal(self, rate_hz: float) -> np.ndarray:
        """The state at time 0 and after each control step."""
        return self.goal_at(self.frame_times(rate_hz))

    def frame_times(self, rate_hz: float) -> np.ndarray:
        return np.arange(round(self.duration * rate_hz) + 1) / rate_hz


def builtin_tasks() -> list[str]:
    return sorted(path.stem for path in BUILTIN.glob("*.yaml"))


def task_path(name: str | Path) -> Path:
    path, builtins = Path(name), builtin_tasks()
    if isinstance(name, str) and name.lower() in builtins:
        return BUILTIN / f"{name.lower()}.yaml"
    if not path.exists():
        remedy = other_case(path) or suggest(str(name), builtins)
        raise InputError(f"'{name}' is neither a file nor a built-in task. {remedy}")
    return path


def save_task(task: Task, folder: Path) -> None:
    """With all that it refers to. Its file is named after it."""
    make_folder(folder)
    for name, content in task.files.items():
        (folder / (f"{task.name}.yaml" if name == TASK else name)).write_bytes(content)


def load_task(name: str | Path) -> Task:
    """A built-in task, or the one in a file."""
    path = task_path(name)
    file = read_yaml(path, TaskFile)
    item = load_object(_find_object(file.object, path))
    if file.trajectory:
        motion = read_trajectory(beside(path.parent, file.trajectory), item, file.up)
    else:
        motion = _through_keyposes(file.keyposes, item, path)
    return Task(path.stem, item, file, motion.times, motion.states, motion.wrists, motion.fingertips, _hands(file))


def _hands(file: TaskFile) -> np.ndarray | None:
    """A row for time 0, and one for each later keypose."""
    if not any(keypose.hands for keypose in file.keyposes):
        return None
    rows = [[True, True]]
    for keypose in file.keyposes:
        row = [side in keypose.hands for side in SIDES] if keypose.hands else rows[-1]
        rows = [*rows, row] if keypose.t else [row]
    return np.array(rows)


def _through_keyposes(keyposes: tuple[Keypose, ...], item: HingedObject, path: Path) -> Trajectory:
    times, states, rpy_deg = [0.0], [item.rest], np.zeros(3)
    for index, keypose in enumerate(keyposes):
        state = states[-1].copy()
        if keypose.position is not None:
            state[:3] = keypose.position
        if keypose.rpy_deg is not None:
            if np.abs(keypose.rpy_deg - rpy_deg).max() >= 180:  # slerp would take the other way round
                raise InputError(
                    f"{path}: keyposes[{index}].rpy_deg is half a turn or more from the last one. Add a keypose."
                )
            rpy_deg = np.array(keypose.rpy_deg)
            state[3:7] = geometry.from_rpy(np.radians(keypose.rpy_deg))
        if keypose.hinge_deg is not None:
            state[7] = np.radians(keypose.hinge_deg)
        if fault := _fault(item, keypose, state):
            raise InputError(f"{path}: keyposes[{index}].{fault}")
        if keypose.t > 0:
            times.append(keypose.t)
            states.append(state)
    return Trajectory(np.array(times), np.array(states))


def _find_object(name: str, task_path: Path) -> Path:
    builtins = sorted(path.stem for path in BUILTIN.glob("*.urdf"))
    path = BUILTIN / f"{name.lower()}.urdf" if name.lower() in builtins else beside(task_path.parent, name)
    if not path.is_file():
        remedy = other_case(path) or suggest(name, builtins)
        raise InputError(f"{task_path}: object is '{name}', which is no built-in and no URDF file. {remedy}")
    return path


def _fault(item: HingedObject, keypose: Keypose, state: np.ndarray) -> str:
    low, high = np.degrees(item.hinge_limits)
    if keypose.t == 0 and not np.allclose(state, item.rest):
        return "t is 0, when the object is still at rest. Give this pose a later time."
    if not low - 1e-3 <= np.degrees(state[7]) <= high + 1e-3:
        return f"hinge_deg is {keypose.hinge_deg}. This hinge turns from {low:.0f} to {high:.0f} degrees."
    if np.linalg.norm(state[:3]) > MAX_TRAVEL_M:
        return f"position is {state[:3].tolist()}, over {MAX_TRAVEL_M} m from rest. Positions are in metres."
    if state[2] < -1e-3:
        return f"position is {state[:3].tolist()}, below the surface that the object stands on. z is up."
    return ""
