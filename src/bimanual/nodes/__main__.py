"""Starts one node of the graph: `python -m bimanual.nodes NAME OPTIONS`, as `graph.declare` words it."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path

from bimanual.cell.config import load_cell
from bimanual.files import FailureError, InputError
from bimanual.nodes.graph import Options
from bimanual.policies.bundle import Bundle, load_bundle
from bimanual.tasks.task import load_task

_FOLLOW_THE_PLAN = "fusion", "policy", "monitor"


def main(name: str, options: Options, kinds: dict[str, type] | None = None) -> None:
    """`kinds` replaces the classes of some kinds of node."""
    cell = load_cell(Path(options.cell) if options.cell else None)
    kind, _, camera = name.partition("_")
    # Each node reads the file anew, and it may have been edited since the graph was declared.
    if not cell.simulated and (options.lockstep or options.claim_domain or (kind in ("cell", "camera") and not kinds)):
        raise InputError(f"{options.cell} describes a real cell, which no node of a simulation joins.")
    factory = (kinds or {}).get(kind) or importlib.import_module(f"bimanual.nodes.{kind}").Node
    node = factory(cell, _bundle(kind, options), options, *([camera] if camera else []))
    try:
        node.run()
    except (InputError, FailureError) as error:
        node.port.log.fatal(str(error))
        sys.exit(_exit_status(error))
    finally:
        node.port.close()


def _exit_status(error: InputError | FailureError) -> int:
    return 2 if isinstance(error, InputError) else 1


def _bundle(kind: str, options: Options) -> Bundle:
    """Planning for another goal takes time and memory, and most nodes need only its task."""
    if options.task and kind not in _FOLLOW_THE_PLAN:
        return replace(load_bundle(options.policy), task=load_task(Path(options.task)))
    return load_bundle(options.policy, options.task)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Options.model_validate_json(sys.argv[2]))
    except (InputError, FailureError) as error:  # before the node has joined ROS
        print(f"{sys.argv[1]}: {error}", file=sys.stderr)
        sys.exit(_exit_status(error))
