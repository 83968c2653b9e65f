"""The steps on both sides of the network, for one trial or a batch of them."""

from dataclasses import dataclass

from bimanual.arrays import Array, namespace
from bimanual.cell.kinematics import Arms
from bimanual.policies import action, observation
from bimanual.policies.plan import Plan
from bimanual.tasks.objects import HingedObject


@dataclass(frozen=True)
class Pilot:
    """`start` is the trial's start pose, and `time` is on the goal's clock."""

    item: HingedObject
    plan: Plan
    control: action.Control
    arms: Arms

    def goal(self, start: Array, time: Array) -> Array:
        return self.plan.goal_at(start, time[..., None])[..., 0, :]

    def planned(self, start: Array, time: Array) -> Array:
        return self.plan.wrists_at(start, time[..., None])[..., 0, :, :]

    def planned_hands(self, time: Array) -> Array:
        return self.plan.hands_at(time[..., None])[..., 0, :, :]

    def windows(self, start: Array, time: Array, state: Array, spacing: Array = observation.EVEN) -> Array:
        times = observation.window_times(self.control, time, spacing)
        return observation.windows(state, self.plan.goal_at(start, times), self.plan.wrists_at(start, times))

    def observe(
        self, start: Array, time: Array, joints: Array, seen: Array, seen_time: Array, spacing: Array = observation.EVEN
    ) -> Array:
        """Table 6, from measured joints and the object's state as it was seen at `seen_time`."""
        goals = self.plan.goal_at(start, namespace(time).stack([seen_time, time], axis=-1))
        state = observation.carry_forward(seen, goals[..., 0, :], goals[..., 1, :])
        wrists = self.arms.wrists(joints[..., :6])
        return observation.observe(self.item, joints, wrists, state, self.windows(start, time, state, spacing))

    def blind_action(self, time: Array) -> Array:
        """What replays the plan without feedback."""
        ahead = time + self.control.lead_s + self.control.smoothing_s
        return action.plain_action(self.control, self.planned_hands(ahead))

    def targets(self, start: Array, due: Array, smoothed: Array) -> tuple[Array, Array]:
        """Wrist poses and hand targets that the robots should show when the goal's clock reads `due`."""
        wrists = action.decode_wrists(self.control, smoothed, self.planned(start, due), self.goal(start, due))
        return wrists, action.decode_hands(self.control, smoothed, self.planned_hands(due))
