"""What goes to TensorBoard: curves, text, hyperparameters, embeddings and figures. None of it may cost a run."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.utilities import rank_zero_only
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins import projector
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from lm import terminal
from lm.comparing.scales import scale_of
from lm.errors import describe
from lm.inference.measures import MEASURES
from lm.text.vocabulary import END

PROJECTOR_WORDS = 2_000
_FINAL = [  # in the order of the HParams tab's columns
    *("val_bits_per_character", "val_perplexity", "val_top1", "train_loss", "distance_to_real_text"),
    *("train_seconds", "parameters"),
    *(
        f"{part}_{name}"
        for part in ("test", "baseline_val", "init_val")
        for name in ("bits_per_character", "perplexity")
    ),
    *(f"{source}_{name}" for source in ("generated", "real") for name in MEASURES),
]
# TensorBoard opens the first two groups of tags, and capitals sort first. So the main curves are there again.
_OPENING = {
    "train/loss": "Loss/training",
    "val/loss": "Loss/validation",
    "val/bits_per_character": "Validation/bits_per_character",
    "val/perplexity": "Validation/perplexity",
    "val/accuracy": "Validation/top1_accuracy",
}


class Logger(TensorBoardLogger):
    """After a write error it says so once, and writes no more."""

    def __init__(self, folder: Path, resumed_at: int = 0, suffix: str = "") -> None:
        # purge_step hides what an earlier attempt logged after its last checkpoint.
        purge = None if suffix else resumed_at and resumed_at + 1
        super().__init__(
            folder, "", "", default_hp_metric=False, purge_step=purge, max_queue=1000, filename_suffix=suffix
        )
        self._opened = self._failed = False

    @property
    def experiment(self) -> Any:
        """The writer or, after a failure, one that takes anything."""
        with self._may_fail():
            if not self._failed:
                if not isinstance(threading.excepthook, _Quiet):
                    threading.excepthook = _Quiet(threading.excepthook)
                self._opened = True
                return super().experiment
        return DummyLogger().experiment

    @contextlib.contextmanager
    def writing(self) -> Iterator[SummaryWriter]:
        with self._may_fail():
            yield self.experiment

    @contextlib.contextmanager
    def _may_fail(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._failed:
                terminal.note(f"TensorBoard's logs are incomplete ({describe(error)}) The run goes on without them.")
            self._failed = True

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with self.writing() as writer:
            for tag, value in metrics.items():
                writer.add_scalar(tag, value, step)
                if tag in _OPENING:
                    writer.add_scalar(_OPENING[tag], value, step)

    def save(self) -> None:
        """Writes no hparams.yaml: the run has its config."""

    def finalize(self, status: str) -> None:
        self.close()

    def close(self) -> None:
        if self._opened:
            with self.writing() as writer:
                writer.close()


class _Quiet:
    """The writer's thread hands its error to the next call, and would also print it."""

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def __call__(self, failure: Any) -> None:
        if not type(failure.thread).__module__.startswith("tensorboard."):
            self._hook(failure)


def add_samples(writer: SummaryWriter, texts: Sequence[str], step: int) -> None:
    """TensorBoard renders Markdown, in which only an indented block is shown as it stands."""
    lines = "\n\n".join(texts).replace("\r", "\n").split("\n")
    writer.add_text("samples", "\n".join(f"    {line}" for line in lines), step)


def final_figures(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {f"final/{name}": metrics[name] for name in _FINAL if metrics.get(name) is not None}


def add_results(
    writer: SummaryWriter, name: str, settings: Mapping[str, Any], metrics: Mapping[str, Any], step: int
) -> None:
    """The HParams tab. `add_hparams` would put it in a run of its own, apart from the curves."""
    figures = final_figures(metrics)
    plain = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
    columns, _, ending = hparams(plain, figures)
    # The tab lists trials in the order of their names, so each name starts with the figure that ranks it.
    scale = scale_of(metrics)
    trial = f"{metrics[scale.metric]:{'08.2f' if scale.exponential else '07.4f'}} {name}"
    for summary in (columns, hparams_pb(plain, trial_id=trial), ending):
        _add(writer, summary)
    for tag, value in figures.items():
        writer.add_scalar(tag, value, step)


def write_embeddings(folder: Path, embeddings: np.ndarray, words: Sequence[str]) -> None:
    """The projector's files, for the most frequent words. `add_embedding` would open its file again for each row.

    No token holds a tab or a line break, so each label keeps its row.
    """
    shown, config = slice(END, END + PROJECTOR_WORDS), projector.ProjectorConfig()
    entry = config.embeddings.add(tensor_name="words", tensor_path="tensors.tsv", metadata_path="metadata.tsv")
    np.savetxt(folder / entry.tensor_path, embeddings[shown], "%.4f", "\t")
    (folder / entry.metadata_path).write_text("".join(f"{word}\n" for word in words[shown]), encoding="utf-8")
    projector.visualize_embeddings(str(folder), config)


def add_figures(writer: SummaryWriter, pictures: Sequence[Path], step: int) -> None:
    """PNG files as they are; `add_image` would decode and encode each again."""
    for path in pictures:
        image = Summary.Image(colorspace=4, encoded_image_string=path.read_bytes())
        _add(writer, Summary(value=[Summary.Value(tag=f"plots/{path.stem}", image=image)]), step)


def _add(writer: SummaryWriter, summary: Summary, step: int | None = None) -> None:
    if isinstance(writer, SummaryWriter) and writer.file_writer:
        writer.file_writer.add_summary(summary, step)
