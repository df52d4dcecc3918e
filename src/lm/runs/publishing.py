"""A finished run's results, to its files, its report and TensorBoard."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lm import files, terminal
from lm.errors import describe
from lm.folders import RunFolder, flatten
from lm.reporting.leaderboard import swept_values
from lm.runs.context import Context

_USUAL_HPARAMS = ("model.", "optimizer.lr", "optimizer.weight_decay", "data.layout", "decoding.name", "seed")


def publish(
    folder: RunFolder,
    metrics: dict[str, Any],
    context: Context,
    report: bool,
    embeddings: tuple[np.ndarray, Sequence[str]] | None = None,
    losses: Sequence[float] = (),
) -> None:
    """`losses` are by epoch, for a system that did not log them as it trained."""
    from torch.utils.tensorboard import SummaryWriter

    from lm.training import tensorboard

    samples = [sample["text"] for sample in metrics["samples"]]
    files.write(folder.path / "samples.txt", terminal.printable("".join(f"{text}\n" for text in samples)))
    files.write_json(folder.metrics_file, dict(sorted(metrics.items())))
    if report:
        with report_may_fail(folder.path):
            from lm.reporting.run_report import write_run_report

            write_run_report(folder)
    if context.sweep:
        settings = swept_values(context.sweep)[folder.path.resolve().name]
    else:
        settings = {key: value for key, value in flatten(folder.config()).items() if key.startswith(_USUAL_HPARAMS)}
    with SummaryWriter(str(folder.tensorboard), filename_suffix=".final", max_queue=1000) as writer:
        for epoch, loss in enumerate(losses, 1):
            writer.add_scalar("train/loss", loss, epoch)
        tensorboard.add_results(writer, settings, metrics, metrics["steps"])
        tensorboard.add_samples(writer, samples, metrics["steps"])
        tensorboard.add_figures(writer, sorted(folder.plots.glob("*.png")), metrics["steps"])
        if embeddings:
            tensorboard.add_embeddings(writer, *embeddings)


@contextlib.contextmanager
def report_may_fail(folder: Path) -> Iterator[None]:
    """The models and their figures are safe by now, and matter more."""
    try:
        yield
    except Exception as error:
        terminal.note(f"The report was not written ({describe(error)}). Try: lm report {files.shown(folder)}")
