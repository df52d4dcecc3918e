"""What the model writes, shown in TensorBoard a few times as it learns."""

import contextlib
import math
import time
from collections.abc import Sequence
from typing import Any, cast

import pytorch_lightning as pl

from lm.errors import UserError
from lm.inference import model_file
from lm.inference.predictor import Predictor
from lm.machine import release_memory
from lm.models.export import is_native, to_onnx
from lm.training import tensorboard
from lm.training.module import LanguageModule

_TIMES = 4
_LEAST_GAP, _WORK_PER_EXPORT = 10, 30  # seconds, and times the last export's duration
_TRACING, _PER_PARAMETER = 3, 1e-7  # seconds; a guess at the first export's duration


class Samples(pl.Callback):
    def __init__(self, info: model_file.ModelInfo, prompts: Sequence[str]) -> None:
        self._info, self._prompts, self._shown, self._next_at = info, prompts, 0, -math.inf

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        network = cast(LanguageModule, pl_module).network
        seconds = _TRACING * (not is_native(network)) + _PER_PARAMETER * sum(p.numel() for p in network.parameters())
        self._next_at = time.monotonic() + _WORK_PER_EXPORT * seconds

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any) -> None:
        module = cast(LanguageModule, pl_module)
        due = int(module.progress * _TIMES)
        if self._shown < due < _TIMES and trainer.is_global_zero and isinstance(trainer.logger, tensorboard.Logger):
            self._shown = due
            if (start := time.monotonic()) >= self._next_at:
                release_memory()
                with contextlib.suppress(UserError), trainer.logger.writing() as writer:  # as when it diverges
                    content = model_file.serialize(to_onnx(module.network), self._info)
                    model = Predictor(*model_file.deserialize(content))
                    texts = [model.generate(prompt, seed=0) for prompt in self._prompts]
                    tensorboard.add_samples(writer, texts, trainer.global_step)
                self._next_at = start + max(_LEAST_GAP, _WORK_PER_EXPORT * (time.monotonic() - start))
