"""Choosing the optimiser, and giving each group of parameters its rate and its decay."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import torch
from hydra.utils import get_object
from pydantic import ConfigDict, field_validator
from torch import Tensor
from torch.optim import Optimizer

from lm.errors import UserError, refusing
from lm.models.network import ParameterGroups
from lm.settings import NotNegative, Positive, Section, Share
from lm.training.schedule import Schedule
from lm.training.whitened import Whitened, shrink

NAMED: dict[str, type[Optimizer]] = {"whitened": Whitened, "adam": torch.optim.AdamW, "sgd": torch.optim.SGD}


class OptimizerSettings(Section):
    """The `optimizer` keys. Any other is an argument of the optimiser's class."""

    model_config = ConfigDict(extra="allow")

    name: str = "whitened"  # one of NAMED, or a dotted path
    lr: Positive = 6e-3  # the peak rate
    weight_decay: NotNegative = 0.1  # decoupled, with every optimiser
    embedding_lr_scale: Positive = 2.5  # the word tables' rate, as a multiple of lr
    embedding_decay_scale: NotNegative = 1.0  # their decay, as a multiple of weight_decay
    schedule: Schedule = "decay"
    rare_word_decay: NotNegative = 0.0  # a word's decay goes as its rarity to this power
    averaging: Share = 0.0  # the share of the steps so far over which the weights are averaged

    @field_validator("name")
    @classmethod
    def _named_or_dotted(cls, name: str) -> str:
        if name not in NAMED and not re.fullmatch(r"\w+(\.\w+)+", name):
            raise ValueError(f"should be {', '.join(NAMED)} or a dotted path such as torch.optim.RMSprop")
        return name

    @property
    def arguments(self) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in (self.model_extra or {}).items()}


def optimizer_class(name: str) -> type[Optimizer]:
    with refusing(f"optimizer.name={name} cannot be imported"):
        found = NAMED.get(name) or get_object(name)
    if not (inspect.isclass(found) and issubclass(found, Optimizer)):
        raise UserError(f"optimizer.name={name} is not a subclass of torch.optim.Optimizer.")
    return found


@dataclass(frozen=True)
class OptimizerFactory:
    settings: OptimizerSettings

    @property
    def takes_sparse_gradients(self) -> bool:
        return self.settings.name == "whitened"

    def __call__(
        self,
        parameters: ParameterGroups,
        word_decay: Sequence[Tensor],
        precision: str,
        clipped: bool,
        anchors: Mapping[Any, Tensor] | None = None,
    ) -> Optimizer:
        """Each group has its `peak_lr`, for the schedule. `word_decay` has each row's multiple, for each table."""
        settings = self.settings
        lr, table_lr, decay = settings.lr, settings.lr * settings.embedding_lr_scale, settings.weight_decay
        decays = decay, decay, decay * settings.embedding_decay_scale, 0.0
        groups: list[dict[str, Any]] = [
            {"params": some, "lr": rate, "peak_lr": rate, "weight_decay": own_decay}
            for some, rate, own_decay in zip(parameters, (lr, lr, table_lr, table_lr), decays, strict=True)
        ]
        with refusing(f"optimizer.name={settings.name} cannot train this network with its settings"):
            if settings.name == "whitened":
                groups[0]["whiten"] = True
                dtype = torch.bfloat16 if precision == "bf16-mixed" else torch.float32
                return Whitened(
                    groups,
                    lr,
                    dtype,
                    dict(zip(parameters.tables, word_decay, strict=True)),
                    anchors,
                    **settings.arguments,
                )
            return self._with_decoupled_decay(
                groups, word_decay, anchors or {}, may_fuse=not clipped and precision != "16-mixed"
            )

    def try_out(self) -> None:
        """Some optimisers refuse a vector, a dense gradient or an argument only as they take a step."""
        weights = [torch.nn.Parameter(torch.ones(shape)) for shape in ((2, 2), (2,), (2, 2), (2,))]
        optimizer = self(ParameterGroups(*([weight] for weight in weights)), [torch.ones(2, 1)], "32-true", False)
        for weight in weights:
            weight.grad = torch.ones_like(weight)
        with refusing(f"optimizer.name={self.settings.name} cannot take a step"):
            optimizer.step(lambda: 1.0)

    def _with_decoupled_decay(
        self, groups: list[dict[str, Any]], word_decay: Sequence[Tensor], anchors: Mapping[Any, Tensor], may_fuse: bool
    ) -> Optimizer:
        """Most of torch's optimisers would add the decay to the gradient, where the same number means far more."""
        settings, arguments = self.settings, self.settings.arguments
        tables = [multiple * settings.embedding_lr_scale for multiple in word_decay]
        decays = [
            (parameter, group["weight_decay"] * multiple)
            for group, multiples in zip(groups, (repeat(1.0), repeat(1.0), tables, ()), strict=True)
            for parameter, multiple in zip(group["params"], multiples, strict=False)
            if group["weight_decay"]
        ]
        groups = [group | {"weight_decay": 0.0} for group in groups]
        if settings.name == "adam":
            # Fused, it takes fp16's gradients still scaled, and neither clipping nor logged norms could be right.
            arguments.setdefault("fused", may_fuse)
        elif settings.embedding_lr_scale == 1:  # some optimisers take only one group
            groups = [groups[0] | {"params": [parameter for group in groups for parameter in group["params"]]}]
        optimizer = optimizer_class(settings.name)(groups, lr=settings.lr, **arguments)  # type: ignore[call-arg]

        @torch.no_grad()
        def decay(stepped: Optimizer, *_: Any) -> None:
            for parameter, strength in decays:
                if parameter.grad is not None:
                    shrink(parameter, 1 - stepped.param_groups[0]["lr"] * strength, anchors)

        optimizer.register_step_post_hook(decay)
        return optimizer
