"""From a distribution to the words to offer."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lm.inference.decoding import top_indices
from lm.inference.engine import Floats
from lm.text.tokenizing import is_word
from lm.text.vocabulary import END, Ids, Vocabulary


@dataclass(frozen=True)
class Suggestion:
    word: str
    probability: float


class Lexicon:
    """A vocabulary's words, without punctuation, in alphabetical order: those with one beginning lie together."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    @cached_property
    def _sorted(self) -> tuple[list[str], Ids]:
        words = self._vocabulary.words
        entries = sorted((words[index].lower(), index) for index in range(END + 1, len(words)) if is_word(words[index]))
        return [word for word, _ in entries], np.array([index for _, index in entries], np.int64)

    def starting_with(self, beginning: str) -> Ids:
        """Ids of the words that begin so, in any case."""
        words, ids = self._sorted
        beginning = beginning.lower()
        return ids[bisect_left(words, beginning) : bisect_left(words, beginning + "\U0010ffff")]

    def best(self, log_probabilities: Floats, k: int, beginning: str | None = None) -> list[Suggestion]:
        """The `k` likeliest tokens, or with a `beginning` (even an empty one) the likeliest such words."""
        ids = np.arange(END, len(log_probabilities)) if beginning is None else self.starting_with(beginning)
        if not len(ids):
            return []
        best = np.sort(ids[top_indices(log_probabilities[ids][None], k)[0]])
        best = best[np.argsort(-log_probabilities[best], kind="stable")]
        probabilities = np.exp(log_probabilities[best]).tolist()
        return [Suggestion(self._vocabulary.forms[i], p) for i, p in zip(best.tolist(), probabilities, strict=True)]
