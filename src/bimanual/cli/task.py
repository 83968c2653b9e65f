"""`bimanual task`: list, check and import tasks."""

import json as jsonlib
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, subcommand


def list_builtin(json: bool = False) -> None:
    """List the built-in tasks.

    Args:
        json: Print the result as JSON.
    """
    from bimanual.tasks.summary import summarise
    from bimanual.tasks.task import builtin_tasks, load_task

    summaries = [summarise(load_task(name)) for name in builtin_tasks()]
    if json:
        print(jsonlib.dumps({"tasks": [summary.model_dump() for summary in summaries]}, indent=1))
    else:
        print("\n".join(map(str, summaries)))


def check(file: str, /, cell: Path | None = None, picture: Path | None = None, json: bool = False) -> None:
    """Summarise a task, and say what is out of reach, too fast, too heavy or in collision.

    Args:
        file: A task file, or a built-in task's name.
        cell: A cell file. Only its geometry and payloads are used. Without one, the simulated cell.
        picture: A PNG file in which to draw the motion. It may replace only an earlier drawing.
        json: Print the result as JSON.
    """
    from bimanual.cell.config import load_cell
    from bimanual.files import FailureError
    from bimanual.tasks.checks import find_faults
    from bimanual.tasks.summary import summarise
    from bimanual.tasks.task import load_task

    with _busy("Reading the task") as status:
        config, goal = load_cell(cell), load_task(file)
        status.update("Checking it")
        summary, faults = summarise(goal), find_faults(config, goal)
        if picture:
            status.update("Drawing it")
            from bimanual.tasks.picture import draw_task

            draw_task(picture, config, goal, faults)
    if json:
        print(jsonlib.dumps(summary.model_dump() | {"faults": [fault.model_dump() for fault in faults]}, indent=1))
    else:
        print(summary if faults else f"{summary}\n  nothing is out of reach, too fast, too heavy or in collision")
    if faults:
        raise FailureError("\n".join(f"{file}: {fault}" for fault in faults))


def import_arctic(
    root: Path, sequence: str, /, out: Path, start: int = 30, end: int | None = None, json: bool = False
) -> None:
    """Turn a clip of your own ARCTIC download into a task.

    Args:
        root: The folder that holds raw_seqs and meta.
        sequence: Such as s01/box_use_01.
        out: The new task file. Its trajectory, URDF and meshes go beside it.
        start: The first frame, in which the object is at rest.
        end: The last frame. Without one, the clip's last.
        json: Print the result as JSON.
    """
    from bimanual.tasks.arctic import import_clip

    with _busy("Importing the clip"):
        files = [str(path) for path in import_clip(root, sequence, out, start, end)]
    if json:
        print(jsonlib.dumps({"task": str(out), "files": files}, indent=1))
    else:
        print(f"Wrote {', '.join(files)}\nCheck it: bimanual task check {out} --picture {out.with_suffix('.png')}")


def _busy(text: str) -> Any:
    """A spinner, which leaves nothing behind and nothing in a log."""
    from rich.console import Console

    return Console(stderr=True).status(text)


def task(
    action: OmitArgPrefixes[
        Annotated[Any, subcommand("list", constructor=list_builtin, prefix_name=False)]
        | Annotated[Any, subcommand("check", constructor=check, prefix_name=False)]
        | Annotated[Any, subcommand("import-arctic", constructor=import_arctic, prefix_name=False)]
    ],
) -> None:
    """List the built-in tasks, check a task, or import one from ARCTIC."""
