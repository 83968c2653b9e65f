"""The two stages of Primitive Prompt Learning: everything on many skills, then only new components on one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from bimanual.policies.skills.features import LAYERS, PREFIX, STATE, WIDTH, prompts
from bimanual.policies.skills.library import Library
from bimanual.policies.skills.skill import Skill
from bimanual.skills.curriculum import BASE_COMPONENTS, NEW_COMPONENTS
from bimanual.skills.examples import Examples
from bimanual.skills.network import Network, new_components, new_query
from bimanual.training.export import to_onnx
from bimanual.training.fitting import fit

BATCH, _BATCHES_A_DRAW = 128, 16
_PRETRAIN_RATE, _TEACH_RATE = 3e-3, 3e-2
_WEIGHTS = torch.tensor([1.0] * 6 + [0.15] * 20).repeat(2)
"""A hand's 20 targets together count half as much as its wrist."""
_QUERY_PARTS, _NETWORK = ("text", "motion", "query"), "network."
Report = Callable[[float], None]


class Model(nn.Module):
    """The network with its query and its pool, to which `added` is appended."""

    def __init__(self, weights: dict[str, np.ndarray], added: int = 0) -> None:
        super().__init__()
        tensors = {name: torch.tensor(values).float() for name, values in weights.items()}
        self.network = Network()
        self.network.load_state_dict({name: tensors[_NETWORK + name] for name in self.network.state_dict()})
        self.query = nn.ParameterDict({name: tensors[name] for name in _QUERY_PARTS})
        self.pool = nn.Parameter(tensors["pool"])
        self.added = nn.Parameter(new_components(added, 0.0) if added else tensors["pool"][:, :0].clone())

    def weights(self) -> dict[str, np.ndarray]:
        tensors = {_NETWORK + name: values for name, values in self.network.state_dict().items()}
        tensors |= {**self.query, "pool": torch.cat([self.pool, self.added], 1)}
        return {name: values.detach().numpy().copy() for name, values in tensors.items()}

    def run(self, inputs: np.ndarray) -> np.ndarray:
        """As the exported network does."""
        with torch.no_grad():
            return self.network(torch.from_numpy(inputs).float()).double().numpy()

    def onnx(self) -> bytes:
        return to_onnx(self.network, np.zeros((2, STATE + LAYERS * PREFIX * WIDTH)), "state_and_prompts", "chunk")

    def loss(self, texts: Tensor, states: Tensor, moved: Tensor, chunks: Tensor) -> Tensor:
        mixed = prompts(dict(self.query), torch.cat([self.pool, self.added], 1), texts, moved)
        errors = self.network.errors(states, mixed, chunks)
        return (nn.functional.smooth_l1_loss(errors, 0 * errors.detach(), reduction="none", beta=0.3) * _WEIGHTS).mean()


@dataclass(frozen=True)
class Lesson:
    examples: Examples
    texts: np.ndarray
    """The embedding of each of its skills."""
    updates: int
    seed: int = 0
    report: Report = lambda share: None

    def fit(self, model: Model, rate: float) -> float:
        """Trains whatever in `model` is not frozen."""
        batches, done = self._batches(), count(1)

        def loss() -> Tensor:
            self.report(next(done) / self.updates)
            return model.loss(*next(batches))

        return fit(model, loss, self.updates, rate)

    def _batches(self) -> Iterator[tuple[Tensor, ...]]:
        rng = np.random.default_rng(self.seed)
        while True:
            skills, *drawn = self.examples.draw(rng, BATCH * _BATCHES_A_DRAW)
            columns = (torch.from_numpy(each).float().split(BATCH) for each in (self.texts[skills], *drawn))
            yield from zip(*columns, strict=True)


def untrained(lesson: Lesson) -> Model:
    torch.manual_seed(lesson.seed)
    _, states, _, chunks = lesson.examples.draw(np.random.default_rng(lesson.seed), 4096)
    tensors = {_NETWORK + name: values for name, values in Network().state_dict().items()}
    tensors |= new_query(lesson.texts) | {"pool": new_components(BASE_COMPONENTS, 0.2)}
    means = {f"{_NETWORK}state_mean": states.mean(0), f"{_NETWORK}chunk_mean": chunks.mean(0)}
    return Model({name: values.numpy() for name, values in tensors.items()} | means)


def pretrain(lesson: Lesson, skills: list[Skill], model: Model | None = None) -> tuple[Library, Model]:
    model = model or untrained(lesson)
    lesson.fit(model, _PRETRAIN_RATE)
    return Library(tuple(skills), model.weights() | {"texts": lesson.texts}, model.run), model


def teach(lesson: Lesson, library: Library) -> np.ndarray:
    """The new components. The query weights them together with all the earlier ones, which stay as they are."""
    torch.manual_seed(lesson.seed)
    model = Model(library.weights, NEW_COMPONENTS).requires_grad_(False)
    model.added.requires_grad_()
    lesson.fit(model, _TEACH_RATE)
    return model.added.detach().numpy()
