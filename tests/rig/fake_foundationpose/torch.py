"""As much of torch as FoundationPose's `pose_last` needs. A tensor on the GPU is no array."""

from types import SimpleNamespace

import numpy as np

float = np.float32
cuda = SimpleNamespace(empty_cache=lambda: None)


class Tensor:
    def __init__(self, values, device, dtype):
        self._values, self.device, self.dtype, self.data = np.array(values, dtype), device, dtype, self

    def reshape(self, *shape):
        return Tensor(self._values.reshape(shape), self.device, self.dtype)

    def cpu(self):
        return Tensor(self._values, "cpu", self.dtype)

    def numpy(self):
        assert self.device == "cpu"
        return self._values


def as_tensor(data, dtype=np.float64, device="cpu"):
    return Tensor(data, device, dtype)
