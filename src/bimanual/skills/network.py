"""The diffusion Transformer: an encoder of the state, a decoder of the chunk, and a prefix in every self-attention."""

import numpy as np
import torch
from torch import Tensor, nn

from bimanual.policies.skills.features import ACTION, COMPONENT, KNOTS, LAYERS, MOTION, PREFIX, QUERY, STATE, WIDTH

SIGNAL = (0.0, 0.35, 0.7)
"""The chunk's share of what the decoder is given, at each denoising step. The rest of its variance is noise."""
_HEADS, _STATE_TOKENS, _HIDDEN = 2, 2, 64


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, tokens: Tensor, source: Tensor, prompt: Tensor | None = None) -> Tensor:
        keys, values = self.key(source), self.value(source)
        if prompt is not None:
            first, second = prompt.chunk(2, dim=1)
            keys, values = torch.cat([first, keys], 1), torch.cat([second, values], 1)
        heads = (each.unflatten(2, (_HEADS, -1)).transpose(1, 2) for each in (self.query(tokens), keys, values))
        return self.out(nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class _Block(nn.Module):
    def __init__(self, decodes: bool) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2 + decodes))
        self.own, self.cross = _Attention(), _Attention() if decodes else None
        self.feed = nn.Sequential(nn.Linear(WIDTH, 3 * WIDTH), nn.SiLU(), nn.Linear(3 * WIDTH, WIDTH))

    def forward(self, tokens: Tensor, prompt: Tensor, memory: Tensor | None = None) -> Tensor:
        normed = self.norms[0](tokens)
        tokens = tokens + self.own(normed, normed, prompt)
        if self.cross:
            tokens = tokens + self.cross(self.norms[2](tokens), memory)
        return tokens + self.feed(self.norms[1](tokens))


class Network(nn.Module):
    state_mean: Tensor
    chunk_mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("state_mean", torch.zeros(STATE))
        self.register_buffer("chunk_mean", torch.zeros(len(KNOTS), ACTION))
        self.read, self.embed = nn.Linear(STATE, _STATE_TOKENS * WIDTH), nn.Linear(ACTION, WIDTH, bias=False)
        self.places = nn.Parameter(0.3 * torch.randn(len(KNOTS), WIDTH))
        self.levels = nn.Parameter(torch.zeros(len(SIGNAL), 1, WIDTH))
        self.encoder = nn.ModuleList(_Block(decodes=False) for _ in range(LAYERS // 2))
        self.decoder = nn.ModuleList(_Block(decodes=True) for _ in range(LAYERS // 2))
        self.head = nn.Linear(WIDTH, ACTION)

    def forward(self, inputs: Tensor) -> Tensor:
        """States joined to their prompts, to chunks. DDIM from the noise's mode, so that a trial can be repeated."""
        prompts = inputs[:, STATE:].unflatten(1, (LAYERS, PREFIX, WIDTH)).unbind(1)
        memory = self._encode(inputs[:, :STATE], prompts)
        noise = chunk = torch.zeros_like(inputs[:, :1, None] + self.chunk_mean)
        for level, signal in enumerate(SIGNAL):
            spread = (1 - signal**2) ** 0.5
            noisy = signal * chunk + spread * noise
            chunk = self._denoise(signal * noisy, self.levels[level], memory, prompts)
            noise = (noisy - signal * chunk) / spread
        return chunk + self.chunk_mean

    def errors(self, states: Tensor, prompts: Tensor, chunks: Tensor) -> Tensor:
        """Of the chunks as denoised from a random level. Half are drawn at the first, which decides the most."""
        levels = torch.randint(1 - len(SIGNAL) + 1, len(SIGNAL), (len(states),)).clamp(min=0)
        signal, chunks = torch.tensor(SIGNAL)[levels, None, None], chunks - self.chunk_mean
        noisy = signal * chunks + (1 - signal**2).sqrt() * torch.randn_like(chunks)
        layers = prompts.unflatten(2, (PREFIX, WIDTH)).unbind(1)
        return self._denoise(signal * noisy, self.levels[levels], self._encode(states, layers), layers) - chunks

    def _encode(self, states: Tensor, prompts: tuple[Tensor, ...]) -> Tensor:
        tokens = self.read(states - self.state_mean).unflatten(1, (_STATE_TOKENS, WIDTH))
        for block, prompt in zip(self.encoder, prompts, strict=False):
            tokens = block(tokens, prompt)
        return tokens

    def _denoise(self, noisy: Tensor, level: Tensor, memory: Tensor, prompts: tuple[Tensor, ...]) -> Tensor:
        tokens = self.embed(noisy) + self.places + level + memory[:, :1]
        for block, prompt in zip(self.decoder, prompts[len(self.encoder) :], strict=True):
            tokens = block(tokens, prompt, memory)
        return self.head(tokens)


def new_components(count: int, spread: float) -> Tensor:
    """Keys and attention vectors are orthogonal at first. Prompts of no `spread` change nothing until they learn."""
    pool = spread * torch.randn(LAYERS, count, COMPONENT)
    for layer in pool:
        layer[:, :QUERY], layer[:, QUERY : 2 * QUERY] = (nn.init.orthogonal_(torch.empty(count, QUERY)) for _ in "KA")
    return pool


def new_query(texts: np.ndarray) -> dict[str, Tensor]:
    """It starts by sending each known text to a code of its own, since opposites have nearly the same embedding."""
    return {
        "text": torch.from_numpy(np.linalg.pinv(texts, 1e-3)).float() @ torch.randn(len(texts), _HIDDEN),
        "motion": 0.1 * torch.randn(MOTION, _HIDDEN),
        "query": torch.randn(_HIDDEN, QUERY) / _HIDDEN**0.5,
    }
