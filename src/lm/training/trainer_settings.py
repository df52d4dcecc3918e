"""The `trainer` keys: Lightning's own arguments, less those that a run cannot honour."""

import re
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import ConfigDict, field_validator, model_validator

from lm.errors import UserError, require
from lm.settings import Count, Positive, Section

_REFUSED = {
    "logger": "Add a logger with logger=csv or +logger.NAME._target_=CLASS.",
    "callbacks": "Add a callback with +callbacks.NAME._target_=CLASS.",
    "plugins": "For plug-ins, train in your own Trainer with lm.prepare.",
    "default_root_dir": "Set hydra.run.dir.",
    "model_registry": "Checkpoints stay in the run's folder.",
    "enable_autolog_hparams": "The run logs its settings itself.",
    "use_distributed_sampler": "The run shares its batches between processes itself.",
    "overfit_batches": "Train on a short file with data.val_fraction=0.",
    "fast_dev_run": "Set +trainer.max_steps=1.",
    "limit_test_batches": "The test figures are exact, and come from the model file.",
    "limit_predict_batches": "A run has no predict loop.",
}


class TrainerSettings(Section):
    """Any other argument of Lightning's Trainer is passed on, and checked there."""

    model_config = ConfigDict(extra="allow")

    max_epochs: Count | Literal[-1]  # -1 leaves the end to max_time or max_steps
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

    @model_validator(mode="after")
    def _honoured(self) -> Self:
        given = self.model_extra or {}
        for name in given.keys() & _REFUSED:
            raise UserError(f"trainer.{name} cannot be set in a run. {_REFUSED[name]}")
        if (steps := given.get("max_steps", -1)) != -1:
            require("trainer.max_steps", steps, 1, whole=True)
            if given.get("min_epochs") or (given.get("min_steps") or 0) > steps:
                raise UserError("trainer.max_steps cannot be combined with min_epochs, or with more min_steps.")
        elif self.max_epochs == -1 and not self.max_time:
            raise UserError("trainer.max_epochs=-1 would never end. Set trainer.max_time too.")
        return self

    @property
    def accumulated_batches(self) -> int:
        count = getattr(self, "accumulate_grad_batches", 1)
        return count if isinstance(count, int) and count > 0 else 1

    def arguments(self) -> dict[str, Any]:
        precision = {"32": "32-true", "bf16": "bf16-mixed"}.get(str(self.precision), self.precision)
        return self.model_dump() | {"max_time": self.max_time and _duration(self.max_time), "precision": precision}


def _duration(value: float | str | dict[str, float]) -> timedelta | None:
    if isinstance(value, str):
        clock = re.fullmatch(r"(?:(\d+):)?(\d+):(\d+):(\d+)", value.strip())
        units = ("days", "hours", "minutes", "seconds")
        value = dict(zip(units, map(float, clock.groups("0")), strict=True)) if clock else {}
    try:
        return timedelta(**value) if isinstance(value, dict) else timedelta(seconds=value)
    except TypeError, OverflowError:
        return None
