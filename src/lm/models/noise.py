"""A training step's randomness, which follows from the seed and the step alone.

Drawing random numbers on a CPU costs as much as the LSTM's own work. So masks are views into fixed pools of
random numbers, and only the offsets are drawn at each step.
"""

import contextlib
import functools
import random
from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

Kind = Literal["uniform", "normal"] | float  # or a mask with this rate of zeros

_SPARE = 1 << 18  # the number of different offsets


@functools.lru_cache(maxsize=32)
def _pool(size: int, kind: Kind, dtype: torch.dtype, device: torch.device) -> Tensor:
    draw = torch.randn if kind == "normal" else torch.rand
    values = draw(size + _SPARE, generator=torch.Generator().manual_seed(size))
    return (values if isinstance(kind, str) else (values >= kind) / (1 - kind)).to(device, dtype)


class Noise:
    def __init__(self, *seed: int) -> None:
        self._random = random.Random(repr(seed))
        self._seeds = random.Random(hash(seed))

    @contextlib.contextmanager
    def seeded(self, device: torch.device) -> Iterator[None]:
        """For code that draws from torch's own generators, such as `nn.Dropout`. They are left as they were."""
        on_gpu, seed = device.type == "cuda", self._seeds.getrandbits(63)
        generators = [torch.default_generator, *([torch.cuda.default_generators[device.index]] if on_gpu else [])]
        with contextlib.ExitStack() as stack:
            for generator in generators:
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
            yield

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
