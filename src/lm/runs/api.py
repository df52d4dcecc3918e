"""Training from Python."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lm.config import checking, parts, planning
from lm.config.composing import compose_run
from lm.errors import UserError
from lm.inference.predictor import Predictor
from lm.runs import building, job
from lm.storage.folders import RunFolder

_ONLY_FOR_RUNS = ("decoding", "prompts", "baseline", "report", "checkpoint_seconds")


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


def prepare(*overrides: str) -> building.Setup:
    """What `train` would train with, `auto` values and all, for a Trainer of your own."""
    request, folder = compose_run(overrides)
    for key in sorted(request.typed_keys):
        if key.startswith(_ONLY_FOR_RUNS) or request.settings.system != "lstm":
            raise UserError(f"{key} belongs to a whole run, and would have no effect here. Use lm.train.")
    parts.importable_from(request.home)
    corpus = request.prepared_corpus()
    settings = planning.resolve(request, corpus)
    checking.require_effect(request, settings, corpus, swept=())
    return building.build(settings, building.data_module(settings, corpus), folder.absolute(), request.start)


def resume(folder: str | Path) -> Run:
    """Continue a stopped run in its own folder."""
    path = Path(folder).expanduser().resolve()
    job.resume(RunFolder(path))
    return Run(path)
