"""A training step's randomness, which follows from the seed and the step alone.

Drawing random numbers on a CPU costs as much as the LSTM's own work. So masks are views into fixed pools of
random numbers, and only the offsets are drawn at each step.
"""

import functools
import random
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Kind = Literal["uniform", "normal"] | float  # or a mask with this rate of zeros

_SPARE = 1 << 18  # the number of different offsets


@dataclass(frozen=True)
class Rates:
    """The dropout at each place in the network (Merity, Keskar and Socher 2017)."""

    outputs: float
    inputs: float
    recurrent: float  # of the recurrent weights
    words: float  # of whole rows of the embedding
    projection: float  # of what the output layer reads
    blur: float  # no rate: the deviation of Gaussian noise on the inputs

    @classmethod
    def of(
        cls,
        dropout: float,
        inputs: float | None = None,
        recurrent: float | None = None,
        words: float | None = None,
        projection: float = 0.0,
        blur: float = 0.0,
    ) -> "Rates":
        """A rate left at None follows `dropout`."""
        return cls(
            dropout,
            dropout if inputs is None else inputs,
            0.6 * dropout if recurrent is None else recurrent,
            0.2 * dropout if words is None else words,
            projection,
            blur,
        )


@functools.lru_cache(maxsize=32)
def _pool(size: int, kind: Kind, dtype: torch.dtype, device: torch.device) -> Tensor:
    draw = torch.randn if kind == "normal" else torch.rand
    values = draw(size + _SPARE, generator=torch.Generator().manual_seed(size))
    return (values if isinstance(kind, str) else (values >= kind) / (1 - kind)).to(device, dtype)


class Noise:
    def __init__(self, *seed: int) -> None:
        self._random = random.Random(repr(seed))

    def uniform(self, like: Tensor) -> Tensor:
        return self._view(like.numel(), "uniform", like)

    def blur(self, values: Tensor, deviation: float) -> Tensor:
        """With Gaussian noise added."""
        if not deviation:
            return values
        return values.add(self._view(values.numel(), "normal", values).view_as(values), alpha=deviation)

    def mask(self, size: int, rate: float, like: Tensor) -> Tensor:
        """Zeros at this rate, and elsewhere the factor that keeps the mean at one."""
        return self._view(size, rate, like)

    def drop(self, values: Tensor, rate: float) -> Tensor:
        return values * self.mask(values.numel(), rate, values).view_as(values) if rate else values

    def _view(self, size: int, kind: Kind, like: Tensor) -> Tensor:
        offset = self._random.randrange(_SPARE)
        return _pool(1 << size.bit_length(), kind, like.dtype, like.device)[offset : offset + size]
