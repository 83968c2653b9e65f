"""Fuses the cameras' estimates."""

from functools import partial

from bimanual.cell.config import Cell
from bimanual.control.autopilot import TrialFusion
from bimanual.control.messages import Directive
from bimanual.nodes.estimates import EstimateInput
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.perception.fusion import Estimate, admissible
from bimanual.policies.bundle import Bundle

_PRIORITY = 50


class Node:
    """In real time it fuses as soon as every live camera has delivered, or after a frame and a half without that."""

    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._fusion = TrialFusion(cell, bundle.pilot(cell))
        self.port = port = Port("fusion", cell, options.domain, options.lockstep, _PRIORITY)
        self._send = port.sender("fused")
        self._latest: dict[str, Estimate] = {}
        self._directive: Directive | None = None
        self._awaited: set[str] = set()
        self._fused_at = 0.0
        port.follow_clock()
        port.receive(Directive, "directive", self._on_directive, primed=True)
        for name in cell.cameras:
            EstimateInput(port, name, partial(self._on_estimate, name))

    def run(self) -> None:
        frame_s = self._fusion.frame_s
        for now in self.port.ticks(min(frame_s / 4, 0.02)):
            if self.port.lockstep or not 0 <= now - self._fused_at <= min(1.5 * frame_s, 0.1):
                self._fuse(now)

    def _on_directive(self, directive: Directive) -> None:
        self._directive = directive

    def _on_estimate(self, name: str, estimate: Estimate) -> None:
        if admissible(estimate, self._latest.get(name), self.port.now):
            self._latest[name] = estimate
            self._awaited.discard(name)
            if not (self._awaited or self.port.lockstep):
                self._fuse(self.port.now)

    def _fuse(self, now: float) -> None:
        fused = self._fusion.step(now, dict(self._latest), self._directive)
        self._send(fused)
        self._fused_at, self._awaited = now, {name for name, verdict in fused.verdicts.items() if verdict != "stale"}
