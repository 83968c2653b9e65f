"""The teacher: PPO on privileged state, as a residual on the plan."""

import copy
from typing import Any

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from bimanual.arrays import join, unflatten
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks.stages import stages
from bimanual.training import privileged
from bimanual.training.environment import Environment
from bimanual.training.job import Job

_STREAM = 3
_SAVE_EVERY_STEPS = 100_000
_GROUPS = {"actor": ["actor"], "critic": ["actor", "hidden"]}


class Teacher:
    def __init__(self, job: Job) -> None:
        self._settings, self._control = job.settings.teacher, job.pilot.control
        settings, self._stages = self._settings, stages(job.task)
        probe = Episodes(job.cell, job.pilot, settings.worlds, np.random.default_rng(0))
        probe.reset(np.arange(probe.count), [trial_setup(job.task, 0, 0, None, _STREAM)] * probe.count)
        inputs = self.inputs(privileged.look(probe, self._stages), probe)
        size = privileged.SYNERGY_ACTIONS if settings.actions == "synergies" else 52
        shape: dict[str, Any] = {"hidden_dims": settings.hidden, "obs_normalization": settings.inputs == "raw"}
        noise = {"class_name": "GaussianDistribution", "init_std": settings.noise, "std_type": "log"}
        torch.manual_seed(job.seed)
        self.actor = MLPModel(inputs, _GROUPS, "actor", size, distribution_cfg=noise, **shape)
        for parameter in self.actor.mlp[-1].parameters():  # so that it starts as the plan
            torch.nn.init.zeros_(parameter)
        self.ppo = PPO(
            self.actor,
            MLPModel(inputs, _GROUPS, "critic", 1, **shape),
            RolloutStorage("rl", settings.worlds, settings.horizon, inputs, [size]),
            num_learning_epochs=settings.epochs,
            num_mini_batches=settings.minibatches,
            clip_param=settings.clip,
            gamma=settings.gamma,
            lam=settings.lam,
            entropy_coef=0.0,
            learning_rate=settings.learning_rate,
            desired_kl=settings.kl,
        )

    def inputs(self, seen: privileged.Privileged, episodes: Episodes) -> TensorDict:
        layer = privileged.relative_inputs if self._settings.inputs == "relative" else privileged.raw_inputs
        groups = {"actor": layer(seen), "hidden": join(episodes.hidden, episodes.start[:, [0, 1, 6]])}
        return TensorDict({name: torch.from_numpy(values).float() for name, values in groups.items()}, [episodes.count])

    def expand(self, seen: privileged.Privileged, outputs: np.ndarray) -> np.ndarray:
        """The network's outputs as whole actions."""
        if self._settings.actions == "synergies":
            return privileged.from_synergies(self._control, seen, outputs)
        return seen.blind + unflatten(outputs, 2, 26)

    @torch.no_grad()
    def __call__(self, episodes: Episodes) -> np.ndarray:
        seen = privileged.look(episodes, self._stages)
        return self.expand(seen, self.actor(self.inputs(seen, episodes)).double().numpy())

    def improve(self, environment: Environment) -> tuple[float, int]:
        """One rollout and one update. Returns the mean reward and the number of failures."""
        episodes, settings = environment.episodes, self._settings
        paid, failures = 0.0, 0
        with torch.no_grad():
            seen = privileged.look(episodes, self._stages)
            inputs = self.inputs(seen, episodes)
            for _ in range(settings.horizon):
                outputs = self.ppo.act(inputs).double().numpy()
                errors, failed, finished = environment.step(self.expand(seen, outputs))
                environment.recycle(failed, finished)
                seen = privileged.look(episodes, self._stages)
                inputs = self.inputs(seen, episodes)
                rewards = np.where(failed, 0.0, privileged.reward(errors, settings.reward_weights, seen, outputs))
                # Scaled so that values lie between 0 and 1.
                scaled = torch.from_numpy(rewards * (1 - settings.gamma)).float()
                dones, extras = torch.from_numpy(failed | finished), {"time_outs": torch.from_numpy(finished)}
                self.ppo.process_env_step(inputs, scaled, dones, extras)
                paid, failures = paid + rewards.mean(), failures + int(failed.sum())
            self.ppo.compute_returns(inputs)
        self.ppo.update()
        return paid / settings.horizon, failures


def train_teacher(job: Job) -> tuple[Teacher, float]:
    """The checkpoint that did best on the validation trials, since scores swing between checkpoints."""
    settings, teacher = job.settings.teacher, Teacher(job)
    batch = settings.worlds * settings.horizon
    total = -(-settings.steps // batch)
    state = job.load("teacher") or {"done": 0, "score": -1.0, "best": None, "ppo": teacher.ppo.save()}
    teacher.ppo.load(state["ppo"], None, strict=True)
    # The second half is where the best checkpoint is to be found.
    checks = set(np.linspace(total, total / 2, settings.validations).round().astype(int))
    environment = job.environment(_STREAM, state["done"], teacher) if state["done"] < total else None
    while environment and state["done"] < total:
        reward, failures = teacher.improve(environment)
        state["done"] += 1
        if state["done"] in checks and (score := job.validate(teacher)) >= state["score"]:
            state.update(score=score, best=copy.deepcopy(teacher.actor.state_dict()))
        if state["done"] in checks or state["done"] % max(1, _SAVE_EVERY_STEPS // batch) == 0:
            job.save("teacher", state | {"ppo": teacher.ppo.save()})
        best = f", best validation {state['score']:.1%}" if state["best"] else ""
        job.report("teacher", state["done"] / total, f"reward {reward:.3f}, {failures} failures{best}")
    teacher.actor.load_state_dict(state["best"])
    return teacher, state["score"]
