"""One run in its folder, from the claim to the last file."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from lm import signals, terminal
from lm.errors import UserError
from lm.folders import RunFolder, SweepFolder
from lm.runs import claiming
from lm.runs.context import Context
from lm.runs.request import Request

LATEST = Path("outputs/latest")


def run(request: Request, folder: RunFolder, context: Context | None = None) -> None:
    """Start the run or, where the folder holds an unfinished one of the same request, go on with it."""
    context = context or Context()
    as_begun = request.as_in_format((context.sweep or folder).format)
    if as_begun is not request and (context.sweep or as_begun.key == folder.record()["key"]):
        request = as_begun
    trainer, rank = request.settings.trainer, int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
    if rank and (trainer.devices != 1 or trainer.num_nodes > 1):  # torchrun or srun runs the command on every rank
        _system(request)(request, folder, dataclasses.replace(context, is_helper_process=True))
        return
    try:
        with signals.handled_by(signals.interrupt), claiming.locked(folder.path, wait=context.sweep is not None):
            if not (context.sweep and folder.finished):
                claiming.claim(folder, request)
                _carry_out(request, folder, context)
    finally:
        claiming.remove_if_unused(folder.path)


def resume(folder: RunFolder) -> None:
    if not (record := folder.record()):
        if SweepFolder(folder.path).record():
            raise UserError(f"{folder.path} is a sweep. Run its lm train command again with hydra.sweep.dir set to it.")
        raise UserError(f"{folder.path} holds no run to resume. Give a run folder, or start one with lm train.")
    with signals.handled_by(signals.interrupt), claiming.locked(folder.path):
        if folder.finished:
            terminal.note(f"{folder.path} is finished already.")
            return
        request = Request(record["request"], tuple(record["overrides"]))
        claiming.require_same_corpus(folder, request)
        _carry_out(request, folder, Context.around(folder))


def _carry_out(request: Request, folder: RunFolder, context: Context) -> None:
    try:
        with claiming.recorded(folder):
            _system(request)(request, folder, context)
    finally:
        if folder.model.exists() and not context.sweep:
            _point_latest_at(folder.path)


def _system(request: Request) -> Callable[[Request, RunFolder, Context], None]:
    """Imported here, so that a mistake in the config is reported without waiting for torch."""
    if request.settings.system == "numpy_lstm":
        from lm.runs.numpy_run import run_numpy_lstm

        return run_numpy_lstm
    from lm.runs.lstm_run import run_lstm

    return run_lstm


def _point_latest_at(path: Path) -> None:
    link = LATEST.with_name(f".latest.{os.getpid()}")
    with contextlib.suppress(OSError):  # a convenience, which a read-only folder may go without
        LATEST.parent.mkdir(exist_ok=True)
        path, home = path.resolve(), LATEST.parent.resolve()
        link.symlink_to(path.relative_to(home) if path.is_relative_to(home) else path)
        try:
            link.replace(LATEST)
        finally:
            link.unlink(missing_ok=True)
