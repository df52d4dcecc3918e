"""What an open vocabulary knows besides its words: how each is usually written, and which rarer words there are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm.text import words as rule
from lm.text.vocabulary import END, UNKNOWN, Ids, Vocabulary, forms_of, inputs_for, tally, words_of

IMPOSSIBLE = -99.0  # the logit of a case that a word cannot have
_TRUST = 1.0  # occurrences that the habits of words like it count for
_TRUST_IN_EARLIER = 4.0
_OFTEN_JOINED = 0.02  # of a word's occurrences


@dataclass(frozen=True, eq=False)
class Orthography:
    # (entries, 4), in tenths: the logit of being attached, and those of the three cases. The context's are added.
    habits: NDArray[np.integer]
    joiners: dict[int, int]  # for a word that often goes on, as `don` does, the entry of the sign that joins it
    rare: list[str]  # words of the training text that are too rare for the vocabulary
    rare_counts: list[int]
    rare_share: float  # of the unknown words in new text, that are among those
    latest: Sequence[str] = ()  # where the model went on from another, the different words of its own text

    @cached_property
    def logits(self) -> NDArray[np.float32]:
        return np.asarray(self.habits / 10, np.float32)

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("rare", "rare_counts", "rare_share", "latest")}
        return {"habits": self.habits.ravel().tolist(), "joiners": list(self.joiners.items())} | plain

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Orthography:
        habits, joiners = np.array(stored["habits"], np.int16).reshape(-1, 4), dict(stored["joiners"])
        return cls(habits, joiners, stored["rare"], stored["rare_counts"], stored["rare_share"], stored["latest"])

    @classmethod
    def learned(
        cls, train: Ids, vocabulary: Vocabulary, rare: Counter[str], earlier: Orthography | None
    ) -> Orthography:
        """From the training text, and the counts of the words in it that the vocabulary lacks."""
        words, entries = words_of(train), len(vocabulary)
        inside = inputs_for(train) != END  # a sequence's first word shows no habit
        counts = tally((words * rule.FORMS + forms_of(train))[inside], entries * rule.FORMS)
        habits = _habits(counts.reshape(entries, rule.CASES, 2), vocabulary.words, earlier)
        # Good and Turing: words that were seen n times come again as often as those seen n + 1 times came.
        seen = tally(words, entries)
        added = seen[len(earlier.habits) if earlier else END + 1 :]
        once = sum(count == 1 for count in rare.values())
        again = rare.total() - once + int(added[added == added.min(initial=2**31)].sum()) if rare else 0
        share, joiners, latest = again / (again + once + 10), _joiners(train, vocabulary), list[str]()
        if earlier:
            latest = [
                *(vocabulary.words[entry] for entry in np.flatnonzero(seen).tolist() if entry > END),
                *sorted(rare),
            ]
            joiners, (rare, share) = earlier.joiners | joiners, earlier._rare_words_with(rare, share, vocabulary)
        listed = sorted(rare, key=lambda word: (-rare[word], word))
        return cls(habits, joiners, listed, [rare[word] for word in listed], round(share, 3), latest)

    def _rare_words_with(self, later: Counter[str], share: float, vocabulary: Vocabulary) -> tuple[Counter[str], float]:
        """With a later text's. Each list is weighted by its share of what is unknown there."""
        entries = vocabulary.ids(self.rare)
        own = Counter(
            {word: n for word, n, entry in zip(self.rare, self.rare_counts, entries, strict=True) if entry == UNKNOWN}
        )
        own_share = (1 - share) * (len(later.keys() & own) + 10 * self.rare_share) / (len(later) + 10)
        times = max(round(own.total() * share / max(own_share * later.total(), 1e-3)), 1)
        return own + Counter({word: count * times for word, count in later.items()}), share + own_share * bool(own)


def kinds_of(words: Sequence[str]) -> NDArray[np.int8]:
    """For a vocabulary's entries. Padding and the unknown word count as letters."""
    return np.array([rule.Kind.LETTERS] * END + [rule.Kind.NOTHING, *map(rule.kind, words[END + 1 :])], np.int8)


def _habits(counts: Ids, words: Sequence[str], earlier: Orthography | None) -> NDArray[np.integer]:
    """`counts` is (entries, case, attached). A word's are smoothed towards its `earlier` ones, or its kind's."""
    kinds, shares = kinds_of(words), []
    logits = earlier.logits if earlier else np.empty((0, 4))
    for own, odds in (
        (counts.sum(axis=1), np.exp(logits[:, :1] * [0, 1])),
        (counts.sum(axis=2), np.exp(logits[:, 1:])),
    ):
        each = own / np.maximum(own.sum(axis=1, keepdims=True), 1)
        usual = np.stack([each[kinds == kind].sum(axis=0) + 0.1 for kind in rule.Kind])
        prior = _TRUST * (usual / usual.sum(axis=1, keepdims=True))[kinds]
        prior[: len(odds)] = _TRUST_IN_EARLIER * odds / odds.sum(axis=1, keepdims=True)
        smoothed = own + prior
        shares.append(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))
    possible = np.array([[True, False, False]] * (END + 1) + [rule.possible_cases(word) for word in words[END + 1 :]])
    possible[UNKNOWN] = True
    logits = np.column_stack([shares[0][:, 1] - shares[0][:, 0], np.where(possible, shares[1], IMPOSSIBLE)])
    return np.asarray(np.round(10 * logits), np.int16)


def _joiners(train: Ids, vocabulary: Vocabulary) -> dict[int, int]:
    words, attached = words_of(train), forms_of(train) % 2 == rule.ATTACHED
    letters = kinds_of(vocabulary.words) == rule.Kind.LETTERS
    totals, best = tally(words, len(vocabulary)), dict[int, tuple[int, int]]()
    for sign in set(vocabulary.ids(rule.JOINERS)) - {UNKNOWN}:
        places = 1 + np.flatnonzero((words[1:-1] == sign) & attached[1:-1] & attached[2:])
        before = words[places - 1][letters[words[places + 1]]]
        counts = np.bincount(before[letters[before] & (before > END)], minlength=len(vocabulary))
        for word in np.flatnonzero(counts > _OFTEN_JOINED * totals).tolist():
            best[word] = max(best.get(word, (0, 0)), (int(counts[word]), sign))
    return {word: sign for word, (_, sign) in sorted(best.items())}
