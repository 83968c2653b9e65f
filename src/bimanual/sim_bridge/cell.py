"""One simulated world that behaves as the real drivers do, for the graph to run against."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.cell.robots import JOINTS_TO_MOTORS
from bimanual.control.drivers import HAND_GROUPS, Pendant, hand_joint_names
from bimanual.control.messages import Directive, Scene, Truth
from bimanual.sim_bridge.device import Rows
from bimanual.sim_bridge.disturbances import push_at
from bimanual.sim_bridge.mujoco_backend import MujocoBackend
from bimanual.sim_bridge.scene import build_scene
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks.metric import placed
from bimanual.tasks.task import Task

MAX_JUMP_RAD = 0.04
"""A UR ignores a target that is further than this both from the last one and from where it is."""
_RELAXED_HAND = np.full((2, 20), 0.1)


class SimulatedCell:
    """Each physics step takes one waiting command a controller, and holds its last target when there is none."""

    def __init__(self, cell: Cell, task: Task, timestep: float, backlog: int = 1) -> None:
        """A controller keeps the newest `backlog` commands: a few in real time, or a period's in lockstep."""
        self._cell, self._task, self._timestep = cell, task, timestep
        self.physics = MujocoBackend(build_scene(cell, task.item, timestep), 1)
        self.pendants = [Pendant(program_running=True, speed_percent=100.0) for _ in range(2)]
        self.ignored_commands, self._paused = 0, [False, False]
        self._waiting: dict[tuple[int, str], deque[np.ndarray]] = {
            (side, group): deque(maxlen=backlog) for side in range(2) for group in ("arm", *HAND_GROUPS)
        }
        self._directive: Directive | None = None
        self._scene: Scene | None = None
        self._set_up(Scene(run="", trial=0))

    def direct(self, directive: Directive) -> None:
        self._directive = directive
        if directive.scene and directive.scene != self._scene:
            self._scene = directive.scene
            self._set_up(directive.scene)

    def command_arm(self, side: int, values: Sequence[float]) -> None:
        if len(values) % 6:
            self.ignored_commands += 1
        else:
            self._waiting[side, "arm"].extend(np.reshape(values, (-1, 6)))

    def command_hand(self, side: int, group: str, names: list[str], points: list[Sequence[float]]) -> None:
        """A trajectory controller takes its own joints, all of them, in any order."""
        own = hand_joint_names(self._cell, side)[HAND_GROUPS[group]]
        if sorted(names) != sorted(own) or any(len(point) != len(own) for point in points):
            self.ignored_commands += 1
        elif points:
            self._waiting[side, group].extend(np.array(points)[:, [names.index(name) for name in own]])

    def jog(self, side: int, offsets: np.ndarray) -> None:
        """Move an arm with its teach pendant."""
        self._targets[side, :6] += offsets

    def advance(self, now: float, steps: int) -> None:
        commands = np.empty((1, steps, 2, 26))
        for step in range(steps):
            for (side, group), waiting in self._waiting.items():
                if waiting:
                    self._accept(side, group, waiting.popleft())
            self._pause_or_resume()
            self._delayed.append(self._targets @ JOINTS_TO_MOTORS)
            commands[0, step] = self._delayed[0]
        running = self._directive if self._directive and self._directive.phase == "run" else None
        time = np.array([running.time_at(now) if running else -1.0])
        self.physics.step(commands, push_at(time, self._setup.push_time, self._setup.push))
        if self.physics.diverged[0]:
            raise RuntimeError("the simulation diverged")

    def wrist_force(self, side: int) -> np.ndarray:
        """On the hand, in its own axes, as the arm reports it with the payload set."""
        orientation = self.physics.frames[0, side, 3:7]
        return -geometry.rotate(geometry.conjugate(orientation), self.physics.hand_forces[0, side])

    def truth(self, now: float) -> Truth:
        state, joints = self.physics.states[0].tolist(), self.physics.joints[0].ravel().tolist()
        return Truth(stamp=now, state=state, scene=self._scene, joints=joints, ignored_commands=self.ignored_commands)

    def _accept(self, side: int, group: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            self.ignored_commands += 1
        elif group != "arm":
            self._targets[side, 6:][HAND_GROUPS[group]] = values
        else:
            self._controller_targets[side] = values
            if not self.pendants[side].fault(""):
                self._servo(side)

    def _pause_or_resume(self) -> None:
        """A paused arm halts, and on resuming goes to its controller's target: no `controller_stopper` is assumed."""
        for side, pendant in enumerate(self.pendants):
            paused = pendant.fault("") is not None
            if paused and not self._paused[side]:
                self._targets[side, :6] = self.physics.joints[0, side, :6]
            elif self._paused[side] and not paused:
                self._servo(side)
            self._paused[side] = paused

    def _servo(self, side: int) -> None:
        target = self._controller_targets[side]
        nears = self._accepted[side], self.physics.joints[0, side, :6]
        if any(np.abs(target - near).max() <= MAX_JUMP_RAD for near in nears):
            self._targets[side, :6] = self._accepted[side] = target
        else:
            self.ignored_commands += 1

    def _set_up(self, scene: Scene) -> None:
        self._setup = trial_setup(self._task, scene.seed, scene.trial, scene.inject)
        motors = join(self._cell.home, _RELAXED_HAND)
        state, only = placed(geometry.from_planar(self._setup.start), self._task.item.rest), Rows(np.array([True]))
        self.physics.vary(only.ids, self._setup.variation)
        self.physics.reset(only, motors[None], state[None])
        self._targets = self.physics.joints[0]
        self._controller_targets, self._accepted = self._cell.home, self._cell.home
        self._delayed = deque([motors], maxlen=round(self._cell.timing.arm_delay_s / self._timestep) + 1)
        for waiting in self._waiting.values():
            waiting.clear()
