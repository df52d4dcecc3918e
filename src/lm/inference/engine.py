"""Running the network with ONNX Runtime."""

import ctypes
import os
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lm.machine import release_memory, usable_cores
from lm.text.vocabulary import END, Ids, inputs_for, padded, sequence_bounds, without_spellings, words_of

Floats = NDArray[np.float32]
State = tuple[np.ndarray, ...]  # what the cores carry, with the batch on axis 1

_SCORES_PER_PASS = 1 << 21  # keeps one pass's distributions within the processor's cache
_LONGEST_PASS = 512  # time steps; attention needs memory for their square
_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(bool)": np.bool_}
_ENGINES: weakref.WeakSet[Engine] = weakref.WeakSet()
_MOST_THREADS = 8  # more only contend over matrices this small


class Output(NamedTuple):
    log_probabilities: Floats  # (positions, vocabulary)
    features: Floats  # (time * batch, hidden_size): the cores' outputs
    state: State
    forms: Floats | None = None  # (positions, 4): with an open vocabulary, the logits for spacing and case


class Prediction(NamedTuple):
    """Consecutive tokens of a text, with what the model held before each."""

    targets: Ids
    log_probabilities: Floats
    features: Floats
    forms: Floats | None = None
    spelled: Floats | None = None  # with the cache: the log-probability of an unknown word that is not copied
    copied: Floats | None = None  # and the probability that the target is copied

    def of_targets(self) -> Floats:
        if self.log_probabilities.ndim == 1:
            return self.log_probabilities
        return self.log_probabilities[np.arange(len(self.targets)), words_of(self.targets)]

    def without_distributions(self) -> Prediction:
        """Small enough to keep: only the targets' own log-probabilities are left."""
        return self._replace(log_probabilities=self.of_targets(), features=self.features[:0].copy())


class Engine:
    """Runs a model file's `content`. It can be pickled, and goes on working in a forked process."""

    def __init__(self, content: bytes, carries_state: bool = True, threads: int | None = None) -> None:
        self.carries_state, self._content, self._threads = carries_state, content, threads
        _ENGINES.add(self)
        ports = {port.name: port for port in (*self.session.get_inputs(), *self.session.get_outputs())}
        self._state_ports = {
            name: (port.shape, _TYPES.get(port.type, np.float32))
            for name, port in ports.items()
            if f"next_{name}" in ports
        }
        self._outputs = ["log_probabilities", "features", *(f"next_{name}" for name in self._state_ports)]
        self._outputs += ["form_logits"] * ("form_logits" in ports)
        self.vocabulary_size: int = ports["log_probabilities"].shape[1]
        self.hidden_size: int = ports["features"].shape[1]
        self._rows = min(max(_SCORES_PER_PASS // self.vocabulary_size, 64), _LONGEST_PASS)

    @property
    def threads(self) -> int:
        return self._threads or min(usable_cores(), _MOST_THREADS)

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to NumPy between calls
        release_memory()  # loading holds the weights several times over, for a moment
        session = onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"], enable_fallback=0)
        release_memory()
        return session

    def __reduce__(self) -> tuple[type, tuple[bytes, bool, int | None]]:
        return Engine, (self._content, self.carries_state, self._threads)

    def fresh_state(self, batch: int = 1) -> State:
        return tuple(np.zeros((shape[0], batch, *shape[2:]), kind) for shape, kind in self._state_ports.values())

    def run(self, ids: NDArray[np.int64], state: State, positions: NDArray[np.int64]) -> Output:
        """Read `ids` (time, batch). Distributions are computed only at `positions` of the flattened ids."""
        feed = dict(zip(self._state_ports, state, strict=True), ids=without_spellings(ids), positions=positions)
        log_probabilities, features, *after = self.session.run(self._outputs, feed)
        return Output(log_probabilities, features, tuple(after[: len(state)]), *after[len(state) :])

    def step(self, words: NDArray[np.int64], state: State) -> Output:
        """Read one more word in each row."""
        if not self.carries_state and END in words:
            state = tuple(part * (words != END).reshape(-1, *[1] * (part.ndim - 2)) for part in state)
        return self.run(words[None], state, np.arange(len(words)))

    def read(self, ids: Sequence[int], state: State | None = None) -> Output:
        """Read one text onward from `state`, and predict the word after it."""
        return self.read_and_score(ids, state, 0)[0]

    def read_and_score(self, ids: Sequence[int], state: State | None, scored: int) -> tuple[Output, Floats]:
        """`read`, and the log-probabilities of the last `scored` of `ids`."""
        words, state = np.array(ids, np.int64), state or self.fresh_state()
        first = len(ids) - 1 - scored if scored else len(ids)  # from here on, each position gets a distribution
        cuts = {*range(0, first, _LONGEST_PASS), *range(first, len(ids), self._rows), len(ids)}
        cuts |= set() if self.carries_state else set(np.flatnonzero(words == END))
        features, own = [], [np.empty(0, np.float32)]
        for start, end in pairwise(sorted(cuts)):
            if words[start] == END and not self.carries_state:
                state = self.fresh_state()
            output = self.run(
                words[start:end, None], state, np.arange(0 if start >= first else end - start - 1, end - start)
            )
            state = output.state
            features.append(output.features)
            if start >= first:
                following = words_of(words[start + 1 : end + 1])
                own.append(output.log_probabilities[np.arange(len(following)), following])
        forms = None if output.forms is None else output.forms[-1:]
        return Output(output.log_probabilities[-1:], np.concatenate(features), state, forms), np.concatenate(own)

    def predictions(self, ids: Ids, lengths: Ids | None = None) -> Iterator[Prediction]:
        """Predict every token of `ids`, in order, a few hundred at a time.

        The state is fresh at the start of each piece of these `lengths`; by default, as it was in training.
        """
        if lengths is None:
            lengths = np.array([len(ids)]) if self.carries_state else sequence_bounds(ids)[1]
        inputs, starts = inputs_for(ids), np.cumsum(lengths) - lengths
        for group in self._groups(lengths.tolist()):
            matrix, batch = padded(inputs, starts[group], lengths[group]), group.stop - group.start
            state, done = self.fresh_state(batch), int(starts[group.start])
            for time in range(0, len(matrix), self._rows):  # more than one round only for a piece on its own
                window = matrix[time : time + self._rows]
                piece, step = np.nonzero(np.arange(len(window)) < lengths[group, None] - time)
                positions = step * batch + piece
                log_probabilities, features, state, forms = self.run(window, state, positions)
                yield Prediction(ids[done : done + len(positions)], log_probabilities, features[positions], forms)
                done += len(positions)

    def _groups(self, lengths: list[int]) -> Iterator[slice]:
        """Neighbouring pieces that fit one pass without much padding."""
        first = total = longest = 0
        for index, length in enumerate(lengths):
            total, longest = total + length, max(longest, length)
            if index > first and (total > self._rows or longest * (index + 1 - first) > 4 * self._rows):
                yield slice(first, index)
                first, total, longest = index, length, length
        if lengths:
            yield slice(first, len(lengths))


def _abandon_sessions() -> None:
    """A fork has none of a session's threads, and to close the session is to wait for them for ever."""
    for engine in _ENGINES:
        if session := vars(engine).pop("session", None):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)
