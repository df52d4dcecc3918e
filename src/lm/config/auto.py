"""The values that `auto` stands for. They follow from the data and the hardware.

Of the model's settings only `dropout` counts, as the measure of the other noise.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lm.config.parts import parameters
from lm.text.corpus import Corpus
from lm.text.vocabulary import END
from lm.training.optimizers import optimizer_class

Rules = Mapping[str, Sequence[float]]

_TINY = 3_000  # tokens
_SGD_RATE, _SGD_CLIP = 10.0, 0.25

# Interpolated, on a logarithmic scale, between these numbers of training tokens.
_TOKENS = [10_000, 35_000, 250_000, 1_000_000, 10_000_000]
_BY_SIZE: Rules = {
    "model.embedding_size": [96, 96, 128, 160, 192],
    "model.hidden_size": [224, 256, 320, 384, 448],
    "model.dropout": [0.3, 0.28, 0.14, 0.07, 0.01],
    "model.input_noise, times dropout": [2.8, 2.8, 2.5, 2.5, 2.5],
    "model.input_dropout, times dropout": [0] * 5,
    "model.word_dropout, times dropout": [0] * 5,
    "loss.negatives": [128, 128, 128, 192, 320],
    "loss.activation_penalty": [3, 3, 2, 1, 0],
    "optimizer.lr": [0.012, 0.014, 0.009, 0.007, 0.005],
    "optimizer.weight_decay": [0.3, 0.3, 0.25, 0.16, 0.04],
    "optimizer.embedding_lr_scale": [1.5] * 5,
    "optimizer.rare_word_decay": [0.6, 0.6, 0.6, 0.6, 0],
    "optimizer.averaging": [0.2, 0.2, 0.15, 0.1, 0],
    "trainer.max_epochs": [29, 26, 7, 3, 2],
    "data.window": [16, 16, 32, 32, 32],
    "share of those epochs with padding": [1, 1, 1, 1, 0.7],
    "tokens a step": [512, 768, 1280, 1536, 3072],
    "epochs in which an embedding decays by e": [1.1, 1.1, 0.7, 0.7, 1.2],
    "unit of sizes": [32] * 5,
}
# For a run that starts from a model, by the share of the text's tokens that the model does not know.
_NOVELTY = [0.02, 0.04, 0.18]
_BY_NOVELTY: Rules = {
    "model.input_noise, times dropout": [3, 6, 6],
    "optimizer.lr": [0.0018, 0.0032, 0.007],
    "loss.negatives": [384] * 3,
    "optimizer.embedding_lr_scale": [3, 3, 2],
    "optimizer.rare_word_decay": [0, 0, 0],
}
_TIMES_BY_NOVELTY: Rules = {  # multiples of the values by size
    "model.dropout": [0.4, 0.4, 0.6],
    "loss.activation_penalty": [0.5, 0.5, 0.7],
    "optimizer.weight_decay": [3.3, 3.3, 2.5],
    "optimizer.averaging": [0, 0, 1],
    "trainer.max_epochs": [0.09, 0.15, 0.32],
}
_GOING_ON = 0.3  # of the rate and the epochs, on a text that the starting model has trained on


@dataclass(frozen=True)
class Facts:
    tokens: int = 1
    sequences: int = 1
    running: bool = True
    validated: bool = False
    accelerator: str = "cpu"
    precision: str = "32-true"
    batches_a_step: int = 1  # over all devices, and accumulated
    novelty: float | None = None  # as in `Corpus`
    familiar: bool = False

    @classmethod
    def of(cls, corpus: Corpus, accelerator: str, precision: str, batches_a_step: int) -> Facts:
        text = len(corpus.train), int(corpus.counts[END]), corpus.running, bool(corpus.val)
        return cls(*text, accelerator, precision, batches_a_step, corpus.novelty, corpus.is_familiar)


def choices(facts: Facts, given: Mapping[str, Any], rules: Rules | None = None) -> dict[str, Any]:
    """A value for each key that may be `auto`, apart from those that reading the corpus settles.

    `given` holds the dotted keys that are not `auto`. `rules` replace rows of the table by size.
    """
    tiny, sized = facts.tokens < _TINY, _sized(facts, rules)
    adapting = facts.novelty is not None and not facts.familiar
    usual_layout = "prefixes" if tiny and not adapting else "stream" if facts.running or tiny else "sentences"
    layout = given.get("data.layout", usual_layout)
    window = given.get("data.window", 8 * round(sized["data.window"] / 8))
    padded_share = 1 if layout == "stream" else sized["share of those epochs with padding"]
    usual_epochs = max(round(sized["trainer.max_epochs"] * padded_share), 1)
    step_tokens = min(facts.tokens / 16, 64 if layout == "prefixes" else 256) if tiny else sized["tokens a step"]
    row_tokens = {"prefixes": 1, "sentences": min(facts.tokens / facts.sequences, 128), "stream": window}[layout]
    batch_size = given.get("data.batch_size", min(max(8 * round(step_tokens / row_tokens / 8), 8), 256))
    steps = max(facts.tokens / (batch_size * row_tokens * facts.batches_a_step), 16)  # an epoch
    rate = sized["optimizer.lr"] * sized["optimizer.embedding_lr_scale"] * sized["optimizer.weight_decay"]
    decay_scale = 1 / (sized["epochs in which an embedding decays by e"] * steps * rate) if rate else 1.0

    chosen: dict[str, Any] = {key: _rounded(value) for key, value in sized.items() if " " not in key}
    unit = round(sized["unit of sizes"])
    chosen |= {key: unit * round(sized[key] / unit) for key in ("model.embedding_size", "model.hidden_size")}
    chosen |= {
        "data.layout": layout,
        "data.batch_size": batch_size,
        "data.window": window,
        "loss.negatives": 32 * round(sized["loss.negatives"] / 32)
        if facts.accelerator == "cpu"
        else None,  # a GPU scores all
        "optimizer.embedding_decay_scale": _rounded(decay_scale),
        "trainer.max_epochs": usual_epochs,
        "trainer.accelerator": facts.accelerator,
        "trainer.precision": facts.precision,
    }
    if tiny and not facts.validated and not adapting:  # all there is to do with a page of text is to learn it
        chosen |= {"model.embedding_size": 64, "model.hidden_size": 128, "model.dropout": 0.0}
        chosen |= {"optimizer.weight_decay": 0.04, "optimizer.embedding_decay_scale": 1.0}
        chosen |= {"loss.activation_penalty": 0.0, "optimizer.rare_word_decay": 0.0, "optimizer.averaging": 0.0}
        chosen |= {"trainer.max_epochs": (usual_epochs := 40)}
    epochs = given.get("trainer.max_epochs", usual_epochs)
    chosen["patience"] = None if "trainer.val_check_interval" in given else _patience(epochs)
    shortened = epochs < usual_epochs or given.get("trainer.max_time") or "trainer.max_steps" in given
    if shortened and not (facts.validated and given.get("trainer.limit_val_batches", 1)):
        chosen["optimizer.averaging"] = 0.0  # it may lag, and nothing would tell
    measure = given.get("model.dropout", chosen["model.dropout"])
    following = {key.removesuffix(", times dropout"): times for key, times in sized.items() if ", times" in key}
    return _for_optimizer(given, chosen | {key: _rounded(measure * times) for key, times in following.items()})


def _sized(facts: Facts, rules: Rules | None) -> dict[str, float]:
    table = {**_BY_SIZE, **(rules or {})}
    sized = {key: float(np.interp(np.log(facts.tokens), np.log(_TOKENS), row)) for key, row in table.items()}
    if facts.familiar:
        return sized | {key: sized[key] * _GOING_ON for key in ("optimizer.lr", "trainer.max_epochs")}
    if facts.novelty is not None:
        sized |= {key: float(np.interp(facts.novelty, _NOVELTY, row)) for key, row in _BY_NOVELTY.items()}
        sized |= {key: sized[key] * np.interp(facts.novelty, _NOVELTY, row) for key, row in _TIMES_BY_NOVELTY.items()}
    return sized


def _patience(epochs: int) -> int | None:
    """Long enough to outlast the schedule's plateau, on which validation loss stalls until the rate falls."""
    return max(math.ceil(0.4 * epochs), 5) if epochs > 0 else None


def _for_optimizer(given: Mapping[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    """The tuned rate suits Adam and its like. Another optimiser starts from its own, with as much decay a step."""
    if (name := given.get("optimizer.name", "whitened")) in ("whitened", "adam"):
        return chosen
    default = parameters(kind := optimizer_class(name)).get("lr")
    rate = default.default if default and isinstance(default.default, int | float) else chosen["optimizer.lr"]
    if kind is torch.optim.SGD:  # whose own default is far too low for a language model
        rate, chosen["trainer.gradient_clip_val"] = _SGD_RATE * (1 - given.get("optimizer.momentum", 0)), _SGD_CLIP
    decay = chosen["optimizer.weight_decay"] * chosen["optimizer.lr"] / given.get("optimizer.lr", rate)
    own = {"lr": rate, "weight_decay": decay, "embedding_lr_scale": 1}
    return chosen | {f"optimizer.{key}": _rounded(value) for key, value in own.items()}


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
