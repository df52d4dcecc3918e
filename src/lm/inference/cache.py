"""The neural cache of Grave, Joulin and Usunier (2017): words that followed similar states come again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lm.inference.engine import Floats, Prediction
from lm.text.vocabulary import Ids

_SCALES = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
_WEIGHTS = np.array([0, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3, 0.4])
_HALF_TRUST = 30  # entries; a cache of a few words would only suggest those words again


@dataclass(frozen=True)
class CacheSettings:
    window: int = 2_000  # tokens remembered
    scale: float = 0.5  # sharpens the similarity of states
    weight: float = 0.1  # the cache's share of the mixture


def mix(log_probabilities: Floats, features: Floats, keys: Floats, words: Ids, settings: CacheSettings) -> Floats:
    """One distribution, mixed with the cache of the `words` that followed the states `keys`."""
    if not len(words):
        return log_probabilities
    similarity = keys[-settings.window :] @ features
    return _mix_row(log_probabilities, similarity, words[-settings.window :], settings)


def with_cache(predictions: Iterable[Prediction], settings: CacheSettings) -> Iterator[Prediction]:
    """The same predictions, each adapted to the text before it."""
    for prediction, similarities, words in _similarities(predictions, settings.window):
        mixed = prediction.log_probabilities
        for row, end in enumerate(range(len(words) - len(mixed), len(words))):
            if end:
                past = slice(max(0, end - settings.window), end)
                mixed[row] = _mix_row(mixed[row], similarities[row, past], words[past], settings)
        yield prediction


def tune(predictions: Iterable[Prediction]) -> CacheSettings:
    """The scale and weight under which this validation text is most likely."""
    window = CacheSettings.window
    likelihood = np.zeros((len(_SCALES), len(_WEIGHTS)))
    for prediction, similarities, words in _similarities(predictions, window):
        rows = np.arange(len(prediction.targets))[1::2]  # every second token is evidence enough
        ends = (len(words) - len(prediction.targets) + rows)[:, None]
        columns = np.arange(len(words))
        similarities = np.where((ends - window <= columns) & (columns < ends), similarities[rows], -np.inf)
        similarities -= similarities.max(axis=1, keepdims=True)
        repeats = (words == prediction.targets[rows, None]).astype(np.float32)
        own = np.exp(prediction.of_targets()[rows, None].astype(np.float64)) + 1e-300
        weights = _WEIGHTS * _trust(np.minimum(ends, window))
        for index, scale in enumerate(_SCALES):
            attention = np.exp(np.maximum(scale * similarities, -50))
            recalled = (np.vecdot(attention, repeats) / attention.sum(axis=1))[:, None]
            likelihood[index] += np.log((1 - weights) * own + weights * recalled).sum(axis=0)
    best_scale, best_weight = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return CacheSettings(window, _SCALES[best_scale], float(_WEIGHTS[best_weight]))


def _similarities(predictions: Iterable[Prediction], window: int) -> Iterator[tuple[Prediction, Floats, Ids]]:
    """Each state against the `window` before its batch and the batch itself, with the words that followed those."""
    keys: list[Floats] = []
    words: list[Ids] = []
    for prediction in predictions:
        all_keys, all_words = np.concatenate([*keys, prediction.features]), np.concatenate([*words, prediction.targets])
        yield prediction, prediction.features @ all_keys.T, all_words
        keys, words = [all_keys[-window:]], [all_words[-window:]]


def _trust(entries: int | Ids) -> float | Floats:
    return entries / (entries + _HALF_TRUST)  # type: ignore[return-value]


def _mix_row(log_probabilities: Floats, similarity: Floats, words: Ids, settings: CacheSettings) -> Floats:
    attention = np.exp(settings.scale * (similarity - similarity.max()))
    weight = settings.weight * _trust(len(words))
    mixed = np.exp(log_probabilities) * np.float32(1 - weight)
    np.add.at(mixed, words, attention * np.float32(weight / attention.sum()))
    return np.log(np.maximum(mixed, np.finfo(np.float32).tiny))
