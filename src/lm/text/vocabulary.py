"""The words that a model knows, and their ids."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from lm.text.tokenizing import UNKNOWN_TOKEN

PAD, UNKNOWN, END = 0, 1, 2
END_TOKEN = "<eos>"
RESERVED = ("<pad>", UNKNOWN_TOKEN, END_TOKEN)

Ids = NDArray[np.integer]  # sequences one after another, each closed by END


class Vocabulary:
    """`words[i]` is the token with id `i`, and `forms[i]` the same in its usual case ("I", "London")."""

    def __init__(self, words: Sequence[str], forms: Sequence[str] | None = None) -> None:
        self.words = list(words)
        self.forms = list(forms or words)
        self._ids = {word: index for index, word in enumerate(self.words) if index != PAD}

    def __len__(self) -> int:
        return len(self.words)

    @property
    def size(self) -> int:
        """The number of outcomes that the model predicts: all entries but padding."""
        return len(self.words) - 1

    def ids(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]


def sequence_bounds(ids: Ids) -> tuple[Ids, Ids]:
    """Where each sequence starts, and its length with its END."""
    ends = np.flatnonzero(ids == END) + 1
    lengths = np.diff(ends, prepend=0)
    return ends - lengths, lengths


def inputs_for(targets: Ids) -> Ids:
    """The token before each target. END also opens a text, so the first word is predicted too."""
    return np.concatenate([np.array([END], targets.dtype), targets[:-1]])


def padded(ids: Ids, starts: Ids, lengths: Ids) -> NDArray[np.int64]:
    """Slices of `ids` as the columns of a (time, batch) matrix, padded at the end. Never smaller than 1 by 1."""
    if not len(starts):
        return np.full((1, 1), PAD)
    steps = np.arange(max(lengths.max(), 1))[:, None]
    return np.where(steps < lengths, ids[np.minimum(starts + steps, len(ids) - 1)], PAD).astype(np.int64)
