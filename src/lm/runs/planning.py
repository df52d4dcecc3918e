"""Settling a request against its corpus and this machine, before any training."""

import textwrap
from collections.abc import Iterator

from lm import files
from lm.errors import UserError
from lm.folders import flatten
from lm.machine import require_memory
from lm.runs import auto
from lm.runs.request import Request
from lm.runs.schema import Settings
from lm.terminal import counted
from lm.text.corpus import Corpus
from lm.text.vocabulary import END, sequence_bounds

_MOST_PARAMETERS = 500_000_000  # a model file holds at most 2 GB
_FILES_LISTED = 12


def resolve(request: Request, corpus: Corpus) -> Settings:
    from lm.training import hardware

    trainer, data = request.config["trainer"], request.config["data"]
    accelerator = hardware.best_accelerator() if trainer["accelerator"] == "auto" else trainer["accelerator"]
    if trainer["precision"] == "16-mixed" and accelerator == "cpu":  # Lightning runs bf16 there; say so in the config
        request = request.with_values({"trainer.precision": "bf16-mixed"})
    batches = hardware.device_count(trainer["devices"], accelerator) * trainer["num_nodes"]
    batches *= request.settings.trainer.accumulated_batches
    facts = auto.Facts.of(corpus, accelerator, hardware.best_precision(accelerator), batches)
    settled: dict[str, object] = {"data.unit": corpus.codec.unit, "data.min_count": corpus.min_count}
    if not request.corpus.files["val"]:
        settled["data.val_fraction"] = corpus.val_fraction
    if "val_check_interval" in trainer:  # `auto` reckons with one validation an epoch
        settled["patience"] = None
    dropout = request.config["model"]["dropout"]
    chosen = auto.choices(facts, data["layout"], data["batch_size"], data["window"], trainer["max_epochs"], dropout)
    settings = request.resolve(chosen | settled)
    arguments = settings.trainer.arguments()
    if arguments["max_epochs"] == -1 and not arguments["max_time"] and arguments.get("max_steps", -1) == -1:
        raise UserError("trainer.max_epochs=-1 would never end. Set trainer.max_time too.")
    _require_room(settings, corpus)
    return settings


def resolve_again(request: Request, saved: Request, corpus: Corpus) -> Settings:
    """A run goes on with the `auto` values that it began with, unless the GPU that they chose is gone."""
    from lm.training import hardware

    asked, then = request.config["trainer"], saved.config["trainer"]
    if (asked["accelerator"], then["accelerator"], hardware.best_accelerator()) == ("auto", "cuda", "cpu"):
        saved = saved.with_values({f"trainer.{key}": asked[key] for key in ("accelerator", "precision")})
    return resolve(saved, corpus)


def _require_room(settings: Settings, corpus: Corpus) -> None:
    model, data, words = settings.model, settings.data, len(corpus.codec.vocabulary)
    embedding, hidden = model.embedding_size, model.hidden_size
    recurrent = 4 * hidden * (embedding + hidden + 2 * hidden * (model.layers - 1))
    parameters = words * embedding + recurrent + hidden * (embedding if model.tie_weights else words)
    smaller = "Lower model.embedding_size, model.hidden_size or data.max_vocab."
    if parameters > _MOST_PARAMETERS:
        raise UserError(f"The model would have {parameters:,} parameters; the limit is {_MOST_PARAMETERS:,}. {smaller}")
    # Weights, gradients and optimiser state, and the copies that saving and exporting make.
    require_memory(32 * parameters + 24 * recurrent, f"A model of {parameters:,} parameters", smaller)
    if settings.trainer.accelerator == "cpu":
        lengths = sequence_bounds(corpus.train)[1]
        row = data.window if data.layout == "stream" else min(data.max_length, int(lengths.max()))
        steps = min(data.batch_size, len(corpus.train)) * row
        targets = min(data.batch_size if data.layout == "prefixes" else steps, len(corpus.train) + row)
        scored = min(words, 3 * (targets + settings.loss.negatives)) if settings.loss.negatives else words
        needed = 64 * steps * hidden * model.layers + 8 * targets * scored
        require_memory(needed, "One batch", "Lower data.batch_size, data.window or data.max_length.")


def describe(request: Request, settings: Settings, corpus: Corpus) -> Iterator[str]:
    """What was read and what was chosen, in a few lines."""
    for role, paths in request.corpus.files.items():
        names = [files.shown(path) if request.corpus.path or role != "train" else "the bundled FAQ" for path in paths]
        read = [f"{name} ({reading})" for name, reading in zip(names, corpus.readings[role], strict=True)]
        if len(read) > _FILES_LISTED:
            read[_FILES_LISTED:] = [f"and {len(read) - _FILES_LISTED} more, listed in run.json"]
        if read:
            yield f"{role.capitalize() + ':':8}{', '.join(read)}"
    held_out = sum(map(len, (*corpus.val, *corpus.test)))
    held = f"{held_out:,} held out" if held_out else "none held out (training fit only; data.val_fraction sets a share)"
    yield (
        f"Corpus: {counted(int(corpus.counts[END]), corpus.codec.unit)}, vocabulary {corpus.codec.vocabulary.size:,}, "
        f"{len(corpus.train):,} tokens to train on, {held}"
    )
    if settings.data.layout == "prefixes":
        longest = min(int(sequence_bounds(corpus.train)[1].max()), settings.data.max_length)
        yield f"Rows:   {len(corpus.train):,} left-padded prefixes, the longest row {longest} tokens"
    values = flatten(settings.model_dump())
    chosen = " ".join(f"{key}={values[key]}" for key in request.auto_keys if values[key] != "auto").replace(
        "None", "null"
    )
    yield from textwrap.wrap(chosen, 110, initial_indent="Auto:   ", subsequent_indent=" " * 8, break_on_hyphens=False)
