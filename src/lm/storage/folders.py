"""The layout of run and sweep folders; docs/formats.md describes each file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import lm
from lm import files
from lm.errors import UserError
from lm.storage import migrations
from lm.trees import replace_text

BEST_CHECKPOINT, LAST_CHECKPOINT = "best.ckpt", "last.ckpt"


@dataclass(frozen=True)
class _Folder:
    path: Path

    @property
    def record_file(self) -> Path:
        raise NotImplementedError

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def plots(self) -> Path:
        return self.path / "plots"

    def record(self) -> dict[str, Any]:
        """What lm noted about this folder; empty where it has noted nothing."""
        if not self.record_file.exists():
            return {}
        return migrations.record(files.read_json(self.record_file), self.record_file)

    def update(self, **changes: Any) -> None:
        """A folder keeps the format that it began with, and with it the defaults of then."""
        stored = files.read_json(self.record_file) if self.record_file.exists() else {}
        files.write_json(
            self.record_file, {"format": migrations.FOLDER_FORMAT, "version": lm.__version__} | stored | changes
        )


class SweepFolder(_Folder):
    @property
    def record_file(self) -> Path:
        return self.path / "sweep.json"

    @property
    def leaderboard(self) -> Path:
        return self.path / "leaderboard.csv"

    def cell(self, name: str) -> RunFolder:
        return RunFolder(self.path / name)


class RunFolder(_Folder):
    OUTPUTS = (
        "config.yaml",
        "metrics.json",
        "details.json",
        "model.onnx",
        "val.txt",
        "val_costs.npz",
        "samples.txt",
        "report.html",
    )
    SUBFOLDERS = ("checkpoints", "plots", "tensorboard")

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.json"

    @property
    def details_file(self) -> Path:
        return self.path / "details.json"

    @property
    def model(self) -> Path:
        return self.path / "model.onnx"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def finished(self) -> bool:
        return self.record().get("status") == "finished"

    @property
    def resumable(self) -> bool:
        return (self.checkpoints / LAST_CHECKPOINT).exists()

    def config(self) -> dict[str, Any]:
        return read_config(self.config_file)

    def write_config(self, config: dict[str, Any]) -> None:
        """Escaped, so that OmegaConf reads `${...}` in a prompt or a path as text."""
        ordered = {key: value for key, value in config.items() if key != "report"} | {"report": config["report"]}
        files.write(
            self.config_file, yaml.safe_dump(replace_text(ordered, "${", "\\${"), sort_keys=False, allow_unicode=True)
        )

    def metrics(self) -> dict[str, Any]:
        return dict(files.read_json(self.metrics_file)) if self.metrics_file.exists() else {}

    def costs(self) -> dict[str, np.ndarray]:
        """What each validation sequence cost, under the names of `Costs`. Empty where the run has not recorded it."""
        if not (path := self.path / "val_costs.npz").exists():
            return {}
        with np.load(path) as stored:
            return dict(stored)

    def write_costs(self, costs: dict[str, Any]) -> None:
        with files.atomic(self.path / "val_costs.npz") as file:
            np.savez_compressed(file, **costs)

    def trained(self) -> RunFolder:
        """The folder that trained this one's model: itself, or another cell of its sweep."""
        name = self.record().get("trained_by")
        return RunFolder(self.path.resolve().parent / name) if name else self


def is_output(path: Path) -> bool:
    return RunFolder(path).record_file.exists() or SweepFolder(path).record_file.exists()


def read_config(path: Path) -> dict[str, Any]:
    """A saved config, in today's form."""
    try:
        stored = yaml.safe_load(path.read_bytes())
        if not isinstance(stored["report"], bool):  # the last key
            raise ValueError
        return migrations.config(replace_text(stored, "\\${", "${"))
    except FileNotFoundError as error:
        raise UserError(f"{path} is missing. Restore it from a copy, or check the path.") from error
    except (yaml.YAMLError, TypeError, ValueError, KeyError) as error:
        raise UserError(f"{path} is cut short, damaged or no run's config. Restore it from a copy.") from error
