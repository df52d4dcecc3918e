"""`lm train`: the Hydra application."""

import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lm.folders import RunFolder
from lm.reporting import summary
from lm.runs import claiming, composing, job
from lm.sweeps.cell import run_cell


def task(config: DictConfig) -> str | None:
    about = HydraConfig.get()
    path, overrides = Path(about.runtime.output_dir), list(about.overrides.task)
    if about.mode == RunMode.MULTIRUN:
        return run_cell(config, overrides, path, alone=about.launcher._target_.endswith("BasicLauncher"))
    try:
        job.run(composing.to_request(config, overrides), RunFolder(path))
    finally:
        claiming.remove_if_unused(path)
    if RunFolder(path).finished:
        summary.show_run(RunFolder(path))
    return None


def run_hydra(arguments: Sequence[str]) -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none of them is garbage
    quoted = [composing.quote_path(argument) for argument in arguments]
    for index, argument in enumerate(arguments[:-1]):
        if argument in ("--config-path", "-cp"):  # Hydra would look for it beside this file
            quoted[index + 1] = str(Path(arguments[index + 1]).absolute())
    # Flags first: argparse takes overrides only in one unbroken stretch.
    quoted.sort(key=lambda argument: argument not in ("-m", "--multirun"))
    sys.argv = [sys.argv[0], *quoted]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come through, to be explained
    with composing.explained_errors():
        hydra.main(str(composing.CONF), "config", version_base="1.3")(task)()
