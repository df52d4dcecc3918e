"""An LSTM in NumPy alone, with its gradients derived by hand. After a tutorial by Paul Soto.

The cell has one unit for each word, and its softmax output is also its recurrent state.
docs/numpy-lstm.md derives each line of `gradients`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Step(NamedTuple):
    """What the forward pass computed at one word, kept for the backward pass."""

    u: Array  # the one-hot word and the previous h, end to end
    i: Array  # input gate
    f: Array  # forget gate
    o: Array  # output gate
    g: Array  # candidate
    c_previous: Array
    c: Array  # cell
    z: Array  # what the cell shows
    h: Array  # the distribution of the next word


def sigmoid(a: Array) -> Array:
    return np.asarray(0.5 * (1 + np.tanh(a / 2)))  # 1 / (1 + exp(-a)), without overflow


def softmax(a: Array) -> Array:
    e: Array = np.exp(a - a.max())
    return e / float(e.sum())


class NumpyLSTM:
    def __init__(self, size: int, seed: int = 0) -> None:
        random = np.random.RandomState(seed)
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(["W_g", "W_i", "W_f", "W_o"], (size, 2 * size))
        shapes |= {"W_h": (size, size)} | dict.fromkeys(["b_i", "b_f", "b_o", "b_g", "b_h"], (size,))
        self.parameters: dict[str, Array] = {name: random.random_sample(shape) for name, shape in shapes.items()}
        self.one_hot = np.eye(size)

    def forward(self, words: Sequence[int]) -> list[Step]:
        p, steps = self.parameters, []
        h = c = np.zeros(len(self.one_hot))
        for word in words:
            u = np.concatenate([self.one_hot[word], h])
            i = sigmoid(p["W_i"] @ u + p["b_i"])
            f = sigmoid(p["W_f"] @ u + p["b_f"])
            o = sigmoid(p["W_o"] @ u + p["b_o"])
            g = np.tanh(p["W_g"] @ u + p["b_g"])
            c_previous, c = c, f * c + i * g
            z = o * np.tanh(c)
            h = softmax(p["W_h"] @ z + p["b_h"])
            steps.append(Step(u, i, f, o, g, c_previous, c, z, h))
        return steps

    def gradients(self, sentence: Sequence[int]) -> tuple[float, dict[str, Array]]:
        """The sentence's loss and its gradient, by backpropagation through time."""
        p, size = self.parameters, len(self.one_hot)
        d = {name: np.zeros_like(value) for name, value in p.items()}
        loss, dh_later, dc_later = 0.0, np.zeros(size), np.zeros(size)
        for step, target in reversed(list(zip(self.forward(sentence[:-1]), sentence[1:], strict=True))):
            u, i, f, o, g, c_previous, c, z, h = step
            error = h - self.one_hot[target]
            loss += 0.5 * error @ error

            dh = error + dh_later
            da_h = h * (dh - h @ dh)  # the softmax's Jacobian, diag(h) - h h^T, times dh
            d["W_h"] += np.outer(da_h, z)
            d["b_h"] += da_h
            dz = p["W_h"].T @ da_h
            dc = dz * o * (1 - np.tanh(c) ** 2) + dc_later

            da = {
                "i": dc * g * i * (1 - i),
                "f": dc * c_previous * f * (1 - f),
                "o": dz * np.tanh(c) * o * (1 - o),
                "g": dc * i * (1 - g**2),
            }
            du = np.zeros(2 * size)
            for gate, da_gate in da.items():
                d[f"W_{gate}"] += np.outer(da_gate, u)
                d[f"b_{gate}"] += da_gate
                du += p[f"W_{gate}"].T @ da_gate
            dh_later, dc_later = du[size:], dc * f
        return float(loss), d

    def train_epoch(self, sentences: Sequence[Sequence[int]], learning_rate: float) -> float:
        """One clipped SGD step a sentence, in order. Returns the sum of their losses."""
        total = 0.0
        for sentence in sentences:
            loss, gradients = self.gradients(sentence)
            total += loss
            for name, gradient in gradients.items():
                self.parameters[name] -= learning_rate * np.clip(gradient, -1, 1)
        return total

    def predict(self, words: Sequence[int]) -> Array:
        return self.forward(words)[-1].h
