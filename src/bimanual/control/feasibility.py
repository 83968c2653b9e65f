"""Whether a cell's robots can follow a path of wrist poses, given as (frames, 2, 7) for the object at rest."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.kinematics import Arms
from bimanual.policies.plan import Plan
from bimanual.tasks.metric import EXTREME_STARTS

_MAX_MISS_M = 1e-3


def missed(arms: Arms, angles: np.ndarray, wrists: np.ndarray) -> np.ndarray:
    """For each frame, whether either arm falls short of its wrist pose."""
    return np.linalg.norm(arms.wrists(angles)[..., :3] - wrists[..., :3], axis=-1).max(-1) > _MAX_MISS_M


def first_stop(guard: CollisionModel, motors: np.ndarray) -> tuple[int, str] | None:
    """The first frame at which the collision guard would stop the robots, and who would be too near."""
    return next(((index, names) for index, frame in enumerate(motors) if (names := guard.nearest(frame)[1])), None)


def objection(arms: Arms, guard: CollisionModel, plan: Plan, starts: int | None = None) -> str:
    """Why the plan cannot be carried out, if it cannot, from the middle of the reset region and then from its ends."""
    for start in EXTREME_STARTS[:starts]:
        wrists = geometry.compose(start, plan.wrists)
        angles = arms.reach(wrists)
        if (far := missed(arms, angles, wrists)).any():
            return f"at {far.argmax() / plan.rate_hz:.1f} s the hands would be out of the arms' reach"
        if stop := first_stop(guard, join(angles, plan.hands)):
            return f"at {stop[0] / plan.rate_hz:.1f} s the collision guard would stop the robots: {stop[1]}"
    return ""
