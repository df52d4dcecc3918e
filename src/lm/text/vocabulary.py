"""The words that a model knows, and the ids of tokens.

An id's lowest 20 bits are its word's entry. With an open vocabulary, the next 3 are the form in which the word is
written, and those above tell an unknown word's spelling from the others of its text. A network reads the first two.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm.text.tokenizing import UNKNOWN_TOKEN

PAD, UNKNOWN, END = 0, 1, 2
END_TOKEN = "<eos>"
RESERVED = ("<pad>", UNKNOWN_TOKEN, END_TOKEN)

Ids = NDArray[np.integer]  # sequences one after another, each closed by END
WORD_BITS, FORM_BITS = 20, 3


def packed(word: Any, form: Any, spelling: Any = 0) -> Any:
    return word | form << WORD_BITS | spelling << WORD_BITS + FORM_BITS


def words_of[Id: (int, Ids)](ids: Id) -> Id:
    return ids & (1 << WORD_BITS) - 1


def forms_of[Id: (int, Ids)](ids: Id) -> Id:
    return ids >> WORD_BITS & (1 << FORM_BITS) - 1


def spellings_of[Id: (int, Ids)](ids: Id) -> Id:
    return ids >> WORD_BITS + FORM_BITS


def without_spellings[Id: (int, Ids)](ids: Id) -> Id:
    return ids & (1 << WORD_BITS + FORM_BITS) - 1


def without_forms[Id: (int, Ids)](ids: Id) -> Id:
    return ids ^ forms_of(ids) << WORD_BITS


class Unknown(dict[str, int]):
    """Numbers the spellings of a text's unknown words as it meets them."""

    def __init__(self) -> None:
        self.words: list[str] = []

    def __missing__(self, word: str) -> int:
        self.words.append(word)
        return self.setdefault(word, len(self))


class Encoded(NamedTuple):
    ids: Ids
    unknown: Sequence[str] = ()  # the spellings, by their numbers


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


def tally(ids: Ids, size: int) -> Ids:
    """`np.bincount`, without its copy of a whole text in 64 bits."""
    counts = np.zeros(size, np.int64)
    np.add.at(counts, ids, 1)
    return counts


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
    steps = np.arange(lengths.max(initial=1))[:, None]
    return np.where(steps < lengths, ids[np.minimum(starts + steps, len(ids) - 1)], PAD).astype(np.int64)
