"""Supervised learning, for the planner and the student."""

from collections.abc import Callable

import torch


def fit(network: torch.nn.Module, loss: Callable[[], torch.Tensor], updates: int, learning_rate: float) -> float:
    """`loss` draws a batch. Returns its mean over the last updates."""
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    losses = []
    for _ in range(updates):
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        schedule.step()
        losses.append(value.detach())
    return torch.stack(losses[-100:]).mean().item()
