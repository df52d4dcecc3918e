"""How far a run has come, and the learning rate there."""

from typing import Literal

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Timer

Schedule = Literal["decay", "constant"]

_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.7


def progress(trainer: pl.Trainer) -> float:
    """The share of the schedule that is done, by steps or by the clock, whichever ends the run sooner."""
    total = trainer.estimated_stepping_batches
    done = trainer.global_step / total if total > 0 else 0.0
    for timer in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(timer, Timer) and (left := timer.time_remaining()) is not None:
            by_clock = timer.time_elapsed() / (timer.time_elapsed() + left)
            done = max(done, trainer.strategy.broadcast(by_clock))  # every process must take the same step
    return min(done, 1.0)


def rate_factor(schedule: Schedule, step: int, done: float) -> float:
    """A short warm-up, a plateau, then a straight line to zero."""
    if schedule == "constant":
        return 1.0
    return min((step + 1) / _WARM_UP_STEPS, 1.0, (1 - done) / _DECAY_SHARE)


def is_log_step(trainer: pl.Trainer, steps_done: int) -> bool:
    return steps_done % max(trainer.log_every_n_steps, 1) == 0  # type: ignore[attr-defined]
