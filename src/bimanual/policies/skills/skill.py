"""What is known of a skill besides its prompts: its words, where it may start, and when it has ended."""

import re
import unicodedata
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from bimanual.arrays import join, norm, unflatten
from bimanual.files import Settings
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.policies.skills.features import grips_in, situation
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject

Hold = Literal["waiting", "object", "lid", "released"]
"""What the hands are doing between two skills."""
Situation = Annotated[tuple[float, ...], Field(min_length=7, max_length=7)]
Outcome = Annotated[tuple[float, ...], Field(min_length=13, max_length=13)]
"""A situation, then both grip points in the object's frame."""
GOING, DONE, STRAYED, LATE = range(4)
VERDICTS = "going", "completed", "the object or a hand left the demonstrated course", "it did not reach its end in time"
_PLACE_M, _HINGE_RAD = 0.03, 0.15
_DWELL_S, _GRACE_S = 0.3, 2.0


def one_line(text: str) -> str:
    """With single spaces. Control characters are refused, since a terminal would obey them."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    if not line or {"Cc", "Cs"} & set(map(unicodedata.category, line)):
        raise ValueError(f"{text[:60]!r} is empty or holds a control character. Give plain words.")
    return line


Words = Annotated[str, AfterValidator(one_line)]
Label = Annotated[Words, AfterValidator(str.lower)]


class Skill(Settings):
    instruction: Words
    also: tuple[Words, ...] = ()
    """Other wordings."""
    label: Label
    """Of the segments that it was learnt from."""
    components: int = Field(gt=0)
    """The size of the pool once it had been learnt."""
    after: tuple[Words, ...]
    """The instructions that most often led to its start, or none if it can open a trial."""
    takes: tuple[Hold, ...] = Field(min_length=1)
    leaves: Hold
    starts: tuple[Situation, Situation]
    """The lowest and highest, from where the trial began."""
    course: tuple[Outcome, Outcome]
    end: Outcome
    """These two are from where the skill began."""
    seconds: float = Field(gt=0, le=600)
    longest_seconds: float = Field(default=0.0, ge=0, le=600)
    """Of its quick and of its slow demonstrations. A change of grasp makes the same skill take seconds longer."""
    ready: Annotated[tuple[float, ...], Field(min_length=54, max_length=54)] | None
    """If it can open a trial, where the hands wait: each wrist's pose from the object, and its 20 targets."""

    @property
    def wordings(self) -> list[str]:
        return [plain(each) for each in (self.instruction, *self.also)]

    def waiting(self, pilot: Pilot) -> Pilot:
        """With a plan that stays at `ready`, for whatever takes the hands to a plan's start."""
        sides = np.tile(np.reshape(self.ready or (), (2, -1)), (2, 1, 1))
        plan = Plan(pilot.control.rate_hz, np.tile(pilot.item.rest, (2, 1)), sides[..., :7], sides[..., 7:])
        return replace(pilot, plan=plan)


def plain(instruction: str) -> str:
    """Without what cannot change its meaning: case, articles, courtesy and the punctuation between words."""
    text = unicodedata.normalize("NFKC", instruction).casefold()
    words = (word.strip(".,;:!?\"'") for word in re.split(r"[\s_]+", text))
    return " ".join(word for word in words if word not in ("", "the", "a", "an", "please"))


def outcome(anchor: np.ndarray, state: np.ndarray, wrists: np.ndarray) -> np.ndarray:
    return join(situation(anchor, state), grips_in(state, wrists))


def tolerances(item: HingedObject) -> np.ndarray:
    """Of place, rotation, hinge, and each hand. The rotation's is a policy's own, and the others are tighter."""
    return np.array([_PLACE_M, metric.tolerances(item)[1], _HINGE_RAD, _PLACE_M, _PLACE_M])


def slack(item: HingedObject) -> np.ndarray:
    """The tolerance of each value of an outcome."""
    return np.repeat(tolerances(item), [3, 3, 1, 3, 3])


class Watch:
    """A skill's end condition, for one trial or a batch. It needs only what the cell measures."""

    def __init__(self, skill: Skill, item: HingedObject, anchor: np.ndarray) -> None:
        self._skill, self._anchor, self._tolerances = skill, anchor, tolerances(item)
        self._low, self._high = skill.course + np.outer([-2, 2], slack(item))
        self._away_at = np.zeros(anchor.shape[:-1])

    def at_end(self, state: np.ndarray, wrists: np.ndarray) -> np.ndarray:
        off = outcome(self._anchor, state, wrists) - self._skill.end
        hands = norm(unflatten(off[..., 7:], 2, 3))[..., 0]
        errors = join(norm(off[..., :3]), norm(off[..., 3:6]), np.abs(off[..., 6:7]), hands)
        return ~metric.breached(errors, self._tolerances)

    def verdict(self, time: float, state: np.ndarray, wrists: np.ndarray) -> np.ndarray:
        """Done once it has stayed at the demonstrations' end, and no sooner than they were."""
        now, seconds = outcome(self._anchor, state, wrists), self._skill.seconds
        self._away_at = np.where(self.at_end(state, wrists), self._away_at, time)
        done = (time - self._away_at >= _DWELL_S) & (time >= seconds + _DWELL_S / 2)
        strayed = ~((self._low <= now) & (now <= self._high)).all(-1)
        late = time > max(seconds, self._skill.longest_seconds) + _GRACE_S
        return np.select([strayed, done], [STRAYED, DONE], LATE if late else GOING)
