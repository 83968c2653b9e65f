"""What several commands do before they start."""

from importlib import import_module
from pathlib import Path
from typing import Any

from bimanual.cell.config import Cell, load_cell
from bimanual.files import InputError
from bimanual.nodes.graph import Options
from bimanual.policies.bundle import Bundle, load_bundle

MAX_TRIALS = 10_000


def loaded(cell: Path | None, policy: str, task: str | None) -> tuple[Cell, Bundle]:
    config = load_cell(cell)
    return config, _screened(config, policy, task)


def _screened(config: Cell, policy: str, task: str | None) -> Bundle:
    """A plan for another goal than the policy's own has met no check yet, and meets them here."""
    bundle = load_bundle(policy, task)
    if bundle.task_file:
        from bimanual.sim_bridge.screen import Screen
        from bimanual.tasks.checks import find_faults

        faults = [str(fault) for fault in find_faults(config, bundle.task) if fault.kind != "too fast"]
        screen = Screen(config, bundle.task.item)
        if why := faults[0] if faults else screen.objection(bundle.plan):
            raise InputError(f"This policy cannot follow {task}: {why.rstrip('.')}.")
    return bundle


def checked(cell: Cell, policy: str, task: str | None) -> Bundle:
    """The policy, with all else that a graph needs, so that a fault shows here and not in a node."""
    bundle = _screened(cell, policy, task)
    bundle.network()
    import_module("bimanual.nodes.port")
    return bundle


def require_fit(cell: Cell, bundle: Bundle, path: Path | None) -> None:
    """Refuse a policy that fails its rehearsal in this cell, whose file is `path`."""
    from bimanual.cli.terminal import say
    from bimanual.sim_bridge.rehearsal import REMEDY, rehearse

    if not cell.simulated:
        say(f"Rehearsing {bundle.task.name} in a simulation of {path}.")
    if why := rehearse(cell, bundle):
        raise InputError(f"{bundle.task.name} cannot run in {path or 'the simulated cell'}: {why}. {REMEDY}")


def graph_options(bundle: Bundle, cell: Path | None, **others: Any) -> Options:
    task = str(bundle.task_file) if bundle.task_file else None
    return Options(policy=str(bundle.folder), task=task, cell=str(cell.resolve()) if cell else None, **others)


def check_numbers(trials: int = 1, seed: int = 0) -> None:
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials is {trials}. Give a number from 1 to {MAX_TRIALS}.")
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed is {seed}. Give a whole number from 0.")


def check_inject(inject: str | None, cell: Path | None) -> None:
    if inject and not load_cell(cell).simulated:
        raise InputError(f"--inject is for simulated cells, and {cell} describes a real one. Leave it out.")
