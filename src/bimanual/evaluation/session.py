"""The evaluator's side of the graph: it sends a directive each tick and keeps what it hears back."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from bimanual import geometry
from bimanual.control.messages import Directive, Route, Status, Step, Truth
from bimanual.control.travel import Travel
from bimanual.files import AbortedError, RefusedError
from bimanual.perception.fusion import Fused, Sighting
from bimanual.tasks import metric

SETTLE_S = 0.25
PATIENCE_S = 10.0
_STEADY_FRAMES, _STEADY = 8, np.array([0.004, 0.02, 0.05])


class StoppedError(Exception):
    """A motion was ended early, or refused."""


class Link(Protocol):
    """The running graph, as the evaluator reaches it. Both calls may raise AbortedError."""

    @property
    def now(self) -> float: ...

    def exchange(self, directive: Directive) -> list[BaseModel]:
        """Send the directive, wait for the next control tick, and return what has arrived."""

    def call(self, service: str) -> None:
        """`arm`, `disarm`, `stop` or `clear`. May raise RefusedError."""


class Session:
    def __init__(self, link: Link, simulated: bool, show: Callable[[Directive], None] = lambda _: None) -> None:
        """`show` is given each tick's directive."""
        self.link, self._simulated, self._show = link, simulated, show
        self._halted = False
        self.directive = Directive(stamp=link.now)
        self.status = Status(stamp=0.0, state="idle")
        self.listener: Callable[[BaseModel], None] | None = None
        """Is given every message, sent or received, in order."""
        self._sightings: deque[Sighting] = deque(maxlen=_STEADY_FRAMES)
        self._placed_at = 0.0
        """Sightings from before this may be of the previous trial's object."""
        self._began, self._deaf = link.now, {Fused, Step, Status}
        """The kinds of message whose sender has not yet shown that it hears the directives."""
        self._stops_at_arming = 0
        self._may_sweep = simulated

    @property
    def armed(self) -> bool:
        """Armed by this session, with no stop since, not even one that was cleared at once."""
        return self.status.state in ("armed", "running") and self.status.stops == self._stops_at_arming

    @property
    def motors(self) -> np.ndarray:
        self.until(lambda: self.status.motors is not None, "no joint states arrive. Run `bimanual doctor`")
        return np.array(self.status.motors).reshape(2, -1)

    @property
    def seen(self) -> np.ndarray | None:
        """The object's state now, if the cameras agree on one."""
        fresh = self._sightings and self.link.now - self._sightings[-1].stamp < 1.0
        return np.array(self._sightings[-1].state) if fresh else None

    @property
    def steady(self) -> np.ndarray | None:
        """The object's state, once it has been seen to lie still."""
        if self.seen is None or len(self._sightings) < _STEADY_FRAMES:
            return None
        states = np.array([sighting.state for sighting in self._sightings])
        mean = geometry.average(states)
        return None if metric.breached(metric.errors(states, mean), _STEADY).any() else mean

    def greet(self) -> None:
        """DDS connects each pair of nodes separately, and a new publisher is not heard by all at once."""
        self.until(lambda: not self._deaf, "the fusion, policy or command node does not hear the evaluator")

    def set(self, **fields: Any) -> None:
        """Change the directive. It goes out with the next tick."""
        if "scene" in fields:
            self._sightings.clear()
            self._placed_at = np.inf if self._simulated else self.link.now
        self.directive = self.directive.model_copy(update=fields)

    def tick(self, speed: float = 0.0) -> None:
        now = self.link.now
        self.set(stamp=now, time=self.directive.time_at(now), speed=speed)
        self.note(self.directive)
        self._show(self.directive)
        for message in self.link.exchange(self.directive):
            self.note(message)
            if (getattr(message, "directive_stamp", None) or 0.0) >= self._began:
                self._deaf.discard(type(message))
            match message:
                case Status():
                    self.status = message
                case Fused(consensus=Sighting() as sighting) if sighting.stamp >= self._placed_at:
                    self._sightings.append(sighting)
                case Fused():
                    self._sightings.clear()
                case Truth() if message.scene == self.directive.scene and np.isinf(self._placed_at):
                    self._placed_at = message.stamp + SETTLE_S

    def note(self, message: BaseModel) -> None:
        if self.listener:
            self.listener(message)

    def wait(self, seconds: float) -> None:
        end = self.link.now + seconds
        while self.link.now < end:
            self.tick()

    def until(self, done: Callable[[], bool], complaint: str) -> None:
        deadline = self.link.now + PATIENCE_S
        while not done():
            if self.link.now > deadline:
                raise AbortedError(complaint)
            self.tick()

    def request(self, service: str) -> None:
        """Call a service, and wait for a status that is newer than its answer."""
        self.link.call(service)
        answered = self.link.now
        self.until(
            lambda: self.status.stamp > answered, "the command node's clock is behind this one. Synchronise them"
        )

    def arm(self, sweep: bool = False) -> None:
        """`sweep` says that a person has asked for a long sweep. On a real cell, it permits one as the next move."""
        self._may_sweep = sweep or self._simulated
        self.wait(SETTLE_S / 2)  # the command node refuses until it has heard that no move is asked for
        self._stops_at_arming = self.status.stops
        self.request("arm")

    def disarm(self) -> None:
        self.request("disarm")
        self.until(lambda: not self.status.moving, "the arms do not come to rest")

    def halt(self) -> None:
        """For good. If the call fails, the command node stops by itself when the heartbeat ends."""
        if not self._halted:
            self._halted = True
            with suppress(AbortedError, RefusedError):
                self.link.call("stop" if self.status.state in ("armed", "running") else "disarm")

    def move(self, legs: list[Route], text: str, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called each tick, and ends the move by raising StoppedError."""

        def arrived() -> bool:
            check()
            return self.directive.route is None or self.directive.time >= self.directive.route.duration + SETTLE_S

        travel, may_sweep, self._may_sweep = Travel.of(legs), self._may_sweep, self._simulated
        if travel.long and not may_sweep:
            raise StoppedError(f"a long sweep was not asked for: {travel}")
        for leg in legs:
            self.play(1.0, arrived, phase="move", route=leg, text=f"{text} ({travel})")

    def play(self, speed: float, done: Callable[[], bool], **fields: Any) -> None:
        """Run the directive's clock from 0, at `speed` times the arms' speed slider."""
        self.set(time=0.0, speed=0.0, **fields)
        try:
            while not done():
                if not self.armed:
                    raise StoppedError(str(self.status.stop or "disarmed"))
                self.tick(speed * self.status.slider)
        finally:
            self.set(phase="wait", route=None, cue=None, speed=0.0, text="")
