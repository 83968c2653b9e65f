"""Calls to the command node's services."""

import time
from collections.abc import Callable
from typing import Any

from std_srvs.srv import SetBool, Trigger

from bimanual.cell.config import Cell
from bimanual.files import AbortedError, RefusedError
from bimanual.nodes.graph import Running
from bimanual.nodes.port import Port

DISCOVERY_S = 8.0
SILENCE_S = 2.0
_PRIORITY = 40
"""A heartbeat and a stop must get through on a machine that trackers keep busy."""
_OWN_GRAPH_S = 120.0
"""A graph that was started here may first have to compile its tracker, on a busy machine."""
_RESEND_S = 0.5
"""Fast DDS drops the answer to a caller that the server has not yet discovered. No request does more for a repeat."""


class Services:
    """`own` is the graph, if this process started it."""

    def __init__(
        self, name: str, cell: Cell, domain: int | None, lockstep: bool = False, own: Running | None = None
    ) -> None:
        self.port, self._own = Port(name, cell, domain, lockstep, _PRIORITY), own
        self._patience = _OWN_GRAPH_S if own else DISCOVERY_S
        self._clients: dict[str, Any] = {
            name: self.port.node.create_client(kind, self.port.topics.own(name))
            for name, kind in (("arm", SetBool), ("stop", Trigger), ("clear", Trigger))
        }

    def call(self, service: str) -> None:
        """A signal does not cut this short: it may be the stop that the signal calls for."""
        client = self._clients["arm" if service == "disarm" else service]
        self._await(
            client.service_is_ready,
            "no command node is running. Check ROS_DOMAIN_ID, or start `bimanual deploy`",
            False,
        )
        request = SetBool.Request(data=service == "arm") if "arm" in service else Trigger.Request()
        futures, due = list[Any](), 0.0

        def answered() -> bool:
            nonlocal due
            if any(future.done() for future in futures):
                return True
            if time.monotonic() > due:
                futures.append(client.call_async(request))
                due = time.monotonic() + _RESEND_S
            return False

        self._await(answered, "the command node does not answer. Use the hardware emergency stop", False)
        response = next(future for future in futures if future.done()).result()
        if not response.success:
            raise RefusedError(response.message)

    def _await(self, done: Callable[[], bool], complaint: str, interruptible: bool = True) -> None:
        patience = SILENCE_S if self.port.interrupted and not interruptible else self._patience
        deadline = time.monotonic() + patience
        while True:
            if interruptible and self.port.interrupted:
                raise AbortedError("interrupted")
            if done():
                return
            before = time.monotonic()
            self.port.spin(0.05)
            idle = time.monotonic() - before > 0.04
            if idle and self._own and (ended := self._own.ended()):
                raise AbortedError(f"the {ended[0].name} node has ended")
            if before > deadline:
                self.port.drain()  # this process may be the one that was held up
                if done():
                    return
                self._patience = SILENCE_S  # for the stop that follows
                raise AbortedError(self._stall(patience) if self._own else complaint)

    def _absent(self) -> list[str]:
        """The nodes of our own graph that DDS has not found."""
        return sorted(set(self._own.names if self._own else ()) - set(self.port.node.get_node_names()))

    def _stall(self, seconds: float) -> str:
        absent, awaited = ", ".join(self._absent()), ", ".join(self.port.awaited())
        why = f"these nodes have not joined it: {absent}" if absent else f"nothing comes on {awaited or 'a service'}"
        return f"the simulated cell has stalled for {seconds:.0f} s; {why}"
