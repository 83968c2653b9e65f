"""The supplement's rules: grasp by contact, place by release and support, open and close by joint travel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

from bimanual import geometry
from bimanual.arrays import join
from bimanual.files import Settings
from bimanual.policies.skills.skill import Label, Words
from bimanual.skills.contacts import Contacts, Jointed, Loose

CARRIES = (
    ("move closer", "move away"),
    ("move right", "move left"),
    ("lower", "lift"),
    ("tip left", "tip right"),
    ("tip back", "tip forward"),
    ("turn right", "turn left"),
)
"""Against and along x, y and z, then about them."""
_LEAST_CARRY = np.repeat([0.03, 0.12], 3)
_STILL_PER_S = 0.6
"""In units of the least travel that counts."""
_BLUR_S, _FLICKER_S, _SETTLE_S, _LANDING_S = 0.13, 0.2, 0.3, 0.5


class Segment(Settings):
    """Frames [start, end) of one demonstration. A skill starts where the same hand's last one ended."""

    demo: Words
    skill: Label
    object: Words
    hand: Words
    start: int = Field(ge=0)
    end: int = Field(gt=0)


class _Move(NamedTuple):
    axis: int
    positive: bool
    start: int
    end: int


def cut(demo: str, contacts: Contacts, closing: np.ndarray | None = None, fine: bool = False) -> list[Segment]:
    """`closing` is each gripper's command, (frames, hands). Without it, a grip must move the object to count.

    The supplement's `place` is all from grip to release. If `fine`, each straight move on the way is its own skill.
    """
    found, rate = [], contacts.rate_hz
    for index, hand in enumerate(contacts.hands):
        ends = []
        for name, thing in contacts.loose.items():
            gripped = thing.gripped[:, index] & (True if closing is None else closing[:, index])
            ends += [(*event, name) for event in _handled(thing, gripped, rate, closing is not None, fine)]
        for name, joint in contacts.jointed.items():
            ends += [(*event, name) for event in _swung(joint, index, rate, fine)]
        start = 0
        for end, skill, name in sorted(ends):
            if end > start:
                found.append(Segment(demo=demo, skill=skill, object=name, hand=hand, start=start, end=end))
                start = end
    return found


def both_hands(segments: list[Segment]) -> list[Segment]:
    """The skills, in turn, that are shown on one object. What the hands do together ends when the later has."""
    merged: list[Segment] = []
    for each in sorted(segments, key=lambda segment: segment.end):
        last = merged[-1] if merged else None
        if last and last.skill == each.skill and each.start < last.end:
            merged[-1] = last.model_copy(update={"end": each.end, "hand": "both"})
        elif not last or each.end > last.end:
            merged.append(each.model_copy(update={"start": max(each.start, last.end if last else 0)}))
    return merged


def _handled(thing: Loose, gripped: np.ndarray, rate: float, commanded: bool, fine: bool) -> Iterator[tuple[int, str]]:
    seen = geometry.compose(geometry.invert(geometry.from_planar(geometry.to_planar(thing.poses[0]))), thing.poses)
    course = join(seen[:, :3], geometry.turn(seen[0, 3:], seen[:, 3:])) / _LEAST_CARRY
    for start, end in _runs(gripped, round(_FLICKER_S * rate)):
        moves = _moves(course[start:end], rate, fine)
        if not (moves or (commanded and end - start > _FLICKER_S * rate)):
            continue
        # The first touch is not yet a grip, so a skill that is to be learnt also has the closing that follows.
        yield start + (min(round(_SETTLE_S * rate), moves[0].start) if fine and moves else 0), "grasp"
        placed = moves and end < len(gripped) and thing.supported[end : end + round(_LANDING_S * rate) + 1].any()
        if fine:
            lands = placed and (moves[-1].axis, moves[-1].positive) == (2, False)
            for move in moves[:-1] if lands else moves:
                yield start + move.end, CARRIES[move.axis][move.positive]
        elif moves and not placed:
            travel = course[end - 1] - course[start]
            axis = int(np.abs(travel).argmax())
            yield end, CARRIES[axis][bool(travel[axis] > 0)]
        if placed:
            yield end, "place"


def _swung(joint: Jointed, hand: int, rate: float, settles: bool) -> Iterator[tuple[int, str]]:
    for move in _moves(joint.opening[:, None], rate, settles):
        touched = joint.touched[move.start : move.end].sum(0)
        # A finger that pushes with its side touches nothing once its mesh has been left out.
        if touched[hand] if touched.any() else joint.distance[move.start : move.end].mean(0).argmin() == hand:
            yield move.end, "open" if move.positive else "close"


def _moves(course: np.ndarray, rate: float, settles: bool) -> list[_Move]:
    """The stretches in which one column changes fastest, and by 1 or more. If it `settles`, each has its pause."""
    frames, reach = np.arange(len(course)), max(1, round(_BLUR_S * rate))
    speeds = (course[(frames + reach).clip(max=frames[-1])] - course[(frames - reach).clip(0)]) * rate / (2 * reach)
    fastest = np.abs(speeds).argmax(1)
    moves = [
        _Move(axis, sign > 0, start, end)
        for axis in range(course.shape[1])
        for sign in (-1, 1)
        for start, end in _runs((fastest == axis) & (sign * speeds[:, axis] > _STILL_PER_S), 0)
    ]
    halt = _FLICKER_S * rate if settles else np.inf
    for least in (0.3, 1.0):  # first what is only a tremor, so that a halting move is then judged whole
        kept: list[_Move] = []
        for move in sorted(moves, key=lambda move: move.start):
            if abs(course[move.end - 1, move.axis] - course[move.start, move.axis]) >= least:
                resumes = kept and kept[-1][:2] == move[:2] and move.start - kept[-1].end <= halt
                kept.append(kept.pop()._replace(end=move.end) if resumes else move)
        moves = kept
    limits = [*(move.start for move in moves[1:]), len(course)]
    pause = round(_SETTLE_S * rate) * settles
    return [move._replace(end=min(move.end + pause, limit)) for move, limit in zip(moves, limits, strict=False)]


def _runs(flags: np.ndarray, gap: int) -> list[tuple[int, int]]:
    """Where `flags` is true, as [start, end), across gaps of up to `gap` frames."""
    frames = np.flatnonzero(flags)
    groups = np.split(frames, np.flatnonzero(np.diff(frames) > gap + 1) + 1)
    return [(int(group[0]), int(group[-1]) + 1) for group in groups if len(group)]
