"""Choosing the sequences to hold out."""

from collections.abc import Iterable
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from lm.text.vocabulary import Ids, sequence_bounds

_BLOCKS = 10  # held-out blocks of running text, one from each tenth of the corpus
_LONG = 8  # tokens; in running text only a sequence this long is a copy, a shorter one is a stock phrase
_NEAR = 4  # sequences
_SAMPLE_TOKENS = 300_000


def is_sorted(texts: Iterable[str]) -> bool:
    """Neighbours in a sorted list share words, but do not follow on from each other."""
    steps = [a < b for a, b in pairwise(map(str.lower, islice(texts, 5_000))) if a != b]
    return len(steps) > 10 * _NEAR and not 0.05 < sum(steps) / len(steps) < 0.95


def is_running_text(ids: Ids, copies: Ids) -> bool:
    """Whether order matters: in running text a rare word recurs nearby far more often than in shuffled lines."""
    lengths = sequence_bounds(ids)[1]
    original = copies == np.arange(len(copies))
    words = ids[np.repeat(original, lengths)][:_SAMPLE_TOKENS].astype(np.int64)
    count = int(original.sum())
    if count < 10 * _NEAR:
        return bool(lengths.mean() > 100)
    sequence = np.repeat(np.arange(count), lengths[original])[:_SAMPLE_TOKENS]
    count = int(sequence[-1]) + 1
    rare = np.bincount(words)[words] <= max(5, count // 100)

    def nearby_repeats(order: Ids) -> int:
        return int((np.diff(np.unique(words[rare] * 2 * count + order[sequence[rare]])) <= _NEAR).sum())

    by_chance = nearby_repeats(np.random.default_rng(0).permutation(count))
    return bool(nearby_repeats(np.arange(count)) > 1.3 * by_chance + 3 * by_chance**0.5 + 3 or lengths.mean() > 100)


def leaders(ids: Ids, copies: Ids, running: bool) -> Ids:
    """For each sequence, the first copy, whose side it takes."""
    return np.where(sequence_bounds(ids)[1] >= _LONG, copies, np.arange(len(copies))) if running else copies


def held_out(ids: Ids, leader: Ids, fraction: float, seed: int, running: bool) -> NDArray[np.bool_]:
    """Mark about `fraction` of the tokens, by whole sequences. Each follows its leader."""
    lengths = sequence_bounds(ids)[1]
    index = np.arange(len(lengths))
    weights = np.where(leader == index, lengths, 0)
    random = np.random.default_rng(seed)
    order = index if running else random.permutation(index)
    position = np.empty(len(index))  # of each sequence's middle, as a share of the corpus
    position[order] = (np.cumsum(weights[order]) - weights[order] / 2) / (weights.sum() + 1)
    block, within = np.divmod(position * _BLOCKS, 1)
    start = random.random(_BLOCKS)[block.astype(int)] * (1 - fraction)
    marked: NDArray[np.bool_] = (start <= within) & (within < start + fraction)
    if not marked[leader].any():  # few sequences, each longer than a block
        marked[random.choice(np.flatnonzero(weights))] = True
    return marked[leader]
