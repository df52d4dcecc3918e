"""The neural cache of Grave, Joulin and Usunier (2017): words that followed similar states come again.

Each remembered word votes by how like its state is to the present one, and by how recent it is. The cache's
share of the mixture grows with the total vote, so a cache with nothing to say leaves the model alone. An unknown word
votes for its own spelling, which is how it is copied (Kawakami, Dyer and Blunsom 2017).
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lm.inference.engine import Floats, Prediction
from lm.machine import usable_cores
from lm.text.vocabulary import UNKNOWN, Ids, without_forms, words_of

_SCALES = (3, 5, 7, 9, 11, 13, 16, 20)
_WEIGHTS = np.geomspace(0.001, 10, 33).round(4)  # never none, or nothing could be copied
_MOST_THREADS, _PASSAGES_A_THREAD = 4, 4
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class CacheSettings:
    window: int = 2_000  # tokens remembered
    scale: float = 11  # sharpens the cosine similarity of states
    weight: float = 0.5  # the cache's odds against the model, at a total vote of one


class Mixed(NamedTuple):
    log_probabilities: Floats
    spelled: float  # the probability of an unknown word that is not copied
    votes: Floats  # the probability that each remembered token is copied


def unit_length(features: Floats) -> Floats:
    return np.asarray(features / np.sqrt(np.vecdot(features, features) + np.float32(1e-12))[..., None])


def mix(log_probabilities: Floats, states: Floats, ids: Ids, settings: CacheSettings) -> Mixed:
    """One distribution, adapted. `ids` followed `states`, which have unit length and end with the present one."""
    similarity, ids = states[-settings.window - 1 : -1] @ states[-1], ids[-settings.window :]
    votes = np.exp(settings.scale * (similarity - 1)) * _recency(np.arange(len(ids), 0, -1, dtype=np.float32))
    total = float(votes.sum()) + 1e-30
    odds = settings.weight * total**0.5
    votes *= odds / total / (1 + odds)
    mixed = log_probabilities - np.float32(np.log1p(odds))
    spelled, words = float(np.exp(mixed[UNKNOWN])), words_of(ids)
    mixed[words] = np.log(np.exp(mixed[words]) + np.bincount(words, votes)[words] + 1e-38)
    return Mixed(mixed, spelled, votes)


def with_cache(predictions: Iterable[Prediction], settings: CacheSettings) -> Iterator[Prediction]:
    """The same predictions, each adapted to the text before it."""
    return _side_by_side(functools.partial(_adapted, settings), _passages(predictions, settings.window))


def tune(predictions: Iterable[Prediction], spelling: np.ndarray | None = None) -> CacheSettings:
    """The scale and weight under which this validation text is most likely. `spelling` is that of `Traits`."""

    def likelihoods(passage: _Passage) -> np.ndarray:
        every, targets = slice(1, None, 2), passage.prediction.targets  # every second token is evidence enough
        own = passage.prediction.of_targets().astype(np.float64)
        own += 0 if spelling is None else spelling[passage.start : passage.start + len(own)]
        closeness = passage.states @ passage.states[-len(targets) :][every].T - 1
        recency = np.ascontiguousarray(passage.recency[:, every])
        repeats, found = np.nonzero(passage.ids[:, None] == without_forms(targets[every])), []
        for scale in _SCALES:
            votes = np.exp(scale * closeness) * recency
            total = votes.sum(axis=0)[:, None] + 1e-30
            odds = _WEIGHTS * np.sqrt(total)
            share = np.bincount(repeats[1], votes[repeats], len(total))[:, None] / total
            found.append(np.log((np.exp(own[every, None]) + 1e-300 + odds * share) / (1 + odds)).sum(axis=0))
        return np.array(found)

    small = (each._replace(log_probabilities=each.of_targets()) for each in predictions)
    likelihood = np.sum(list(_side_by_side(likelihoods, _passages(small, CacheSettings.window))), axis=0)
    best_scale, best_weight = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return CacheSettings(CacheSettings.window, _SCALES[best_scale], float(_WEIGHTS[best_weight]))


class _Passage(NamedTuple):
    """A batch of predictions, with the tokens of the window before it and then its own."""

    prediction: Prediction
    start: int  # of the batch, in the text
    ids: Ids
    states: Floats  # before each, at unit length
    recency: Floats  # (ids, the batch's tokens); 0 out of the window


def _passages(predictions: Iterable[Prediction], window: int) -> Iterator[_Passage]:
    earlier: list[tuple[Ids, Floats]] = []
    start = 0
    for prediction in predictions:
        own = without_forms(prediction.targets), unit_length(prediction.features)
        ids, states = map(np.concatenate, zip(*earlier, own, strict=True))
        ages = np.arange(1 - len(own[0]), len(ids), dtype=np.float32)
        recency = sliding_window_view(_recency(np.abs(ages)) * ((ages > 0) & (ages <= window)), len(own[0]))
        yield _Passage(prediction, start, ids, states, recency[::-1])
        earlier, start = [(ids[-window:], states[-window:])], start + len(own[0])


def _adapted(settings: CacheSettings, passage: _Passage) -> Prediction:
    prediction, (words, order, layers) = passage.prediction, _layered(passage.ids)
    votes = passage.states[order] @ (np.float32(settings.scale) * passage.states[-len(prediction.targets) :]).T
    votes -= np.float32(settings.scale)
    np.exp(votes, out=votes)
    votes *= passage.recency[order]
    for start, end in pairwise(layers):
        votes[: end - start] += votes[start:end]
    by_word = votes[(places := words.argsort())]  # (different words, rows)
    words, total = words[places], by_word.sum(axis=0) + np.float32(1e-30)
    odds = np.float32(settings.weight) * np.sqrt(total)
    by_word *= odds / total / (1 + odds)
    scores = prediction.log_probabilities
    scores -= np.log1p(odds)[:, None]
    spelled = scores[:, UNKNOWN].copy()
    copied = by_word[np.searchsorted(words, without_forms(prediction.targets)), np.arange(len(scores))]
    known = words_of(words) != UNKNOWN
    columns = np.append(words[known], UNKNOWN)
    gains = np.concatenate([by_word[known], by_word[~known].sum(axis=0, keepdims=True)])
    places = (np.arange(0, scores.size, scores.shape[1])[:, None] + columns).ravel()
    scores.put(places, np.log(np.exp(scores.take(places)) + gains.T.ravel() + np.float32(1e-38)))
    return prediction._replace(spelled=spelled, copied=copied)


def _layered(ids: Ids) -> tuple[Ids, Ids, list[int]]:
    """The different ids, most frequent first, and an order of the places that lets slices sum by id.

    In that order come each id's first place, then each one's second, and so on. The list says where such layers end.
    """
    order = ids.argsort()
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    counts = np.diff(starts, append=len(ids))
    starts, sizes = starts[np.argsort(-counts)], np.bincount(counts)[:0:-1].cumsum()[::-1]
    ends = sizes.cumsum()
    layer = np.repeat(np.arange(len(sizes)), sizes)
    return ids[order[starts]], order[starts[np.arange(len(ids)) - (ends - sizes)[layer]] + layer], ends.tolist()


def _side_by_side(work: Callable[[_Passage], _Result], passages: Iterator[_Passage]) -> Iterator[_Result]:
    """The network has all the cores for a few passages, and then the cache has them."""
    from threadpoolctl import ThreadpoolController

    libraries, threads = ThreadpoolController(), min(usable_cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        while some := list(islice(passages, _PASSAGES_A_THREAD * threads)):
            with libraries.limit(limits=1, user_api="blas"):
                results = list(pool.map(work, some))
            yield from results


def _recency(ages: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(ages + 30))
