"""Reading a text that grows and changes at its end, without reading it all again."""

from typing import NamedTuple

import numpy as np

from lm.inference import cache
from lm.inference.engine import Engine, Floats, Output, State
from lm.text.vocabulary import UNKNOWN, Ids, words_of

_SAVE_EVERY = 16  # tokens between the states kept for going back after an edit
_MOST_STATES = 128


class Position(NamedTuple):
    """What the model expects after a text."""

    scores: Floats  # the log-probability of each word
    forms: Floats | None  # the context's logits for spacing and case
    state: State
    spelled: float  # the probability of an unknown word that is not copied
    unknown: Ids = np.empty(0, np.int64)  # the unknown words that the cache remembers, oldest first
    copied: Floats = np.empty(0, np.float32)  # the probability that each is copied

    @classmethod
    def of(cls, output: Output) -> Position:
        scores, forms = output.log_probabilities[0], None if output.forms is None else output.forms[0]
        return cls(scores, forms, output.state, float(np.exp(scores[UNKNOWN])))


class _Saved(NamedTuple):
    tokens: int
    state: State  # after them
    scores: Floats | None  # of the next word, for the cache


class Reader:
    def __init__(self, engine: Engine, settings: cache.CacheSettings | None) -> None:
        self._engine, self._cache = engine, settings
        self._first = self._count = 0  # of the tokens at hand; earlier ones are forgotten
        self._ids = np.empty(256, np.int64)
        self._features: Floats = np.empty((256, engine.hidden_size), np.float32)
        self._own: Floats = np.empty(256, np.float32)  # each token's log-probability, where a window has held it
        self._states = [_Saved(0, engine.fresh_state(), None)]

    def after(self, start: int, ids: list[int]) -> Position:
        """Make `ids` the tokens from `start` on."""
        start -= self._first
        count, same = start + len(ids), start
        while same < min(count - 1, self._count) and self._ids[same] == ids[same - start]:
            same += 1
        if count > len(self._ids):
            self._ids, self._own = np.resize(self._ids, 2 * count), np.resize(self._own, 2 * count)
            self._features = np.resize(self._features, (2 * count, self._engine.hidden_size))
        self._ids[start:count], self._count = ids, count
        while self._states[-1].tokens > min(same, count - 1):
            self._states.pop()
        done, state, scores = self._states[-1]
        scored = min(count - done - 1, self._cache.window) if self._cache else 0
        output, own = self._engine.read_and_score(self._ids[done:count].tolist(), state, scored)
        if len(self._states) > 1 and done - self._states[-2].tokens < _SAVE_EVERY:
            self._states.pop()
        self._states.append(_Saved(count, output.state, output.log_probabilities[0].copy() if self._cache else None))
        if len(self._states) > _MOST_STATES:  # edits far back are rare
            del self._states[1 : _MOST_STATES // 2 : 2]
        if not self._cache:
            return Position.of(output)
        self._features[done:count] = cache.unit_length(output.features)
        self._own[count - scored : count] = own
        if scores is not None:
            self._own[done] = scores[words_of(int(self._ids[done]))]
        earlier = cache.Remembered(self._ids[1:count], self._features[: count - 1], self._own[1:count])
        mixed = cache.mix(output.log_probabilities[0], self._features[count - 1], earlier, self._cache)
        remembered = self._ids[count - len(mixed.votes) : count]
        unknown = words_of(remembered) == UNKNOWN
        position = Position.of(output)._replace(scores=mixed.log_probabilities, spelled=mixed.spelled)
        return position._replace(unknown=remembered[unknown], copied=mixed.votes[unknown])

    def forget(self) -> None:
        """For a text that will only grow: free what lies before the cache's window."""
        kept = self._cache.window + 1 if self._cache else 1
        if (dropped := self._count - kept) > 4 * kept:
            for each in (self._ids, self._features, self._own):
                each[:kept] = each[dropped : self._count]
            self._first, self._count = self._first + dropped, kept
            self._states = [self._states[-1]._replace(tokens=kept)]
