"""`lm train`: the Hydra application."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lm.folders import RunFolder, flatten
from lm.reporting import summary
from lm.runs import claiming, composing, job
from lm.sweeps.cell import run_cell


class _Failed(BaseException):
    """Carries a run's error past Hydra, which would print a line of its own about any `Exception`."""


def task(config: DictConfig) -> str | None:
    about = HydraConfig.get()
    path, overrides = Path(about.runtime.output_dir), list(about.overrides.task)
    if about.mode == RunMode.MULTIRUN:
        return run_cell(config, overrides, path, alone=about.launcher._target_.endswith("BasicLauncher"))
    try:
        job.run(composing.to_request(config, overrides), RunFolder(path))
    except Exception as error:
        raise _Failed(error) from None
    finally:
        claiming.remove_if_unused(path)
    if RunFolder(path).finished:
        summary.show_run(RunFolder(path))
    return None


def run_hydra(arguments: Sequence[str]) -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none of them is garbage
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-path", type=Path)
    known, others = parser.parse_known_args(arguments)
    quoted = composing.prepared(others)
    if saved := known.config_path:  # a run's saved config, which lacks Hydra's part of ours
        own = flatten({"hydra": yaml.safe_load((composing.CONF / "config.yaml").read_bytes())["hydra"]})
        folders = [f"{key}={own[key]}" for key in ("hydra.run.dir", "hydra.sweep.dir")]
        quiet = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]
        places = [f"--config-path={(saved.parent if saved.is_file() else saved).absolute()}"]
        places += [f"--config-name={saved.name}"] * saved.is_file() + [f"--config-dir={composing.CONF}"]
        quoted = [*places, *folders, *quiet, "hydra/sweeper=grid", *quoted]
    # Flags first: argparse takes overrides only in one unbroken stretch.
    quoted.sort(key=lambda argument: argument not in ("-m", "--multirun"))
    sys.argv = [sys.argv[0], *quoted]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors come through, to be explained
    with composing.explained_errors():
        try:
            hydra.main(str(composing.CONF), "config", version_base="1.3")(task)()
        except _Failed as failed:
            raise failed.args[0] from None
    gc.freeze()  # spares the exit a search through them
