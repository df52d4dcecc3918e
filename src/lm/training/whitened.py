"""The default optimiser: whitened updates for a core's matrices, row-wise RMSprop for everything else."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9  # with more, large networks oscillate
_MATRIX_MEMORY = 0.95
# Steps between samples of a covariance, and between its inverse roots. It changes fastest at first.
_EARLY_STEPS, _EARLY_GAPS, _LATER_GAPS = 256, (2, 16), (4, 64)
_ROW_MEMORY = 0.997  # long, because a rare word's row seldom has a gradient
_SWEEP = 16  # steps between sweeps of weight decay over a word table
_DAMPING = 1e-4  # of the mean eigenvalue
_ROUNDING = 1e-4  # of the covariance's norm: how far below zero products in TF32 can take an eigenvalue


class Whitened(torch.optim.Optimizer):
    """Parameter groups with `whiten=True` hold matrices; the others hold word tables and biases.

    A matrix's momentum is multiplied by the inverse root of its gradients' covariance on the input side, as
    in one-sided Shampoo (Gupta, Koren and Singer 2018). That has the effect of Muon's orthogonalisation for
    one matrix product a step. Tables keep one number a row and no momentum, so a row without a gradient
    needs no work, and a sparse gradient gives the same result as a dense one.
    """

    def __init__(
        self,
        groups: Iterable[dict[str, Any]],
        lr: float,
        dtype: torch.dtype = torch.float32,
        word_decay: Mapping[Any, Tensor] | None = None,
        anchors: Mapping[Any, Tensor] | None = None,
    ) -> None:
        """`word_decay` has each row's multiple of its table's decay."""
        super().__init__(groups, {"lr": lr, "weight_decay": 0.0, "whiten": False})
        self._dtype = dtype  # of the matrix products
        self._word_decay, self._anchors = word_decay or {}, anchors or {}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                update = self._update_matrix if group["whiten"] else self._update_rows
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        state = self.state[parameter]
                        state["step"] = state.get("step", 0) + 1
                        update(parameter, parameter.grad, state, group)
        return loss

    def _update_matrix(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        lr, decay = group["lr"], group["weight_decay"]
        step, (outputs, inputs) = state["step"], weight.shape
        if step == 1:
            state["momentum"] = torch.zeros_like(weight)
            state["covariance"] = weight.new_zeros(inputs, inputs)
            state["row_squares"] = weight.new_zeros(outputs, 1)
        by_products = weight.device.type != "cpu"
        sample, refresh = _EARLY_GAPS if step < _EARLY_STEPS else _LATER_GAPS
        if step < 16 or step % sample == 0:
            compact = gradient if by_products else gradient.to(self._dtype)
            state["covariance"].lerp_((compact.T @ compact).float(), 1 - _MATRIX_MEMORY)
        if step % refresh == 0 or step in (1, 2, 4, 8):
            state["whitening"] = inverse_root(state["covariance"], by_products)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov
        direction = (ahead.to(self._dtype) @ state["whitening"].to(self._dtype)).float()
        # The four gates' gradients differ in size, so each row is evened out; then all to a fixed length.
        squares = torch.linalg.vector_norm(direction, dim=1, keepdim=True).square_()
        scale = (state["row_squares"].lerp_(squares, 1 - _MATRIX_MEMORY) + 1e-30).rsqrt_()
        scale *= ((squares * scale * scale).sum() / weight.numel() + 1e-30).rsqrt_()
        shrink(weight, 1 - lr * decay, self._anchors)
        weight.addcmul_(direction, scale, value=-0.2 * lr)  # 0.2: the size of an Adam step

    def _update_rows(self, weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
        table, lr, decay = torch.atleast_1d(weight), group["lr"], group["weight_decay"]
        table = table.view(len(table), -1)
        if state["step"] == 1:
            state["squares"], state["shrink"] = weight.new_zeros(len(table)), 1.0
        squares = state["squares"].mul_(_ROW_MEMORY)
        rate = -lr * (1 - _ROW_MEMORY ** state["step"]) ** 0.5
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            rows, values = gradient.indices()[0], gradient.values()
            squares.index_add_(0, rows, values.square().mean(dim=1), alpha=1 - _ROW_MEMORY)
            table.index_add_(0, rows, values * (rate / (squares[rows].sqrt_() + 1e-9))[:, None])
        else:
            values = gradient.reshape(table.shape)
            squares.add_(values.square().mean(dim=1), alpha=1 - _ROW_MEMORY)
            table.addcdiv_(values, (squares.sqrt() + 1e-9)[:, None], value=rate)
        state["shrink"] *= 1 - lr * decay
        if decay and state["step"] % _SWEEP == 0:
            shrink(weight, state["shrink"] ** self._word_decay.get(weight, 1), self._anchors)
            state["shrink"] = 1.0


def shrink(weight: Tensor, factor: Tensor | float, anchors: Mapping[Any, Tensor]) -> None:
    """Weight decay: towards the weight's anchor where it has one (Li, Grandvalet and Davoine 2018), or else zero."""
    if weight in anchors:
        weight.lerp_(anchors[weight], 1 - factor)
    else:
        weight.mul_(factor)


def inverse_root(covariance: Tensor, by_products: bool) -> Tensor:
    """The damped inverse square root, up to a factor.

    An eigendecomposition is quickest on a CPU but waits for a GPU, where Newton-Schulz iteration does not.
    That diverges on a negative eigenvalue, so it needs a covariance that was never rounded to bf16.
    """
    identity = torch.eye(len(covariance), device=covariance.device)
    damped = torch.nan_to_num(covariance / covariance.trace(), 0, 0, 0) + identity * (_DAMPING / len(covariance))
    if not by_products:
        values, vectors = torch.linalg.eigh(damped)
        root: Tensor = (vectors * values.clamp(min=_DAMPING / len(covariance)).rsqrt()) @ vectors.T
        return root
    damped, root = damped / damped.norm() + identity * _ROUNDING, identity
    for _ in range(15):
        factor = 1.5 * identity - 0.5 * root @ damped
        damped, root = damped @ factor, factor @ root
    return root
