"""Commands that start, check and switch a cell."""

import json as jsonlib
import sys
from pathlib import Path

_STATUS_OUT_S = 1.5
"""When a node dies the others get this long to brake and to report why."""


def deploy(
    policy: str = "box",
    task: str | None = None,
    cell: Path | None = None,
    dry_run: bool = False,
    machine: str | None = None,
    describe: bool = False,
) -> None:
    """Start the graph in real time. Nothing moves until it is armed.

    Args:
        policy: A bundle's folder, or a built-in task's name.
        task: A goal to follow in place of the policy's own: a task file, or a task's name.
        cell: A cell file. Without one, the simulated cell.
        dry_run: Run everything on live sensors, and send nothing to the motors.
        machine: Start only the nodes that the cell file gives to this machine.
        describe: Print the processes, their environment and the URDF as JSON, and start nothing.
    """
    import signal
    import time

    from bimanual.cell import urdf
    from bimanual.cell.config import load_cell
    from bimanual.cell.topics import Topics
    from bimanual.cli.common import checked, graph_options, require_fit
    from bimanual.cli.terminal import say
    from bimanual.files import FailureError, InputError
    from bimanual.nodes import graph, hotline, network

    config = load_cell(cell)
    bundle = checked(config, policy, task)
    if config.simulated and network.deployed_domain():
        raise InputError("A simulated cell is already running on this machine. End it first.")
    domain = network.deploy_domain() if config.simulated else None
    options = graph_options(bundle, cell, domain=domain, dry_run=dry_run, claim_domain=config.simulated)
    processes = graph.declare(config, options, machine)
    commands = any(process.name == "command" for process in processes)
    if commands and hotline.claimed(hotline.stop_line(cell)):
        raise InputError(f"A graph is already running for {cell}, perhaps as a dry run. End it first.")
    if commands and not dry_run:
        require_fit(config, bundle, cell)
    if describe:
        description = {
            "processes": [process.model_dump() for process in processes],
            "environment": network.environment(config, domain),
            "prefix": Topics(config).prefix,
            "urdf": urdf.describe(config),
        }
        print(jsonlib.dumps(description))
        return
    signals: list[int] = []
    for number in graph.ENDING_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    where = f"the simulated cell, on ROS domain {domain}" if config.simulated else f"the real cell in {cell}"
    say(f"Starting {len(processes)} nodes for {where}{', as a dry run' * dry_run}. Ctrl-C ends them.")
    with graph.Running(processes) as running:
        known: list[graph.Process] = []
        while not signals:
            time.sleep(0.02)
            for process in [process for process in running.ended() if process not in known]:
                known.append(process)
                say(f"The {process.name} node has ended.")
                if process.essential or len(known) == len(processes):
                    time.sleep(_STATUS_OUT_S)
                    raise FailureError("The graph cannot run without it. The robots hold their last command.")


def arm(cell: Path | None = None, json: bool = False) -> None:
    """Permit motion. On a real cell, first confirm the payload and the hardware emergency stop.

    Args:
        cell: A cell file. Without one, the simulated cell.
        json: Print the result as JSON.
    """
    _switch("arm", "armed", cell, json)


def stop(cell: Path | None = None, json: bool = False) -> None:
    """Brake both arms and keep the grip. This is not a safety-rated stop.

    Args:
        cell: A cell file. Without one, every cell that is deployed on this machine.
        json: Print the result as JSON.
    """
    from bimanual.nodes import hotline

    try:
        simulated = hotline.request_stop([hotline.stop_line(cell)] if cell else hotline.stop_lines())
    except TimeoutError:
        sys.exit("A command node does not answer. Use the hardware emergency stop.")
    if simulated:
        _confirm("stopped", simulated, json)
    elif cell:
        _switch("stop", "stopped", cell, json)
    else:
        from bimanual.files import FailureError

        raise FailureError("No cell is deployed on this machine. To stop one on another, give --cell.")


def clear(cell: Path | None = None, json: bool = False) -> None:
    """Clear a stop. The robots stay still until they are armed again.

    Args:
        cell: A cell file. Without one, the simulated cell.
        json: Print the result as JSON.
    """
    _switch("clear", "cleared", cell, json)


def _switch(service: str, done: str, path: Path | None, as_json: bool) -> None:
    from bimanual.cell.config import load_cell
    from bimanual.files import FailureError
    from bimanual.nodes import network
    from bimanual.nodes.services import Services

    cell = load_cell(path)
    domain = network.deployed_domain() if cell.simulated else None
    if cell.simulated and domain is None:
        raise FailureError(f"No simulated cell is deployed. To {service} a real one, give --cell.")
    if service == "arm" and not cell.simulated:
        from bimanual.evaluation.guide import arming_question

        print(arming_question(cell), file=sys.stderr)
        if sys.stdin.readline().strip().lower() != "yes":
            raise FailureError("Not armed.")
    services = Services(f"cli_{service}", cell, domain)
    try:
        services.call(service)
    finally:
        services.port.close()
    _confirm(done, [cell.simulated], as_json)


def _confirm(done: str, simulated: list[bool], as_json: bool) -> None:
    """`simulated` has a value for each cell."""
    lines = [f"The {'simulated' if each else 'real'} cell is {done}." for each in simulated]
    print(jsonlib.dumps({"result": done, "simulated": all(simulated)}) if as_json else "\n".join(lines))


def doctor(cell: Path | None = None, policy: str = "box", task: str | None = None, json: bool = False) -> None:
    """Check a cell's topics, clocks, safety state and cameras, and a policy against it. Nothing is sent.

    Args:
        cell: A cell file. Without one, the simulated cell, which is started if need be.
        policy: A bundle's folder, or a built-in task's name. Its object should lie in the reset region.
        task: A goal to follow in place of the policy's own: a task file, or a task's name.
        json: Print the findings as JSON.
    """
    from contextlib import ExitStack

    from bimanual.cell.config import load_cell
    from bimanual.cli.common import checked, graph_options
    from bimanual.cli.terminal import progress
    from bimanual.control.wiring import Finding
    from bimanual.nodes import graph, network
    from bimanual.nodes.doctor import examine
    from bimanual.sim_bridge.rehearsal import REMEDY, rehearse

    config = load_cell(cell)
    bundle = checked(config, policy, task)
    with ExitStack() as stack:
        domain, patience_s = network.deployed_domain() if config.simulated else None, 4.0
        if config.simulated and domain is None:
            domain, lock = network.claim_private()
            stack.enter_context(lock)
            devices = graph.declare(config, graph_options(bundle, cell, domain=domain))[: 1 + len(config.cameras)]
            stack.enter_context(graph.Running(devices))
            patience_s = 60.0
        elif config.serials:
            stack.enter_context(graph.Running(graph.camera_driver(config, graph_options(bundle, cell))))
            patience_s = 30.0
        with progress() as report:
            findings = examine(
                config, bundle, domain, patience_s, lambda stage, share: report(stage, share, ""), stack.close
            )
    why = rehearse(config, bundle)
    findings = [*findings, Finding.of("rehearsal", not why, why or "the policy fits this cell", REMEDY)]
    healthy = all(finding.ok for finding in findings)
    if json:
        print(jsonlib.dumps({"ok": healthy, "findings": [finding.model_dump() for finding in findings]}, indent=1))
    else:
        for finding in findings:
            print(f"{'ok  ' if finding.ok else 'FAIL'} {finding.check}: {finding.detail}")
            if finding.fix:
                print(f"     fix: {finding.fix}")
    sys.exit(0 if healthy else 1)
