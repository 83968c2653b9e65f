"""Everything that steers training, and the two presets."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from bimanual.files import Settings, read_yaml
from bimanual.policies.action import Control


class SearchSettings(Settings):
    retime: bool = True
    """Whether a motion is slowed where it is too quick for the robots, and waits for changes of grasp."""
    guesses: int = Field(default=400, ge=8)
    """For each hand and each part that it could take, whenever new grasps are synthesised."""
    candidates: int = Field(default=36, ge=4)
    """Sets of grasps that a round tries in physics."""
    copies: int = Field(default=6, ge=1)
    """Freshly drawn worlds that the best sets meet in each round."""
    rounds: int = Field(default=40, ge=2)
    """For each stage, at most."""


class AugmentationSettings(Settings):
    goals: int = Field(default=32, ge=0)
    """Variants of each task. With none, the teacher and the student see only the task's own goal."""
    planner: bool = False
    """Whether a Transformer imitates the grasps' wrist paths and plans in their place, as in the paper."""
    loops: int = Field(default=1, ge=0)
    """How often the teacher's successes go back to the planner."""
    planner_updates: int = Field(default=2000, ge=4)
    """For each task."""


class TeacherSettings(Settings):
    steps: int = Field(default=1_200_000, ge=1)
    validations: int = Field(default=8, ge=1)
    worlds: int = Field(default=128, ge=4)
    horizon: int = Field(default=32, ge=1)
    hidden: tuple[int, ...] = (128, 128)
    inputs: Literal["relative", "raw"] = "relative"
    """Whether a fixed first layer makes the observation relative to the goal and the plan."""
    actions: Literal["synergies", "all"] = "synergies"
    epochs: int = Field(default=5, ge=1)
    minibatches: int = Field(default=4, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    clip: float = Field(default=0.2, gt=0)
    gamma: float = Field(default=0.97, gt=0, lt=1)
    lam: float = Field(default=0.85, ge=0, le=1)
    noise: float = Field(default=0.2, gt=0)
    kl: float = Field(default=0.03, gt=0)
    reward_weights: tuple[float, float, float] = (10.0, 12.0, 5.0)
    """On the position, rotation and hinge errors."""


class StudentSettings(Settings):
    rounds: int = Field(default=6, ge=1)
    steps_per_round: int = Field(default=40_000, ge=1)
    updates_per_round: int = Field(default=1500, ge=1)
    hidden: tuple[int, ...] = (256, 256)


class TrainingSettings(Settings):
    control: Control = Control(max_turn_rad=0.15, max_bend_rad=0.25, smoothing_s=0.2)
    search: SearchSettings = SearchSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    teacher: TeacherSettings = TeacherSettings()
    student: StudentSettings = StudentSettings()
    validation_trials: int = Field(default=64, ge=2)
    good_enough: float = Field(default=0.98, gt=0)
    """The validation success rate at which the student stops early."""
    nearly_good: float = Field(default=0.95, gt=0)
    """The one at which the teacher does. Each also stops after three validations without gain, or two if `solved`."""
    solved: float = Field(default=0.7, ge=0, le=1)
    """Below this validation success rate of the student, `train` reports a task as not solved."""


PRESETS = {
    "default": TrainingSettings(),
    # Table 7, and the reward weights of the authors' code.
    "paper": TrainingSettings(
        control=Control(max_turn_rad=0.2, max_bend_rad=None, smoothing_s=0.08),
        augmentation=AugmentationSettings(planner=True),
        teacher=TeacherSettings(
            worlds=256,
            horizon=8,
            hidden=(1024, 1024, 512, 256),
            inputs="raw",
            actions="all",
            learning_rate=3e-4,
            gamma=0.998,
            lam=0.95,
            noise=0.8,
            kl=0.02,
            reward_weights=(20.0, 2.0, 2.0),
        ),
        student=StudentSettings(hidden=(1024, 1024, 512, 256)),
    ),
}


_FOR_A_GPU = {
    "augmentation": {"goals": 256},
    "teacher": {"worlds": 8192, "horizon": 16, "steps": 20_000_000},
    "student": {"steps_per_round": 260_000},
}
"""A GPU takes about as long over a step of thousands of worlds as over one of a hundred."""


def load_settings(preset: str, path: Path | None, on_gpu: bool = False) -> TrainingSettings:
    """A preset, sized for the device, with whatever the file at `path` sets in its place."""
    values = _merged(TrainingSettings().model_dump(), _FOR_A_GPU if on_gpu else {})
    values = _merged(values, PRESETS[preset].model_dump(exclude_unset=True))
    changes = read_yaml(path, TrainingSettings).model_dump(exclude_unset=True) if path else {}
    return TrainingSettings.model_validate(_merged(values, changes))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {key: base[key] | value if isinstance(value, dict) else value for key, value in changes.items()}
