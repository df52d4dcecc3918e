"""Decoding strategies. A new one is a subclass with a `name` and a `choose`, and a file in conf/decoding."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from lm.errors import UserError, require
from lm.inference.engine import Floats
from lm.inference.hypotheses import Hypotheses
from lm.text.vocabulary import Ids

MAX_BEAMS = 1_000
STRATEGIES: dict[str, type[Strategy]] = {}


@dataclass(frozen=True)
class Strategy:
    name: ClassVar[str]
    no_repeat: int = dataclasses.field(default=0, kw_only=True)  # never repeat an n-gram this long; 0 is off

    def __init_subclass__(cls) -> None:
        STRATEGIES[cls.name] = cls

    def __post_init__(self) -> None:
        require("no_repeat", self.no_repeat, 0, whole=True)

    def choose(self, scores: Floats, random: Generator) -> Ids:
        """One token for each row of log-probabilities (rows, vocabulary). May overwrite `scores`."""
        raise NotImplementedError

    def advance(self, hypotheses: Hypotheses, random: Generator) -> Ids:
        return self.choose(hypotheses.scores(), random)

    def decode(self, hypotheses: Hypotheses, samples: int, random: Generator) -> list[list[int]]:
        """That many finished continuations."""
        results: list[list[int]] = [[] for _ in range(samples)]
        hypotheses.keep(np.zeros(samples, np.int64))
        running = np.arange(samples)
        while len(running):
            finished = hypotheses.extend(self.advance(hypotheses, random))
            if finished.any():
                for row in np.flatnonzero(finished).tolist():
                    results[running[row]] = hypotheses.continuation(row)
                hypotheses.keep(np.flatnonzero(~finished))
                running = running[~finished]
        return results

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name} | dataclasses.asdict(self)

    @staticmethod
    def from_dict(settings: dict[str, Any]) -> Strategy:
        options = dict(settings)
        if (name := options.pop("name", None)) not in STRATEGIES:
            raise UserError(f"There is no decoding strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
        if unknown := options.keys() - STRATEGIES[name].options():
            known = ", ".join(sorted(STRATEGIES[name].options()))
            raise UserError(f"{name} decoding has no setting {min(unknown)}. It takes: {known}.")
        return STRATEGIES[name](**options)

    @classmethod
    def options(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}


@dataclass(frozen=True)
class Greedy(Strategy):
    name = "greedy"

    def choose(self, scores: Floats, random: Generator) -> Ids:
        return np.asarray(scores.argmax(axis=1))


@dataclass(frozen=True)
class Temperature(Strategy):
    name = "temperature"
    temperature: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        require("temperature", self.temperature, 0)

    def choose(self, scores: Floats, random: Generator) -> Ids:
        if self.temperature < 1e-6:
            return np.asarray(scores.argmax(axis=1))
        return self.sample(scores, random)

    def sample(self, scores: Floats, random: Generator) -> Ids:
        return draw(self.weights(scores), random)

    def weights(self, scores: Floats) -> Floats:
        scores -= scores.max(axis=1, keepdims=True)
        scores *= np.float32(max(1 / self.temperature, 1e-30))
        return np.exp(scores, out=scores)


@dataclass(frozen=True)
class TopK(Temperature):
    """Fan, Lewis and Dauphin (2018)."""

    name = "top_k"
    temperature: float = dataclasses.field(default=1.0, kw_only=True)
    top_k: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        require("top_k", self.top_k, 1, whole=True)

    def sample(self, scores: Floats, random: Generator) -> Ids:
        best = top_indices(scores, self.top_k)
        rows = np.arange(len(scores))
        return best[rows, draw(self.weights(scores[rows[:, None], best]), random)]


@dataclass(frozen=True)
class TopP(Temperature):
    """Nucleus sampling (Holtzman et al. 2020): the fewest likeliest words that make up `top_p`."""

    name = "top_p"
    temperature: float = dataclasses.field(default=1.0, kw_only=True)
    top_p: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        require("top_p", self.top_p, 0, 1)

    def sample(self, scores: Floats, random: Generator) -> Ids:
        weights = self.weights(scores)
        ordered = np.sort(weights, axis=1)[:, ::-1]
        last = quantile(ordered, np.full(len(weights), self.top_p))
        weights *= weights >= ordered[np.arange(len(weights)), last, None]
        return draw(weights, random)


@dataclass(frozen=True)
class Recite(Strategy):
    """For a text learned by heart: greedy to the end of the prompt's sequence, then top-p, so as not to loop."""

    name = "recite"

    def advance(self, hypotheses: Hypotheses, random: Generator) -> Ids:
        scores, later = hypotheses.scores(), hypotheses.past_an_end()
        tokens: Ids = scores.argmax(axis=1)
        if later.any():
            tokens[later] = TopP().choose(scores[later], random)
        return tokens


@dataclass(frozen=True)
class Beam(Strategy):
    """Beam search. Finished rows rank by log-probability over length to the power of `length_penalty`."""

    name = "beam"
    beams: int = 5
    length_penalty: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require("beams", self.beams, 1, MAX_BEAMS, whole=True)
        require("length_penalty", self.length_penalty, -10, 10)

    def decode(self, hypotheses: Hypotheses, samples: int, random: Generator) -> list[list[int]]:
        """The best finished rows, best first. Each one that finishes narrows the beam by one."""
        if samples > self.beams:
            raise UserError(f"{self.beams} beams give at most {self.beams} samples. Ask for more beams.")
        totals = np.zeros(1)
        done: list[tuple[float, list[int]]] = []
        while len(hypotheses):
            scores, width = hypotheses.scores(), self.beams - len(done)
            tokens = top_indices(scores, width)
            candidates = (totals[:, None] + np.take_along_axis(scores, tokens, axis=1)).ravel()
            best = top_indices(candidates[None], width)[0]
            best = best[candidates[best] > -np.inf]
            hypotheses.keep(best // tokens.shape[1])
            finished, totals = hypotheses.extend(tokens.ravel()[best]), candidates[best]
            if finished.any():
                for row in np.flatnonzero(finished).tolist():
                    continuation = hypotheses.continuation(row)
                    done.append((-totals[row] / len(continuation) ** self.length_penalty, continuation))
                hypotheses.keep(np.flatnonzero(~finished))
                totals = totals[~finished]
        return [continuation for _, continuation in sorted(done)[:samples]]


def top_indices(scores: np.ndarray, count: int) -> Ids:
    """The columns of each row's `count` highest scores, in no order."""
    if count == 1:
        return np.asarray(scores.argmax(axis=1)[:, None])
    count = min(count, scores.shape[1])
    return np.argpartition(scores, -count, axis=1)[:, -count:]


def draw(weights: Floats, random: Generator) -> Ids:
    """A column of each row, drawn in proportion to its weight."""
    return quantile(weights, random.random(len(weights)))


def quantile(weights: Floats, shares: np.ndarray, block: int = 128) -> Ids:
    """For each row, the first column at which its running sum reaches that share of its total.

    A running sum is slow and a plain sum is fast, so this finds the block first and then the column in it.
    """
    edges = np.arange(0, weights.shape[1], block)
    block_ends = np.add.reduceat(weights, edges, axis=1).cumsum(axis=1, dtype=np.float64)
    columns = np.empty(len(weights), np.int64)
    for row, ends in enumerate(block_ends):
        target = max(shares[row] * ends[-1], 1e-300)
        index = ends.searchsorted(target)
        running = weights[row, index * block : (index + 1) * block].cumsum(dtype=np.float64)
        rest = target - (ends[index - 1] if index else 0)
        columns[row] = index * block + running.searchsorted(min(rest, running[-1]))
    return columns


def select(default: Strategy, name: str | None = None, **options: Any) -> Strategy:
    """The strategy that a name and some options stand for. What they leave open comes from `default`."""
    options = {key: value for key, value in options.items() if value is not None}
    known = set().union(*(each.options() for each in STRATEGIES.values()))
    if unknown := options.keys() - known:
        raise UserError(f"There is no setting {min(unknown)}. Choose from: words, seed, {', '.join(sorted(known))}.")
    if name is None:
        fitting = (each for each in (type(default), *STRATEGIES.values()) if options.keys() <= each.options())
        if (found := next(fitting, None)) is None:
            raise UserError(f"No decoding strategy takes {' and '.join(sorted(options))} together. Drop one.")
        name = found.name
    return Strategy.from_dict((default.to_dict() if name == default.name else {"name": name}) | options)
