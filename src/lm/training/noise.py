"""A training step's randomness, which follows from the seed and the step alone.

Drawing random numbers on a CPU costs as much as the LSTM's own work. So masks are views into fixed pools of
random numbers, and only the offsets are drawn at each step.
"""

import functools
import random

import torch
from torch import Tensor

_SPARE = 1 << 18  # the number of different offsets


@functools.lru_cache(maxsize=32)
def _pool(size: int, rate: float | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    uniform = torch.rand(size + _SPARE, generator=torch.Generator().manual_seed(size))
    return (uniform if rate is None else (uniform >= rate) / (1 - rate)).to(device, dtype)


class Noise:
    def __init__(self, *seed: int) -> None:
        self._random = random.Random(repr(seed))

    def uniform(self, like: Tensor) -> Tensor:
        return self._view(like.numel(), None, like)

    def mask(self, size: int, rate: float, like: Tensor) -> Tensor:
        """Zeros at this rate, and elsewhere the factor that keeps the mean at one."""
        return self._view(size, rate, like)

    def drop(self, values: Tensor, rate: float) -> Tensor:
        return values * self.mask(values.numel(), rate, values).view_as(values) if rate else values

    def _view(self, size: int, rate: float | None, like: Tensor) -> Tensor:
        offset = self._random.randrange(_SPARE)
        return _pool(1 << size.bit_length(), rate, like.dtype, like.device)[offset : offset + size]
