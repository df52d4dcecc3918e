"""`best.ckpt` and `last.ckpt`, and stopping where they leave nothing to lose."""

import io
import math
import time
from pathlib import Path
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lm import files
from lm.errors import Diverged, UserError
from lm.folders import BEST_CHECKPOINT, LAST_CHECKPOINT
from lm.signals import DeferredSignals
from lm.training.module import CHECKPOINT_FORMAT, LanguageModel
from lm.training.monitoring import Monitor
from lm.training.network import Network
from lm.training.schedule import is_log_step

_WORK_PER_SAVE = 60  # an epoch's end is saved once this many times the last save's duration has passed


class Stopped(Exception):
    """Leaves the Trainer after a signal. A KeyboardInterrupt would make Lightning exit the process."""


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        files.write(Path(path), buffer.getbuffer())


def load(path: Path) -> dict[str, Any]:
    """Runs no code from the file."""
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        found = checkpoint.get("lm", {}).get("format")
    except Exception as error:  # a damaged archive can fail in any way
        raise UserError(
            f"{path} is missing, damaged or holds more than plain data. Delete its folder to train anew."
        ) from error
    files.check_format(path, found, CHECKPOINT_FORMAT)
    return checkpoint


class Checkpoints(pl.callbacks.Checkpoint):
    """`best` holds the weights with the lowest validation loss; without validation, those of the last step.

    Until then the lowest training loss stands in, so that a run which diverges still leaves a model.
    """

    def __init__(self, folder: Path, every_seconds: float, monitor: Monitor, signals: DeferredSignals) -> None:
        self._folder, self._every_seconds, self._monitor, self._signals = folder, every_seconds, monitor, signals
        self.best_loss, self.best_epoch, self.validated, self.finished = math.inf, 0.0, False, False
        self._saved_at = self._save_seconds = 0.0
        self._validated_step = 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("best_loss", "best_epoch", "validated", "finished")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in self.state_dict()})

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._signals.install()  # over Lightning's own, which would leave without saving
        self._saved_at = time.monotonic()
        if trainer.fit_loop.restarted_on_epoch_end:  # under max_steps, Lightning is about to count that epoch again
            for count in (trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_progress.total):
                count.processed -= 1  # type: ignore[attr-defined]

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if is_log_step(trainer, trainer.global_step):
            self._require_finite(trainer, outputs["loss"])
        elif trainer.world_size > 1:
            return  # processes agree on a decision only now and then
        # Only between whole steps, and not just before a validation, which a resumed Trainer would skip.
        done = batch_idx + 1
        counted = done if trainer.check_val_every_n_epoch else trainer.fit_loop.total_batch_idx + 1
        before_validation = counted % (trainer.val_check_batch or math.inf) == 0
        if not (before_validation or trainer.is_last_batch or done % trainer.accumulate_grad_batches):
            self._save_if_due(trainer, self._every_seconds)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not trainer.sanity_checking:
            if not self.validated:
                self.validated, self.best_loss = True, math.inf
            self._validated_step = trainer.global_step
            self._offer(trainer, float(trainer.callback_metrics["val/loss"]))

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.current_epoch + 1 != trainer.max_epochs:
            self._save_if_due(trainer, min(self._every_seconds, _WORK_PER_SAVE * self._save_seconds))

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        module = cast(LanguageModel, pl_module)
        self._require_finite(trainer, *module.parameters())
        if not self.validated:
            self._offer(trainer, -math.inf)
        else:
            if self._validated_step != trainer.global_step:  # the schedule ended between two validations
                self._offer_network(trainer, module.network)
            if module.learner is not module.network:  # in a short run the average only lags behind
                self._offer_network(trainer, module.learner)
        self.finished = True
        trainer.save_checkpoint(self._folder / LAST_CHECKPOINT, weights_only=False)

    def _offer_network(self, trainer: pl.Trainer, network: Network) -> None:
        module = cast(LanguageModel, trainer.lightning_module)
        loss = module.measure("val", trainer.val_dataloaders or [], network)["val/loss"]
        if loss < self.best_loss:
            module.network.load_state_dict(network.state_dict())
            self._monitor.note_validation(loss)
            self._offer(trainer, loss)

    def _offer(self, trainer: pl.Trainer, loss: float) -> None:
        if loss != -math.inf:
            self._require_finite(trainer, torch.tensor(loss), *trainer.lightning_module.parameters())
        if loss < self.best_loss:
            self.best_loss, self.best_epoch = loss, self._monitor.epochs
            trainer.save_checkpoint(self._folder / BEST_CHECKPOINT, weights_only=True)

    def _save_if_due(self, trainer: pl.Trainer, interval: float) -> None:
        if (trainer.should_stop and trainer.fit_loop._can_stop_early) or trainer.global_step == trainer.max_steps:
            return  # on_train_end follows
        start, anyone = time.monotonic(), trainer.strategy.reduce_boolean_decision
        stop = anyone(bool(self._signals.received), all=False)
        if stop or anyone(start - self._saved_at >= interval, all=False):
            self._require_finite(trainer, *trainer.lightning_module.parameters())
            if not self.validated and (
                fits := [p["train_loss"] for p in self._monitor.history[1:] if "train_loss" in p]
            ):
                self._offer(trainer, fits[-1])
            trainer.save_checkpoint(self._folder / LAST_CHECKPOINT, weights_only=False)
            self._saved_at = time.monotonic()
            self._save_seconds = self._saved_at - start
        if stop:
            raise Stopped

    def _require_finite(self, trainer: pl.Trainer, *values: torch.Tensor) -> None:
        finite = all(math.isfinite(value.detach().sum()) for value in values)
        if not trainer.strategy.reduce_boolean_decision(finite):
            lr = trainer.lightning_module.hparams["lr"]
            raise Diverged(
                f"The loss stopped being finite by step {trainer.global_step}. "
                f"Lower optimizer.lr (now {lr:g}) or optimizer.weight_decay, or set trainer.precision=32-true."
            )
