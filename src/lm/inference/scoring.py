"""Log-probabilities of lines and surprisals of their words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from lm.inference.engine import Engine
from lm.text.codec import TextCodec
from lm.text.tokenizing import Token, is_word
from lm.text.vocabulary import END_TOKEN, UNKNOWN


@dataclass(slots=True)
class TokenScore:
    token: str
    start: int  # characters of the line as typed
    end: int
    surprisal: float | None  # bits; None for a word that the model does not know


@dataclass(slots=True)
class LineScore:
    text: str
    log_probability: float  # natural; an unknown word counts as <unk>
    unknown_words: list[str]
    tokens: list[TokenScore]

    def words(self) -> Iterator[TokenScore]:
        """The tokens, with those of one typed word (`do`, `n't`) added up."""
        word = None
        for token in self.tokens:
            typed = self.text[token.start : token.end] or token.token
            ending = token.token in ("n't", "not", "na", "ta", "me") or token.token[0] == "'"
            if word and word.end == token.start and ending and is_word(typed) and is_word(word.token):
                total = None if word.surprisal is None or token.surprisal is None else word.surprisal + token.surprisal
                word = TokenScore(word.token + typed, word.start, token.end, total)
            else:
                if word:
                    yield word
                word = TokenScore(typed, token.start, token.end, token.surprisal)
        if word:
            yield word

    def to_dict(self) -> dict[str, Any]:
        tokens = [{"token": t.token, "start": t.start, "end": t.end, "surprisal": t.surprisal} for t in self.tokens]
        return {
            "text": self.text,
            "log_probability": self.log_probability,
            "unknown_words": self.unknown_words,
            "tokens": tokens,
        }


def score_batch(engine: Engine, codec: TextCodec, lines: Sequence[str]) -> Iterator[LineScore]:
    """Each line on its own, as the start of a sequence."""
    tokenized = [_closed(codec.typed_tokens(line), len(line)) for line in lines]
    order = sorted(range(len(lines)), key=lambda line: len(tokenized[line]))  # like lengths need little padding
    ids = np.array(codec.vocabulary.ids(token.text for line in order for token in tokenized[line]))
    lengths = np.array([len(tokenized[line]) for line in order]) if engine.carries_state else None
    values = np.concatenate([prediction.of_targets() for prediction in engine.predictions(ids, lengths)])
    results = zip(values.tolist(), (ids != UNKNOWN).tolist(), strict=True)
    by_line = {line: list(islice(results, len(tokenized[line]))) for line in order}
    bits = -1 / math.log(2)
    for line, text in enumerate(lines):
        tokens = [
            TokenScore(*token, value * bits if known else None)
            for token, (value, known) in zip(tokenized[line], by_line[line], strict=True)
        ]
        unknown = [text[token.start : token.end] for token in tokens if token.surprisal is None]
        yield LineScore(text, sum(value for value, _ in by_line[line]), unknown, tokens)


def _closed(tokens: list[Token], length: int) -> list[Token]:
    if tokens and tokens[-1].text == END_TOKEN:
        tokens.pop()
    return [*tokens, Token(END_TOKEN, length, length)]
