"""An interpolated modified Kneser-Ney n-gram model (Chen and Goodman 1998), on whole arrays.

Training and query text are laid end to end, and each position gets the number of the n-gram that ends
there. Counts are then taken over the training positions and read off at the query positions.
"""

import numpy as np
from numpy.typing import NDArray

from lm.text.vocabulary import PAD, Ids, sequence_bounds

ORDER = 5


def log_probabilities(train: Ids, query: Ids, entries: int, order: int = ORDER) -> NDArray[np.float64]:
    """The log-probability of each token of `query`, for a vocabulary of that many entries with padding."""
    text = np.concatenate([train, query])
    text = np.insert(text, sequence_bounds(text)[0], PAD)  # one start marker, at which contexts stop
    starts, lengths = sequence_bounds(text)
    depth = np.minimum(np.arange(len(text)) - np.repeat(starts, lengths), order).astype(np.int8)
    split = len(train) + len(sequence_bounds(train)[0])
    asked = split + np.flatnonzero(depth[split:])
    probabilities = np.full(len(asked), 1 / (entries - 1))

    shorter: Ids = np.zeros_like(text)
    grams: Ids = text
    for n in range(1, order + 1):
        # An n-gram counts once for each different word before it, unless nothing can come before it.
        counted = depth >= max(n - 1, 1)
        longer = grams
        if n < order:
            longer, is_first = _number(np.roll(grams, 1), text, entries, depth >= n)
            counted &= is_first | (depth == n - 1)
        counted[split:] = False
        contexts = np.roll(shorter, 1)
        usable = depth[asked] >= n - 1
        here = asked[usable]
        probabilities[usable] = _interpolate(
            grams[counted], contexts[counted], grams[here], contexts[here], probabilities[usable]
        )
        shorter, grams = grams, longer
    return np.asarray(np.log(probabilities))


def _number(prefixes: Ids, words: Ids, entries: int, valid: NDArray[np.bool_]) -> tuple[Ids, NDArray[np.bool_]]:
    """A number for each different (prefix, word), and where each first occurs."""
    keys = prefixes.astype(np.int64) * entries + words
    keys[~valid] = -1
    order = keys.argsort()
    keys = keys[order]
    is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
    del keys
    numbers, is_first = np.empty(len(words), np.int32), np.zeros(len(words), bool)
    numbers[order] = is_new.cumsum(dtype=np.int32)
    is_first[np.minimum.reduceat(order, np.flatnonzero(is_new))] = True
    return numbers, is_first


def _interpolate(
    grams: Ids, contexts: Ids, asked_grams: Ids, asked_contexts: Ids, lower: NDArray[np.float64]
) -> NDArray[np.float64]:
    if not len(grams) or not len(lower):
        return lower
    counts = np.bincount(grams, minlength=asked_grams.max() + 1).astype(np.int32)
    discounts = _discounts(np.bincount(np.minimum(counts, 5), minlength=5))
    size = asked_contexts.max() + 1
    totals = np.bincount(contexts, minlength=size)[asked_contexts]
    repeats = counts[grams]
    freed = np.bincount(contexts, discounts[np.minimum(repeats, 3)] / repeats, size)[asked_contexts]
    own = counts[asked_grams] - discounts[np.minimum(counts[asked_grams], 3)]
    return np.where(totals > 0, (own + freed * lower) / np.maximum(totals, 1), lower)


def _discounts(having: Ids) -> NDArray[np.float64]:
    """What is taken from counts of 0, 1, 2 and more, given how many n-grams have each count."""
    counts = np.arange(1, 4)
    if having[1:5].all():
        estimates = counts - (counts + 1) * having[1] / (having[1] + 2 * having[2]) * having[2:5] / having[1:4]
        if (estimates > 0).all():
            return np.concatenate([[0], estimates])
    return np.array([0, 0.5, 1, 1.5])  # too little text to estimate from
