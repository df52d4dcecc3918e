"""Choices of settings in the order of one figure, each with its difference to the best."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from lm.comparing.cells import Row, show
from lm.comparing.intervals import Evidence, Interval, Pieces, Sample
from lm.comparing.scales import Scale


@dataclass(frozen=True, eq=False)
class Entry:
    """One choice of values, over its seeds."""

    values: dict[str, Any]
    cells: list[Row]
    family: str | None = None  # the same for entries that differ only in their seeds

    @cached_property
    def rows(self) -> list[Row]:
        """One a seed, and if possible one whose folder is still there."""
        by_model = grouped(self.cells, lambda row: row.model)
        return [max(same, key=lambda row: row.folder.path.exists()) for same in by_model]

    @property
    def given(self) -> dict[str, Any]:
        """Without the settings of other strategies and other cores."""
        return {k: v for k, v in self.values.items() if v is not None or not k.startswith(("decoding.", "core."))}

    @property
    def label(self) -> str:
        return " ".join(f"{key}={show(value)}" for key, value in self.given.items())

    def figures(self, metric: str) -> list[float]:
        """One a seed, or none if any lacks it."""
        values = [value for row in self.rows if (value := row.metrics.get(metric)) is not None]
        return values if len(values) == len(self.rows) else []

    def mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.figures(metric)) else None


class Ranking:
    """Best first. With a `doubt`, which says why the figures mean nothing, there is no order and no verdict."""

    def __init__(self, scale: Scale, entries: Iterable[Entry], doubt: str | None = None) -> None:
        self.scale, self.doubt = scale, doubt
        self.entries = list(entries) if doubt else sorted(entries, key=self.cost)

    def cost(self, entry: Entry) -> float:
        return self.scale.cost(entry.mean(self.scale.metric) or 0)

    def chosen(self, entry: Entry) -> Row:
        """The best of its seeds."""
        return min(entry.rows, key=lambda row: row.metrics[self.scale.metric])

    @cached_property
    def evidence(self) -> Evidence:
        repeats: dict[Hashable, set[float]] = {}
        for entry in self.entries:
            figures = map(self.scale.cost, entry.figures(self.scale.metric))
            repeats.setdefault(entry.family or entry, set()).update(figures)
        return Evidence(
            [
                Sample(
                    self.cost(entry), len(entry.rows), self._pieces(entry), frozenset(repeats[entry.family or entry])
                )
                for entry in self.entries
            ]
        )

    def _pieces(self, entry: Entry) -> list[Pieces]:
        sizes, costs = self.scale.pieces
        return [Pieces(row.costs[sizes], row.costs[costs]) for row in entry.rows if costs in row.costs]

    @cached_property
    def intervals(self) -> dict[Entry, Interval]:
        """The difference to the best, for each entry that has the data."""
        if self.doubt or not self._pieces(self.entries[0]):
            return {}
        found = {self.entries[0]: Interval(0.0, 0.0, 0.0)}
        for index, entry in enumerate(self.entries[1:], 1):
            weights = np.zeros(len(self.entries))
            weights[[0, index]] = -1, 1
            if interval := self.evidence.difference(weights, len(self.entries)):
                found[entry] = interval
        return found

    @property
    def has_intervals(self) -> bool:
        return len(self.intervals) > 1

    @cached_property
    def tied(self) -> list[Entry]:
        """The best, and those that cannot be told from it."""
        return [entry for entry, interval in self.intervals.items() if interval.holds_zero]

    def verdict(self, entry: Entry) -> dict[str, Any]:
        """For files. The difference is in the scale's own cost: nats a token for perplexity."""
        interval = self.intervals.get(entry)
        return {
            "difference": None if self.doubt else self.cost(entry) - self.cost(self.entries[0]),
            "low": interval and interval.low,
            "high": interval and interval.high,
            "tied_with_best": interval and interval.holds_zero,
            "seeds": len(entry.rows),
        }

    def frontier(self, expense: str) -> list[Entry]:
        """Those that nothing cheaper beats, best first."""
        found, least = [], np.inf
        for entry in self.entries:
            if (spent := entry.mean(expense)) is not None and spent < least:
                found.append(entry)
                least = spent
        return found


def grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
