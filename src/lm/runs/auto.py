"""The values that `auto` stands for. They follow from the corpus and the hardware, and never from each other."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lm.text.corpus import Corpus
from lm.text.vocabulary import END

_TINY = 3_000  # tokens

# Tuned on validation text at these sizes, and interpolated on a logarithmic scale between them.
_TOKENS = [10_000, 35_000, 250_000, 1_000_000, 10_000_000]
_BY_SIZE: dict[str, list[float]] = {
    "model.embedding_size": [128, 128, 192, 256, 256],
    "model.hidden_size": [256, 256, 384, 448, 512],
    "model.dropout": [0.55, 0.5, 0.4, 0.25, 0.05],
    "optimizer.weight_decay": [0.1, 0.1, 0.1, 0.1, 0.03],
    "optimizer.embedding_decay_scale": [5, 5, 3, 2, 1],
    "loss.activation_penalty": [4, 4, 2, 1, 0],
    "trainer.max_epochs": [40, 30, 12, 6, 2],
}


@dataclass(frozen=True)
class Facts:
    tokens: int = 1
    sequences: int = 1
    running: bool = True
    validated: bool = False
    accelerator: str = "cpu"
    precision: str = "32-true"

    @classmethod
    def of(cls, corpus: Corpus, accelerator: str, precision: str) -> "Facts":
        sequences = int(corpus.counts[END])
        return cls(len(corpus.train), sequences, corpus.running, bool(corpus.val), accelerator, precision)


def choices(facts: Facts, layout: str = "auto") -> dict[str, Any]:
    """A value for each key that may be `auto`, apart from those that reading the corpus settles."""
    tiny = facts.tokens < _TINY
    if layout == "auto":
        layout = "prefixes" if tiny else "stream" if facts.running else "sentences"
    scale = np.log(_TOKENS)
    sized = {key: float(np.interp(math.log(facts.tokens), scale, values)) for key, values in _BY_SIZE.items()}
    chosen: dict[str, Any] = {key: round(value, 2) for key, value in sized.items()}
    chosen |= {key: 32 * round(sized[key] / 32) for key in ("model.embedding_size", "model.hidden_size")}
    chosen |= {
        "trainer.max_epochs": round(sized["trainer.max_epochs"]),
        "optimizer.name": "whitened",
        "optimizer.lr": 6e-3,
    }
    step_tokens = 512 if facts.tokens < 100_000 else 1024 if facts.tokens < 3_000_000 else 2048
    if tiny:
        step_tokens = min(facts.tokens // 16, 64 if layout == "prefixes" else 256)
    if tiny and not facts.validated:  # all there is to do with a page of text is to learn it
        chosen |= {"model.embedding_size": 64, "model.hidden_size": 128, "model.dropout": 0.0}
        chosen |= {"optimizer.weight_decay": 0.01, "loss.activation_penalty": 0.0, "trainer.max_epochs": 40}
    row_tokens = {"prefixes": 1, "sentences": min(facts.tokens / facts.sequences, 128), "stream": 32}[layout]
    return chosen | {
        "data.layout": layout,
        "data.batch_size": min(max(8 * round(step_tokens / row_tokens / 8), 8), 256),
        "loss.negatives": 256 if facts.accelerator == "cpu" else None,  # a GPU takes the full softmax in its stride
        "trainer.accelerator": facts.accelerator,
        "trainer.precision": facts.precision,
    }
