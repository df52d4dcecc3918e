"""Measures of generated text, beside the same measures of real text."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lm.inference.decoding import Strategy
from lm.inference.engine import Engine
from lm.inference.hypotheses import Hypotheses
from lm.inference.writing import Writer
from lm.text.vocabulary import END, UNKNOWN, Ids, sequence_bounds, words_of

PASSAGES = 32
OPENING = 3  # tokens of each real passage that serve as its prompt
LENGTH = 40  # tokens measured after the opening, ends of sequences not counted
_COPY = 5  # tokens in a row
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Measures:
    distinct_1: float  # different words, as a share of all words in all passages
    distinct_2: float  # the same for pairs
    repetition: float  # the share of 3-grams that already occurred in their passage
    copied: float  # the share of 5-grams that occur in the training text
    log_likelihood: float  # per known token, under the model

    def distance(self, real: Measures) -> float:
        """The mean gap to real text; for the likelihood, as a share of the larger of the two."""
        gaps = [abs(getattr(self, name) - getattr(real, name)) for name in MEASURES]
        gaps[-1] /= max(-self.log_likelihood, -real.log_likelihood, 1e-9)
        return sum(gaps) / len(gaps)


MEASURES = tuple(field.name for field in fields(Measures))


@dataclass(frozen=True)
class Passages:
    """What the measures are made of, with a row for each passage."""

    words: Ids
    copied: NDArray[np.bool_]  # of each 5-gram
    log_likelihood: NDArray[np.float64]  # the sum over the known tokens
    known: NDArray[np.int64]

    def measures(self, without: int | None = None) -> Measures:
        kept = np.arange(len(self.words)) != without
        words = self.words[kept]
        trigrams = np.sort(_hashes(words, 3))
        return Measures(
            distinct_1=len(np.unique(words)) / words.size,
            distinct_2=len(np.unique(pairs := _hashes(words, 2))) / pairs.size,
            repetition=float((trigrams[:, 1:] == trigrams[:, :-1]).sum() / trigrams.size),
            copied=float(self.copied[kept].mean()),
            log_likelihood=float(self.log_likelihood[kept].sum() / max(int(self.known[kept].sum()), 1)),
        )

    def distance_by_passage(self, real: Passages) -> list[float]:
        """Each passage's part in the distance, as the jackknife's pseudo-values: their spread gives its error."""
        count, whole = len(self.words), self.measures().distance(real.measures())
        others = (self.measures(index).distance(real.measures(index)) for index in range(count) if count > 1)
        return [count * whole - (count - 1) * distance for distance in others]


def compare(
    engine: Engine, strategy: Strategy, real: Ids, train: Ids, seed: int, writer: Writer | None = None
) -> tuple[Passages, Passages] | None:
    """Generated and real continuations of the same openings, or None for too little text."""
    starts, words = sequence_bounds(real)[0], np.flatnonzero(real != END)
    length = min(LENGTH, len(words) // 2 - OPENING)
    if length < _COPY:
        return None
    firsts = np.searchsorted(words, starts)
    firsts = firsts[firsts + OPENING + length <= len(words)]
    firsts = firsts[np.unique(np.linspace(0, len(firsts) - 1, PASSAGES).astype(int))]
    random = np.random.default_rng(seed)
    openings, generated, written = [], [], []
    for first in firsts:
        cut, last = words[first + OPENING - 1] + 1, words[first + OPENING + length - 1] + 1
        openings.append(real[words[first] : cut].tolist())
        written.append(real[cut:last].tolist())
        hypotheses = Hypotheses(engine, [END, *openings[-1]], length, strategy.no_repeat, writer)
        generated.append(strategy.decode(hypotheses, 1, random)[0])
    return measure(engine, openings, generated, train), measure(engine, openings, written, train)


def measure(engine: Engine, openings: Sequence[list[int]], passages: Sequence[list[int]], train: Ids) -> Passages:
    rows = words_of(np.array([[token for token in passage if token != END] for passage in passages], np.int64))
    unknown = rows == UNKNOWN
    rows[unknown] = -1 - np.arange(unknown.sum())  # rare words, so each counts as a different one
    return Passages(rows, _found_in(_hashes(rows, _COPY), train), *_log_likelihood(engine, openings, passages))


def _hashes(tokens: Ids, size: int) -> NDArray[np.int64]:
    """One number for each n-gram along the last axis."""
    multipliers = np.random.default_rng(0).integers(1 << 62, size=size) * 2 + 1
    return np.asarray(sliding_window_view(tokens.astype(np.int64), size, axis=-1) @ multipliers)


def _found_in(grams: NDArray[np.int64], train: Ids) -> NDArray[np.bool_]:
    found, maybe = np.zeros(grams.shape, bool), np.zeros(1 << 18, bool)
    maybe[grams >> 46] = True  # rules out nearly all of the training text at one look-up each
    words = train[:0]
    for part in np.split(train, range(_CHUNK, len(train), _CHUNK)):
        if len(words := np.concatenate([words[1 - _COPY :], words_of(part[part != END])])) >= _COPY:
            seen = _hashes(words, _COPY)
            found |= np.isin(grams, seen[maybe[seen >> 46]])
    return found


def _log_likelihood(
    engine: Engine, openings: Sequence[list[int]], passages: Sequence[list[int]]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    pairs = list(zip(openings, passages, strict=True))
    ids = np.concatenate([[*opening, *passage, END] for opening, passage in pairs])
    counted = np.concatenate([[False] * len(opening) + [True] * len(passage) + [False] for opening, passage in pairs])
    lengths = np.array([len(opening) + len(passage) + 1 for opening, passage in pairs])
    predictions = engine.predictions(ids, lengths if engine.carries_state else None)
    values = np.concatenate([prediction.of_targets() for prediction in predictions])
    counted &= words_of(ids) != UNKNOWN
    starts = lengths.cumsum() - lengths
    return np.add.reduceat(np.where(counted, values, 0), starts, dtype=np.float64), np.add.reduceat(counted, starts)
