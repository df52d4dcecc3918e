"""The keys saved by a typist who sees three suggestions before each letter. Taking one costs a key."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from lm.inference.engine import Prediction
from lm.inference.offering import Offers, Typed
from lm.inference.reader import Position, Reader
from lm.inference.suggesting import Lexicon
from lm.text import words as rule
from lm.text.tokenizing import is_word
from lm.text.vocabulary import END, UNKNOWN, forms_of
from lm.text.words import Kind

SUGGESTIONS = 3


def saved_as_typed(ids: list[int], texts: list[str], reader: Reader, offers_at: Callable[[Position], Offers]) -> int:
    """What a typing session saves on one text. A suggestion brings its space; signs are typed in full."""
    kinds = [Kind.NOTHING if token == END else rule.kind(text) for token, text in zip(ids, texts, strict=True)]
    attached = [forms_of(token) % 2 == rule.ATTACHED for token in ids]
    inputs, read = [END, *ids], 0

    def saved(first: int, last: int) -> int:
        nonlocal read
        word = "".join(texts[first : last + 1])
        keys = len(word) + (not attached[last + 1] and kinds[last] == Kind.LETTERS)
        for index in range(first, last + 1, 2):
            offers, read = offers_at(reader.after(read, inputs[read : index + 1])), index + 1
            head, before = "".join(texts[first:index]), kinds[index - 1] if index else Kind.NOTHING
            for length in range(min(len(texts[index]) + (index < last), rule.LONGEST_WORD)):
                known = attached[index] if length or head or not attached[index] else None
                if found := offers.suggests(
                    word[len(head) :], Typed(before, known, texts[index][:length]), SUGGESTIONS
                ):
                    return max(keys - len(head) - length - 1, 0)
                if length and found is None:
                    break
        return 0

    total = first = 0
    while first < len(ids):
        last = first
        if kinds[first] != Kind.NOTHING and is_word(texts[first]):
            while texts[last + 1] in rule.JOINERS and kinds[last] == kinds[last + 2] == Kind.LETTERS:
                if not (attached[last + 1] and attached[last + 2]):
                    break
                last += 2
            total += saved(first, last)
            reader.forget()
        first = last + 1
    return total


class TokenTypist:
    """For a closed vocabulary, which types tokens and no case. Each word is followed by a space."""

    def __init__(self, lexicon: Lexicon, tokens: Iterator[str]) -> None:
        """`tokens` are the text's own, unknown ones too, without the ends of sequences."""
        self._lexicon, self._tokens = lexicon, tokens
        self._plain = self._saved = 0

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for prediction in predictions:
            for scores, target in zip(prediction.log_probabilities, prediction.targets.tolist(), strict=True):
                if target != END:
                    self._type(next(self._tokens), scores, target)
            yield prediction

    def _type(self, token: str, scores: np.ndarray, target: int) -> None:
        self._plain += len(token) + is_word(token)
        if target != UNKNOWN and is_word(token):
            for typed in range(len(token)):
                if np.count_nonzero(scores[self._lexicon.starting_with(token[:typed])] > scores[target]) < SUGGESTIONS:
                    self._saved += len(token) - typed
                    break

    @property
    def savings(self) -> float:
        return self._saved / self._plain
