"""The neural cache of Grave, Joulin and Usunier (2017): words that followed similar states come again.

Each remembered word votes by how like its state is to the present one, and by how recent it is. The cache's
share of the mixture grows with the total vote, so a cache with nothing to say leaves the model alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lm.inference.engine import Floats, Prediction
from lm.text.vocabulary import Ids

_SCALES = (3, 5, 7, 9, 11, 13, 16, 20)
_WEIGHTS = np.array([0, *np.geomspace(0.01, 10, 25).round(3)])


@dataclass(frozen=True)
class CacheSettings:
    window: int = 2_000  # tokens remembered
    scale: float = 11  # sharpens the cosine similarity of states
    weight: float = 0.5  # the cache's odds against the model, at a total vote of one


def unit_length(features: Floats) -> Floats:
    return np.asarray(features / np.sqrt(np.vecdot(features, features) + np.float32(1e-12))[..., None])


def mix(log_probabilities: Floats, states: Floats, words: Ids, settings: CacheSettings) -> Floats:
    """One distribution, adapted. `words` followed `states`, which have unit length and end with the present one."""
    similarity = states[-settings.window - 1 : -1] @ states[-1]
    return _mix_row(log_probabilities, similarity, words[-settings.window :], settings)


def with_cache(predictions: Iterable[Prediction], settings: CacheSettings) -> Iterator[Prediction]:
    """The same predictions, each adapted to the text before it."""
    for prediction, similarities, words in _similarities(predictions, settings.window):
        mixed = prediction.log_probabilities
        for row, end in enumerate(range(len(words) - len(mixed), len(words))):
            past = slice(max(0, end - settings.window), end)
            mixed[row] = _mix_row(mixed[row], similarities[row, past], words[past], settings)
        yield prediction


def tune(predictions: Iterable[Prediction]) -> CacheSettings:
    """The scale and weight under which this validation text is most likely."""
    window = CacheSettings.window
    likelihood = np.zeros((len(_SCALES), len(_WEIGHTS)))
    for prediction, similarities, words in _similarities(predictions, window):
        rows = np.arange(1, len(prediction.targets), 2)  # every second token is evidence enough
        ages = (len(words) - len(prediction.targets) + rows)[:, None] - np.arange(len(words), dtype=np.float32)
        recency = (_recency(np.abs(ages)) * ((ages > 0) & (ages <= window))).astype(np.float32)
        repeats = (words == prediction.targets[rows, None]).astype(np.float32)
        own, closeness = np.exp(prediction.of_targets()[rows, None].astype(np.float64)) + 1e-300, similarities[rows] - 1
        for index, scale in enumerate(_SCALES):
            votes = np.exp(scale * closeness) * recency
            total = votes.sum(axis=1, keepdims=True)
            odds = _WEIGHTS * np.sqrt(total)
            likelihood[index] += np.log((own + odds * np.vecdot(votes, repeats)[:, None] / total) / (1 + odds)).sum(0)
    best_scale, best_weight = np.unravel_index(likelihood.argmax(), likelihood.shape)
    return CacheSettings(window, _SCALES[best_scale], float(_WEIGHTS[best_weight]))


def _similarities(predictions: Iterable[Prediction], window: int) -> Iterator[tuple[Prediction, Floats, Ids]]:
    """Each state against the `window` before its batch and the batch itself, with the words that followed those."""
    keys: list[Floats] = []
    words: list[Ids] = []
    for prediction in predictions:
        states = unit_length(prediction.features)
        all_keys, all_words = np.concatenate([*keys, states]), np.concatenate([*words, prediction.targets])
        yield prediction, states @ all_keys.T, all_words
        keys, words = [all_keys[-window:]], [all_words[-window:]]


def _recency(ages: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(ages + 30))


def _mix_row(log_probabilities: Floats, similarity: Floats, words: Ids, settings: CacheSettings) -> Floats:
    if not len(words):
        return log_probabilities
    votes = np.exp(settings.scale * (similarity - 1)) * _recency(np.arange(len(words), 0, -1, dtype=np.float32))
    total = float(votes.sum())
    odds = settings.weight * total**0.5
    mixed = np.exp(log_probabilities)
    np.add.at(mixed, words, votes * (odds / total))
    return np.asarray(np.log(np.maximum(mixed, np.finfo(np.float32).tiny)) - np.float32(np.log1p(odds)))
