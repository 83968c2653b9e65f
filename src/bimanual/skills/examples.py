"""A skill's segments as what is learnt from them: batches for the network, and its start and end conditions."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.kinematics import Arms
from bimanual.files import InputError
from bimanual.policies.skills import features
from bimanual.policies.skills.features import KNOTS, MOTION_LAG, Targets, anchor_at, situation
from bimanual.policies.skills.skill import Hold, Skill, outcome
from bimanual.skills.demos import Demo, Demos
from bimanual.skills.rules import both_hands
from bimanual.tasks.objects import HingedObject

_LEAVES: dict[str, Hold] = {"place": "released", "open": "lid", "close": "lid"}
_REST_FRAMES, _REST_S, _JITTER_S, _MOTION_DROPOUT = 10, 1.5, 0.1, 0.3
_APART, _TOGETHER = np.repeat([0.002, 0.01], 3), np.repeat([0.012, 0.04], 3)
"""Of the errors made up for each wrist alone, and for both with the object that they carry."""
_APART_LEFT, _TOGETHER_LEFT = 0.87**KNOTS, 0.92**KNOTS
"""What remains of such an error at each knot."""
_ALOFT_M = 0.06


class Clip(NamedTuple):
    frames: Demo
    """Its `wrists` and `hands` have one more row, first: the targets sent before it began."""
    measured: np.ndarray
    """Wrist poses."""
    origin: np.ndarray
    """Where its demonstration began."""
    after: tuple[str, ...]
    """The labels before it."""


def clips(sets: Sequence[Demos]) -> dict[str, list[Clip]]:
    """By label."""
    found = defaultdict(list)
    for demos in sets:
        arms, by_demo = Arms(demos.cell), defaultdict(list)
        for segment in demos.segments:
            by_demo[segment.demo].append(segment)
        for name, segments in by_demo.items():
            demo, steps = demos.demos[name], both_hands(segments)
            for index, step in enumerate(steps):
                rows = np.arange(step.start - 1, step.end).clip(0)
                frames = Demo(*(values[rows[1:] if place < 3 else rows] for place, values in enumerate(demo)))
                after = tuple(each.skill for each in steps[:index])
                measured = arms.wrists(frames.joints[..., :6])
                found[step.skill].append(Clip(frames, measured, anchor_at(demo.seen[0]), after))
    return dict(found)


def describe(label: str, shown: list[Clip], known: dict[str, str], period: float, **fields: object) -> Skill:
    """`known` gives the instruction of each label that may lead up to this one."""
    ways = [clip.after for clip in shown if set(clip.after) <= set(known) - {label} or not clip.after]
    if not ways:
        missing = next(each for each in shown[0].after if each not in known or each == label)
        raise InputError(f"'{label}' is only shown after '{missing}', which is no known skill. Teach that one first.")
    way = () if () in ways else mode(ways)
    courses = [outcome(anchor_at(clip.frames.states[0]), clip.frames.states, clip.measured) for clip in shown]
    # The arms trail their targets, and come to rest at the last one.
    ends = np.array([outcome(anchor_at(f.states[0]), f.states[-1], f.wrists[-1]) for f, *_ in shown])
    starts = np.array([situation(clip.origin, clip.frames.states[0]) for clip in shown])
    waits = [
        join(geometry.compose(geometry.invert(clip.origin), clip.frames.wrists[0]), clip.frames.hands[0])
        for clip in shown
        if not clip.after
    ]

    quick, slow = (period * np.quantile([len(course) for course in courses], [0.1, 0.95])).round(3)

    def bounds(values: np.ndarray) -> list[list[float]]:
        return np.quantile(values, [0.005, 0.995], axis=0).round(4).tolist()

    return Skill.model_validate(
        fields
        | {
            "label": label,
            "after": [known[each] for each in way],
            "takes": sorted({_LEAVES.get(clip.after[-1], "object") if clip.after else "waiting" for clip in shown}),
            "leaves": _LEAVES.get(label, "object"),
            "starts": bounds(starts),
            "course": bounds(np.concatenate([*courses, ends])),
            "end": np.median(ends, axis=0).round(4).tolist(),
            "seconds": quick,
            "longest_seconds": slow,
            "ready": np.ravel([geometry.average(side) for side in np.swapaxes(waits, 0, 1)]).tolist()
            if waits
            else None,
        }
    )


class Examples:
    """Each skill is drawn equally often."""

    def __init__(self, item: HingedObject, period: float, skills: Sequence[list[Clip]]) -> None:
        shown = [clip for each in skills for clip in each]
        self.skills, self._item, self._period = len(skills), item, period
        self._frames = Demo(*map(np.concatenate, zip(*(clip.frames for clip in shown), strict=True)))
        self._points = features.keypoints(item, np.concatenate([clip.measured for clip in shown]), self._frames.seen)
        self._lengths = np.array([len(clip.measured) for clip in shown])
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._anchors = anchor_at(self._frames.seen[self._firsts])
        self._skills = np.repeat(range(len(skills)), [len(each) for each in skills])
        self._odds = 1 / np.bincount(self._skills)[self._skills] / len(skills)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Skills' indices, states, motions and chunks. Past its end a clip stands still, so a skill learns to stop."""
        frames, clip = self._frames, rng.choice(len(self._odds), count, p=self._odds)
        first, length, anchor = self._firsts[clip], self._lengths[clip], self._anchors[clip]
        drawn = rng.integers(length + _REST_FRAMES)
        step, over = np.minimum(drawn, length - 1), drawn >= length
        time = drawn * self._period + over * rng.uniform(0, _REST_S, count) + rng.normal(0, _JITTER_S, count)
        moved = features.motion(anchor, self._points[first + (step - MOTION_LAG).clip(0)], self._points[first + step])
        moved *= (rng.uniform(size=count) > np.where(over, 1 - _MOTION_DROPOUT, _MOTION_DROPOUT))[:, None]
        rows = (first + clip)[:, None] + np.minimum(drawn[:, None] + [0, *KNOTS], length[:, None])
        seen, wrists = _astray(rng, frames.seen[first + step], frames.wrists[rows])
        state = features.observe(self._item, anchor, time.clip(0), frames.joints[first + step], seen, wrists[:, 0])
        chunk = features.encode(anchor, wrists[:, 0], Targets(wrists[:, 1:], frames.hands[rows[:, 1:]]))
        return self._skills[clip], state, moved, chunk


def _astray(rng: np.random.Generator, seen: np.ndarray, wrists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Adds errors that fade along the chunk, so that even flawless demonstrations teach the way back."""
    count = len(seen)
    apart = rng.normal(size=(count, 1, 2, 6)) * rng.uniform(0, 2, (count, 1, 1, 1)) * _APART
    apart = apart * np.append(1, _APART_LEFT)[:, None, None]
    together = rng.normal(size=(count, 1, 6)) * rng.uniform(0, 2, (count, 1, 1)) * _TOGETHER
    together = together * (seen[:, None, 2:3] / _ALOFT_M).clip(0, 1) * np.append(1, _TOGETHER_LEFT)[:, None]
    centre, rotation = seen[:, None, :3], geometry.from_rotvec(together[..., 3:])
    drift = join(centre + together[..., :3] - geometry.rotate(rotation, centre), rotation)
    wrists = geometry.compose(drift[:, :, None], features.nudged(wrists, apart[..., :3], apart[..., 3:]))
    return join(geometry.compose(drift[:, 0], seen), seen[:, 7:]), wrists
