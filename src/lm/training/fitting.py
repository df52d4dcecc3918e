"""Fitting a module with Lightning's Trainer, from the start or from its last checkpoint."""

import contextlib
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.profilers import PassThroughProfiler
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from lm import machine, signals, terminal
from lm.errors import Diverged, Interrupted, UserError
from lm.folders import BEST_CHECKPOINT, LAST_CHECKPOINT
from lm.training import checkpoints, hardware
from lm.training.checkpoints import AtomicCheckpointIO, Checkpoints, Stopped
from lm.training.data import TextDataModule
from lm.training.module import LanguageModel
from lm.training.monitoring import Monitor
from lm.training.progress import ProgressBar

_LOGGERS = [
    logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric", "torch.multiprocessing.spawn")
]


@dataclass(frozen=True)
class Fit:
    history: list[dict[str, float]]
    tokens: int
    seconds: float
    epochs: float
    best_epoch: float
    steps: int
    divergence: Diverged | None = None


def fit(
    module: LanguageModel,
    data: TextDataModule,
    arguments: Mapping[str, Any],
    checkpoint_folder: Path,
    log_folder: Path,
    patience: int | None,
    checkpoint_seconds: float,
    callbacks: Sequence[pl.Callback] = (),
) -> Fit | None:
    """Train to the end of the schedule and leave the best weights in `module`. `arguments` are the Trainer's.

    Of several processes that each call this, all but the first get None.
    """
    last, best = checkpoint_folder / LAST_CHECKPOINT, checkpoint_folder / BEST_CHECKPOINT
    arguments = {**arguments, "strategy": hardware.strategy(arguments)}
    monitor, deferred = Monitor(data), signals.DeferredSignals(forward="spawn" in str(arguments.get("strategy")))
    keeper = Checkpoints(checkpoint_folder, checkpoint_seconds, monitor, deferred)

    def restore() -> int:
        """The callbacks' state comes from the file, because other processes may have done the training."""
        if not last.exists():
            return 0
        checkpoint = checkpoints.load(last)
        for callback in (monitor, keeper):
            callback.load_state_dict(checkpoint["callbacks"][callback.state_key])
        return int(checkpoint["global_step"])

    steps, divergence = restore(), None
    if not keeper.finished:
        if steps:
            terminal.note(f"Resuming from step {steps}.")
        stopping = (
            [EarlyStopping("val/loss", patience=patience, check_finite=False, check_on_train_epoch_end=False)]
            if patience and data.corpus.val
            else []
        )
        # purge_step hides what an earlier attempt logged after its last checkpoint.
        logger = _Logger(log_folder, "", "", default_hp_metric=False, purge_step=steps and steps + 1, max_queue=1000)
        with _restoring_warnings(), signals.handled_by(deferred):
            trainer = _trainer(arguments, logger, [monitor, ProgressBar(monitor), *callbacks, *stopping, keeper])
            try:
                _fit(trainer, module, data, last if steps else None)
            except Diverged as error:
                divergence = error
            except (Stopped, ProcessExitedException) as error:
                if not deferred.received:
                    raise UserError("A training process was stopped or killed. Run lm resume to go on.") from error
            finally:
                if logger._experiment is not None:
                    logger.experiment.close()
        if deferred.received:
            raise Interrupted(deferred.received)
        if not trainer.is_global_zero:
            return None
        module.zero_grad()
        for optimizer in trainer.optimizers:  # the Trainer lingers in cycles, and its state is large
            optimizer.state.clear()
        steps = restore() if trainer.strategy.launcher else trainer.global_step
    if divergence and not best.exists():
        raise divergence
    module.load_state_dict(checkpoints.load(best)["state_dict"])
    return Fit(monitor.history, monitor.tokens, monitor.seconds, monitor.epochs, keeper.best_epoch, steps, divergence)


def _trainer(arguments: Mapping[str, Any], logger: TensorBoardLogger, callbacks: list[pl.Callback]) -> pl.Trainer:
    defaults: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False, "log_every_n_steps": 20}
    defaults |= {"profiler": _NoProfiler()}
    fixed = {"logger": logger, "plugins": [AtomicCheckpointIO()], "enable_progress_bar": False}
    if arguments.get("enable_progress_bar") is False:
        callbacks = [callback for callback in callbacks if not isinstance(callback, ProgressBar)]
    options: dict[str, Any] = defaults | dict(arguments) | fixed
    try:
        return pl.Trainer(**options, callbacks=[_Process(), *callbacks], use_distributed_sampler=False)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise _refusal(error) from error


def _refusal(error: Exception) -> UserError:
    return UserError(f"Lightning refuses the trainer settings: {' '.join(str(error).split())}")


def _fit(trainer: pl.Trainer, module: LanguageModel, data: TextDataModule, checkpoint: Path | None) -> None:
    try:
        trainer.fit(module, data, ckpt_path=checkpoint, weights_only=True)
    except (MisconfigurationException, ValueError) as error:
        if trainer.global_step:
            raise
        raise _refusal(error) from error
    except ProcessRaisedException as error:  # all that is left of a spawned process's exception is its text
        for kind in (Stopped, Diverged, UserError):
            if found := re.search(rf"\.{kind.__name__}(?:: (.*))?\s*\Z", str(error)):
                raise kind(found[1]) from error
        raise


class _Logger(TensorBoardLogger):
    def save(self) -> None:
        """Writes no hparams.yaml: the run has its config."""


class _NoProfiler(PassThroughProfiler):
    """Lightning's own idle profiler runs a generator around each of a step's fifty hooks."""

    def profile(self, action_name: str) -> Any:
        return contextlib.nullcontext(action_name)


class _Process(pl.Callback):
    """Readies each process that trains. A spawned one makes its own as it unpickles the Trainer."""

    def __init__(self) -> None:
        machine.keep_freed_memory()
        # Lightning's advice is for people who write their own Trainer.
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        for logger in _LOGGERS:
            logger.setLevel(logging.ERROR)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Process, ()


@contextlib.contextmanager
def _restoring_warnings() -> Iterator[None]:
    levels = [logger.level for logger in _LOGGERS]
    with warnings.catch_warnings():
        try:
            yield
        finally:
            for logger, level in zip(_LOGGERS, levels, strict=True):
                logger.setLevel(level)
