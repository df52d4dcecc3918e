"""Continuations in the making: the state that decoding strategies advance, a word at a time."""

import numpy as np

from lm.inference.engine import Engine, Floats, Output
from lm.inference.writing import Writer, form_log_probabilities, must_be_spaced
from lm.text.vocabulary import END, PAD, UNKNOWN, Ids, packed, words_of

OPEN_ENDED_WORDS = 100  # where a continuation stops if its sequence never ends


class Hypotheses:
    """Rows that all continue one prompt.

    With `words`, a row is finished after that many tokens, ends of sequences not counted. Without, at its
    first end of sequence.
    """

    def __init__(
        self,
        engine: Engine,
        prompt: list[int],
        words: int | None,
        no_repeat: int,
        writer: Writer | None = None,
        spaced: bool = False,
    ) -> None:
        """With a `writer`, each word gets its likeliest form. `spaced` says that the prompt ends in a space."""
        self._writer, self._spaced = writer, spaced
        self._engine, self._words, self._no_repeat = engine, words, no_repeat
        self._output: Output = engine.read(prompt)
        self._start = self._end = len(prompt)
        self._tokens = np.empty((1, len(prompt) + 2 * (words or OPEN_ENDED_WORDS)), np.int64)
        self._tokens[0, : self._end] = prompt
        self._counts = np.zeros(1, np.int64)
        self._unread = False

    def __len__(self) -> int:
        return len(self._counts)

    def scores(self) -> Floats:
        """Each row's log-probabilities for its next token, with minus infinity for those ruled out."""
        last = self._tokens[:, self._end - 1]
        if self._unread:
            self._output, self._unread = self._engine.step(last, self._output.state), False
        scores = self._output.log_probabilities
        scores[:, PAD : UNKNOWN + 1] = -np.inf
        if self._writer and self._spaced and self._end == self._start:
            logits, kinds = self._writer.habits + self._forms()[0], self._writer.kinds
            scores += form_log_probabilities(logits, kinds, self._writer.kinds[words_of(int(last[0]))])[0][:, 0]
        scores[last == END, END] = -np.inf  # no sequence is empty
        if self._no_repeat:
            self._block_repeats(scores)
        return scores

    def keep(self, rows: Ids) -> None:
        """Go on with these rows only; one may be named several times."""
        scores, features, state, forms = self._output
        if not self._unread:
            scores, forms = scores[rows], None if forms is None else forms[rows]
        self._output = Output(scores, features, tuple(part[:, rows] for part in state), forms)
        tokens = np.empty((len(rows), self._tokens.shape[1]), np.int64)
        tokens[:, : self._end] = self._tokens[rows, : self._end]
        self._tokens, self._counts = tokens, self._counts[rows]

    def extend(self, tokens: Ids) -> np.ndarray:
        """Add a token to each row, and tell which rows are finished."""
        self._tokens[:, self._end] = self._written(tokens, self._writer) if self._writer else tokens
        self._end += 1
        self._unread = True
        self._counts += tokens != END
        if self._words is None:
            return np.asarray((tokens == END) | (self._counts >= OPEN_ENDED_WORDS))
        return self._counts >= self._words

    def _forms(self) -> Floats:
        assert self._output.forms is not None
        return self._output.forms

    def _written(self, words: Ids, writer: Writer) -> Ids:
        logits, before = writer.habits[words] + self._forms(), writer.kinds[words_of(self._tokens[:, self._end - 1])]
        spaced = must_be_spaced(writer.kinds[words], before) | (self._spaced and self._end == self._start)
        return np.asarray(packed(words, 2 * logits[:, 1:].argmax(axis=1) + ((logits[:, 0] > 0) & ~spaced)))

    def past_an_end(self) -> np.ndarray:
        """Which rows have finished the prompt's own sequence."""
        return np.asarray((self._tokens[:, self._start : self._end] == END).any(axis=1))

    def continuation(self, row: int) -> list[int]:
        tokens: list[int] = self._tokens[row, self._start : self._end].tolist()
        return tokens

    def _block_repeats(self, scores: Floats) -> None:
        size, history = self._no_repeat, words_of(self._tokens[:, : self._end])
        count = self._end - size + 1  # of n-grams so far
        if count <= 0:
            return
        matches = history[:, size - 1 :] != END  # a sequence may always end
        for offset in range(size - 1):
            matches &= history[:, offset : offset + count] == history[:, count + offset, None]
        rows, starts = np.nonzero(matches)
        blocked = scores.copy()
        blocked[rows, history[rows, starts + size - 1]] = -np.inf
        open_rows = blocked.max(axis=1) > -np.inf  # a tiny vocabulary can run out; then a repeat is allowed
        scores[open_rows] = blocked[open_rows]
