"""Interpolated modified Kneser-Ney n-grams (Chen and Goodman 1998), on whole arrays.

An n-gram's key is the number of its first n - 1 tokens, times the number of entries, plus its last token. Its own
number is its key's place in sorted order, so the n-grams of one context lie together.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm.text.vocabulary import PAD, Ids, sequence_bounds

Shares = NDArray[np.float64]

_AT_ONCE, _SPACING = 1 << 19, 1 << 8  # places in one part of a large text; places between those that plan the parts


class Level(NamedTuple):
    """The n-grams of one length."""

    entries: int
    keys: NDArray[np.int64]
    kept: NDArray[np.float32]  # by n-gram: its discounted share of its context
    freed: NDArray[np.float32]  # by context: the share that is left to shorter ones

    def numbers(self, contexts: Ids, tokens: Ids) -> Ids:
        """-1 for an n-gram that the training text lacks."""
        wanted = contexts.astype(np.int64) * self.entries + tokens
        places: Ids = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
        return np.where((self.keys[places] == wanted) & (contexts >= 0), places, -1)


def levels(train: Ids, entries: int, order: int) -> Iterator[Level]:
    """One at a time, so that a large text needs the memory of only one."""
    text, depth = _marked(train.astype(np.min_scalar_type(entries)), order)
    del train
    keys, numbers = np.arange(-1, entries), text.astype(np.int32) + 1
    contexts = 1
    for n in range(1, order + 1):
        # An n-gram counts once for each different token before it, unless nothing can come before it.
        longer, is_first = (keys, numbers), np.True_
        if n < order:
            *longer, is_first = _numbered(numbers, text, entries, depth >= n)  # type: ignore[assignment]
        counted = (depth == n - 1) & (n > 1) | (depth >= n) & is_first
        counts = np.zeros(len(keys), np.float32)
        np.add.at(counts, numbers[counted], np.float32(1))
        del numbers, counted, is_first
        yield _level(entries, keys, counts, contexts)
        contexts, (keys, numbers) = len(keys), longer  # noqa: F841
        del counts, longer


def probabilities(trained: Iterable[Level], query: Ids, base: Shares | float, instead: Ids | None = None) -> Shares:
    """Of each token of `query` or, in the same contexts, of the tokens `instead` (rows, tokens). `base` is order 0."""
    text, depth = _marked(query, 1)
    asked = np.flatnonzero(depth)
    tokens = query if instead is None else instead
    result, contexts = np.zeros(tokens.shape) + base, np.zeros(len(text), np.int64)
    for level in trained:
        numbers = level.numbers(here := contexts[asked], tokens)
        result = np.where(
            here >= 0, np.where(numbers >= 0, level.kept[numbers], 0) + level.freed[here] * result, result
        )
        contexts = np.roll(level.numbers(contexts, text), 1)
        contexts[depth == 0] = -1
        del level  # before the next is made
    return result


def _marked(ids: Ids, deepest: int) -> tuple[Ids, NDArray[np.int8]]:
    """With a start marker before each sequence, at which contexts stop, and each token's distance from it."""
    text = np.insert(ids, sequence_bounds(ids)[0], PAD)
    depth, starts = np.full(len(text), deepest, np.int8), np.flatnonzero(text == PAD)
    for distance in reversed(range(deepest)):
        depth[(starts + distance)[starts + distance < len(text)]] = distance
    return text, depth


def _numbered(
    shorter: Ids, tokens: Ids, entries: int, valid: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], Ids, NDArray[np.bool_]]:
    """The different keys, each place's number, and one place for each key. Places that are not valid share -1.

    `shorter` has the numbers of the n-grams with one token less, so each is the context of the next place.
    """
    numbers, is_first = np.zeros(len(tokens), np.int32), np.zeros(len(tokens), bool)
    found, done = np.empty(len(tokens) + 1, np.int64), 1  # what is never filled takes no memory
    found[0] = -1
    # Keys are in the order of their contexts, so a large text can be sorted a part at a time.
    edges = np.sort(shorter[::_SPACING])[_AT_ONCE // _SPACING :: _AT_ONCE // _SPACING]
    for low, high in pairwise([0, *np.unique(edges).tolist(), 2**31 - 1]):
        places = 1 + np.flatnonzero(valid[1:] & (shorter[:-1] >= low) & (shorter[:-1] < high))
        keys = shorter[places - 1].astype(np.int64) * entries + tokens[places]
        order = keys.argsort()
        keys, places = keys[order], places[order]
        is_new = np.diff(keys, prepend=-1) > 0
        numbers[places], is_first[places[is_new]] = is_new.cumsum(dtype=np.int32) + (done - 1), True
        keys = keys[is_new]
        found[done : (done := done + len(keys))] = keys
    return found[:done], numbers, is_first


def _level(entries: int, keys: NDArray[np.int64], counts: NDArray[np.float32], contexts: int) -> Level:
    """Uses up `counts`."""
    capped = np.minimum(counts, 5).astype(np.int8)
    discounts = _discounts(np.array([np.count_nonzero(capped == n) for n in range(5)])).astype(np.float32)
    freed = np.ones(contexts, np.float32)
    cuts = np.searchsorted(keys, keys[_AT_ONCE::_AT_ONCE] // entries * entries).tolist()  # between contexts
    for part in starmap(slice, pairwise([1, *cuts, len(keys)])):
        owners, taken = keys[part] // entries, discounts[np.minimum(capped[part], 3)]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        totals = np.add.reduceat(counts[part], starts)
        freed[owners[starts]] = np.where(totals > 0, np.add.reduceat(taken, starts) / totals.clip(1), 1)
        counts[part] = (counts[part] - taken) / np.repeat(totals.clip(1), np.diff(starts, append=len(owners)))
    return Level(entries, keys, counts, freed)


def _discounts(having: Ids) -> Shares:
    """What is taken from counts of 0, 1, 2 and more, given how many n-grams have each count."""
    counts = np.arange(1, 4)
    if having[1:5].all():
        estimates = counts - (counts + 1) * having[1] / (having[1] + 2 * having[2]) * having[2:5] / having[1:4]
        if (estimates > 0).all():
            return np.concatenate([[0], estimates])
    return np.array([0, 0.5, 1, 1.5])  # too little text to estimate from
