"""Everything that turns text into a model's ids and back; a model file stores it whole."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lm.errors import UserError, require_text
from lm.text import words as rule
from lm.text.joining import join
from lm.text.orthography import Orthography
from lm.text.reading import Reading
from lm.text.tokenizing import SPLITTERS, Token, Tokenizer
from lm.text.units import Unit, sequence_spans, sequences
from lm.text.vocabulary import (
    END,
    END_TOKEN,
    UNKNOWN,
    Ids,
    Unknown,
    Vocabulary,
    forms_of,
    packed,
    spellings_of,
    words_of,
)

LONGEST_TYPED_TEXT = 1_000_000  # characters in a prompt or in a line to score
_TAIL = 100  # characters that show whether a prompt's last sequence has ended


@dataclass(frozen=True)
class TextCodec:
    vocabulary: Vocabulary
    tokenizer_name: str
    lowercase: bool
    unit: Unit
    capitalize: bool = False  # the corpus starts its sentences with capitals, which lower-casing lost
    reading: Reading = dataclasses.field(default_factory=Reading)
    orthography: Orthography | None = None  # for an open vocabulary

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer_name, self.lowercase)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    def ids(self, tokens: Sequence[Token], unknown: Unknown | None = None) -> list[int]:
        """With an open vocabulary, `unknown` numbers the spellings of the words that it lacks."""
        words = self.vocabulary.ids(token.text for token in tokens)
        if not self.orthography:
            return words
        return [
            packed(word, token.form, unknown[token.text] if word == UNKNOWN and unknown is not None else 0)
            for word, token in zip(words, tokens, strict=True)
        ]

    def encode_sequences(self, texts: Iterable[str], unknown: Unknown | None = None) -> Ids:
        tokenized = (tokens for text in texts if (tokens := self.tokenizer.tokens_in_runs(text)))
        return np.fromiter((index for tokens in tokenized for index in (*self.ids(tokens, unknown), END)), np.int64)

    def sequences(self, lines: Sequence[str]) -> Iterator[str]:
        return sequences(lines, self.unit, self.tokenizer.is_open)

    def typed_tokens(self, text: str) -> list[Token]:
        """The tokens of typed text, with an END token of no width after each finished sequence."""
        if len(require_text("A prompt", text)) > LONGEST_TYPED_TEXT:
            raise UserError(f"A prompt or a line holds at most {LONGEST_TYPED_TEXT:,} characters. Break it up.")
        tokens: list[Token] = []
        *finished, last = sequence_spans(text, self.unit, self.tokenizer.is_open)
        for start, end in finished:
            if found := self.tokenizer.spans(text, start, end):
                tokens += [*found, Token(END_TOKEN, found[-1].end, found[-1].end)]
        return tokens + self.tokenizer.spans(text, *last)

    def encode_prompt(self, text: str) -> list[int]:
        """The ids that a model reads to continue `text`, from the END that opens every text."""
        return [END, *self.ids(self.typed_tokens(text))]

    def written(self, ids: Iterable[int], unknown: Sequence[str] = ()) -> list[str]:
        """Each token of an open vocabulary, in its case."""
        words = self.vocabulary.words
        return [
            rule.written(unknown[spellings_of(each)], forms_of(each) // 2)
            if unknown and words_of(each) == UNKNOWN
            else rule.written(words[words_of(each)], forms_of(each) // 2)
            for each in ids
        ]

    def decode(self, ids: Sequence[int] | Ids, prompt: str = "", unknown: Sequence[str] = ()) -> str:
        """`prompt`, exactly as typed, followed by these tokens."""
        if not self.orthography:
            return self.extend(prompt, (self.vocabulary.forms[index] for index in ids))
        ids = [int(each) for each in ids]
        text, ended = [prompt], False
        opening = self.encode_prompt(prompt[-_TAIL:])[-1] == END
        for each, token in zip(ids, self.written(ids, unknown), strict=True):
            if each == END:
                ended = opening = True
                continue
            if ended and self.unit == "line":
                text.append("\n")
            elif text[-1][-1:].strip() and forms_of(each) % 2 != rule.ATTACHED:
                unspaced = opening and rule.kind(token) == rule.Kind.CHARACTER and not text[-1][-1].isascii()
                text.append("" if unspaced else " ")
            text.append(token)
            ended = opening = False
        return "".join(text)

    def extend(self, prompt: str, tokens: Iterable[str]) -> str:
        """`prompt`, exactly as typed, followed by a closed vocabulary's `tokens` as readable text."""
        return join(
            tokens,
            prompt=prompt,
            context=(token.text for token in self.typed_tokens(prompt)),
            line_breaks=self.unit == "line",
            capitalize=self.capitalize,
            spaced=self.tokenizer_name == "whitespace",
        )

    def to_dict(self) -> dict[str, Any]:
        words, forms = self.vocabulary.words, self.vocabulary.forms
        return {
            "vocabulary": words,
            "usual_case": {word: form for word, form in zip(words, forms, strict=True) if word != form},
            "tokenizer": self.tokenizer_name,
            "lowercase": self.lowercase,
            "unit": self.unit,
            "capitalize": self.capitalize,
            "reading": dataclasses.asdict(self.reading),
            "orthography": self.orthography and self.orthography.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> TextCodec:
        if stored["tokenizer"] not in SPLITTERS:
            raise UserError(f"The model needs the tokeniser {stored['tokenizer']!r}. Use the code that trained it.")
        words = stored["vocabulary"]
        vocabulary = Vocabulary(words, [stored["usual_case"].get(word, word) for word in words])
        reading = Reading(**stored["reading"])
        orthography = Orthography.from_dict(stored["orthography"]) if stored["orthography"] else None
        name, lowercase, unit, capitalize = (stored[key] for key in ("tokenizer", "lowercase", "unit", "capitalize"))
        return cls(vocabulary, name, lowercase, unit, capitalize, reading, orthography)
