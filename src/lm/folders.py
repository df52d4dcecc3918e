"""The layout of run and sweep folders; docs/formats.md describes each file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import lm
from lm import files
from lm.errors import UserError

FORMAT = 3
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
        record = files.read_json(self.record_file)
        files.check_format(self.record_file, record.get("format") if isinstance(record, dict) else None, FORMAT)
        return dict(record)

    @property
    def format(self) -> int:
        """A folder keeps the format that it began with."""
        return int(self.record().get("format", FORMAT))

    def update(self, **changes: Any) -> None:
        files.write_json(self.record_file, {"format": FORMAT, "version": lm.__version__} | self.record() | changes)


class SweepFolder(_Folder):
    @property
    def record_file(self) -> Path:
        return self.path / "sweep.json"

    @property
    def leaderboard(self) -> Path:
        return self.path / "leaderboard.csv"

    def cell(self, name: str) -> "RunFolder":
        return RunFolder(self.path / name)


class RunFolder(_Folder):
    OUTPUTS = ("config.yaml", "metrics.json", "details.json", "model.onnx", "val.txt", "samples.txt", "report.html")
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

    def config(self) -> dict[str, Any]:
        try:
            return dict(yaml.safe_load(self.config_file.read_bytes())) if self.config_file.exists() else {}
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise UserError(f"{self.config_file} is damaged. Restore it from a copy, or train again.") from error

    def metrics(self) -> dict[str, Any]:
        return dict(files.read_json(self.metrics_file)) if self.metrics_file.exists() else {}

    def trained(self) -> "RunFolder":
        """The folder that trained this one's model: itself, or another cell of its sweep."""
        name = self.record().get("trained_by")
        return RunFolder(self.path.resolve().parent / name) if name else self


def is_output(path: Path) -> bool:
    return RunFolder(path).record_file.exists() or SweepFolder(path).record_file.exists()


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
