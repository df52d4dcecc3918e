"""The words that one training step works with: those of its batch, and a sample of the others."""

from typing import NamedTuple

import torch
from torch import Tensor

from lm.models.noise import Noise


class Candidates(NamedTuple):
    words: Tensor  # (K,), all different
    log_chances: Tensor  # (K,): of each one's being among them
    places: Tensor  # (V,): each one's place among them; other entries mean nothing


def draw(certain: Tensor, proposal: Tensor, count: int, noise: Noise) -> Candidates:
    """`count` different words that include all of `certain`.

    Priority sampling (Duffield, Lund and Thorup 2007): dividing by the chances makes the softmax's denominator
    unbiased, and the fixed count keeps shapes constant and the device busy.
    """
    keys = (noise.uniform(proposal) / proposal).index_fill_(0, certain, -1.0)
    keys, words = keys.topk(count + 1, largest=False)
    keys, words, threshold = keys[:-1], words[:-1], keys[-1]
    log_chances = torch.where(keys < 0, 0.0, (proposal.index_select(0, words) * threshold).clamp_(max=1).log_())
    places = words.new_zeros(len(proposal)).index_copy_(0, words, torch.arange(count, device=words.device))
    return Candidates(words, log_chances, places)
