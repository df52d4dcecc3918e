"""The training loss: cross-entropy over a sample of the vocabulary, fused with the output layer."""

import math
from bisect import bisect
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.models.candidates import Candidates, draw
from lm.models.forms import split
from lm.models.network import Network
from lm.models.noise import Noise
from lm.models.precision import compute_dtype
from lm.settings import Count, NotNegative, Section
from lm.text.vocabulary import END, PAD

_LOGITS_ON_CPU, _LOGITS_ON_GPU = 1 << 21, 1 << 26  # at once: few enough for the cache; many enough to fill the device
_ALIGNMENT = 8  # a GPU's fast matrix products need a multiple of this many words

# The sampled softmax overrates rare words. Late steps can undo that, so the negatives triple at these shares of a run.
_TRIPLING_AT = (0.5, 0.85)


class LossSettings(Section):
    """The `loss` keys."""

    negatives: Count | None = 256  # a step scores this many words besides its batch's, at first; None scores all
    activation_penalty: NotNegative = 0.0  # on the mean squared feature (Merity, McCann and Socher 2017)

    def negatives_at(self, progress: float) -> int | None:
        """At this share of the schedule."""
        return self.negatives and self.negatives * int(3 ** bisect(_TRIPLING_AT, progress))


class SampledLoss(nn.Module):
    proposal: Tensor  # the root of each word's count
    excess: Tensor  # added to the logits in training alone, so that the network learns the frequencies of new text

    def __init__(self, entries: int, settings: LossSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("proposal", torch.ones(entries))
        self.register_buffer("excess", torch.zeros(entries), persistent=False)

    def draw_by(self, counts: Tensor) -> None:
        self.proposal.copy_(counts.sqrt())

    @property
    def rarity(self) -> Tensor:
        """One for a typical word, and larger for a rarer one."""
        return (self.proposal.log().mean() - self.proposal.log()).exp()

    def candidates(self, ids: Tensor, different: int, progress: float, noise: Noise) -> Candidates | None:
        """For a batch with these `ids`, of that many words, at this share of the schedule. None means all words."""
        if not (negatives := self.settings.negatives_at(progress)):
            return None
        count = negatives + 64 * math.ceil(different / 64)  # few shapes
        readiness = self.proposal * self.proposal.sqrt()  # the power of 3/4, as in Mikolov et al. (2013)
        return draw(split(ids)[0], readiness, count, noise) if count < len(readiness) - 1 else None

    def forward(
        self, network: Network, features: Tensor, targets: Tensor, candidates: Candidates | None, noise: Noise
    ) -> Tensor:
        """The summed cross-entropy of `targets` (N,) after `features` (N, H)."""
        bias, words = network.output_bias + self.excess, split(targets)[0]
        counted, scored = words != PAD, candidates.words if candidates else None
        if candidates:
            bias = bias.index_select(0, candidates.words) - candidates.log_chances
            words = candidates.places.index_select(0, words)
        dtype = compute_dtype(features.device)
        projected, weight = network.project(features, noise), network.output_weights(scored)
        if not features.is_cpu and (spare := -len(bias) % _ALIGNMENT):
            weight, bias = functional.pad(weight, (0, 0, 0, spare)), functional.pad(bias, (0, spare), value=-math.inf)
        inputs = (tensor.to(dtype) for tensor in (projected, weight, bias))
        loss: Tensor = FusedCrossEntropy.apply(*inputs, words, counted)
        return loss + network.forms.summed_loss(features, targets) if network.forms else loss

    def penalty(self, features: Tensor) -> Tensor | float:
        """Summed over the rows of `features` (N, H)."""
        weight = self.settings.activation_penalty / features.shape[1]
        return weight and features.square().sum(dtype=torch.float32) * weight


class FusedCrossEntropy(torch.autograd.Function):
    """The summed cross-entropy of `features @ weight.T + bias` over the rows that are `counted`.

    The gradient of the logits is the softmax less the one-hot target, so it is made in place in the forward
    pass, and the largest tensor of the step is never kept or copied.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            delta = torch.addmm(bias, features, weight.T)
            torch.softmax(delta, dim=1, out=delta)
            places = torch.arange(len(targets), device=targets.device), targets
            own = delta[places]
            delta[places] = own - 1  # on a CPU, scatter_ would copy the whole of a bf16 matrix to fp32 and back
            mask = counted[:, None].to(delta.dtype)
            ctx.save_for_backward((delta @ weight) * mask, delta.T @ (features * mask), (mask.T @ delta)[0])
            if own.dtype == torch.float16:  # where a merely unlikely word rounds to zero
                own = own.clamp(min=1e-7)
            precise = torch.promote_types(own.dtype, torch.float32)
            return -torch.where(counted, own, 1).to(precise).log().sum()

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * gradient[0] for saved in ctx.saved_tensors), None, None


def exact_totals(network: Network, features: Tensor, targets: Tensor) -> Tensor:
    """Under the full softmax: the summed loss, the right first guesses, the targets and the forms' summed loss."""
    totals = torch.zeros(4, device=features.device)
    if network.forms:
        totals[3], targets = network.forms.summed_loss(features, targets), split(targets)[0]
    dtype = compute_dtype(features.device)
    weight, bias = network.output_weights().to(dtype), network.output_bias.to(dtype)  # autocast would, for each chunk
    rows = max(64, (_LOGITS_ON_CPU if features.is_cpu else _LOGITS_ON_GPU) // len(bias))
    for chunk, wanted in zip(network.project(features).split(rows), targets.split(rows), strict=True):
        logits = functional.linear(chunk, weight, bias).float()
        own = logits.gather(1, wanted[:, None])[:, 0]
        totals[1] += ((own >= logits[:, END:].amax(dim=1)) & (wanted >= END)).sum()
        torch.log_softmax(logits, dim=1, out=logits)
        totals[0] += functional.nll_loss(logits, wanted, ignore_index=PAD, reduction="sum")
    totals[2] = (targets != PAD).sum()
    return totals
