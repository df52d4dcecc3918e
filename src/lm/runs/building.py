"""From settled settings to the three things that Lightning trains with."""

from pathlib import Path
from typing import Any, NamedTuple

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from lm.config import parts
from lm.config.schema import Settings
from lm.config.starting import Start
from lm.runs import continuing
from lm.text.corpus import Corpus
from lm.training.callbacks.patience import Patience
from lm.training.data import BatchSettings, TextDataModule
from lm.training.language_model import LanguageModel
from lm.training.optimizers import OptimizerSettings


class Setup(NamedTuple):
    module: LanguageModel
    data: TextDataModule
    trainer: dict[str, Any]  # arguments for `pl.Trainer`


def data_module(settings: Settings, corpus: Corpus) -> TextDataModule:
    batches = settings.data.model_dump(include=set(BatchSettings.model_fields))
    return TextDataModule(corpus, seed=settings.seed, **batches)


def build(settings: Settings, data: TextDataModule, folder: Path, start: Start | None) -> Setup:
    """`folder` is where callbacks and loggers write, unless they are told otherwise."""
    core, core_arguments = parts.core(settings.core)
    optimizer = settings.optimizer.model_dump(include=set(OptimizerSettings.model_fields))
    module = LanguageModel(
        len(data.vocabulary),
        core=core,
        core_arguments=core_arguments,
        optimizer=optimizer.pop("name"),
        optimizer_arguments=settings.optimizer.model_extra,
        seed=settings.seed,
        **settings.model.model_dump() | settings.loss.model_dump() | optimizer,
    )
    module.meet(data.corpus)
    module.check()
    if start:
        continuing.begin(start, module, data)
    trainer = settings.trainer.arguments()
    trainer["callbacks"] = parts.built("callbacks", settings.callbacks, pl.Callback, folder)
    if settings.patience and data.corpus.val:
        trainer["callbacks"].append(Patience(settings.patience))
    if loggers := parts.built("logger", settings.logger, Logger, folder):  # type: ignore[type-abstract]
        trainer["logger"] = loggers
    return Setup(module, data, trainer)
