"""`lm train`: the Hydra application."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lm.config import composing
from lm.config.overrides import prepared
from lm.storage import locks
from lm.storage.folders import RunFolder


class _Failed(BaseException):
    """Carries a run's error past Hydra, which would print a line of its own about any `Exception`."""


def _add_argument(parser: argparse.ArgumentParser, *flags: str, **options: Any) -> argparse.Action:
    """Hydra 1.3 gives one of its options a help that is no string, which argparse refuses."""
    if options.get("help"):
        options["help"] = str(options["help"])
    return super(argparse.ArgumentParser, parser).add_argument(*flags, **options)


def task(config: DictConfig) -> str | None:
    """What needs torch is imported here, so that `--help` and a mistyped key do not wait for it."""
    from lm.reporting import summary
    from lm.runs import job
    from lm.sweeps.cell import run_cell

    about = HydraConfig.get()
    folder = RunFolder(Path(about.runtime.output_dir))
    if about.mode == RunMode.MULTIRUN:
        return run_cell(config, about, folder)
    try:
        job.run(composing.to_request(config, about), folder)
    except Exception as error:
        raise _Failed(error) from None
    finally:
        locks.remove_if_unused(folder.path)
    if folder.finished:
        summary.show_run(folder)
    return None


def _fall_silent() -> None:
    """Once Python has ended, torch's triton would print the objects that `gc.freeze` kept, as leaks."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def run_hydra(arguments: Sequence[str]) -> None:
    atexit.register(_fall_silent)  # first, so that it runs after the handlers of libraries and users
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none of them is garbage
    arguments, saved = prepared(arguments)
    sys.argv = [sys.argv[0], *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come through, to be explained
    with (
        composing.explained_errors(arguments, bool(saved)),
        mock.patch.object(argparse.ArgumentParser, "add_argument", _add_argument),
    ):
        try:
            hydra.main(str(composing.CONF), composing.primary(saved), version_base="1.3")(task)()
        except _Failed as failed:
            raise failed.args[0] from None
    gc.freeze()  # spares the exit a search through them
