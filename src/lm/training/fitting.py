"""Fitting a module with Lightning's Trainer, from the start or from its last checkpoint."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import profilers
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from lm import signals, terminal
from lm.errors import OUT_OF_MEMORY, Diverged, Interrupted, UserError
from lm.machine import release_memory
from lm.storage.folders import BEST_CHECKPOINT, LAST_CHECKPOINT, RunFolder
from lm.training import checkpoint_files, hardware, tensorboard
from lm.training.callbacks.checkpoints import Checkpoints, Stopped, diverged
from lm.training.callbacks.monitor import Monitor
from lm.training.callbacks.process import Process, restoring_warnings
from lm.training.callbacks.progress import ProgressBar
from lm.training.data import TextDataModule
from lm.training.module import LanguageModule
from lm.training.schedule import StepLimit

_WORSE = 0.05  # nats; the first steps of a sound run can lose this much
_PROFILERS = {
    "simple": profilers.SimpleProfiler,
    "advanced": profilers.AdvancedProfiler,
    "pytorch": profilers.PyTorchProfiler,
}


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
    module: LanguageModule,
    data: TextDataModule,
    arguments: Mapping[str, Any],
    folder: RunFolder,
    checkpoint_seconds: float,
) -> Fit | None:
    """Train to the end of the schedule and leave the best weights in `module`. `arguments` are the Trainer's.

    Of several processes that each call this, all but the first get None.
    """
    last, best = folder.checkpoints / LAST_CHECKPOINT, folder.checkpoints / BEST_CHECKPOINT
    strategy, environment = hardware.processes(arguments)
    arguments = {**arguments, "strategy": strategy, "plugins": [environment] if environment else []}
    monitor, deferred = Monitor(data), signals.DeferredSignals(forward="spawn" in strategy)
    keeper = Checkpoints(folder.checkpoints, checkpoint_seconds, monitor, deferred)

    def restore() -> int:
        """The callbacks' state comes from the file, because other processes may have done the training."""
        if not last.exists():
            return 0
        checkpoint = checkpoint_files.load(last)
        for callback in (monitor, keeper):
            callback.load_state_dict(checkpoint["callbacks"][callback.state_key])
        return int(checkpoint["global_step"])

    steps, divergence = restore(), None
    if steps and best.exists():
        checkpoint_files.load(best)  # damage is named now, and not after the training
    if not keeper.finished:
        if steps:
            terminal.note(f"Resuming from step {steps}.")
        logger = tensorboard.Logger(folder.tensorboard, steps)
        with restoring_warnings(), signals.handled_by(deferred), contextlib.closing(logger):
            trainer = _trainer(arguments, folder, logger, monitor, keeper)
            try:
                with _explained(trainer, keeper):
                    trainer.fit(module, data, ckpt_path=last if steps else None, weights_only=True)
            except Diverged as error:
                divergence = error
            except (Stopped, ProcessExitedException) as error:
                if not deferred.received:
                    raise UserError("A training process was stopped or killed. Run lm resume to go on.") from error
        if deferred.received:
            raise Interrupted(deferred.received)
        if not trainer.is_global_zero:
            return None
        module.zero_grad()
        trainer.optimizers = []  # the Trainer lingers in cycles, and would keep their state
        release_memory()
        steps = restore() if trainer.strategy.launcher else trainer.global_step
    if divergence and not (best.exists() and monitor.history):
        raise divergence
    module.load_state_dict(checkpoint_files.load(best if best.exists() else last)["state_dict"])
    data.trainer = None  # the figure below is this process's alone
    before, after = monitor.history[0]["train_loss"], module.cpu().exact_loss(data.held_out(data.corpus.train_sample))
    if not after <= max(before, data.corpus.unigram_entropy) + _WORSE:  # a run may start from a trained model
        raise divergence or diverged(module, f"Training raised the loss from {before:.2f} to {after:.2f}")
    return Fit(monitor.history, monitor.tokens, monitor.seconds, monitor.epochs, keeper.best_epoch, steps, divergence)


def _trainer(
    arguments: Mapping[str, Any], folder: RunFolder, logger: tensorboard.Logger, monitor: Monitor, keeper: Checkpoints
) -> pl.Trainer:
    options = {"num_sanity_val_steps": 0, "enable_model_summary": False, "log_every_n_steps": 20, **arguments}
    others = list(options["callbacks"])
    for callback in others:
        checkpoint_files.require_plain(callback.state_dict(), type(callback).__name__)
    own_bar = any(isinstance(callback, pl.callbacks.ProgressBar) for callback in others)
    if options.get("enable_progress_bar", True) and not own_bar:
        others.append(ProgressBar(monitor))
    if (limit := options.pop("max_steps", -1)) != -1:
        others.append(StepLimit(limit))
    if profiler := _PROFILERS.get(str(options.get("profiler"))):
        options["profiler"] = profiler(folder.path, "profile")
    options |= {
        "callbacks": [Process(), monitor, *others, keeper],
        "logger": [logger, *(options.get("logger") or [])],
        "plugins": [checkpoint_files.CheckpointFiles(), *options["plugins"]],
        "default_root_dir": folder.checkpoints,  # under Slurm, Lightning resumes from any hpc_ckpt file in it
        "enable_progress_bar": own_bar,
        "use_distributed_sampler": False,
    }
    try:
        return pl.Trainer(**options)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise _refusal(error) from error


def _refusal(error: Exception) -> UserError:
    return UserError(f"Lightning refuses the trainer settings: {' '.join(str(error).split())}")


@contextlib.contextmanager
def _explained(trainer: pl.Trainer, keeper: Checkpoints) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch:
        keeper.mailbox = Path(scratch, "ending")
        try:
            yield
        except (MisconfigurationException, ValueError) as error:
            if trainer.global_step:
                raise
            raise _refusal(error) from error
        except ProcessRaisedException as error:
            raise keeper.spawned_ending() or error from None
        except torch.OutOfMemoryError as error:
            raise UserError(OUT_OF_MEMORY) from error
        except BrokenPipeError as error:
            raise UserError("A callback could not print: the pipe is closed. Run lm resume to go on.") from error
