"""Five short experiments that every back end must pass. `bimanual backend check` and the tests both run them."""

from collections.abc import Iterator

import mujoco
import numpy as np
from pydantic import BaseModel, computed_field
from scipy.integrate import solve_ivp

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell import robots
from bimanual.cell.config import Cell
from bimanual.policies.bundle import Bundle
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.scene import frame_sites
from bimanual.sim_bridge.score import blind
from bimanual.sim_bridge.setups import Setup
from bimanual.sim_bridge.simulator import Simulator
from bimanual.sim_bridge.variation import GRAVITY, Variation
from bimanual.sim_bridge.worlds import TRAINING_HZ
from bimanual.tasks import metric

_WORLDS = 4
_ALOFT = np.array([0.2, 0.1, 2.0, *geometry.from_rpy(np.array([0.3, -0.5, 1.0])), 0.7])
"""An object state clear of everything, with no two quaternion values alike."""
_LIFTED_S = 2.9


class Finding(BaseModel):
    experiment: str
    quantity: str
    error: float
    limit: float
    unit: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.error <= self.limit


Measure = tuple[str, np.ndarray, float, str]


def check(cell: Cell, box: Bundle, simulator: Simulator) -> Iterator[Finding]:
    """`box` is the shipped bundle of that name. Each figure is the worst over a few worlds."""
    bench = _Bench(cell, box, simulator)
    for experiment in (bench.kinematics, bench.free_fall, bench.hinge_swing, bench.replayed_lift, bench.rewind):
        for quantity, errors, limit, unit in experiment():
            name, worst = experiment.__name__.replace("_", " "), np.abs(errors).max()
            yield Finding(experiment=name, quantity=quantity, error=worst, limit=limit, unit=unit)
        bench.physics.check()


class _Bench:
    def __init__(self, cell: Cell, box: Bundle, simulator: Simulator) -> None:
        self._rng, self._item, self._period = np.random.default_rng(0), box.task.item, box.control.period
        self._episodes = Episodes(cell, box.pilot(cell), _WORLDS, self._rng, TRAINING_HZ, simulator)
        self.physics, self._read = self._episodes.physics, self._episodes.device.numpy
        self._resting = np.tile(join(cell.home, np.full((2, 20), 0.1)), (_WORLDS, 1, 1))

    def kinematics(self) -> Iterator[Measure]:
        """Every motor goes to an angle of its own. The links must then be where the cell's description puts them."""
        targets = self._resting + self._rng.uniform(0.0, 0.1, self._resting.shape)
        targets[..., [motor.endswith("J0") for motor in robots.MOTORS]] += 0.8
        for motor, apart in (("FFJ4", -0.25), ("MFJ4", -0.06), ("RFJ4", -0.08), ("LFJ4", -0.3)):  # or fingers touch
            targets[..., robots.MOTORS.index(motor)] = apart
        self._start(Variation.nominal(_WORLDS), self._item.rest)
        for share in geometry.smoothstep(np.arange(18) / 8):
            self._hold(self._resting + share * (targets - self._resting))
        joints, frames = self._read(self.physics.joints), self._read(self.physics.frames)
        missed = joints @ robots.JOINTS_TO_MOTORS - targets
        yield "arms against their targets", missed[..., :6], 0.005, "rad"
        yield "hands against their targets", missed[..., 6:], 0.03, "rad"
        yield "J1 while J2 is still closing", joints[..., robots.COUPLED_JOINTS[:, 0]], 0.03, "rad"
        expected = self._described(joints, self._read(self.physics.states))
        yield "link positions", frames[..., :3] - expected[..., :3], 0.001, "m"
        yield "link orientations", geometry.turn(frames[..., 3:7], expected[..., 3:]), 0.005, "rad"

    def free_fall(self) -> Iterator[Measure]:
        """Each world has its own gravity and mass, and the object is pushed sideways."""
        variation, push, steps = Variation.draw(self._rng, _WORLDS), np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0]), 9
        self._start(variation, _ALOFT)
        first, falling = self._centre_of_mass(variation), []
        for _ in range(steps):
            self._hold(self._resting, push)
            falling.append(self._centre_of_mass(variation))
        expected = GRAVITY + variation.gravity + push[:3] / (self._item.mass * variation.object_mass[:, None])
        bend = np.polyfit(np.arange(steps + 1) * self._period, np.reshape([first, *falling], (steps + 1, -1)), 2)[0]
        yield "acceleration", 2 * bend.reshape(-1, 3) - expected, 0.05, "m/s2"

    def hinge_swing(self) -> Iterator[Measure]:
        """The lid falls from 60 degrees, as a pendulum with friction and damping does."""
        item, lid, times = self._item, self.physics.model.body("top"), np.arange(1, 6) * self._period
        about = geometry.rotate(geometry.conjugate(lid.iquat), item.hinge_axis)
        inertia = lid.inertia @ about**2 + lid.mass[0] * (np.cross(lid.ipos, item.hinge_axis) ** 2).sum()

        def motion(_: float, state: np.ndarray) -> list[float]:
            turned = item.top_pose(join(geometry.IDENTITY, state[:1]))[3:]
            weight = np.cross(geometry.rotate(turned, lid.ipos), lid.mass[0] * GRAVITY) @ item.hinge_axis
            return [state[1], (weight + item.hinge_friction - item.hinge_damping * state[1]) / inertia]

        self._start(Variation.nominal(_WORLDS), join(geometry.IDENTITY, np.radians([60.0])))
        speeds = []
        for _ in times:
            self._hold(self._resting)
            speeds.append(self._read(self.physics.hinge_speeds)[:, 0])
        expected = solve_ivp(motion, (0, times[-1]), [np.radians(60), 0.0], t_eval=times, rtol=1e-6).y
        yield "hinge speed", speeds - expected[1, :, None], 0.3, "rad/s"
        for _ in range(12):
            self._hold(self._resting)
        yield "closed lid", self._read(self.physics.states)[:, 7], 0.02, "rad"

    def replayed_lift(self) -> Iterator[Measure]:
        """The plan's first stage, with no feedback, from several starts."""
        episodes, starts = self._episodes, np.outer(np.linspace(-1, 1, _WORLDS), [0.02, -0.02, 0.4])
        episodes.set_up([Setup(Variation.nominal(1), start, np.inf, np.zeros(6)) for start in starts])
        errors = [self._read(episodes.step(blind(episodes))) for _ in range(round(_LIFTED_S / self._period))]
        for name, error, limit, unit in zip(
            metric.ERRORS, np.transpose(errors), episodes.tolerances, ("m", "rad", "rad"), strict=True
        ):
            yield f"object {name}", error, limit, unit
        carried = self._read(self.physics.grip_forces).sum((1, 2))[:, 2]
        yield "hands' force against the weight", carried / (self._item.mass * -GRAVITY[2]) - 1, 0.25, "share"

    def rewind(self) -> Iterator[Measure]:
        """A world that is put back repeats its motion."""
        self._start(Variation.nominal(_WORLDS), _ALOFT)
        self._hold(self._resting + 0.02)
        saved, ends = [array + 0 for array in self.physics.memory], []
        for _ in range(2):
            for live, old in zip(self.physics.memory, saved, strict=True):
                live[...] = old
            for _ in range(3):
                self._hold(self._resting)
            ends.append(self._read(self.physics.frames)[..., :3].copy())
        yield "link positions", ends[0] - ends[1], 1e-4, "m"

    def _start(self, variation: Variation, state: np.ndarray) -> None:
        device = self.physics.device
        self.physics.vary(np.arange(_WORLDS), variation)
        self.physics.reset(device.everyone(_WORLDS), *map(device.array, (self._resting, np.tile(state, (_WORLDS, 1)))))

    def _hold(self, motors: np.ndarray, push: np.ndarray | float = 0.0) -> None:
        """For one control period."""
        commands = motors[:, None].repeat(round(self._period / self.physics.model.opt.timestep), axis=1)
        self.physics.step(*map(self.physics.device.array, (commands, push + np.zeros((_WORLDS, 6)))))

    def _centre_of_mass(self, variation: Variation) -> np.ndarray:
        model, scale = self.physics.model, variation.object_scale[:, None, None]
        states = self._read(self.physics.states).astype(float)
        unplaced = self._item.part_poses(join(0 * states[:, :7] + geometry.IDENTITY, states[:, 7:]))
        centres = geometry.transform(states[:, None], scale * geometry.transform(unplaced, model.body_ipos[-2:]))
        return np.average(centres, axis=1, weights=model.body_mass[-2:])

    def _described(self, joints: np.ndarray, states: np.ndarray) -> np.ndarray:
        model, poses = self.physics.model, []
        data, sites = mujoco.MjData(model), frame_sites(model)
        for angles, state in zip(joints, states, strict=True):
            data.qpos[:] = join(angles.ravel(), state)
            mujoco.mj_kinematics(model, data)
            poses.append(join(data.site_xpos[sites], geometry.from_matrix(data.site_xmat[sites].reshape(-1, 3, 3))))
        return np.array(poses)
