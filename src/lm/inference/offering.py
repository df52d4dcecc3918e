"""What an open-vocabulary model offers to someone who types: whole words, in their case."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lm.inference.decoding import top_indices
from lm.inference.engine import Engine, Floats
from lm.inference.reader import Position
from lm.inference.suggesting import Lexicon, Suggestion
from lm.inference.writing import AS_BEFORE, Writer, form_log_probabilities
from lm.text import words as rule
from lm.text.tokenizing import is_word
from lm.text.vocabulary import END, UNKNOWN, Ids, forms_of, packed, spellings_of, words_of
from lm.text.words import Kind

_ODD_CASE = 0.1
_MOST_JOINED = 8  # words whose continuations are looked at, in one suggestion


class Typed(NamedTuple):
    """What is known of the next token."""

    before: Kind  # of the token before it
    attached: bool | None = None
    beginning: str | None = None  # None for any token, and otherwise a word, which may be begun


class Option(NamedTuple):
    probability: float
    text: str
    id: int


class Candidates(NamedTuple):
    words: list[str]
    ids: Ids
    shares: np.ndarray  # (words, spaced or attached, cases)


class Offers:
    """After one text. `unknown` lists its unknown words, by their numbers."""

    def __init__(
        self, engine: Engine, writer: Writer, lexicon: Lexicon, position: Position, unknown: Sequence[str]
    ) -> None:
        self._engine, self._writer, self._lexicon, self._unknown = engine, writer, lexicon, unknown
        self.position = position
        self._joined: dict[int, tuple[float, Offers]] = {}

    def suggestions(self, typed: Typed, k: int) -> list[Suggestion]:
        """The likeliest words as they are typed: `don` is looked past, to `don't`."""
        return self._finished(self._openings(typed, k), typed, k)

    def suggests(self, word: str, typed: Typed, k: int) -> bool | None:
        """Whether `word` is among the `suggestions`, which the network need seldom be asked. None if there are none."""
        if not (options := self._openings(typed, k)):
            return None
        possible = any(word.startswith(option.text) for option in options)
        return possible and any(each.word == word for each in self._finished(options, typed, k))

    def _openings(self, typed: Typed, k: int) -> list[Option]:
        return self.options(typed, k + 2, merged=True)

    def _finished(self, options: list[Option], typed: Typed, k: int) -> list[Suggestion]:
        joiners, found = self._writer.orthography.joiners, dict[str, float]()
        going_on = [option for option in options if words_of(option.id) in joiners][:_MOST_JOINED]
        self._look_past([option.id for option in going_on if option.id not in self._joined])
        for option in options:
            tails = self._tails(option, typed, k) if option in going_on or self._joins(option, typed) else []
            for text, share in [("", 1 - sum(share for _, share in tails)), *(each for each in tails if each[0])]:
                found[option.text + text] = found.get(option.text + text, 0) + option.probability * max(share, 0)
        return [Suggestion(*each) for each in sorted(found.items(), key=lambda each: -each[1])[:k]]

    def options(self, typed: Typed, count: int, merged: bool = False) -> list[Option]:
        """The likeliest tokens. With `merged`, one's two spacings count together, under the likelier,
        and a word is left out in a case that is far less likely than its first.
        """
        ids, scores = self._known(typed), self.position.scores
        width = 2 * count
        while True:
            best = ids[top_indices(scores[ids][None], width)[0]] if len(ids) > width else ids
            words, numbers, shares = self._candidates(typed, best, len(ids) < count)
            spacings = shares.argmax(axis=1)
            shares = shares.sum(axis=1, keepdims=True) if merged else shares
            options: list[Option] = []
            likeliest: dict[int, float] = {}
            for place in np.argsort(-shares, axis=None, kind="stable").tolist():
                row, attached, case = place // shares[0].size, place // rule.CASES % shares.shape[1], place % rule.CASES
                if len(options) == count or (share := float(shares[row, attached, case])) < 1e-30:
                    break
                if _fits(text := rule.written(words[row], case), typed.beginning) and (
                    not merged or share > _ODD_CASE * likeliest.setdefault(row, share)
                ):
                    form = 2 * case + (int(spacings[row, case]) if merged else attached)
                    options.append(Option(share, text, int(numbers[row]) | packed(0, form)))
            # No form is likelier than its word, so the words left out could not have been among these.
            if len(best) == len(ids) or (
                len(options) == count and np.log(options[-1].probability) >= scores[best].min()
            ):
                return options
            width *= 8

    def total(self, typed: Typed) -> float:
        """The probability that the next token is as far as it is typed, to the letter."""
        if not typed.beginning:
            return 1 - self.attached_share(typed.before, list(Kind)[:3]) if typed.attached is False else 1.0
        words, _, shares = self._candidates(typed, self._known(typed), rare=False)
        fitting = [
            [rule.written(word, case).startswith(typed.beginning) for case in range(rule.CASES)] for word in words
        ]
        case = rule.word_and_case(typed.beginning)[1]
        form = self._forms(typed, self._writer.habits[[UNKNOWN]], np.array([Kind.LETTERS]))[0, :, case].sum()
        spelled = self.position.spelled * self._writer.speller.starting_with(typed.beginning.lower()) * form
        return float((shares.sum(axis=1) * np.reshape(fitting, (-1, rule.CASES))).sum() + spelled)

    def attached_share(self, before: Kind, kinds: list[Kind]) -> float:
        scores, forms = self.position.scores[None], self._context[None]
        return float(self._writer.attached_shares(scores, forms, np.array([before]), kinds)[0])

    def joining_share(self) -> float:
        """After letters: the probability that a joiner is attached to them."""
        signs = np.array([index for index in self._writer.vocabulary.ids(rule.JOINERS) if index != UNKNOWN], int)
        return float(self._candidates(Typed(Kind.LETTERS, True), signs, rare=False).shares.sum())

    def is_attached(self, word: str, before: Kind) -> bool:
        """Whether this word is likelier to come next without a space."""
        first = rule.word_and_case(rule.split(rule.normalize(word) or " ")[0])[0]
        habits = self._writer.habits[self._writer.vocabulary.ids([first])]
        spaced, attached = self._forms(Typed(before), habits, np.array([rule.kind(first)]))[0].sum(axis=1)
        return bool(attached > spaced)

    def after(self, token: int) -> Offers:
        return self._at(Position.of(self._engine.read([token], self.position.state)))

    @property
    def _context(self) -> Floats:
        assert self.position.forms is not None
        return self.position.forms

    @cached_property
    def _remembered(self) -> dict[str, tuple[float, int, int]]:
        """The unknown words that can be copied, each with its probability, its id and its last case."""
        found: dict[str, tuple[float, int, int]] = {}
        ids, shares = self.position.unknown, self.position.copied.tolist()
        for number, form, share in zip(spellings_of(ids).tolist(), forms_of(ids).tolist(), shares, strict=True):
            if is_word(word := self._unknown[number]):
                found[word] = found.get(word, (0.0,))[0] + share, packed(UNKNOWN, 0, number), form // 2
        return found

    def _at(self, position: Position) -> Offers:
        """A few tokens on, where the cache is not asked again."""
        return Offers(self._engine, self._writer, self._lexicon, position, self._unknown)

    def _known(self, typed: Typed) -> Ids:
        if typed.beginning is None:
            return np.arange(END, len(self.position.scores))
        return self._lexicon.starting_with(typed.beginning)

    def _candidates(self, typed: Typed, ids: Ids, rare: bool) -> Candidates:
        """These known words, those that can be copied and, once little else is left, the training text's rare ones."""
        writer, position, beginning = self._writer, self.position, (typed.beginning or "").lower()
        words = [writer.vocabulary.words[index] for index in ids.tolist()]
        chances, habits, kinds = np.exp(position.scores[ids], dtype=np.float64), writer.habits[ids], writer.kinds[ids]
        others: dict[str, tuple[float, int, int | None]] = {}  # probability, id and last case
        if beginning and (rare or len(beginning) > 2):
            others = {
                word: (position.spelled * share, UNKNOWN, None) for word, share in writer.speller.rare_words(beginning)
            }
        if typed.beginning is not None or typed.attached is None:
            for word, (share, token, last_case) in self._remembered.items():
                if word.lower().startswith(beginning):
                    others[word] = others.get(word, (0.0,))[0] + share, token, last_case
        if others:
            kept = sorted(others, key=lambda word: -others[word][0])[: None if beginning else 16]
            extra = writer.unknown_habits(kept)
            for row, word in enumerate(kept):
                if (case := others[word][2]) is not None:
                    extra[row, 1 + case] += AS_BEFORE
            words, ids = words + kept, np.concatenate([ids, [others[word][1] for word in kept]])
            chances, habits = (
                np.concatenate([chances, [others[word][0] for word in kept]]),
                np.concatenate([habits, extra]),
            )
            kinds = np.concatenate([kinds, [rule.kind(word) for word in kept]])
        return Candidates(words, ids, chances[:, None, None] * self._forms(typed, habits, kinds))

    def _forms(self, typed: Typed, habits: Floats, kinds: np.ndarray) -> np.ndarray:
        spacing, cases = form_log_probabilities(habits + self._context, kinds, typed.before)
        shares = np.exp(spacing[:, :, None] + cases[:, None])
        if typed.attached is not None:
            shares[:, int(not typed.attached)] = 0
        return np.asarray(shares)

    @staticmethod
    def _joins(option: Option, typed: Typed) -> bool:
        attached = forms_of(option.id) % 2 == rule.ATTACHED
        return option.text in rule.JOINERS and attached and typed.before == Kind.LETTERS

    def _look_past(self, tokens: list[int]) -> None:
        """Read each of these words and its joiner, all in one pass."""
        if not tokens:
            return
        writer, rows = self._writer, len(tokens)
        signs = [writer.orthography.joiners[words_of(token)] for token in tokens]
        ids = np.array([tokens, [packed(sign, rule.ATTACHED) for sign in signs]])
        state = tuple(part.repeat(rows, axis=1) for part in self.position.state)
        scores, _, state, forms = self._engine.run(ids, state, np.arange(2 * rows))
        assert forms is not None
        for row, (token, sign) in enumerate(zip(tokens, signs, strict=True)):
            share = np.exp(scores[row, sign]) / (1 + np.exp(-writer.habits[sign, 0] - forms[row, 0]))
            self._joined[token] = float(share), self._at(Position(scores[rows + row], forms[rows + row], (), 0.0))

    def _tails(self, option: Option, typed: Typed, k: int) -> list[tuple[str, float]]:
        """The likeliest ways in which a word goes on, with their shares of it; under "", the share of the others."""
        if self._joins(option, typed):
            sign, share, later = "", 1.0, self.after(option.id)
        else:
            sign = self._writer.vocabulary.words[self._writer.orthography.joiners[words_of(option.id)]]
            share, later = self._joined[option.id]
        if share < 0.01:
            return [("", share)]
        tails = [(sign + each.text, share * each.probability) for each in later.options(Typed(Kind.SIGN, True, ""), k)]
        every = share * later.attached_share(Kind.SIGN, [Kind.LETTERS])
        return [*tails, ("", max(every - sum(each for _, each in tails), 0))]


def _fits(text: str, beginning: str | None) -> bool:
    """A capital that was typed stays one. A small letter may become one, as in a name."""
    return not beginning or all(typed in (own, own.lower()) for typed, own in zip(beginning, text, strict=False))
