"""The probability that an unknown word is spelled as it is.

It is one of the training text's rare words, or else is written character by character under n-grams of the training
text's different words. It may end only where it is a token's word that the vocabulary lacks, so no probability goes
to anything else.
"""

import functools
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lm.inference import ngrams
from lm.text import words as rule
from lm.text.orthography import Orthography
from lm.text.vocabulary import END, UNKNOWN, Vocabulary
from lm.text.words import Kind

_ORDER = 6
_ENDING = 0.1  # before any n-gram is heard
_LISTED = 0.7  # of `rare_share`; the n-grams give the rare words the rest
_LATEST = 0.75  # the weight of the newest text's n-grams
_BLOCK = 8  # bits; code points that share all but these are mostly of one script
_CODE_POINTS = {Kind.LETTERS: 60_000, Kind.CHARACTER: 104_000, Kind.SIGN: 950_000}  # a little more than there are
_REMEMBERED = 200_000


class Speller:
    def __init__(self, vocabulary: Vocabulary, orthography: Orthography) -> None:
        self._known, self._orthography = vocabulary.words[END + 1 :], orthography
        self._share = _LISTED * orthography.rare_share
        self._remembered: dict[str, float] = {}

    def log_probabilities(self, words: Sequence[str]) -> np.ndarray:
        if len(self._remembered) > _REMEMBERED:
            self._remembered.clear()
        if new := [word for word in dict.fromkeys(words) if word not in self._remembered]:
            with np.errstate(divide="ignore"):
                listed = np.log([self._listed.get(word, 0.0) for word in new])
            self._remembered.update(zip(new, np.logaddexp(listed, self._spelled(new)).tolist(), strict=True))
        return np.array([self._remembered[word] for word in words])

    def starting_with(self, beginning: str) -> float:
        """The probability that it begins with these letters, in lower case."""
        listed = sum(share for _, share in self.rare_words(beginning))
        return listed + float(np.exp(self._spelled([beginning], ended=False)[0]))

    def rare_words(self, beginning: str) -> list[tuple[str, float]]:
        """Those that begin so in any case, each with the probability that its listing gives it."""
        keys, words = self._sorted
        found = words[bisect_left(keys, beginning) : bisect_left(keys, beginning + "\U0010ffff")]
        return [(word, self._listed[word]) for word in found]

    @cached_property
    def kinds(self) -> np.ndarray:
        """The probability of each `Kind` of unknown word."""
        listed = np.bincount([rule.kind(word) for word in self._listed], [*self._listed.values()], len(_CODE_POINTS))
        return np.asarray(listed + (1 - self._share) * self._spelled_kinds)

    @cached_property
    def _listed(self) -> dict[str, float]:
        weights = np.array(self._orthography.rare_counts) - 0.5
        return dict(zip(self._orthography.rare, (self._share * weights / weights.sum()).tolist(), strict=True))

    @cached_property
    def _sorted(self) -> tuple[list[str], list[str]]:
        words = sorted(self._orthography.rare, key=str.lower)
        return [word.lower() for word in words], words

    @cached_property
    def _by_kind(self) -> dict[Kind, list[str]]:
        groups: dict[Kind, list[str]] = {kind: [] for kind in _CODE_POINTS}
        for word in (*self._known, *self._orthography.rare):
            groups[rule.kind(word)].append(word)
        return groups

    @cached_property
    def _spelled_kinds(self) -> np.ndarray:
        rare = np.bincount([rule.kind(word) for word in self._orthography.rare], minlength=len(_CODE_POINTS))
        every = np.array([len(group) for group in self._by_kind.values()]) + 0.02
        weights = rare + 5 * every / every.sum()
        return np.asarray(weights / weights.sum())

    @cached_property
    def _blocks(self) -> dict[Kind, Counter[int]]:
        return {
            kind: Counter(ord(each) >> _BLOCK for each in {*"".join(group)}) for kind, group in self._by_kind.items()
        }

    def _unheard(self, character: str, kind: Kind) -> float:
        """Of a character among those of its kind, going only by the scripts that the text is in."""
        blocks, block = self._blocks[kind], ord(character) >> _BLOCK
        return (blocks[block] / _in_block(block)[kind] + 1 / _CODE_POINTS[kind]) / (blocks.total() + 1)

    @cached_property
    def _outside_vocabulary(self) -> dict[Kind, float]:
        known = {kind: [word for word in self._by_kind[kind] if word in self._vocabulary] for kind in _CODE_POINTS}
        return {
            kind: 1 - sum(self._unheard(word, kind) for word in known[kind]) for kind in (Kind.CHARACTER, Kind.SIGN)
        }

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(self._known)

    @cached_property
    def _alphabet(self) -> dict[str, int]:
        letters = sorted({*"".join(self._by_kind[Kind.LETTERS])})
        return {" ": END} | {letter: number for number, letter in enumerate(letters, END + 1)}

    @cached_property
    def _ngrams(self) -> list[list[ngrams.Level]]:
        """Of all words and, where the model went on from another, of its own text's."""
        latest = [word for word in self._orthography.latest if rule.kind(word) == Kind.LETTERS]
        texts = [" ".join([*words, ""]) for words in (self._by_kind[Kind.LETTERS], latest) if words]
        return [list(ngrams.levels(self._numbers(text), len(self._alphabet) + END, _ORDER)) for text in texts] or [[]]

    def _numbers(self, text: str) -> np.ndarray:
        return np.array([self._alphabet.get(character, UNKNOWN) for character in text], np.int32)

    def _spelled(self, words: Sequence[str], ended: bool = True) -> np.ndarray:
        kinds = [rule.kind(word) for word in words]
        result = np.log((1 - self._share) * self._spelled_kinds[kinds])
        for index, (word, kind) in enumerate(zip(words, kinds, strict=True)):
            if kind != Kind.LETTERS:
                result[index] += np.log(self._unheard(word, kind) / self._outside_vocabulary[kind])
        if letters := [word for word, kind in zip(words, kinds, strict=True) if kind == Kind.LETTERS]:
            result[np.equal(kinds, Kind.LETTERS)] += self._by_letter(letters, ended)
        return np.asarray(result)

    def _by_letter(self, words: Sequence[str], ended: bool) -> np.ndarray:
        text = " ".join([*words, ""])
        unheard = {each: (1 - _ENDING) * self._unheard(each, Kind.LETTERS) for each in {*text} - {" "}} | {" ": _ENDING}
        numbers = self._numbers(text)
        base = np.array([[unheard[each] for each in text], [_ENDING] * len(text)], np.float64)
        asked = np.stack([numbers, np.full(len(text), END)])
        each = [ngrams.probabilities(levels, numbers, base, asked) for levels in self._ngrams]
        own, ending = (1 - _LATEST) * each[0] + _LATEST * each[-1]
        going_on = [not self._may_end(word, length) for word in words for length in range(len(word) + 1)]
        values: np.ndarray = np.log(own / (1 - ending * going_on))
        if not ended:
            values[numbers == END] = 0
        return np.add.reduceat(values, np.cumsum([0, *(len(word) + 1 for word in words[:-1])]))

    def _may_end(self, word: str, length: int) -> bool:
        if length > rule.LONGEST_WORD:
            return True
        beginning = word[:length]
        return bool(length) and beginning not in self._vocabulary and rule.word_and_case(beginning)[0] == beginning


@functools.cache
def _in_block(block: int) -> Counter[Kind]:
    """How many characters of each kind a normalised text can have from this block; at least one."""
    characters = (chr(point) for point in range(block << _BLOCK, (block + 1) << _BLOCK))
    usable = (each for each in characters if rule.normalize(each) == each and not each.isspace())
    return Counter(map(rule.kind, usable)) | Counter(list(_CODE_POINTS))
