from types import SimpleNamespace

import pytest

from bimanual import geometry
from bimanual.control.messages import Scene, Status, Step, Truth
from bimanual.evaluation.protocol import Evaluator
from bimanual.evaluation.session import Session
from bimanual.files import AbortedError
from bimanual.perception.fusion import Fused, Sighting


class SlowToConnect:
    """A graph that hears no directive, and sends no truth, for its first second. Then its object moves to x = 0.02."""

    def __init__(self):
        self.now = 100.0

    def exchange(self, directive):
        self.now += 1 / 30
        heard = directive.stamp if self.now > 101 else None
        state = [*geometry.pose_of([0.02 if heard else 0.0, 0, 0]), 0]
        return [
            Fused(stamp=self.now, consensus=Sighting(stamp=self.now, state=state), directive_stamp=heard),
            Step(stamp=self.now, directive_stamp=heard),
            Status(stamp=self.now, state="idle", directive_stamp=heard),
            *([Truth(stamp=self.now, state=state, joints=[], scene=directive.scene)] if heard else []),
        ]


def test_the_start_pose_is_never_that_of_the_previous_scene():
    session = Session(SlowToConnect(), simulated=True)
    session.set(scene=Scene(run="test", trial=0))
    session.until(lambda: session.steady is not None, "")
    assert session.steady[0] == pytest.approx(0.02)


def test_nothing_is_asked_of_nodes_that_do_not_hear_yet():
    session = Session(SlowToConnect(), simulated=False)
    session.greet()
    assert session.link.now > 101


def test_an_interrupted_trial_stops_the_robots_before_it_is_saved(cell, pilot, task):
    events, home = [], [*cell.home[0], *[0.1] * 20, *cell.home[1], *[0.1] * 20]

    def exchange(directive):
        if directive.phase == "move":
            raise AbortedError("interrupted")
        heard = {"stamp": 1.0, "directive_stamp": 1.0}
        return [Fused(**heard), Step(**heard), Status(state="armed", motors=home, **heard)]

    session = Session(SimpleNamespace(now=1.0, exchange=exchange, call=events.append), simulated=False)
    folder = SimpleNamespace(
        report=SimpleNamespace(seed=0, inject=None),
        remaining=lambda: range(1),
        begin=lambda index: None,
        record=lambda message: None,
        save=lambda trial, trace: events.append(trial.stop_reason),
    )
    attendant = SimpleNamespace(begin=lambda: None, place=lambda index: task.item.rest)
    with pytest.raises(AbortedError):
        Evaluator(cell, pilot, folder, session, attendant).run(print)
    assert events == ["stop", "aborted: interrupted"]
