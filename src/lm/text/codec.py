"""Everything that turns text into a model's ids and back; a model file stores it whole."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lm.errors import UserError, require_text
from lm.text.joining import join
from lm.text.reading import Reading
from lm.text.tokenizing import SPLITTERS, Token, Tokenizer
from lm.text.units import Unit, sequence_ends
from lm.text.vocabulary import END, END_TOKEN, Ids, Vocabulary

LONGEST_TYPED_TEXT = 1_000_000  # characters in a prompt or in a line to score


@dataclass(frozen=True)
class TextCodec:
    vocabulary: Vocabulary
    tokenizer_name: str
    lowercase: bool
    unit: Unit
    capitalize: bool = False  # the corpus starts its sentences with capitals, which lower-casing lost
    reading: Reading = dataclasses.field(default_factory=Reading)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer_name, self.lowercase)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    def encode_sequences(self, texts: Iterable[str]) -> Ids:
        tokenized = (tokens for text in texts if (tokens := self.tokenizer.tokens(text)))
        return np.fromiter((index for tokens in tokenized for index in (*self.vocabulary.ids(tokens), END)), np.int32)

    def typed_tokens(self, text: str) -> list[Token]:
        """The tokens of typed text, with an END token of no width after each finished sequence."""
        if len(require_text("A prompt", text)) > LONGEST_TYPED_TEXT:
            raise UserError(f"A prompt or a line holds at most {LONGEST_TYPED_TEXT:,} characters. Break it up.")
        tokens: list[Token] = []
        ends = [0, *sequence_ends(text, self.unit)]
        for start, end in pairwise(ends):
            if found := self.tokenizer.spans(text, start, end):
                tokens += [*found, Token(END_TOKEN, found[-1].end, found[-1].end)]
        return tokens + self.tokenizer.spans(text, ends[-1])

    def encode_prompt(self, text: str) -> list[int]:
        """The ids that a model reads to continue `text`, from the END that opens every text."""
        return [END, *self.vocabulary.ids(token.text for token in self.typed_tokens(text))]

    def decode(self, ids: Sequence[int] | Ids, prompt: str = "") -> str:
        return self.extend(prompt, (self.vocabulary.forms[index] for index in ids))

    def extend(self, prompt: str, tokens: Iterable[str]) -> str:
        """`prompt`, exactly as typed, followed by `tokens` as readable text."""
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
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "TextCodec":
        if stored["tokenizer"] not in SPLITTERS:
            raise UserError(f"The model needs the tokeniser {stored['tokenizer']!r}. Use the code that trained it.")
        words = stored["vocabulary"]
        vocabulary = Vocabulary(words, [stored["usual_case"].get(word, word) for word in words])
        reading = Reading(**stored["reading"])
        return cls(vocabulary, stored["tokenizer"], stored["lowercase"], stored["unit"], stored["capitalize"], reading)
