"""Vectors that words share by their beginnings and endings, so that a rare word starts from what its like have learned.

They are added to the words' own while a network trains, and folded into them in the model file.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lm.text.vocabulary import END

_ENDINGS, _FEWEST_BY_ENDING = (2, 3), 4
_BEGINNINGS, _FEWEST_BY_BEGINNING = (4,), 2
_WIDEST_AT_FULL_SCALE = 128  # a step of an affix moves many words at once, which unsettles wider embeddings


def affixes_of(words: Sequence[str]) -> Tensor:
    """(words, 3): a number for each affix that enough words share, and 0 for none."""
    found = [
        [f"-{word[-n:]}" if len(word) > n + 1 else "" for n in _ENDINGS]
        + [f"{word[:n]} " if len(word) >= n else "" for n in _BEGINNINGS]
        for word in [""] * (END + 1) + [word.lower() for word in words[END + 1 :]]
    ]
    counts, numbers = Counter(affix for each in found for affix in each), {"": 0}
    for affix, count in counts.items():
        if count >= (_FEWEST_BY_BEGINNING if affix.endswith(" ") else _FEWEST_BY_ENDING):
            numbers.setdefault(affix, len(numbers))
    return torch.from_numpy(np.array([[numbers.get(affix, 0) for affix in each] for each in found]))


class Affixes(nn.Module):
    of_words: Tensor

    def __init__(self, of_words: Tensor, size: int) -> None:
        super().__init__()
        self.register_buffer("of_words", of_words.clone())
        self.weight = nn.Parameter(torch.zeros(int(of_words.max()) + 1, size))

    def forward(self, words: Tensor | None = None, sparse: bool = False) -> Tensor:
        """The sum for each of these words, or of all."""
        own = self.of_words if words is None else self.of_words.index_select(0, words.flatten())
        sums = functional.embedding_bag(own, self.weight, mode="sum", sparse=sparse, padding_idx=0)
        if (scale := _WIDEST_AT_FULL_SCALE / self.weight.shape[1]) < 1:
            sums *= scale
        return sums if words is None else sums.view(*words.shape, -1)

    def rarity(self, of_words: Tensor) -> Tensor:
        """From the words' own, which go as the inverse root of their counts."""
        shares = (of_words**-2)[:, None].expand_as(self.of_words)
        return (
            of_words.new_zeros(len(self.weight)).index_add_(0, self.of_words.ravel(), shares.ravel()).add(1e-6).rsqrt()
        )
