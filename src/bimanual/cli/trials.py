"""Brings together what `bimanual evaluate` needs: a graph, a policy, a run's folder, and someone to attend the cell."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from bimanual.cell.config import Cell, load_cell
from bimanual.cli.common import check_inject, check_numbers, checked, graph_options
from bimanual.cli.terminal import Person, print_report, say
from bimanual.control.messages import Fault
from bimanual.evaluation.guide import Guide
from bimanual.evaluation.protocol import Evaluator, Unattended
from bimanual.evaluation.results import Run, Trial, describe_run
from bimanual.evaluation.session import Session
from bimanual.evaluation.store import POLICY, RunFolder
from bimanual.files import FailureError, InputError
from bimanual.nodes import graph, network
from bimanual.nodes.link import GraphLink
from bimanual.policies.bundle import Bundle, load_bundle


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


def run_trials(request: Request, as_json: bool) -> None:
    folder = _resumed(request) if request.resume else None
    if folder:
        saved = folder.report
        request = replace(
            request,
            trials=saved.trials_requested if request.trials is None else request.trials,
            policy=request.policy or str(folder.path.resolve() / POLICY),
            task=request.task or (str(folder.task_file) if folder.task_file else None),
            seed=saved.seed if request.seed is None else request.seed,
            inject=request.inject or saved.inject,
        )
    trials, seed = 20 if request.trials is None else request.trials, request.seed or 0
    check_numbers(trials, seed)
    out = request.out or Path("runs") / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    if not folder:
        RunFolder.check_free(out)
    check_inject(request.inject, request.cell)
    ending = None
    with ExitStack() as stack:
        cell, bundle, link, dry_run = connect(request, stack)
        clock = "lockstep" if link.port.lockstep else "real time"
        run = describe_run(
            bundle,
            simulated=cell.simulated,
            clock=clock,
            dry_run=dry_run,
            seed=seed,
            inject=request.inject,
            trials_requested=trials,
        )
        folder = _continued(folder, run, cell) if folder else RunFolder.create(out, run, cell, bundle)
        pilot, session = bundle.pilot(cell), Session(link, cell.simulated)
        attendant = Unattended(session) if cell.simulated else Guide(cell, pilot, session, Person())

        def announce(trial: Trial) -> None:
            say(f"trial {trial.index + 1} of {trials}: {trial.completion:.0%}, {trial.stop_reason}")

        try:
            Evaluator(cell, pilot, folder, session, attendant).run(announce)
        except FailureError as error:
            ending = error
    folder.close()
    from bimanual.evaluation.page import write_page  # matplotlib takes a while, and no trial should wait for it

    page = write_page(folder)
    print_report(folder.report, as_json)
    say(f"Report: {page}")
    if ending:
        say(f"The run ended early: {ending}." + f" Go on with --resume --out {out}" * bool(folder.remaining()))
        sys.exit(130 if link.port.interrupted else 1)


def connect(request: Request, stack: ExitStack) -> tuple[Cell, Bundle, GraphLink, bool]:
    simulated = load_cell(request.cell).simulated
    domain, own = network.deployed_domain() if simulated else None, None
    starts = simulated and domain is None
    # Without --policy, the goal is for whichever policy a running graph turns out to have.
    cell, bundle = checked(request.cell, request.policy or "box", request.task if request.policy or starts else None)
    if starts:
        domain, lock = network.claim_private()
        stack.enter_context(lock)
        processes = graph.declare(cell, graph_options(bundle, request.cell, domain=domain, lockstep=True))
        say(f"Starting the simulated cell: {len(processes)} nodes in lockstep.")
        own = stack.enter_context(graph.Running(processes))
    link = GraphLink(cell, domain, own)
    stack.callback(link.port.close)
    identity, status = link.connect()
    if cell.simulated and request.cell is None and identity.cell:
        cell = load_cell(Path(identity.cell))
    if request.policy is None and (identity.policy_digest != bundle.digest or (request.task and not starts)):
        bundle = load_bundle(identity.policy, request.task or identity.task)
    for option, ours, theirs, path in (
        (
            "policy or task",
            bundle.digest,
            identity.policy_digest,
            ", ".join(filter(None, (identity.policy, identity.task))),
        ),
        ("cell", cell.digest, identity.cell_digest, identity.cell or "the built-in one"),
    ):
        if ours != theirs:
            raise InputError(f"The running graph has another {option} ({path}), or its file has changed. Deploy again.")
    return cell, bundle, link, status.dry_run


def _resumed(request: Request) -> RunFolder:
    if request.out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    return RunFolder(request.out)


def _continued(folder: RunFolder, run: Run, cell: Cell) -> RunFolder:
    for field in set(Run.model_fields) - {"trials_requested", "version"}:
        if (was := getattr(folder.report, field)) != getattr(run, field):
            raise InputError(f"{folder.path} was run with {field} {was}, not {getattr(run, field)}. Use a new --out.")
    if folder.cell() != cell:
        raise InputError(f"{folder.path} was run with another cell file. Use a new --out.")
    folder.report.trials_requested = max(run.trials_requested, len(folder.report.trials))
    return folder
