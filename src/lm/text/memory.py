"""What a model file remembers of the texts that it was trained on, so that they never pass for held-out text later.

It is a number for each sequence, made from its words' entries in the vocabulary. Case and punctuation do not count, and
no word outside the vocabulary can be recovered.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm.text.vocabulary import END, UNKNOWN, Ids, sequence_bounds, words_of

_MOST = 20_000  # sequences; of more, those with the lowest numbers are a fair sample
_TELLING = 6  # known words; a shorter sequence may recur by chance
_FEWEST_IN_SAMPLE = 4  # matches, from which a share is estimated
_CHUNK = 50_000

Numbers = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Memory:
    entries: int  # of the vocabulary then, with which any later one begins
    held_out: Numbers
    trained: Numbers
    sampled_up_to: int  # `trained` is complete up to this number

    @classmethod
    def of(cls, words: Sequence[str], train: Ids | None, held_out: Sequence[Ids]) -> Memory:
        """`words` is the vocabulary. Without `train`, nothing is known of the training text."""
        each = (_numbered(ids, words)[0] for ids in held_out)
        held = np.unique(np.concatenate([np.empty(0, np.uint32), *each]))[:_MOST]
        if train is None:
            return cls(len(words), held, held[:0], -1)
        trained = np.unique(_numbered(train, words)[0])
        return cls(len(words), held, trained[:_MOST], int(trained[_MOST - 1]) if len(trained) > _MOST else 2**32)

    @property
    def is_blank(self) -> bool:
        return self.sampled_up_to < 0

    def to_dict(self) -> dict[str, Any]:
        lists = {name: getattr(self, name).astype("<u4").tobytes() for name in ("held_out", "trained")}
        return vars(self) | {name: base64.b64encode(content).decode() for name, content in lists.items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Memory:
        held_out, trained = (np.frombuffer(base64.b64decode(stored[name]), "<u4") for name in ("held_out", "trained"))
        return cls(stored["entries"], held_out, trained, stored["sampled_up_to"])


class Recalled(NamedTuple):
    """For each sequence of a text."""

    held_out: NDArray[np.bool_]  # a stock phrase may have been held out and also trained on
    trained: NDArray[np.bool_]
    unsure: NDArray[np.bool_]  # it may have been trained on
    share: float  # of the text that was trained on, as far as is known


def recall(memories: Sequence[Memory], words: Sequence[str], *readings: Ids) -> Recalled:
    """`readings` are of one text, token for token: with its private strings, and without."""
    lengths = sequence_bounds(readings[0])[1]
    held, trained, unsure = (np.zeros(len(lengths), bool) for _ in range(3))
    share = 0.0
    for memory in memories:
        numbers, known = map(np.stack, zip(*(_numbered(ids, words[: memory.entries]) for ids in readings), strict=True))
        among, was_held = (np.isin(numbers, each).any(axis=0) for each in (memory.trained, memory.held_out))
        sure = among | (numbers <= memory.sampled_up_to).all(axis=0)
        telling = (known[0] >= _TELLING) | (among.sum() > max(sure.sum() / 2, 20))  # or chance cannot explain so many
        found = among & telling
        own_share = float(lengths[found].sum() / max(lengths[sure].sum(), 1))
        own_share *= bool(sure.all() or found.sum() >= _FEWEST_IN_SAMPLE)
        if own_share > 0.03 or was_held.sum() > len(memory.held_out) / 2:  # more than stock phrases
            held |= was_held & ~(among & (known[0] >= _TELLING))
            trained, unsure = trained | among, unsure | ~(sure | was_held)
        share = max(share, own_share)
    return Recalled(held, trained, unsure, share)


def _numbered(ids: Ids, words: Sequence[str]) -> tuple[Numbers, Ids]:
    """Each sequence's number, and how many known words it has."""
    counted = np.array([True] * (END + 1) + [any(map(str.isalnum, word)) for word in words[END + 1 :]])
    starts, numbers, known = sequence_bounds(ids)[0], [], []
    for part in np.split(ids, starts[_CHUNK::_CHUNK]):
        entries = np.where(words_of(part) < len(words), words_of(part), UNKNOWN).astype(np.int64)
        firsts, lengths = sequence_bounds(entries := entries[counted[entries]])
        mixed = (entries + (np.arange(len(entries)) - np.repeat(firsts, lengths) << 20)).astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        numbers.append((np.add.reduceat(mixed, firsts) >> np.uint64(32)).astype(np.uint32))
        known.append(np.add.reduceat(entries > END, firsts, dtype=np.int32))
    return np.concatenate(numbers), np.concatenate(known)
