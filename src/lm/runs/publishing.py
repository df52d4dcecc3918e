"""A finished run's results, to its files, its report and TensorBoard."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger

from lm import files, terminal
from lm.comparing.cells import show, swept_values
from lm.inference import model_file
from lm.runs.context import Context
from lm.storage.folders import RunFolder
from lm.training import tensorboard
from lm.trees import flatten

_USUAL_HPARAMS = (
    "core.",
    "model.",
    "optimizer.name",
    "optimizer.lr",
    "optimizer.weight_decay",
    "data.layout",
    "decoding.name",
    "seed",
)


def publish(
    folder: RunFolder,
    metrics: dict[str, Any],
    context: Context,
    report: bool,
    loggers: Sequence[Logger] = (),
    losses: Sequence[float] = (),
) -> None:
    """`losses` are by epoch, for a system that did not log them as it trained."""
    samples = [sample["text"] for sample in metrics["samples"]]
    files.write(folder.path / "samples.txt", terminal.printable("".join(f"{text}\n" for text in samples)))
    files.write_json(folder.metrics_file, dict(sorted(metrics.items())))
    if report:
        with report_may_fail(folder.path):
            from lm.reporting.run_report import write_run_report

            write_run_report(folder)
    name = folder.path.resolve().name
    if context.sweep:
        settings = _one_type_a_key(swept_values(context.sweep), name)
    else:
        settings = {key: value for key, value in flatten(folder.config()).items() if key.startswith(_USUAL_HPARAMS)}
    for logger in loggers:
        with terminal.may_fail(f"{type(logger).__name__} did not get the final figures"):
            logger.log_metrics(tensorboard.final_figures(metrics), metrics["steps"])
            logger.save()
            logger.finalize("success")
    with contextlib.closing(tensorboard.Logger(folder.tensorboard, suffix=".final")) as log, log.writing() as writer:
        for epoch, loss in enumerate(losses, 1):
            log.log_metrics({"train/loss": loss}, epoch)
        tensorboard.add_results(writer, name, settings, metrics, metrics["steps"])
        tensorboard.add_samples(writer, samples, metrics["steps"])
        tensorboard.add_figures(writer, sorted(folder.plots.glob("*.png")), metrics["steps"])
        if folder.model.exists() and folder.trained() == folder:
            table, info = model_file.embeddings(folder.model)
            tensorboard.write_embeddings(folder.tensorboard, table, info.codec.vocabulary.words)


def _one_type_a_key(cells: dict[str, dict[str, Any]], name: str) -> dict[str, Any]:
    """HParams drops a column whose cells differ in type, so with a null among numbers all become text."""
    numeric = {key: all(isinstance(values[key], int | float) for values in cells.values()) for key in cells[name]}
    return {key: value if numeric[key] else show(value) for key, value in cells[name].items()}


def report_may_fail(folder: Path) -> contextlib.AbstractContextManager[None]:
    return terminal.may_fail("The report was not written", f"Try: lm report {files.shown(folder)}")
