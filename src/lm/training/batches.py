"""The three layouts. A batch is a pure function of the seed, the epoch and its index, so resuming is exact.

For the text `a b c . d e .`, where `.` ends a sequence and `_` is padding:

    prefixes            sentences              stream
    _ _ _ .  ->  a      . a b c -> a b c .     . a b | c . d -> a b c | . d e
    _ _ . a  ->  b      . d e _ -> d e . _     (the state is carried over each |)
    _ . a b  ->  c
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lm.models.network import Network
from lm.models.noise import Noise
from lm.models.state import State, kept, parts
from lm.text.vocabulary import END, PAD, Ids, inputs_for, padded, sequence_bounds, words_of

Layout = Literal["prefixes", "sentences", "stream"]

PREFIX_GROUP = 32  # rows of like length that run together, so that short prefixes skip most of their padding
_FRESH_SHARE = 0.03  # of a stream's windows, which start as a prompt does
_POOL = 8  # batches of sentences sorted together; more would save padding, but make each batch too alike
_ROUND = 64  # targets are padded to a multiple of this, since each new shape costs a compilation
_HELD_OUT_LANES = 16
_HELD_OUT_TOKENS = 4096


class Batch(NamedTuple):
    inputs: Tensor  # (time, rows)
    targets: Tensor  # (N,), possibly with padding
    tokens: int  # targets that are not padding
    divisor: float  # turns the summed loss into a mean
    different: int  # words among the inputs and the targets, with padding
    positions: Tensor | None = None  # of the targets in the flattened inputs, unless every input has one
    prefix_lengths: tuple[int, ...] = ()  # where each row is a left-padded prefix: the longest of each group
    carried: Tensor | None = None  # (rows,): whether each row goes on from the batch before


@dataclass(frozen=True)
class Share:
    """One process's part of each batch."""

    rank: int = 0
    world_size: int = 1
    device: torch.device | str = "cpu"

    def of(self, rows: Ids) -> Ids:
        return rows[self.rank :: self.world_size]

    def tensor(self, values: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        if torch.device(self.device).type == "cuda":  # only pinned memory stays valid during a copy that does not block
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


class Epoch:
    """One pass over `ids`, as a sequence of batches."""

    def __init__(self, ids: Ids, batch_size: int, length: int, random: np.random.Generator, share: Share) -> None:
        self._ids, self._length, self._share = ids, length, share
        self._rows = batch_size * share.world_size
        self._count = self._plan(random)

    def __len__(self) -> int:
        return self._count

    def _plan(self, random: np.random.Generator) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Batch:
        raise NotImplementedError


class Prefixes(Epoch):
    def _plan(self, random: np.random.Generator) -> int:
        self._inputs, self._starts = inputs_for(self._ids), sequence_bounds(self._ids)[0]
        self._order = random.permutation(len(self._ids))
        return -(-len(self._order) // self._rows)

    def __getitem__(self, index: int) -> Batch:
        chosen = self._order[index * self._rows : (index + 1) * self._rows]
        ends = self._share.of(np.resize(chosen, max(len(chosen), self._share.world_size)))
        starts = self._starts[np.searchsorted(self._starts, ends, side="right") - 1]
        longest_first = np.argsort(starts - ends, kind="stable")
        starts, ends = starts[longest_first], ends[longest_first]
        lengths = np.minimum(ends - starts + 1, self._length)[::PREFIX_GROUP].tolist()
        places = ends + np.arange(1 - lengths[0], 1)[:, None]
        inputs = np.where(places >= starts, self._inputs[np.maximum(places, 0)], PAD).astype(np.int64)
        targets = self._ids[ends].astype(np.int64)
        tensors = self._share.tensor(inputs), self._share.tensor(targets)
        return Batch(*tensors, len(ends), len(ends), _different(inputs, targets), prefix_lengths=tuple(lengths))


class Sentences(Epoch):
    def _plan(self, random: np.random.Generator) -> int:
        starts, lengths = sequence_bounds(self._ids)
        cuts = [
            np.arange(starts[i], starts[i] + lengths[i], self._length) for i in np.flatnonzero(lengths > self._length)
        ]
        self._inputs, self._starts = inputs_for(self._ids), np.unique(np.concatenate([starts, *cuts]))
        self._lengths = np.diff(self._starts, append=len(self._ids))
        order = random.permutation(len(self._starts))
        self._order = order[np.lexsort((self._lengths[order], np.arange(len(order)) // (_POOL * self._rows)))]
        self._batches = random.permutation(-(-len(order) // self._rows))
        return len(self._batches)

    def __getitem__(self, index: int) -> Batch:
        first = self._batches[index] * self._rows
        rows = self._share.of(self._order[first : first + self._rows])
        # One divisor for all batches, so that a word in a short sentence weighs the same as any other.
        divisor = len(self._ids) / len(self) / self._share.world_size
        return _padded_batch(self._inputs, self._ids, self._starts[rows], self._lengths[rows], self._share, divisor)


class Stream(Epoch):
    def _plan(self, random: np.random.Generator) -> int:
        """The text is a ring, cut into lanes at a new place each epoch."""
        size = len(self._ids)
        self._rows = min(self._rows, max(size // self._length, self._share.world_size))
        count = -(-size // (self._rows * self._length))
        starts = random.integers(size) + self._share.of(np.arange(self._rows)) * size // self._rows
        lanes = np.empty((count * self._length + 1, len(starts)), self._ids.dtype)
        for lane, start in zip(lanes.T, starts, strict=True):
            lane[:] = self._ids.take(np.arange(start, start + len(lane)), mode="wrap")
        at_start = lanes[: -1 : self._length] == END
        fresh = at_start & (random.random(at_start.shape) * at_start.mean() < _FRESH_SHARE)
        fresh[0] = True
        self._lanes, self._carried = lanes, self._share.tensor(~fresh)
        return count

    def __getitem__(self, index: int) -> Batch:
        ids = self._lanes[index * self._length : (index + 1) * self._length + 1]
        window, tokens = self._share.tensor(ids.astype(np.int64)), ids[1:].size
        return Batch(window[:-1], window[1:].flatten(), tokens, tokens, _different(ids), carried=self._carried[index])


LAYOUTS: dict[Layout, type[Epoch]] = {"prefixes": Prefixes, "sentences": Sentences, "stream": Stream}


class TrainingBatches:
    """Epoch after epoch, from a position that a checkpoint can restore."""

    def __init__(self, make_epoch: Callable[[int], Epoch]) -> None:
        self._make_epoch = make_epoch
        self._epochs, self._position = {0: make_epoch(0)}, 0  # the one at hand, under its number
        self._count = len(self._epochs[0])

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(len(self)):
            number, index = divmod(self._position, len(self))
            if number not in self._epochs:
                self.forget_epoch()
                self._epochs[number] = self._make_epoch(number)
            self._position += 1
            yield self._epochs[number][index]

    def forget_epoch(self) -> None:
        self._epochs.clear()

    def state_dict(self) -> dict[str, int]:
        return {"position": self._position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._position = state["position"]


class HeldOutBatches:
    """Every token once, in batches that depend on no training setting. Each process gets as many as the others."""

    def __init__(self, ids: Ids, stream: bool, share: Share) -> None:
        inputs, (starts, lengths) = inputs_for(ids), sequence_bounds(ids)
        self._batches: list[Batch] = []
        if stream:
            starts = np.unique(starts[np.searchsorted(starts, np.linspace(0, starts[-1], _HELD_OUT_LANES + 1)[:-1])])
            lengths, window = np.diff(starts, append=len(ids)), _HELD_OUT_TOKENS // _HELD_OUT_LANES
            for time in range(0, lengths.max(), window):
                batch = _padded_batch(
                    inputs, ids, share.of(starts + time), share.of(lengths - time).clip(0, window), share
                )
                self._batches.append(batch._replace(carried=share.tensor(np.full(batch.inputs.shape[1], time > 0))))
        else:
            order = np.argsort(lengths, kind="stable")
            edges = np.flatnonzero(np.diff(lengths[order].cumsum() // _HELD_OUT_TOKENS, prepend=-1, append=-1))
            for rows in (share.of(order[first:last]) for first, last in pairwise(edges)):
                self._batches.append(_padded_batch(inputs, ids, starts[rows], lengths[rows], share))

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._batches)


def _padded_batch(inputs: Ids, ids: Ids, starts: Ids, lengths: Ids, share: Share, divisor: float = 1) -> Batch:
    inputs, targets = padded(inputs, starts, lengths), padded(ids, starts, lengths).ravel()
    positions = np.flatnonzero(targets)
    filler = (0, -len(positions) % _ROUND if len(positions) else _ROUND)
    return Batch(
        share.tensor(inputs),
        share.tensor(np.pad(targets[positions], filler)),
        len(positions),
        divisor,
        _different(inputs, targets),
        positions=share.tensor(np.pad(positions, filler)),
    )


def _different(*ids: Ids) -> int:
    words = np.sort(words_of(np.concatenate([[PAD], *(each.ravel() for each in ids)])))
    return 1 + int(np.count_nonzero(np.diff(words)))


def features_of(
    network: Network, batch: Batch, state: State | None, noise: Noise | None = None
) -> tuple[Tensor, State | None]:
    """One row of features for each target, and the state to carry to the next batch."""
    if batch.prefix_lengths:
        groups = zip(batch.inputs.split(PREFIX_GROUP, dim=1), batch.prefix_lengths, strict=True)
        return torch.cat([network.after_prefixes(rows[-length:], noise) for rows, length in groups]), None
    if batch.carried is None or state is None or parts(state)[0].shape[1] != len(batch.carried):
        state = None
    else:
        state = kept(state, batch.carried)
    features, state = network(batch.inputs, state, noise)
    features = features.flatten(0, 1)
    if batch.positions is not None:
        features = features.index_select(0, batch.positions)
    return features, None if batch.carried is None else state
