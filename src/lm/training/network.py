"""The LSTM language model. Shapes: T time steps, B rows, E embedding size, H hidden size, V vocabulary."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.text.vocabulary import PAD
from lm.training.noise import Noise, Rates

Init = Literal["tuned", "torch"]
State = tuple[Tensor, Tensor]  # hidden and cell, each (layers, B, H)


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else torch.float32


class Network(nn.Module):
    def __init__(
        self,
        entries: int,
        embedding_size: int,
        hidden_size: int,
        layers: int = 1,
        rates: Rates | None = None,
        tie_weights: bool = True,
        init: Init = "tuned",
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.rates = rates or Rates.of(0.0)
        self.sparse = False  # whether the word tables get gradients only for the rows that a batch used
        self.embedding = nn.Embedding(entries, embedding_size)
        self.lstms = nn.ModuleList(nn.LSTM(hidden_size if i else embedding_size, hidden_size) for i in range(layers))
        # Tied (Press and Wolf 2017), the embeddings also score the output; a projection lets any sizes meet.
        self.projection = nn.Linear(hidden_size, embedding_size) if tie_weights else None
        head = nn.Linear(embedding_size if tie_weights else hidden_size, entries)
        self.head_weight = None if tie_weights else head.weight
        self.output_bias = head.bias
        self.input_scale = 1.0
        with torch.no_grad():
            if init == "tuned":
                self.input_scale = 4.0  # embeddings small enough to score with are too faint as inputs
                self.embedding.weight.normal_(std=0.05)
                for name, bias in self.lstms.named_parameters():
                    if "bias_ih" in name:
                        bias[hidden_size : 2 * hidden_size] += 1  # forget gates start open
            self.output_bias[PAD] = -1e4  # padding gets no probability, and so no gradient

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight if self.head_weight is None else self.head_weight

    def forward(self, ids: Tensor, state: State | None = None, noise: Noise | None = None) -> tuple[Tensor, State]:
        """The features (T, B, H) after each of `ids` (T, B). Dropout acts only when `noise` is given."""
        dtype, rates = compute_dtype(ids.device), self.rates
        x = (functional.embedding(ids, self.embedding.weight, sparse=self.sparse) * self.input_scale).to(dtype)
        if noise:
            if rates.words:
                x = x * noise.mask(self.embedding.num_embeddings, rates.words, x)[ids, None]
            x = noise.blur(noise.drop(x, rates.inputs), rates.blur)  # (T, B, E)
        if state is None:
            state = (x.new_zeros(len(self.lstms), ids.shape[1], self.hidden_size),) * 2
        hiddens, cells = [], []
        for layer, lstm in enumerate(self.lstms):
            weights = [weight.to(dtype) for weight in lstm.parameters()]  # input, recurrent, and their biases
            if noise:
                weights[1] = noise.drop(weights[1], rates.recurrent)
            start = [part[layer : layer + 1].to(dtype) for part in state]
            # The operator under nn.LSTM (oneDNN or cuDNN), called directly so that it takes the masked weights.
            # Autocast would run cuDNN's in fp16 even when asked for bf16, and unscaled gradients would underflow.
            with torch.autocast(ids.device.type, enabled=False):
                keep_for_backward = torch.is_grad_enabled()
                output, hidden, cell = torch.lstm(x, start, weights, True, 1, 0.0, keep_for_backward, False, False)
            output = noise.drop(output, rates.outputs) if noise else output
            x = x + output if layer else output  # layers above the first add to the one below
            hiddens.append(hidden)
            cells.append(cell)
        return x, (torch.cat(hiddens), torch.cat(cells))

    def after_prefixes(self, prefixes: Tensor, noise: Noise | None = None) -> Tensor:
        """The features (B, H) after each left-padded prefix (T, B).

        Padding would move the LSTM's state, so each row is rotated until its padding comes last.
        """
        time, batch = (torch.arange(size, device=prefixes.device) for size in prefixes.shape)
        padding = (prefixes == PAD).sum(dim=0)
        features, _ = self(prefixes.gather(0, (time[:, None] + padding) % len(time)), noise=noise)
        last: Tensor = features[len(time) - 1 - padding, batch]
        return last

    def project(self, features: Tensor) -> Tensor:
        """Features in the space of `output_weight`."""
        projected: Tensor = features if self.projection is None else self.projection(features)
        return projected
