"""The teacher: PPO on privileged state, as a residual on the plan."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from bimanual.arrays import Array, join, like, namespace, unflatten
from bimanual.files import FailureError
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.setups import trial_setup
from bimanual.training import privileged
from bimanual.training.environment import Environment
from bimanual.training.job import UNSTARTED, Job, Score, for_worlds, is_best

FIRST_VALIDATION = 0.125
"""As a share of all steps."""
_CHECKPOINTS = 14
_GROUPS = {"actor": ["actor"], "critic": ["actor", "hidden"]}


class View(NamedTuple):
    """The worlds as the teacher sees them, and its networks' inputs."""

    seen: privileged.Privileged
    actor: Array
    hidden: Array


Step = Callable[[privileged.Privileged, Array], tuple[View, Array, Array, Array]]
"""From what was seen and the actor's outputs to the next view, rewards, and who failed and who finished."""


class Teacher:
    def __init__(self, job: Job) -> None:
        self.job, self._settings, self._control = job, job.settings.teacher, job.settings.control
        settings, team, device = self._settings, job.team, job.simulator.torch_device
        probe = Episodes(job.cell, job.pilot, 1, np.random.default_rng(0), plans=job.goals.for_worlds(1))
        probe.set_up([trial_setup(job.task, 0, 0, None)])
        worlds = team.share(settings.worlds)
        inputs = self._inputs(self.view(probe)).expand(worlds)
        self.outputs = privileged.SYNERGY_ACTIONS if settings.actions == "synergies" else 52
        shape: dict[str, Any] = {"hidden_dims": settings.hidden, "obs_normalization": settings.inputs == "raw"}
        noise = {"class_name": "GaussianDistribution", "init_std": settings.noise, "std_type": "log"}
        torch.manual_seed(job.seed)
        self.actor = MLPModel(inputs, _GROUPS, "actor", self.outputs, distribution_cfg=noise, **shape)
        for parameter in self.actor.mlp.output_layer.parameters():  # so that it starts as the plan with its reflexes
            torch.nn.init.zeros_(parameter)
        self.ppo = PPO(
            self.actor,
            MLPModel(inputs, _GROUPS, "critic", 1, **shape),
            RolloutStorage("rl", worlds, settings.horizon, inputs, [self.outputs], device),
            num_learning_epochs=settings.epochs,
            num_mini_batches=settings.minibatches,
            clip_param=settings.clip,
            gamma=settings.gamma,
            lam=settings.lam,
            entropy_coef=0.0,
            learning_rate=settings.learning_rate,
            desired_kl=settings.kl,
            device=device,
            multi_gpu_cfg={"global_rank": team.rank, "world_size": team.size} if team.size > 1 else None,
        )
        self._checkpoint = job.checkpoint(f"teacher_{job.goals.courses[0].category + 1}")
        self._state = self._checkpoint.load() or UNSTARTED | {"best": None, "ppo": self.ppo.save()}
        self.ppo.load(self._state["ppo"], None, strict=True)

    @cached_property
    def environment(self) -> Environment:
        return self.job.environment(self._state["done"], self)

    def follow(self, plans: list[Plan]) -> None:
        """Go on with new plans for the same goals."""
        live, self.job.goals.plans = self.environment.episodes.plans, plans
        live.wrists[...] = self.environment.device.array(self.job.goals.for_worlds(1).wrists)

    @property
    def score(self) -> Score:
        """Its best validation."""
        return Score(*self._state["score"])

    def train(self, until: float = 1.0, time_until: float = 1.0) -> None:
        """Up to the fraction `until` of all steps, or `time_until` of the run's time.

        At the end of all it goes back to its best checkpoint, since scores swing. If the reflexes alone are good
        enough, it takes no step.
        """
        job, settings, state = self.job, self._settings, self._state
        batch = settings.worlds * settings.horizon
        total = -(-settings.steps // batch)
        checks = set(np.ceil(np.linspace(total, total * FIRST_VALIDATION, settings.validations)).astype(int))
        if state["best"] is None:
            job.report("teacher", 0, total * batch, self._validate())
        in_time = job.has_time(time_until)
        while in_time and job.goes_on(state, int(until * total), job.settings.nearly_good):
            try:
                figures = self.improve()
            except FailureError:  # the simulator's: the networks are still as the last update left them
                self._save()
                raise
            state["done"] += 1
            in_time = job.has_time(time_until)
            if state["done"] in checks or not in_time:
                figures |= self._validate()
            elif state["done"] % max(1, total // _CHECKPOINTS) == 0:
                self._save()
            job.report("teacher", state["done"] * batch, total * batch, figures)
        if until == 1:
            self.actor.load_state_dict(state["best"])

    def _validate(self) -> dict[str, float]:
        score = self.job.validate(self)
        if is_best(self._state, score):
            self._state["best"] = copy.deepcopy(self.actor.state_dict())
        self._save()
        return {"successes": score.success_rate, "completion": score.completion_rate}

    def _save(self) -> None:
        self._checkpoint.save(self._state | {"ppo": self.ppo.save()})

    def view(self, episodes: Episodes) -> View:
        layer = privileged.relative_inputs if self._settings.inputs == "relative" else privileged.raw_inputs
        seen, start = privileged.look(episodes, self.job.goals), episodes.start
        return View(seen, layer(seen), join(episodes.variation.summary(), start[:, :2], start[:, 6:]))

    @cached_property
    def step(self) -> Step:
        """A whole step: the action path, physics, resets, the observation and the reward."""
        environment = self.environment

        def step(seen: privileged.Privileged, outputs: Array) -> tuple[View, Array, Array, Array]:
            errors, failed, finished = environment.step(self._expand(seen, outputs))
            view = self.view(environment.episodes)
            rewards = privileged.reward(errors, self._settings.reward_weights, view.seen, outputs)
            return view, namespace(errors).where(failed, like(0.0, errors), rewards), failed, finished

        return environment.captured(step)

    @torch.no_grad()
    def __call__(self, episodes: Episodes) -> Array:
        view = self.view(episodes)
        return self._expand(view.seen, for_worlds(self.actor(self._inputs(view)), view.actor))

    def improve(self) -> dict[str, float]:
        """One rollout and one update."""
        settings, tensor, environment, step = self._settings, self.job.tensor, self.environment, self.step
        paid, failures = [], []
        with torch.no_grad():
            view = self.view(environment.episodes)
            inputs = self._inputs(view)
            for _ in range(settings.horizon):
                view, *outcome = step(view.seen, for_worlds(self.ppo.act(inputs), view.actor))
                inputs, (rewards, failed, finished) = self._inputs(view), map(tensor, outcome)
                # Scaled so that values lie between 0 and 1.
                scaled = rewards * (1 - settings.gamma)
                self.ppo.process_env_step(inputs, scaled, failed + finished, {"time_outs": finished})
                paid.append(rewards)
                failures.append(failed)
            environment.episodes.physics.check()
            self.ppo.compute_returns(inputs)
        losses = self.ppo.update()[0]
        episodes_failed = torch.stack(failures).mean().item() * self.job.goals.plans[0].steps
        return {"reward": torch.stack(paid).mean().item(), "failures": episodes_failed, "value loss": losses["value"]}

    def _inputs(self, view: View) -> TensorDict:
        return TensorDict(
            actor=self.job.tensor(view.actor), hidden=self.job.tensor(view.hidden), batch_size=len(view.actor)
        )

    def _expand(self, seen: privileged.Privileged, outputs: Array) -> Array:
        """The network's outputs as whole actions."""
        if self._settings.actions == "synergies":
            return privileged.from_synergies(self._control, seen, outputs)
        return seen.rule + unflatten(outputs, 2, 26)
