"""The config's schema. conf/config.yaml holds the defaults, and docs/configuration.md explains each key."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from lm.inference.decoding import Strategy
from lm.text.corpus import Auto, CorpusSpec
from lm.text.counting import MAX_VOCABULARY
from lm.text.tokenizing import SPLITTERS

Count = Annotated[int, Field(ge=1)]
Size = Annotated[int, Field(ge=1, le=65_536)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Section(BaseModel):
    """A key has a default here only if configs saved in an older format lack it."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Data(Section):
    path: Texts | None
    val_path: Texts | None
    test_path: Texts | None
    val_fraction: Share | Auto
    split_seed: Seed
    unit: Literal["auto", "line", "sentence"]
    tokenizer: str
    lowercase: bool
    min_count: Count | Auto
    max_vocab: Annotated[int, Field(ge=3, le=MAX_VOCABULARY)] | None
    encoding: str
    column: str | int | None
    layout: Literal["prefixes", "sentences", "stream"]
    batch_size: Size
    max_length: Size
    window: Size

    @field_validator("tokenizer")
    @classmethod
    def _known_tokenizer(cls, name: str) -> str:
        if name not in SPLITTERS:
            raise ValueError(f"should be one of {', '.join(SPLITTERS)}")
        return name

    def corpus(self) -> CorpusSpec:
        return CorpusSpec.of(**self.model_dump(exclude={"layout", "batch_size", "max_length", "window"}))


class Model(Section):
    embedding_size: Size
    hidden_size: Size
    layers: Annotated[int, Field(ge=1, le=16)]
    dropout: Share
    tie_weights: bool
    init: Literal["tuned", "torch"]
    input_dropout: Share | None = None
    word_dropout: Share | None = None
    recurrent_dropout: Share | None = None
    projection_dropout: Share = 0.0
    input_noise: NotNegative = 0.0


class Loss(Section):
    negatives: Count | None
    activation_penalty: NotNegative


class Optimizer(Section):
    name: Literal["whitened", "adam"]
    lr: Positive
    weight_decay: NotNegative
    embedding_lr_scale: Positive
    embedding_decay_scale: NotNegative
    schedule: Literal["decay", "constant"]
    rare_word_decay: NotNegative = 0.0
    averaging: Share = 0.0


class Trainer(Section):
    """Any other argument of Lightning's Trainer is passed on, and checked there."""

    model_config = ConfigDict(extra="allow")

    max_epochs: Count | Literal[-1]
    max_time: Positive | str | dict[str, float] | None
    accelerator: str
    devices: Count | Literal["auto", -1] | list[int]
    num_nodes: Count
    strategy: str
    precision: Literal["32-true", "bf16-mixed", "16-mixed", 32, "32", "bf16"]

    @field_validator("max_time")
    @classmethod
    def _readable_time(cls, value: float | str | dict[str, float] | None) -> float | str | dict[str, float] | None:
        if value is not None and not _duration(value):
            raise ValueError("should be seconds, HH:MM:SS or DD:HH:MM:SS, and more than zero")
        return value

    @property
    def accumulated_batches(self) -> int:
        count = getattr(self, "accumulate_grad_batches", 1)
        return count if isinstance(count, int) and count > 0 else 1

    def arguments(self) -> dict[str, Any]:
        precision = {"32": "32-true", "bf16": "bf16-mixed"}.get(str(self.precision), self.precision)
        return self.model_dump() | {"max_time": self.max_time and _duration(self.max_time), "precision": precision}


class Settings(Section):
    system: Literal["lstm", "numpy_lstm"]
    seed: Seed
    data: Data
    model: Model
    loss: Loss
    optimizer: Optimizer
    trainer: Trainer
    patience: Count | None
    checkpoint_seconds: NotNegative
    decoding: dict[str, Any]
    prompts: Texts | None
    prompts_file: str | None
    baseline: bool
    report: bool

    @property
    def strategy(self) -> Strategy:
        return Strategy.from_dict(self.decoding)


def _duration(value: float | str | dict[str, float]) -> timedelta | None:
    if isinstance(value, str):
        clock = re.fullmatch(r"(?:(\d+):)?(\d+):(\d+):(\d+)", value.strip())
        units = ("days", "hours", "minutes", "seconds")
        value = dict(zip(units, map(float, clock.groups("0")), strict=True)) if clock else {}
    try:
        return timedelta(**value) if isinstance(value, dict) else timedelta(seconds=value)
    except (TypeError, OverflowError):
        return None
