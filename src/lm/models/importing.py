"""A model file's weights back in a network, whose vocabulary may have grown."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from lm.errors import UserError
from lm.models.export import is_native
from lm.models.network import Network
from lm.models.recurrent import Fused
from lm.text.vocabulary import UNKNOWN


def shape_of(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The `model` keys that the weights settle."""
    tied = "projection.weight" in weights
    layers = {name.partition(".")[0].rpartition("_")[2] for name in weights if name.endswith(".W") or ".core." in name}
    return {
        "embedding_size": weights["embedding"].shape[1],
        "hidden_size": weights["projection.weight" if tied else "head"].shape[1],
        "layers": max(len(layers), 1),
        "tie_weights": "gated" if "gated.exit.weight" in weights else tied,
    }


@torch.no_grad()
def load(network: Network, stored: Mapping[str, np.ndarray]) -> None:
    """Each new word starts as the unknown word, which is what it was to the model."""
    weights = {name: torch.from_numpy(value.copy()) for name, value in stored.items() if value.dtype == np.float32}
    tables = {"embedding": network.embedding.weight, "head": network.head_weight, "output_bias": network.output_bias}
    for name, table in tables.items():
        if table is not None:
            table[:] = weights[name][UNKNOWN]
            table[: len(weights[name])] = weights[name]
    network.embedding.weight *= 1 if network.projection else weights["input_scale"] / network.input_scale
    if network.projection:  # its inputs must be as large as they were, and its scores the same
        network.embedding.weight *= (scale := float(weights["input_scale"]) / network.input_scale)
        network.projection.load_state_dict({name: weights[f"projection.{name}"] / scale for name in ("weight", "bias")})
        if network.gated:
            network.gated.entry.weight.copy_(weights["gated.entry.weight"])
            network.gated.exit.weight.copy_(weights["gated.exit.weight"] / scale)
    for name, weight in network.forms.named_parameters() if network.forms else ():
        weight.copy_(weights[f"forms.{name}"])
    for index, core in enumerate(network.cores):
        if is_native(network):
            _load_recurrent(cast(Fused, core), weights, f"{type(core).__name__.lower()}_{index}")
            continue
        for name, weight in core.state_dict().items():
            if (found := weights.get(f"layer_{index}.core.{name}")) is not None and found.shape == weight.shape:
                weight.copy_(found)
            elif name in dict(core.named_parameters()):
                raise UserError(f"The model has no weight {name} of the core's shape. Give the core that trained it.")


def _load_recurrent(core: Fused, weights: Mapping[str, Tensor], prefix: str) -> None:
    stored = weights[f"{prefix}.W"][0], weights[f"{prefix}.R"][0], *weights[f"{prefix}.B"][0].chunk(2)
    for own, value in zip(core.parameters(), stored, strict=True):
        own.unflatten(0, (-1, core.hidden_size))[core.onnx_gates] = value.unflatten(0, (-1, core.hidden_size))
