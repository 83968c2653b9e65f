"""Demonstrations by our own robots: read from a run of `evaluate`, or from a folder that this module wrote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

import mujoco
import numpy as np
from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.model import joint_columns
from bimanual.cell.robots import SIDES
from bimanual.control.messages import Directive, Step, Truth
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.store import CELL, POLICY, REPORT, RunFolder
from bimanual.files import InputError, Settings, read_json, versions_up_to, write_text
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle, load_bundle
from bimanual.policies.skills.library import read_arrays
from bimanual.sim_bridge.scene import PARTS, build_scene
from bimanual.skills.contacts import replay
from bimanual.skills.rules import Segment, cut
from bimanual.skills.store import copy_policy

DATA_VERSION = 1
SEGMENTS, ARRAYS = "segments.json", "demos.npz"
_TOUCH_M = 0.003
"""A tracked pose is about this far off, so a finger this near counts as touching."""
_SHAPES = (2, 30), (8,), (8,), (2, 7), (2, 20)


class Demo(NamedTuple):
    """One row for each control period of the goal's clock."""

    joints: np.ndarray
    seen: np.ndarray
    states: np.ndarray
    """The object's true state in simulation, and otherwise what was seen."""
    wrists: np.ndarray
    hands: np.ndarray
    """The targets that were sent."""


class SegmentFile(Settings):
    version: Annotated[int, versions_up_to(DATA_VERSION)] = DATA_VERSION
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class Demos:
    cell: Cell
    bundle: Bundle
    """That made them. It gives the object and the action path."""
    demos: dict[str, Demo]
    segments: tuple[Segment, ...] = ()

    @property
    def noun(self) -> str:
        return self.bundle.task.item.name.strip() or "object"

    def segmented(self, report: Callable[[float], None] = lambda share: None) -> "Demos":
        model, found = build_scene(self.cell, self.bundle.task.item, 1.0), list[Segment]()
        held, solid = np.isin(model.geom_bodyid, [model.body(part).id for part in PARTS]), model.geom_contype != 0
        model.geom_contype[:], model.geom_conaffinity[:] = held & solid, ~held & solid
        model.geom_margin[held] = _TOUCH_M
        mujoco.mj_setConst(model, mujoco.MjData(model))
        hands = {side: model.body(f"{side}_arm_wrist_3").id for side in SIDES}
        for done, (name, demo) in enumerate(self.demos.items(), start=1):
            qpos = np.empty((len(demo.joints), model.nq))
            qpos[:, joint_columns(model)], qpos[:, -8:] = demo.joints, demo.states
            contacts = replay(model, qpos, self.bundle.control.rate_hz, hands)
            loose, jointed = {self.noun: contacts.loose[PARTS[0]]}, {"lid": contacts.jointed["hinge"]}
            found += cut(name, replace(contacts, loose=loose, jointed=jointed), fine=True)
            report(done / len(self.demos))
        return replace(self, segments=tuple(found))

    def save(self, folder: Path) -> None:
        """The segments are written last, so a folder that has them is whole."""
        copy_policy(self.bundle, folder)
        write_text(folder / CELL, self.cell.model_dump_json(indent=1))
        arrays = {
            f"{name}.{field}": values.astype(np.float32)
            for name, demo in self.demos.items()
            for field, values in demo._asdict().items()
        }
        np.savez(folder / ARRAYS, **arrays)
        save_segments(folder, self.segments)


def save_segments(folder: Path, segments: Sequence[Segment]) -> None:
    write_text(folder / SEGMENTS, SegmentFile(segments=tuple(segments)).model_dump_json(indent=1))


def load_demos(folder: Path, report: Callable[[float], None] = lambda share: None) -> Demos:
    """With their segments: those stored, which a person may have corrected, or else by the rules."""
    if (folder / REPORT).is_file():
        return _from_run(RunFolder(folder)).segmented(report)
    if not (folder / ARRAYS).is_file():
        raise InputError(
            f"{folder} holds no demonstrations by these robots. "
            "Give a folder from `bimanual skills record` or `bimanual evaluate`, or one segmented from those."
        )
    arrays, demos = read_arrays(folder / ARRAYS), {}
    for name in dict.fromkeys(key.rpartition(".")[0] for key in arrays):
        demos[name] = demo = Demo(*(arrays.get(f"{name}.{field}", np.empty(0)) for field in Demo._fields))
        if [values.shape for values in demo] != [(len(demo.joints), *shape) for shape in _SHAPES]:
            raise InputError(f"{folder / ARRAYS}: {name} lacks an array, or has one of a wrong shape. Record it again.")
    segments = read_json(folder / SEGMENTS, SegmentFile, 100_000_000).segments
    for index, each in enumerate(segments):
        if each.demo not in demos or not each.start < each.end <= len(demos[each.demo].joints):
            raise InputError(
                f"{folder / SEGMENTS}: segments[{index}] is frames {each.start} to {each.end} of '{each.demo}', "
                f"which {ARRAYS} does not have. Correct it."
            )
    return Demos(read_json(folder / CELL, Cell), load_bundle(folder.resolve() / POLICY), demos, segments)


def _from_run(run: RunFolder) -> Demos:
    cell, bundle = run.cell(), run.policy()
    whole = [each.index for each in run.report.trials if each.completion == 1 and run.recording(each.index).exists()]
    if not whole or run.report.dry_run:
        raise InputError(f"{run.path}: no trial was completed, and only completed trials serve as demonstrations.")
    arms, period = Arms(cell), bundle.control.period
    demos = {f"trial_{index + 1}": _trial(read_recording(run.recording(index)), arms, period) for index in whole}
    return Demos(cell, bundle, demos)


def _trial(messages: list[BaseModel], arms: Arms, period: float) -> Demo:
    directives = {each.stamp: each for each in messages if isinstance(each, Directive) and each.phase == "run"}
    rows, seen, true = [], None, None
    for message in messages:
        match message:
            case Fused() if sighting := message.consensus or message.pose:
                seen = sighting.state
            case Truth():
                true = message.state
            case Step(target=list(), directive_stamp=float() as stamp) if seen and stamp in directives:
                time = directives[stamp].time_at(message.stamp)
                rows.append((time, message.joints, seen, true or seen, message.target))
    times, joints, sightings, states, targets = map(np.array, zip(*rows, strict=True))
    # A real cell runs slowed, and so takes several steps for each period of the goal.
    at = np.interp(np.arange(0, times[-1], period), times, np.arange(len(times))).round().astype(int)
    motors = targets[at].reshape(len(at), 2, -1)
    wrists = arms.wrists(motors[..., :6])
    return Demo(joints[at].reshape(len(at), 2, -1), sightings[at], states[at], wrists, motors[..., 6:])
