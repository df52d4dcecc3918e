"""Tokenising a whole corpus into compact arrays, and counting its vocabulary."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

from lm.errors import UserError
from lm.text.joining import SENTENCE_STOPS
from lm.text.texts import Texts
from lm.text.tokenizing import Tokenizer
from lm.text.vocabulary import END, RESERVED, UNKNOWN, Ids, Unknown, Vocabulary, inputs_for, packed, tally, words_of
from lm.text.words import LONGEST_WORD

MAX_VOCABULARY = 1_000_000
_NOT_IN_A_WORD = re.compile(r"[\W_]")


class TokenTable(dict[str, bytes]):
    """Numbers every spelling that it meets. As a dictionary, maps a run of characters to its packed numbers."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._numbers = {token: number for number, token in enumerate(RESERVED)}
        self._folded: list[tuple[str, int]] = []

    def __missing__(self, run: str) -> bytes:
        numbers = [self._numbers.setdefault(token, len(self._numbers)) for token in self.tokenizer.cased_tokens(run)]
        return self.setdefault(run, array("i", numbers).tobytes())

    def add(self, texts: Iterable[str]) -> tuple[Ids, Texts]:
        """The spellings' numbers for these sequences, and those of the texts that hold a token."""
        numbers, kept, end = bytearray(), Texts(), array("i", [END]).tobytes()
        for text in texts:
            if sequence := b"".join(map(self.__getitem__, text.split())):
                numbers += sequence + end
                kept.append(text)
        return np.frombuffer(numbers, np.int32), kept

    @property
    def spellings(self) -> list[str]:
        return list(self._numbers)

    def folded(self) -> Ids:
        """For each spelling, a number that it shares with the other spellings of its word."""
        words: dict[str, int] = {}
        return np.array([words.setdefault(word, len(words)) for word, _ in self._words_and_forms()], np.int32)

    def plain(self) -> Ids:
        """For each spelling, a number for its letters and digits in any case; 0 where it has no letter."""
        words: dict[str, int] = {}
        bare = (_NOT_IN_A_WORD.sub("", token).lower() for token in islice(self._numbers, len(RESERVED), None))
        numbers = [words.setdefault(word, len(words) + END + 1) if word and not word.isdigit() else 0 for word in bare]
        return np.array([0, UNKNOWN, 0, *numbers], np.int32)

    def ids_in(self, vocabulary: Vocabulary) -> Ids:
        """For each spelling, its word's entry and its form."""
        words, forms = zip(*self._words_and_forms(), strict=True)
        return np.asarray(packed(np.array(vocabulary.ids(words), np.int32), np.array(forms, np.int32)))

    def spelled_out(self, text: Ids, ids: Ids, unknown: Unknown) -> Ids:
        """The `ids` of a text's spellings, with a number for each unknown word."""
        found, folded = ids[text].astype(np.int64), self._words_and_forms()
        places = np.flatnonzero(words_of(found) == UNKNOWN)
        found[places] |= packed(0, 0, np.array([unknown[folded[each][0]] for each in text[places].tolist()], np.int64))
        return found

    def rare_words(self, train: Ids, ids: Ids) -> Counter[str]:
        """Those of `train` that the vocabulary lacks. Private strings are unknown already, and so not among them."""
        counts, rare = tally(train, len(ids)) * (words_of(ids) == UNKNOWN), Counter[str]()
        for (word, _), count in islice(zip(self._words_and_forms(), counts.tolist(), strict=True), len(RESERVED), None):
            if count and len(word) <= LONGEST_WORD:
                rare[word] += count
        return rare

    def _words_and_forms(self) -> list[tuple[str, int]]:
        self._folded += map(self.tokenizer.word_and_form, islice(self._numbers, len(self._folded), None))
        return self._folded

    def vocabulary(
        self, train: Ids, min_count: int, max_size: int | None, earlier: Vocabulary | None = None
    ) -> tuple[Vocabulary, bool]:
        """The words of `train`, most frequent first, and whether lower-casing took capitals off its sentences.

        They follow the `earlier` ones, which keep their entries.
        """
        spellings = self.spellings
        counts = tally(train, len(spellings))
        # A word's usual case shows where it does not open a sentence or a quotation.
        openers = [END, *(self._numbers[mark] for mark in (*SENTENCE_STOPS, "“", "‘") if mark in self._numbers)]
        is_opener = np.isin(np.arange(len(spellings)), openers)
        opening = tally(train[is_opener[inputs_for(train)]], len(spellings))

        totals: dict[str, int] = {}
        usual: dict[str, tuple[int, bool, str]] = {}
        capitals = 0
        columns = spellings, self._words_and_forms(), counts.tolist(), opening.tolist()
        for spelling, (word, _), count, first in zip(*columns, strict=True):
            if count and spelling not in RESERVED and len(word) <= LONGEST_WORD:
                totals[word] = totals.get(word, 0) + count
                usual[word] = max(usual.get(word, (0, False, "")), (count - first, spelling == word, spelling))
                capitals += first * (spelling[0].isupper() - spelling[0].islower())

        first_forms = dict(zip(earlier.words, earlier.forms, strict=True)) if earlier else {}
        if max_size and len(first_forms) - 1 > max_size:
            raise UserError(
                f"data.max_vocab={max_size} contradicts init_from, whose model has {len(first_forms) - 1:,}."
            )
        frequent = (word for word in totals if totals[word] >= min_count and word not in first_forms)
        words = [*islice(first_forms, len(RESERVED), None), *sorted(frequent, key=lambda word: (-totals[word], word))]
        words = words[: None if max_size is None else max_size - 2]  # the unknown word and END count
        if not words:
            raise UserError(f"No word occurs {min_count} times in the training text. Lower data.min_count.")
        if len(words) + 2 > MAX_VOCABULARY:
            raise UserError(
                f"The vocabulary would hold {len(words):,} words; the limit is {MAX_VOCABULARY:,}. "
                "Set data.max_vocab or raise data.min_count."
            )
        if self.tokenizer.is_open:
            return Vocabulary([*RESERVED, *words]), False
        vocabulary = Vocabulary(
            [*RESERVED, *words], [*RESERVED, *(first_forms.get(word) or usual[word][2] for word in words)]
        )
        return vocabulary, self.tokenizer.lowercase and capitals > 0
