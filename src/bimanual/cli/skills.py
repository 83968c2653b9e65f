"""`bimanual skills`: the command line. The work is in `skill_data`, `skill_learning` and `skill_run`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import OmitArgPrefixes, arg, subcommand

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PRETRAIN_UPDATES, TEACH_UPDATES = 5000, 800


def run(
    instructions: list[str],
    /,
    skills: str = "base",
    trials: int = 1,
    seed: int = 0,
    inject: Literal["camera-loss", "bad-pose"] | None = None,
    cell: Path | None = None,
    json: bool = False,
) -> None:
    """Carry out instructions in turn on a cell's running graph. A simulated one is started if need be.

    Args:
        instructions: Each in quotes, such as "open the lid" "close the lid".
        skills: The folder of a pack or a base; `base` is the shipped one.
        trials: How many times, each from a fresh start.
        seed: Picks the simulated start poses and physics.
        inject: A camera fault for every simulated trial.
        cell: A cell file. Without one, the simulated cell.
        json: Print the report as JSON.
    """
    from bimanual.cli import skill_run

    skill_run.run(instructions, skills, trials, seed, inject, cell, json)


def list_skills(skills: str = "base", json: bool = False) -> None:
    """List the instructions that are known.

    Args:
        skills: The folder of a pack or a base; `base` is the shipped one.
        json: Print the result as JSON.
    """
    from bimanual.cli import skill_run

    skill_run.list_skills(skills, json)


def segment(file: Path, /, out: Path | None = None, assets: tuple[Path, ...] = (), json: bool = False) -> None:
    """Cut demonstrations into labelled skills, and write a skill data set and a timeline.

    Args:
        file: A robomimic, MimicGen or LIBERO HDF5 file, or the folder of a run of `evaluate`.
        out: The folder to write; a new one under runs/ unless given.
        assets: Folders in which to look for the meshes that an HDF5 file names.
        json: Print the segments as JSON.
    """
    from bimanual.cli import skill_data

    skill_data.segment(file, out, assets, json)


def record(
    tasks: list[str],
    /,
    policy: str = "box",
    out: Path | None = None,
    demos: int = 20,
    seed: int = 0,
    cell: Path | None = None,
    json: bool = False,
) -> None:
    """Have a trained policy demonstrate tasks in batched simulation, and segment what it does.

    Args:
        tasks: Task files, or tasks' names, that the policy can follow.
        policy: A bundle's folder, or a built-in task's name.
        out: The folder to write; a new one under runs/ unless given.
        demos: How many tries at each task. Those that fail are left out.
        seed: Picks the start poses and physics.
        cell: A cell file. Only its geometry is used. Without one, the simulated cell.
        json: Print the segments as JSON.
    """
    from bimanual.cli import skill_data

    skill_data.record(tasks, policy, out, demos, seed, cell, json)


def pretrain(
    folders: tuple[Path, ...] = (),
    /,
    out: Path = Path("runs/base"),
    encoder: str = ENCODER,
    updates: int = PRETRAIN_UPDATES,
    trials: int = 20,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Train a base: the network and its first prompt components, on every skill in the demonstrations.

    Args:
        folders: From `skills record`, `skills segment` or `evaluate`. Without any, the shipped base's are made anew.
        out: The folder for the base.
        encoder: A Hugging Face text model's name or folder.
        updates: How long to train.
        trials: How many simulated trials score each skill.
        seed: Of learning and of those trials.
        json: Print the scores as JSON.
    """
    from bimanual.cli import skill_learning

    skill_learning.pretrain(folders, out, encoder, updates, trials, seed, json)


def teach(
    instruction: str,
    /,
    source: Annotated[Path, arg(name="from")],
    out: Path = Path("runs/skills"),
    base: str | None = None,
    also: tuple[str, ...] = (),
    label: str | None = None,
    updates: int = TEACH_UPDATES,
    trials: int = 20,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Add a skill to a pack by training only new prompt components, and score it and every earlier skill.

    Args:
        instruction: Its words, in quotes.
        source: Demonstrations: a folder from `skills record`, `skills segment` or `evaluate`.
        out: The pack's folder. One that exists is added to.
        base: For a new pack, the folder of its base; the shipped one unless given.
        also: Other wordings to accept.
        label: Which segments show the skill; unless given, those of the one label that is not yet known.
        updates: How long to train.
        trials: How many simulated trials score each skill.
        seed: Of learning and of those trials.
        json: Print the scores as JSON.
    """
    from bimanual.cli import skill_learning

    skill_learning.teach([instruction, *also], source, out, base, label, updates, trials, seed, json)


def skills(
    action: OmitArgPrefixes[
        Annotated[Any, subcommand("run", constructor=run, prefix_name=False)]
        | Annotated[Any, subcommand("list", constructor=list_skills, prefix_name=False)]
        | Annotated[Any, subcommand("segment", constructor=segment, prefix_name=False)]
        | Annotated[Any, subcommand("record", constructor=record, prefix_name=False)]
        | Annotated[Any, subcommand("pretrain", constructor=pretrain, prefix_name=False)]
        | Annotated[Any, subcommand("teach", constructor=teach, prefix_name=False)]
    ],
) -> None:
    """Command skills in words, cut demonstrations into skills, and learn new ones."""
