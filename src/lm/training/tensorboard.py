"""What goes to TensorBoard besides curves: text, hyperparameters, embeddings and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from lm.inference.measures import MEASURES
from lm.text.vocabulary import END

PROJECTOR_WORDS = 2_000
_FINAL = [  # in the order of the HParams tab's columns
    *("val_perplexity", "val_top1", "train_loss", "distance_to_real_text", "train_seconds", "parameters"),
    *("test_perplexity", "baseline_val_perplexity"),
    *(f"{source}_{name}" for source in ("generated", "real") for name in MEASURES),
]


def add_samples(writer: SummaryWriter, texts: Sequence[str], step: int) -> None:
    """TensorBoard renders Markdown, in which only an indented block is shown as it stands."""
    lines = "\n\n".join(texts).replace("\r", "\n").split("\n")
    writer.add_text("samples", "\n".join(f"    {line}" for line in lines), step)


def add_results(writer: SummaryWriter, settings: Mapping[str, Any], metrics: Mapping[str, Any], step: int) -> None:
    """The HParams tab. `add_hparams` would put it in a run of its own, apart from the curves."""
    figures = {f"final/{name}": metrics[name] for name in _FINAL if metrics.get(name) is not None}
    plain = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
    for summary in hparams(plain, figures):
        writer._get_file_writer().add_summary(summary)
    for tag, value in figures.items():
        writer.add_scalar(tag, value, step)


def add_embeddings(writer: SummaryWriter, embeddings: np.ndarray, words: Sequence[str]) -> None:
    """The most frequent words. No token holds a tab or a line break, so each label keeps its row."""
    shown = slice(END, END + PROJECTOR_WORDS)
    Path(writer.get_logdir(), "projector_config.pbtxt").unlink(missing_ok=True)
    writer.add_embedding(embeddings[shown].astype(np.float64).round(4), words[shown], tag="words")


def add_figures(writer: SummaryWriter, pictures: Sequence[Path], step: int) -> None:
    """PNG files as they are; `add_image` would decode and encode each again."""
    for path in pictures:
        image = Summary.Image(colorspace=4, encoded_image_string=path.read_bytes())
        writer._get_file_writer().add_summary(
            Summary(value=[Summary.Value(tag=f"plots/{path.stem}", image=image)]), step
        )
