"""Brings together what `bimanual evaluate` needs: a graph, a policy, a run's folder, and someone to attend the cell."""

import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from bimanual.cell.config import Cell, load_cell
from bimanual.cli.common import check_inject, check_numbers, checked, graph_options, require_fit
from bimanual.cli.terminal import Person, print_report, progress, say
from bimanual.control.messages import Directive, Fault
from bimanual.evaluation.guide import Guide
from bimanual.evaluation.protocol import Evaluator, Unattended
from bimanual.evaluation.results import Run, Trial, describe_run
from bimanual.evaluation.session import Session
from bimanual.evaluation.store import POLICY, RESULTS, RunFolder
from bimanual.files import FailureError, InputError, full_disk, lock_folder
from bimanual.nodes import graph, hotline, network
from bimanual.nodes.link import GraphLink
from bimanual.policies.bundle import Bundle, load_bundle
from bimanual.tasks.metric import Tolerances

_SET_UP: Any = {
    "arm": {"address": True, "payload_kg": True, "payload_centre_m": True, "kinematics": {"hash"}},
    "hand": {"relay"},
}
_NO_BEARING = {"right": _SET_UP, "left": _SET_UP}
"""Fields of a cell that change nothing that a trial commands, so a run may be resumed with others."""


@dataclass(frozen=True)
class Request:
    trials: int | None
    policy: str | None
    task: str | None
    seed: int | None
    inject: Fault | None
    out: Path | None
    cell: Path | None
    resume: bool
    tolerances: Tolerances | None = None


def run_trials(request: Request, as_json: bool) -> None:
    if request.resume and request.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    out = request.out or Path("runs") / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    with lock_folder(out):
        try:
            _run_trials(request, out, as_json)
        except OSError as error:
            if not full_disk(error):
                raise
            advice = f"Finished trials are kept. Free some space, and go on with: {_again(request, out)}"
            raise FailureError(
                f"{out}: {error.strerror}. " + (advice if (out / RESULTS).exists() else "Choose another --out.")
            ) from None


def _again(request: Request, out: Path) -> str:
    cell = [f"--cell={request.cell}"] if request.cell else []
    return shlex.join(["bimanual", "evaluate", "--resume", f"--out={out}", *cell])


def _run_trials(request: Request, out: Path, as_json: bool) -> None:
    folder = None
    if request.resume:
        folder, request = _resumed(request, out)
    trials, seed = 20 if request.trials is None else request.trials, request.seed or 0
    check_numbers(trials, seed)
    if not folder:
        RunFolder.check_free(out)
    check_inject(request.inject, request.cell)
    if folder and trials <= len(folder.report.trials):
        folder.resume(trials)
        _finish(folder, as_json)
        return
    ending = None
    with ExitStack() as stack:
        cell, bundle, link, dry_run = connect(request, stack)
        run = describe_run(
            bundle,
            request.tolerances or "strict",
            simulated=cell.simulated,
            speed=cell.speed,
            clock="lockstep" if link.port.lockstep else "real time",
            dry_run=dry_run,
            seed=seed,
            inject=request.inject,
            trials_requested=trials,
        )
        folder = _continued(folder, run, cell) if folder else RunFolder.create(out, run, cell, bundle)
        try:
            _evaluate(cell, bundle, link, folder)
        except FailureError as error:
            ending = error
    _finish(folder, as_json)
    if ending:
        say(f"The run ended early: {ending}." + f" Go on with: {_again(request, out)}" * bool(folder.remaining()))
        sys.exit(130 if link.port.interrupted else 1)


def connect(request: Request, stack: ExitStack) -> tuple[Cell, Bundle, GraphLink, bool]:
    cell = load_cell(request.cell)
    domain, own = network.deployed_domain() if cell.simulated else None, None
    starts = cell.simulated and domain is None
    # Without --policy, the goal is for whichever policy a running graph turns out to have.
    bundle = checked(cell, request.policy or "box", request.task if request.policy or starts else None)
    # `deploy` has rehearsed what a running graph runs, and any other policy or cell is refused below.
    if domain is None and cell.network == "local" and (starts or not hotline.claimed(hotline.stop_line(request.cell))):
        require_fit(cell, bundle, request.cell)
    if starts:
        domain, lock = network.claim_private()
        stack.enter_context(lock)
        processes = graph.declare(cell, graph_options(bundle, request.cell, domain=domain, lockstep=True))
        say(f"Starting the simulated cell: {len(processes)} nodes in lockstep.")
        own = stack.enter_context(graph.Running(processes))
    link = GraphLink(cell, domain, own)
    stack.callback(link.port.close)
    with progress() as report:
        identity, status = link.connect(lambda share: report("starting", share, ""))
    if cell.simulated and request.cell is None and identity.cell:
        cell = load_cell(Path(identity.cell))
    if request.policy is None and (identity.policy_digest != bundle.digest or (request.task and not starts)):
        bundle = load_bundle(identity.policy, request.task or identity.task)
    differs = "The running graph has another {} ({}), or its file has changed. Deploy again."
    if bundle.digest != identity.policy_digest:
        raise InputError(differs.format("policy or task", ", ".join(filter(None, (identity.policy, identity.task)))))
    if cell.digest != identity.cell_digest:
        raise InputError(differs.format("cell", identity.cell or "the built-in one"))
    return cell, bundle, link, status.dry_run


def _evaluate(cell: Cell, bundle: Bundle, link: GraphLink, folder: RunFolder) -> None:
    """A simulated run shows a bar. A guided one, which asks questions, shows a line while the robots move."""
    pilot, person, trials = bundle.pilot(cell), Person(), folder.report.trials_requested

    def show(directive: Directive) -> None:
        if cell.simulated:
            within = min(1.0, directive.time / pilot.plan.duration) * (directive.phase == "run")
            report("trials", (len(folder.report.trials) + within) / trials, "")
        elif directive.phase != "wait":
            person.show(f"{directive.text}: {directive.time:.0f} s")

    def announce(trial: Trial) -> None:
        line = f"trial {trial.index + 1} of {trials}: {trial.completion:.0%}, {trial.stop_reason}"
        say(line if cell.simulated else f"\n{line}")

    session = Session(link, cell.simulated, show)
    session.set(tolerances=folder.report.tolerance_kind)
    attendant = Unattended(session) if cell.simulated else Guide(cell, pilot, session, person)
    with ExitStack() as stack:
        if cell.simulated:
            report = stack.enter_context(progress())
        Evaluator(cell, pilot, folder, session, attendant).run(announce)


def _finish(folder: RunFolder, as_json: bool) -> None:
    folder.close()
    from bimanual.evaluation.page import write_page  # matplotlib takes a while, and no trial should wait for it

    with progress() as report:
        page = write_page(folder, lambda share: report("report", share, ""))
    print_report(folder.report, as_json)
    say(f"Report: {page}")


def _resumed(request: Request, out: Path) -> tuple[RunFolder, Request]:
    """What is left out is as it was. What is given otherwise is refused here, if that takes no graph."""
    folder = RunFolder(out)
    saved = folder.report
    request = replace(
        request,
        trials=saved.trials_requested if request.trials is None else request.trials,
        policy=request.policy or str(folder.path.resolve() / POLICY),
        task=request.task or (str(folder.task_file) if folder.task_file else None),
        seed=saved.seed if request.seed is None else request.seed,
        inject=request.inject or saved.inject,
        tolerances=request.tolerances or saved.tolerance_kind,
    )
    _require_same(folder, seed=request.seed, inject=request.inject, tolerance_kind=request.tolerances)
    if not (saved.simulated or request.cell) and (request.trials or 0) > len(saved.trials):
        raise InputError(f"{folder.path} was run on a real cell. Give its file as --cell.")
    return folder, request


def _continued(folder: RunFolder, run: Run, cell: Cell) -> RunFolder:
    _require_same(folder, **run.model_dump(exclude={"trials_requested", "version"}))
    if folder.cell().model_dump(exclude=_NO_BEARING) != cell.model_dump(exclude=_NO_BEARING):
        raise InputError(f"{folder.path} was run with another cell file. Give that as --cell, or use a new --out.")
    folder.resume(run.trials_requested)
    return folder


def _require_same(folder: RunFolder, **fields: object) -> None:
    for field, value in fields.items():
        if (was := getattr(folder.report, field)) != value:
            raise InputError(f"{folder.path} was run with {field} {was}, not {value}. Use a new --out.")
