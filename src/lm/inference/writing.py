"""From the probabilities of words to those of text: spelling, spacing and case.

A token is drawn in three steps: its word, which is spelled if it is unknown; whether it is attached; and its case.
Each step is normalised over what can be written there, so the probabilities of all texts sum to one.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lm.inference.engine import Floats, Prediction
from lm.inference.speller import Speller
from lm.text import words as rule
from lm.text.orthography import IMPOSSIBLE, Orthography, kinds_of
from lm.text.vocabulary import END, UNKNOWN, Encoded, Ids, Vocabulary, forms_of, inputs_for, spellings_of, words_of
from lm.text.words import Kind

_NEVER = np.float32(-1e4)
_SPACED = np.array([[Kind.NOTHING in (a, b) or a == b == Kind.LETTERS for a in Kind] for b in Kind])
AS_BEFORE = 3.0  # with the cache, the logit that an unknown word gains for the case in which it last stood


class Traits(NamedTuple):
    """For each token of a text, what does not depend on the network."""

    kinds: np.ndarray
    habits: Floats  # (tokens, 4)
    spelling: np.ndarray  # the log-probability of an unknown word's letters; 0 for a known word
    characters: np.ndarray  # with the space before it; 1 for the end of a sequence


def must_be_spaced(kinds: np.ndarray, before: np.ndarray | int) -> np.ndarray:
    """Letters that touched would be one token. A sequence's first token, and its end, count as spaced."""
    return np.asarray(_SPACED[before, kinds])


def form_log_probabilities(logits: Floats, kinds: np.ndarray, before: np.ndarray | int) -> tuple[Floats, Floats]:
    """Of (spaced, attached) and of the three cases, for tokens of these `kinds` after tokens of the kinds `before`.

    `logits` (tokens, 4) are the words' habits plus the context's.
    """
    odds = np.where(must_be_spaced(kinds, before), _NEVER, logits[:, 0])
    total = np.logaddexp(0, odds)
    cases = logits[:, 1:] - logits[:, 1:].max(axis=1, keepdims=True)
    return np.stack([-total, odds - total], axis=1), cases - np.log(np.exp(cases).sum(axis=1, keepdims=True))


class Writer:
    def __init__(self, vocabulary: Vocabulary, orthography: Orthography) -> None:
        self.vocabulary, self.orthography, self.habits = vocabulary, orthography, orthography.logits
        self.speller = Speller(vocabulary, orthography)

    @cached_property
    def kinds(self) -> np.ndarray:
        return kinds_of(self.vocabulary.words)

    def unknown_habits(self, words: Sequence[str]) -> Floats:
        possible = np.array([_possible_forms(word) for word in words]).reshape(-1, 4)
        return np.where(possible, self.habits[UNKNOWN], np.float32(IMPOSSIBLE))

    def traits(self, text: Encoded, cache: int = 0) -> Traits:
        """`cache` is the cache's window, if it is on."""
        words, forms = words_of(text.ids), forms_of(text.ids)
        kinds, habits, spelling = self.kinds[words], self.habits[words], np.zeros(len(words))
        lengths = self._lengths[words, forms // 2]
        if len(places := np.flatnonzero(words == UNKNOWN)):
            numbers, cases = spellings_of(text.ids[places]), forms[places] // 2
            kinds[places] = np.array([rule.kind(word) for word in text.unknown])[numbers]
            habits[places] = self.unknown_habits(text.unknown)[numbers]
            spelling[places] = self.speller.log_probabilities(text.unknown)[numbers]
            lengths[places] = _written_lengths(text.unknown)[numbers, cases]
            order = np.argsort(numbers, kind="stable")
            again = (np.diff(numbers[order]) == 0) & (np.diff(places[order]) <= cache)
            habits[places[order[1:][again]], 1 + cases[order[:-1][again]]] += AS_BEFORE
        spaces = (forms % 2 != rule.ATTACHED) & (words != END) & (inputs_for(words) != END)
        return Traits(kinds, habits, spelling, lengths + spaces)

    @cached_property
    def _lengths(self) -> Ids:
        return _written_lengths([" "] * (END + 1) + self.vocabulary.words[END + 1 :])

    @staticmethod
    def of_forms(ids: Ids, traits: Traits, context: Floats) -> np.ndarray:
        """The log-probability of each token's spacing and case. `context` is the network's logits before each."""
        before = np.concatenate([[Kind.NOTHING], traits.kinds[:-1]])
        spacing, cases = form_log_probabilities(traits.habits + context, traits.kinds, before)
        rows, forms = np.arange(len(ids)), forms_of(ids)
        return np.asarray(spacing[rows, forms % 2] + cases[rows, forms // 2], np.float64)

    def attached_shares(self, scores: Floats, context: Floats, before: np.ndarray, kinds: Sequence[Kind]) -> Floats:
        """For each row of word log-probabilities, the probability of an attached token of one of these kinds."""
        result = np.zeros(len(scores), np.float32)
        for last in (Kind.LETTERS, Kind.CHARACTER, Kind.SIGN):
            if len(rows := np.flatnonzero(before == last)):
                wanted = [kind for kind in kinds if not kind == last == Kind.LETTERS]
                shares = np.isin(self.kinds, wanted).astype(np.float32)
                shares[:END] = 0, self.speller.kinds[wanted].sum()
                columns = np.flatnonzero(shares)
                against = np.exp(-context[rows, :1].clip(-30, 30)) * np.exp(-self.habits[columns, 0])
                chosen = scores[rows][:, columns] if len(columns) > len(shares) // 4 else scores[np.ix_(rows, columns)]
                result[rows] = (np.exp(chosen) / (1 + against)) @ shares[columns]
        return result

    def goes_on(self, prediction: Prediction, before: np.ndarray) -> Floats:
        """The probability that the word at hand, as it stands between spaces, does not end before each target."""
        assert prediction.forms is not None
        return self.attached_shares(prediction.log_probabilities, prediction.forms, before, (Kind.LETTERS, Kind.SIGN))


@lru_cache(maxsize=4_096)  # the cache's unknown words are asked for at every key
def _possible_forms(word: str) -> tuple[bool, ...]:
    return True, *rule.possible_cases(word)


def _written_lengths(words: Sequence[str]) -> Ids:
    """(words, cases). A few letters outside ASCII become two as capitals."""
    lengths = np.repeat(np.array([len(word) for word in words], np.int64)[:, None], rule.CASES, axis=1)
    for index, word in enumerate(words):
        if not word.isascii():
            lengths[index] = [len(rule.written(word, case)) for case in range(rule.CASES)]
    return lengths
