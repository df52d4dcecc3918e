"""Running the network with ONNX Runtime."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lm.machine import usable_cores
from lm.text.vocabulary import END, Ids, inputs_for, padded, sequence_bounds

Floats = NDArray[np.float32]
State = tuple[Floats, Floats]  # hidden and cell, each (layers, batch, hidden_size)

_OUTPUTS = ["log_probabilities", "features", "next_hidden", "next_cell"]
_SCORES_PER_PASS = 1 << 21  # keeps one pass's distributions within the processor's cache
_MOST_THREADS = 8  # more only contend over matrices this small


class Output(NamedTuple):
    log_probabilities: Floats  # (positions, vocabulary)
    features: Floats  # (time * batch, hidden_size): the LSTM's outputs
    state: State


class Prediction(NamedTuple):
    """Consecutive tokens of a text, with what the model held before each."""

    targets: Ids
    log_probabilities: Floats
    features: Floats

    def of_targets(self) -> Floats:
        return self.log_probabilities[np.arange(len(self.targets)), self.targets]


def open_session(content: bytes, threads: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or min(usable_cores(), _MOST_THREADS)
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to NumPy between calls
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)


class Engine:
    def __init__(self, session: onnxruntime.InferenceSession, carries_state: bool) -> None:
        self._session = session
        self.carries_state = carries_state
        self.layers, _, self.hidden_size = session.get_inputs()[1].shape
        self.vocabulary_size: int = session.get_outputs()[0].shape[1]
        self._rows = min(max(_SCORES_PER_PASS // self.vocabulary_size, 64), 512)

    def fresh_state(self, batch: int = 1) -> State:
        zeros = np.zeros((self.layers, batch, self.hidden_size), np.float32)
        return zeros, zeros

    def run(self, ids: NDArray[np.int64], state: State, positions: NDArray[np.int64]) -> Output:
        """Read `ids` (time, batch). Distributions are computed only at `positions` of the flattened ids."""
        feed = {"ids": ids, "hidden": state[0], "cell": state[1], "positions": positions}
        log_probabilities, features, hidden, cell = self._session.run(_OUTPUTS, feed)
        return Output(log_probabilities, features, (hidden, cell))

    def step(self, words: NDArray[np.int64], state: State) -> Output:
        """Read one more word in each row."""
        if not self.carries_state and END in words:
            going_on = (words != END)[:, None]
            state = state[0] * going_on, state[1] * going_on
        return self.run(words[None], state, np.arange(len(words)))

    def read(self, ids: Sequence[int], state: State | None = None) -> Output:
        """Read one text onward from `state`, and predict the word after it."""
        words, state, features = np.array(ids, np.int64), state or self.fresh_state(), []
        cuts = set(range(0, len(ids), 4096)) | set([] if self.carries_state else np.flatnonzero(words == END))
        for piece in np.split(words, sorted(cuts)[1:]):
            if piece[0] == END and not self.carries_state:
                state = self.fresh_state()
            output = self.run(piece[:, None], state, np.array([len(piece) - 1]))
            state = output.state
            features.append(output.features)
        return output._replace(features=np.concatenate(features))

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
                log_probabilities, features, state = self.run(window, state, positions)
                yield Prediction(ids[done : done + len(positions)], log_probabilities, features[positions])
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
