"""A gated feed-forward layer (Shazeer 2020), which `tie_weights=gated` puts beside the projection.

It makes a network deeper with large matrix products, which a processor does faster than a second recurrent layer's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.models.noise import Noise


class Gated(nn.Module):
    def __init__(self, hidden_size: int, embedding_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.entry = nn.Linear(hidden_size, 2 * embedding_size, bias=False)
        self.exit = nn.Linear(embedding_size, embedding_size, bias=False)
        with torch.no_grad():
            self.exit.weight *= 0.2  # so that the projection leads at first

    def forward(self, features: Tensor, noise: Noise | None = None) -> Tensor:
        gate, value = self.entry(features).chunk(2, dim=-1)
        inner = functional.silu(gate) * value
        output: Tensor = self.exit(noise.drop(inner, self.dropout) if noise else inner)
        return output
