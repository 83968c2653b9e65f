"""How the evaluator reaches a running graph."""

import gc
from collections.abc import Callable

from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.control.messages import Directive, Identity, Status, Step, Truth
from bimanual.files import AbortedError
from bimanual.nodes.graph import Running
from bimanual.nodes.services import SILENCE_S, Services
from bimanual.perception.fusion import Fused

_DEPTH = 200


class GraphLink(Services):
    def __init__(self, cell: Cell, domain: int | None, own: Running | None) -> None:
        """A graph that this process started runs in lockstep."""
        super().__init__("evaluator", cell, domain, own is not None, own)
        port = self.port
        self._inbox: list[BaseModel] = []
        self._identity: Identity | None = None
        self._send = port.sender("directive")
        port.follow_clock()
        if cell.simulated:
            port.receive(Truth, "truth", self._inbox.append, depth=_DEPTH)
        for kind, name in ((Fused, "fused"), (Step, "step"), (Status, "status")):
            port.receive(kind, name, self._inbox.append, depth=_DEPTH)
        port.receive(Identity, "identity", lambda identity: setattr(self, "_identity", identity), latched=True)

    @property
    def now(self) -> float:
        return self.port.now

    def connect(self, report: Callable[[float], None]) -> tuple[Identity, Status]:
        """Wait for the graph's first tick. `report` is given the share of our own nodes that have joined."""

        def started() -> bool:
            if self._own:
                report(1 - len(self._absent()) / len(self._own.names))
            return self._identity is not None and self._ticked()

        complaint = "no graph is running for this cell. Start `bimanual deploy` with the same --cell and ROS_DOMAIN_ID"
        self._await(started, complaint)
        if self.port.count_publishers(self.port.topics.own("directive")) > 1:
            raise AbortedError("another `bimanual evaluate` is using this cell")
        assert self._identity
        status = [message for message in self._inbox if isinstance(message, Status)][-1]
        if not self._own:
            self._await(lambda: all(client.service_is_ready() for client in self._clients.values()), complaint)
            self._patience = SILENCE_S
        self._inbox.clear()
        gc.freeze()  # a full collection would hold up the heartbeat
        return self._identity, status

    def exchange(self, directive: Directive) -> list[BaseModel]:
        self._send(directive)
        self._await(self._ticked, "the command node has gone silent. The robots hold their last command")
        if not self.port.lockstep:
            self.port.drain()
        messages = list(self._inbox)
        self._inbox.clear()
        return messages

    def _ticked(self) -> bool:
        return self.port.gather() if self.port.lockstep else any(isinstance(each, Status) for each in self._inbox)
