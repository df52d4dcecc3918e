"""What is refused before training: settings that would be ignored, and models that would not fit."""

import contextlib
import functools
from collections.abc import Collection
from typing import NamedTuple

import torch

from lm.config import parts
from lm.config.request import Request
from lm.config.schema import Settings
from lm.errors import UserError
from lm.machine import require_memory
from lm.models import cores
from lm.text.corpus import Corpus
from lm.text.vocabulary import sequence_bounds

_MOST_PARAMETERS = 500_000_000  # a model file holds at most 2 GB
_HELD_OUT_KEYS = ("data.path", "data.val_path", "data.val_fraction")
_LAYOUT_KEYS = ("data.path", "data.layout")
_NOT_FOR_NUMPY = (
    *("core", "model.", "loss.", "optimizer.", "trainer.", "callbacks", "logger", "decoding", "patience", "init_from"),
    *("data.layout", "data.batch_size", "data.window", "data.max_length", "data.val_", "data.test_"),
)


def require_effect(request: Request, settings: Settings, corpus: Corpus, swept: Collection[str]) -> None:
    """Refuse a key that the user typed in vain, unless a sweep varies what decides that."""
    layout, no_validation = settings.data.layout, "there is no validation text. Set data.val_fraction"
    for key, in_vain, deciding, reason in (
        (
            "data.window",
            layout != "stream",
            _LAYOUT_KEYS,
            f"the layout is {layout}. Set data.layout=stream",
        ),
        ("data.max_length", layout == "stream", _LAYOUT_KEYS, "the layout is stream. Set data.window"),
        ("data.split_seed", not corpus.val_fraction, _HELD_OUT_KEYS, "the run makes no split. Set data.val_fraction"),
        ("patience", settings.patience and not corpus.val, _HELD_OUT_KEYS, no_validation),
    ):
        if in_vain and key in request.typed_keys and key not in request.auto_keys and not set(deciding) & set(swept):
            raise UserError(f"{key} would have no effect: {reason}, or leave it out.")


def require_effect_on_numpy(request: Request) -> None:
    for key in sorted(request.typed_keys - {"optimizer.lr", "trainer.max_epochs"}):
        if key.startswith(_NOT_FOR_NUMPY):
            raise UserError(f"{key} would have no effect on the NumPy LSTM. Leave it out, or use experiment=tutorial.")


class Size(NamedTuple):
    parameters: int
    model_bytes: int  # weights, gradients and optimiser state, and the copies that saving and exporting make
    batch_bytes: int


def size_of(settings: Settings, corpus: Corpus) -> Size:
    model, data, words = settings.model, settings.data, len(corpus.codec.vocabulary)
    embedding, hidden = model.embedding_size, model.hidden_size
    in_cores = _core_parameters(settings, embedding) + (model.layers - 1) * _core_parameters(settings, hidden)
    parameters = words * embedding + in_cores + hidden * (embedding if model.tie_weights else words)
    parameters += (2 * hidden + embedding) * embedding * (model.tie_weights == "gated")
    lengths = sequence_bounds(corpus.train)[1]
    row = data.window if data.layout == "stream" else min(data.max_length, int(lengths.max()))
    steps = min(data.batch_size, len(corpus.train)) * row
    targets = min(data.batch_size if data.layout == "prefixes" else steps, len(corpus.train) + row)
    negatives = settings.loss.negatives_at(1)
    scored = min(words, steps + targets + negatives) if negatives else words
    return Size(parameters, 32 * parameters + 24 * in_cores, 64 * steps * hidden * model.layers + 8 * targets * scored)


def require_room(settings: Settings, corpus: Corpus) -> None:
    parameters, model_bytes, batch_bytes = size_of(settings, corpus)
    smaller = "Lower model.embedding_size, model.hidden_size or data.max_vocab."
    if parameters > _MOST_PARAMETERS:
        raise UserError(f"The model would have {parameters:,} parameters; the limit is {_MOST_PARAMETERS:,}. {smaller}")
    require_memory(model_bytes, f"A model of {parameters:,} parameters", smaller)
    if settings.trainer.accelerator == "cpu":
        require_memory(batch_bytes, "One batch", "Lower data.batch_size, data.window or data.max_length.")


def _core_parameters(settings: Settings, input_size: int) -> int:
    """Counted without their memory; none for a core that cannot be built that way."""
    factory, arguments = parts.core(settings.core)
    with contextlib.suppress(UserError), torch.device("meta"):
        core = cores.build(functools.partial(factory, **arguments), input_size, settings.model.hidden_size)
        return sum(parameter.numel() for parameter in core.parameters())
    return 0
