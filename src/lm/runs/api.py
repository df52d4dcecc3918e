"""Training from Python."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lm.folders import RunFolder
from lm.inference.predictor import Predictor
from lm.runs import job
from lm.runs.composing import compose_run


@dataclass(frozen=True)
class Run:
    folder: Path

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return RunFolder(self.folder).metrics()

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.load(self.folder)


def train(*overrides: str) -> Run:
    """`lm train` with these overrides, one an argument: `train("data.path=book.txt", "seed=1")`."""
    request, folder = compose_run(overrides)
    job.run(request, RunFolder(folder.absolute()))
    return Run(folder.absolute())


def resume(folder: str | Path) -> Run:
    """Continue a stopped run in its own folder."""
    path = Path(folder).expanduser().resolve()
    job.resume(RunFolder(path))
    return Run(path)
