"""The work of the policy and fusion nodes as plain steps, which `replay` runs again on a recording."""

from collections.abc import Callable

import numpy as np

from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.control.messages import Directive, Step
from bimanual.control.skill_pilot import SkillPilot
from bimanual.control.travel import whole_turns
from bimanual.perception.fusion import GATE, Estimate, Fused, Fusion
from bimanual.policies import action
from bimanual.policies.pilot import Pilot
from bimanual.tasks import metric


class TrialFusion:
    """Fusion that takes its desired pose from the evaluator's directive. A skill has none, so the consensus gates."""

    def __init__(self, cell: Cell, pilot: Pilot) -> None:
        self.frame_s = 1 / cell.estimator.pose_rate_hz(cell.timing.camera_rate_hz)
        self._fusion = Fusion(list(cell.cameras), self.frame_s, cell.timing.camera_delay_s, pilot.item.hinge_limits)
        self._pilot, self._max_age = pilot, cell.safety.stale_evaluator_s
        self._context: object = None
        self._position: np.ndarray | None = None
        """Of the last consensus."""

    def step(self, now: float, estimates: dict[str, Estimate], directive: Directive | None) -> Fused:
        # A recording begins where `start` changes, so a replay starts from the same blank memory.
        context = directive and (directive.scene, directive.phase, directive.start)
        if context != self._context:
            self._fusion.forget()
            self._context, self._position = context, None
        desired = None
        if directive and directive.phase == "run" and not directive.cue and now - directive.stamp <= self._max_age:

            def desired(stamp: float) -> np.ndarray:
                goal = self._pilot.goal(directive.start_pose, np.array(directive.time_at(stamp)))
                if directive.tolerances == "loose" and self._position is not None:
                    # The gate would end a trial that is within these tolerances, so it follows the object that far.
                    offset, slack = self._position - goal[:3], metric.LOOSE[0] - GATE[0]
                    goal[:3] += offset * slack / max(slack, np.linalg.norm(offset))
                return goal

        fused = self._fusion.fuse(now, estimates, desired)
        if fused.consensus:
            self._position = np.array(fused.consensus.state[:3])
        fused.directive_stamp = directive.stamp if directive else None
        return fused


class Autopilot:
    def __init__(self, cell: Cell, pilot: Pilot, network: Callable[[np.ndarray], np.ndarray]) -> None:
        self._pilot, self._network, self._skills = pilot, network, SkillPilot(pilot)
        self._max_age = cell.safety.stale_evaluator_s
        self._lead_s = pilot.control.lead_s + cell.timing.arm_delay_s
        self._smoothed: np.ndarray | None = None
        self._target: np.ndarray | None = None
        self._ready = pilot.arms.reach(pilot.plan.wrists[0])
        self._turns: np.ndarray | None = None

    def step(self, now: float, joints: np.ndarray | None, fused: Fused | None, directive: Directive | None) -> Step:
        """No target is given unless everything that it needs is at hand."""
        step = Step(
            stamp=now,
            directive_stamp=directive.stamp if directive else None,
            fused_stamp=fused.stamp if fused else None,
            joints=None if joints is None else joints.ravel().tolist(),
        )
        if directive is None or directive.phase != "run":
            self._smoothed = self._turns = None
            self._skills.rest(directive)
        step.skills = self._skills.loaded
        if directive is None or joints is None or now - directive.stamp > self._max_age:
            return step
        if directive.phase == "move" and directive.route:
            self._target = directive.route.at(directive.time_at(now))
        elif directive.phase == "run" and fused and fused.pose and directive.cue:
            elapsed, seen, last = directive.time_at(now), np.array(fused.pose.state), self._target
            unwound = self._unwound(joints)
            if last is None or not (targets := self._skills.targets(directive.cue, elapsed, unwound, seen, last)):
                return step
            self._target = action.motor_targets(self._pilot.arms, targets.wrists, targets.hands, last)
        elif directive.phase == "run" and fused and fused.pose:
            pilot, start = self._pilot, directive.start_pose
            time, seen_time = (np.array(directive.time_at(stamp)) for stamp in (now, fused.pose.stamp))
            seen = np.array(fused.pose.state)
            chosen = self._network(pilot.observe(start, time, self._unwound(joints), seen, seen_time))
            waiting = action.plain_action(pilot.control, pilot.plan.hands[0])
            before = waiting if self._smoothed is None else self._smoothed
            self._smoothed = action.smooth(pilot.control, before, chosen)
            wrists, hands = pilot.targets(start, time + directive.speed * self._lead_s, self._smoothed)
            step.action = chosen.ravel().tolist()
            # Solved from the last target, which is near even in a dry run, when the arms stay where they are.
            seed = joints if self._target is None else self._target
            self._target = action.motor_targets(pilot.arms, wrists, hands, seed)
        else:
            return step
        step.target = self._target.ravel().tolist()
        return step

    def _unwound(self, joints: np.ndarray) -> np.ndarray:
        """The joints as they would read in training, without the whole turns that they had as the trial began."""
        if self._turns is None:
            self._turns = whole_turns(joints[:, :6], self._ready)
        return join(joints[:, :6] - self._turns, joints[:, 6:])
