"""A small causal Transformer as a core. Shapes: T time steps, B rows, H hidden size, W the window.

Each token attends to itself and the W before it. The state holds their keys and values, as in Transformer-XL (Dai
et al. 2019), so a text gives the same result however it is cut into pieces. Distance lowers a score linearly, at
another slope in each head (Press, Smith and Lewis 2022).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.errors import UserError, require
from lm.models.noise import Noise


class Transformer(nn.Module):
    slopes: Tensor

    def __init__(
        self, input_size: int, hidden_size: int, blocks: int = 2, heads: int = 4, window: int = 64, dropout: float = 0.1
    ) -> None:
        super().__init__()
        for name, size in (("blocks", blocks), ("heads", heads), ("window", window)):
            require(f"core.{name}", size, 1, 4_096, whole=True)
        require("core.dropout", dropout, 0, 0.99)
        if hidden_size < heads:
            raise UserError(f"core.heads={heads} needs a model.hidden_size of at least that.")
        self.window, self.width = window, hidden_size // heads * heads
        self.entry = nn.Linear(input_size, hidden_size)
        self.blocks = nn.ModuleList(Block(hidden_size, self.width, heads, dropout) for _ in range(blocks))
        self.norm = nn.LayerNorm(hidden_size)
        nn.init.constant_(self.norm.weight, 0.2)  # outputs about as large as an LSTM's, for which the noise is tuned
        self.register_buffer("slopes", torch.logspace(1, -5, heads, base=2)[:, None, None], persistent=False)

    def forward(self, inputs: Tensor, state: tuple[Tensor, ...] | None = None) -> tuple[Tensor, tuple[Tensor, ...]]:
        time, rows, window = inputs.shape[0], inputs.shape[1], self.window
        if state is None:
            state = (
                inputs.new_zeros(window, rows),
                *(inputs.new_zeros(window, rows, 2 * self.width) for _ in self.blocks),
            )
        filled = torch.cat([state[0], torch.ones_like(inputs[:, :, 0])])  # (W + T, B): zero before the text's start
        places = torch.arange(window + time, device=inputs.device)
        distance = places[window:, None] - places  # (T, W + T)
        visible = (distance >= 0) & (distance <= window) & (filled.T[:, None, None] > 0)
        bias = torch.where(visible, -self.slopes * distance, -1e4)  # (B, heads, T, W + T)
        noise = Noise(int(torch.randint(1 << 62, ()))) if self.training else None  # faster than nn.Dropout
        x, memories = self.entry(inputs), []
        for block, memory in zip(self.blocks, state[1:], strict=True):
            x, memory = block(x, memory, bias, noise)
            memories.append(memory[time:])
        return self.norm(x), (filled[time:], *memories)


class Block(nn.Module):
    def __init__(self, size: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.norm = nn.LayerNorm(size)
        self.query, self.key_and_value = nn.Linear(size, width), nn.Linear(size, 2 * width)
        self.mix = nn.Linear(width, size)
        self.feed_forward = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size))

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor, noise: Noise | None) -> tuple[Tensor, Tensor]:
        def dropped(values: Tensor) -> Tensor:
            return noise.drop(values, self.dropout) if noise else values

        normed = self.norm(x)
        query, recent = self.query(normed), self.key_and_value(normed)
        memory = torch.cat([memory.to(recent.dtype), recent])
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).permute(1, 2, 0, 3) for part in (query, *memory.chunk(2, dim=2))
        )
        scores = query @ key.mT * query.shape[3] ** -0.5 + bias.to(query.dtype)
        attended = (functional.softmax(scores, dim=3) @ value).permute(2, 0, 1, 3).flatten(2)
        x = x + dropped(self.mix(attended))
        return x + dropped(self.feed_forward(x)), memory
