"""The neural cache of Grave, Joulin and Usunier (2017): words that followed similar states come again.

Each remembered word votes by how like its state is to the present one, by how recent it is, and by how much likelier
the model finds it now than then. So a word that came as a surprise counts for more, and only where it fits. The cache's
share of the mixture grows with the total vote, so a cache with nothing to say leaves the model alone. An unknown word
votes for its own spelling, which is how it is copied (Kawakami, Dyer and Blunsom 2017).
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lm.inference.engine import Floats, Prediction
from lm.text.vocabulary import UNKNOWN, Ids, without_forms, words_of

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_SCALE_STEP, _SCALES = 2, 8  # so many multiples of the step are tried
_WEIGHTS = np.geomspace(0.001, 10, 33).round(4)  # never none, or nothing could be copied
_BYTES_A_THREAD = 30 << 20  # of passages in one turn


@dataclass(frozen=True)
class CacheSettings:
    window: int = 2_000  # tokens remembered
    scale: float = 8  # sharpens the cosine similarity of states
    weight: float = 0.2  # the cache's odds against the model, at a total vote of one
    surprise: float = 0.5  # the power of a word's probability now over its probability then


class Remembered(NamedTuple):
    """Tokens of a text, oldest first."""

    ids: Ids
    states: Floats  # before each, at unit length
    log_probabilities: Floats  # that the model gave each

    def last(self, count: int) -> Remembered:
        return Remembered(self.ids[-count:], self.states[-count:], self.log_probabilities[-count:])


class Mixed(NamedTuple):
    log_probabilities: Floats
    spelled: float  # the probability of an unknown word that is not copied
    votes: Floats  # the probability that each remembered token is copied


def unit_length(features: Floats) -> Floats:
    return np.asarray(features / np.sqrt(np.vecdot(features, features) + np.float32(1e-12))[..., None])


def mix(log_probabilities: Floats, state: Floats, earlier: Remembered, settings: CacheSettings) -> Mixed:
    """One distribution, adapted to the tokens before it. `state` has unit length."""
    ids, states, then = earlier.last(settings.window)
    words = words_of(ids)
    votes = np.exp(settings.scale * (states @ state - 1) + settings.surprise * (log_probabilities[words] - then))
    votes *= _recency(np.arange(len(ids), 0, -1, dtype=np.float32))
    total = float(votes.sum()) + 1e-30
    odds = settings.weight * total**0.5
    votes *= odds / total / (1 + odds)
    mixed = log_probabilities - np.float32(np.log1p(odds))
    spelled = float(np.exp(mixed[UNKNOWN]))
    mixed[words] = np.log(np.exp(mixed[words]) + np.bincount(words, votes)[words] + 1e-38)
    return Mixed(mixed, spelled, votes)


def with_cache(predictions: Iterable[Prediction], settings: CacheSettings, threads: int = 1) -> Iterator[Prediction]:
    """The same predictions, each adapted to the text before it."""
    return _in_turns(functools.partial(_adapted, settings), _passages(predictions, settings.window), threads)


def tune(predictions: Iterable[Prediction], spelling: np.ndarray | None = None, threads: int = 1) -> CacheSettings:
    """The scale and weight under which this validation text is most likely. `spelling` is that of `Traits`."""

    def likelihoods(passage: _Passage) -> np.ndarray:
        prediction, start, (ids, states, then), recency = passage
        every, count, found = slice(1, None, 2), len(prediction.targets), []  # every second token is evidence enough
        own = then[-count:].astype(np.float64) + (0 if spelling is None else spelling[start : start + count])
        now = prediction.log_probabilities[every].T[words_of(ids)]
        votes = np.exp(CacheSettings.surprise * (now - then[:, None])) * recency[:, every]
        sharper = np.exp(_SCALE_STEP * (states @ states[-count:][every].T - 1))
        repeats = np.nonzero(ids[:, None] == ids[-count:][every])
        for _ in range(_SCALES):
            votes *= sharper
            total = votes.sum(axis=0)[:, None] + 1e-30
            odds = _WEIGHTS * np.sqrt(total)
            share = np.bincount(repeats[1], votes[repeats], len(total))[:, None] / total
            found.append(np.log((np.exp(own[every, None]) + 1e-300 + odds * share) / (1 + odds)).sum(axis=0))
        return np.array(found)

    likelihood = np.sum(list(_in_turns(likelihoods, _passages(predictions, CacheSettings.window), threads)), axis=0)
    scale, weight = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return CacheSettings(scale=_SCALE_STEP * (int(scale) + 1), weight=float(_WEIGHTS[weight]))


class _Passage(NamedTuple):
    prediction: Prediction
    start: int  # of its tokens, in the text
    tokens: Remembered  # those of the window before it, and then its own
    recency: Floats  # (tokens, its own); 0 out of the window


def _passages(predictions: Iterable[Prediction], window: int) -> Iterator[_Passage]:
    earlier: list[Remembered] = []
    start = 0
    for prediction in predictions:
        own = Remembered(without_forms(prediction.targets), unit_length(prediction.features), prediction.of_targets())
        tokens = Remembered(*map(np.concatenate, zip(*earlier, own, strict=True)))
        yield _Passage(prediction, start, tokens, _recencies(len(tokens.ids), len(own.ids), window))
        earlier, start = [tokens.last(window)], start + len(own.ids)


def _adapted(settings: CacheSettings, passage: _Passage) -> Prediction:
    """`mix` for a whole passage, in place."""
    from scipy.sparse import csc_array

    prediction, _, (ids, states, then), recency = passage
    scores, count = prediction.log_probabilities, len(prediction.targets)
    different, places = np.unique(ids, return_inverse=True)
    votes = states @ (settings.scale * states[-count:]).T  # (tokens, count)
    np.exp(votes, out=votes)
    votes *= recency
    summing = csc_array((np.exp(-settings.scale - settings.surprise * then), places, np.arange(len(ids) + 1)))
    votes, words = (summing @ votes).T.copy(), words_of(different)  # (count, different tokens)
    now = scores.take(words, axis=1)
    votes *= np.exp(settings.surprise * now)
    total = votes.sum(axis=1) + 1e-30
    odds = settings.weight * np.sqrt(total)
    votes *= (odds / total)[:, None]
    copied = votes[np.arange(count), places[-count:]] / (1 + odds)
    unknown, whole = scores[:, UNKNOWN].copy(), np.log1p(odds)
    cells = np.arange(0, scores.size, scores.shape[1])[:, None] + words  # NumPy would write a column at a time
    scores.reshape(-1, copy=False)[cells] = np.log(np.exp(now) + votes + 1e-38)
    scores[:, UNKNOWN] = np.log(np.exp(unknown) + votes[:, words == UNKNOWN].sum(axis=1) + 1e-38)
    scores -= whole[:, None]
    return prediction._replace(spelled=unknown - whole, copied=copied)


def _in_turns[Result](
    work: Callable[[_Passage], Result], passages: Iterator[_Passage], threads: int
) -> Iterator[Result]:
    """The network reads a few passages, and then each thread works on its share of them.

    Side by side they are slower, since the network's threads wait for each other at every step.
    """
    with ThreadPoolExecutor(threads) as pool:
        while turn := list(_next_turn(passages, _BYTES_A_THREAD * threads)):
            with _libraries().limit(limits=1, user_api="blas"):  # its idle threads would spin on the network's cores
                results = list(pool.map(work, turn))
            yield from results
            del turn, results


def _next_turn(passages: Iterator[_Passage], room: int) -> Iterator[_Passage]:
    while room > 0 and (passage := next(passages, None)):
        room -= passage.prediction.log_probabilities.nbytes + passage.tokens.states.nbytes
        yield passage


@functools.cache
def _libraries() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.lru_cache(maxsize=1)
def _recencies(tokens: int, own: int, window: int) -> Floats:
    ages = np.arange(1 - own, tokens, dtype=np.float32)
    return sliding_window_view(_recency(np.abs(ages)) * ((ages > 0) & (ages <= window)), own)[::-1]


def _recency(ages: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(ages + 30))
