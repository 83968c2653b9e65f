"""The planner's Transformer, and how it learns wrist paths by imitation."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from bimanual.policies import planner
from bimanual.policies.action import Control
from bimanual.policies.course import KNOTS, Category, Course
from bimanual.policies.observation import WINDOW
from bimanual.training.fitting import fit

_WIDTH, _HEADS, _LAYERS = 48, 2, 2
_BATCH, _LEARNING_RATE = 48, 4e-3


class Example(NamedTuple):
    """A wrist path, frame by frame as the network takes and gives it."""

    inputs: torch.Tensor
    outputs: torch.Tensor

    @staticmethod
    def of(course: Course, category: Category, wrists: np.ndarray, rate_hz: float) -> "Example":
        arrays = planner.inputs(course, category, rate_hz), planner.encode(course, course.task.goal(rate_hz), wrists)
        return Example(*(torch.from_numpy(array).float() for array in arrays))


class Transformer(nn.Module):
    """Its tokens are the category and the ten steps. It corrects a table of each category's wrists by the clock.

    The clock is embedded by blending its two nearest knots.
    """

    def __init__(self, categories: tuple[Category, ...]) -> None:
        super().__init__()
        rows = [round(KNOTS * category.span) + 2 for category in categories]
        self.first_rows = nn.Buffer(torch.tensor(np.cumsum([0, *rows[:-1]])).float())
        self.category, self.order = nn.Embedding(len(rows), _WIDTH), nn.Parameter(torch.zeros(WINDOW, _WIDTH))
        drift = torch.randn(sum(rows), _WIDTH).cumsum(0) / KNOTS**0.5  # neighbouring knots begin alike
        self.clock = nn.Parameter((drift - drift.mean(0)) / drift.std() / 2)
        self.table = nn.Parameter(torch.zeros(sum(rows), planner.OUTPUTS))
        self.goal, self.head = nn.Linear(planner.INPUTS - 2, _WIDTH), nn.Linear(_WIDTH, planner.OUTPUTS)
        layer = nn.TransformerEncoderLayer(_WIDTH, _HEADS, 2 * _WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, _LAYERS, enable_nested_tensor=False)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        place = self._place(steps)
        row, share = place.floor().long(), place[..., None] - place[..., None].floor()
        both = torch.cat([self.clock, self.table], dim=1)
        blend = nn.functional.embedding(row, both) * (1 - share) + nn.functional.embedding(row + 1, both) * share
        tokens = self.goal(steps[..., 2:]) + blend[..., :_WIDTH] + self.order
        tokens = self.encoder(torch.cat([self.category(steps[:, :1, 0].long()), tokens], dim=1))
        return blend[..., _WIDTH:] + self.head(tokens[:, 1:])

    def _place(self, steps: torch.Tensor) -> torch.Tensor:
        return self.first_rows[steps[..., 0].long()] + KNOTS * steps[..., 1]

    @torch.no_grad()
    def answer(self, steps: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(steps).float()).double().numpy()

    @torch.no_grad()
    def start_from(self, solved: list[Example]) -> None:
        """Fill the table from one path of each category."""
        inputs, outputs = map(torch.cat, zip(*solved, strict=True))
        places, frames = np.unique(self._place(inputs).numpy(), return_index=True)
        columns = [np.interp(np.arange(len(self.table)), places, column) for column in outputs[frames].T]
        self.table[:] = torch.from_numpy(np.stack(columns, axis=1))

    def imitate(self, examples: list[Example], control: Control, updates: int, pace: float = 1.0) -> float:
        """Returns the loss. `pace` scales the learning rate."""
        inputs, outputs = map(torch.cat, zip(*examples, strict=True))
        lengths = torch.tensor([len(example.inputs) for example in examples])
        lasts, window = (lengths.cumsum(0) - 1).repeat_interleave(lengths), torch.tensor(planner.window_frames(control))

        def loss() -> torch.Tensor:
            starts = torch.randint(len(inputs), (_BATCH, 1))
            frames = torch.minimum(starts + window, lasts[starts])
            return nn.functional.smooth_l1_loss(self(inputs[frames]), outputs[frames], beta=0.01)

        return fit(self.train(), loss, updates, pace * _LEARNING_RATE)
