import torch

from isaacgym.gymapi import Tensor


def wrap_tensor(tensor):
    return torch.Tensor(tensor.array)


def unwrap_tensor(tensor):
    if not tensor.numpy().flags.c_contiguous:
        raise Exception("Input tensor must be contiguous")
    return Tensor(tensor.numpy())
