"""Turns instructions into skills that can follow each other, before anything moves."""

from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.files import InputError
from bimanual.policies.skills.features import anchor_at, situation
from bimanual.policies.skills.library import Library
from bimanual.policies.skills.skill import Hold, Skill, slack
from bimanual.tasks.objects import HingedObject

MAX_INSTRUCTIONS = 100


class Link(NamedTuple):
    skill: Skill
    approach: bool
    """Whether the hands are first taken to where it waits."""


def chain(library: Library, item: HingedObject, instructions: list[str]) -> list[Link]:
    """A skill may start only where its demonstrations did. A grasp that it needs is put in, and nothing else."""
    if not 1 <= len(instructions) <= MAX_INSTRUCTIONS:
        raise InputError(f"Give 1 to {MAX_INSTRUCTIONS} instructions, each in quotes, such as 'open the lid'.")
    links: list[Link] = []
    state, margin = item.rest, slack(item)[:7]
    hold: Hold = "waiting"
    for asked in [library.find(each) for each in instructions]:
        lead_in = [library.find(each) for each in asked.after]
        grasps = hold not in asked.takes and [skill.label for skill in lead_in] == ["grasp"]
        for skill in [*lead_in, asked] if grasps else [asked]:
            now, (low, high) = situation(geometry.IDENTITY, state), skill.starts
            approach = hold not in skill.takes or hold == "waiting"
            down = (np.abs(now - situation(geometry.IDENTITY, item.rest)) <= margin)[[2, 3, 4, 6]].all()
            outside = (now < low - margin) | (now > high + margin)
            if hold == skill.leaves == "lid":  # hands that have swung it here can swing it back, wherever it stands
                outside[[0, 1, 5]] = False
            if outside.any() or (approach and not (skill.ready and down)):
                where = f"after {_quoted([link.skill.instruction for link in links])}" if links else "first"
                shown = f"after {_quoted(asked.after)}" if asked.after else "with the object at rest where it began"
                raise InputError(
                    f"'{asked.instruction}' cannot come {where}: it was never shown from there. It works {shown}."
                )
            links.append(Link(skill, approach))
            end = np.array(skill.end)
            pose = geometry.compose(anchor_at(state), join(end[:3], geometry.from_rotvec(end[3:6])))
            state, hold = join(pose, end[6:7]), skill.leaves
    return links


def _quoted(instructions: list[str] | tuple[str, ...]) -> str:
    return " ".join(f"'{each}'" for each in instructions)
