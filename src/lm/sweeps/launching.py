"""What grids and searches share: naming cells, launching them, and summing up."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from lm import files, signals
from lm.errors import Interrupted, UserError, describe
from lm.folders import SweepFolder
from lm.inference.decoding import STRATEGIES, Strategy
from lm.machine import usable_cores
from lm.reporting import leaderboard, summary
from lm.runs import claiming
from lm.runs.composing import explained_errors, quote, to_request
from lm.runs.publishing import report_may_fail
from lm.runs.request import Request


@dataclass(frozen=True)
class Cell:
    name: str  # of its folder
    overrides: tuple[str, ...]
    request: Request | None  # None where the settings are impossible


class Sweep:
    def __init__(self, context: HydraContext, config: DictConfig, launcher: Launcher, overrides: Sequence[str]) -> None:
        self._context, self._config, self._launcher = context, config, launcher
        self._parser = OverridesParser.create(config_loader=context.config_loader)
        self.folder = SweepFolder(Path(config.hydra.sweep.dir).absolute())
        # A key on the command line replaces the same key in a preset.
        self.overrides: list[Override] = list(
            {o.key_or_group: o for o in self._parser.parse_overrides([*overrides])}.values()
        )
        self._swept = [override.key_or_group for override in self.overrides if override.is_sweep_override()]
        self._swept_decoding_keys: set[str] = set()
        for override in self.overrides:
            if override.key_or_group == "decoding" and override.is_discrete_sweep():
                self._swept_decoding_keys.update(*map(_decoding_keys, override.sweep_string_iterator()))
        self._cells: dict[str, dict[str, Any]] = self.folder.record().get("cells", {})
        self._format = self.folder.format
        self._current: dict[str, Cell] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Hold the folder, and end with the leaderboard and the report."""
        again = f"To go on, run the same command with hydra.sweep.dir={files.shown(self.folder.path)}"
        try:
            with signals.handled_by(signals.interrupt), claiming.locked(self.folder.path):
                if not self._cells and (self.folder.report.exists() or self.folder.leaderboard.exists()):
                    raise UserError(f"{self.folder.path} holds other results. Choose another hydra.sweep.dir.")
                yield
                self._sum_up()
        except KeyboardInterrupt as stop:
            raise Interrupted(getattr(stop, "signal_number", 2), f"Stopped. {again}") from None
        finally:
            claiming.remove_if_unused(self.folder.path)

    def add(self, overrides: Sequence[str], **notes: Any) -> Cell:
        """The cell for these overrides: the one that an earlier attempt began, or a new one."""
        parsed = self._applicable(self._parser.parse_overrides([*overrides]))
        overrides = [override.input_line or "" for override in parsed]
        values = {o.key_or_group: v if isinstance(v := o.value(), int | float | str | None) else str(v) for o in parsed}
        try:
            with explained_errors():
                config = self._context.config_loader.load_sweep_config(self._config, [*overrides])
                request = to_request(config, overrides).as_in_format(self._format)
            key, error = request.key, None
        except UserError as refusal:
            request, key, error = None, files.digest(values), str(refusal)
        name = next((name for name, cell in self._cells.items() if cell["key"] == key), None)
        name = name or _name({swept: values[swept] for swept in self._swept if swept in values}, key)
        self._cells[name] = {"key": key, "values": values, "error": error} | notes
        return self._current.setdefault(name, Cell(name, tuple(overrides), request))

    def _applicable(self, overrides: list[Override]) -> list[Override]:
        """Where strategies are swept, a setting that only some of them take goes to those alone."""
        own = next((_decoding_keys(o.value()) for o in overrides if o.key_or_group == "decoding"), set())
        of_others = self._swept_decoding_keys - own
        return [override for override in overrides if override.key_or_group not in of_others]

    def fail(self, cell: Cell, error: str) -> None:
        self._cells[cell.name]["error"] = error

    def error(self, cell: Cell) -> str | None:
        return self._cells[cell.name]["error"]  # type: ignore[no-any-return]

    def launch(self, cells: Sequence[Cell]) -> None:
        """Run those that are not finished. A failure is noted, and costs no other cell."""
        self._save()
        if not (cells := [cell for cell in cells if cell.request and not self.folder.cell(cell.name).finished]):
            return
        place = f"hydra.sweep.dir={quote(str(self.folder.path))}"
        jobs = [[*cell.overrides, place, f"hydra.sweep.subdir={quote(cell.name)}"] for cell in cells]
        try:
            with self._sharing_cores(len(jobs)):
                results = self._launcher.launch(jobs, initial_job_idx=list(self._cells).index(cells[0].name))
            for cell, result in zip(cells, results, strict=True):
                if result.return_value:
                    self.fail(cell, result.return_value)
        except Exception as error:  # a worker died, and the launcher gave up on all of them
            if len(cells) == 1:
                self.fail(cells[0], describe(error))
            for cell in cells if len(cells) > 1 else []:
                self.launch([cell])
        self._save()

    @contextlib.contextmanager
    def _sharing_cores(self, jobs: int) -> Iterator[None]:
        """joblib and Slurm give each job its share of the cores; submitit's local executor does not."""
        needed = type(self._launcher).__name__ == "LocalLauncher" and "OMP_NUM_THREADS" not in os.environ
        if needed:
            os.environ["OMP_NUM_THREADS"] = str(max(usable_cores() // jobs, 1))
        try:
            yield
        finally:
            if needed:
                del os.environ["OMP_NUM_THREADS"]

    def _save(self) -> None:
        swept = list(dict.fromkeys([*self.folder.record().get("swept", []), *self._swept]))
        digests = self.folder.record().get("files", {})
        for cell in self._current.values():
            digests |= claiming.digests(cell.request) if cell.request else {}
        self.folder.update(swept=swept, cells=self._cells, files=digests)

    def _sum_up(self) -> None:
        self._save()
        board = leaderboard.read(self.folder)
        board.write_csv()
        if any(cell.request and cell.request.settings.report for cell in self._current.values()):
            with report_may_fail(self.folder.path):
                from lm.reporting.sweep_report import write_sweep_report

                write_sweep_report(board)
        summary.show_sweep(board)
        if failed := [row for row in board.rows if row.name in self._current and row.status in leaderboard.FAILURES]:
            lines = [f"{row.name}: {row.error}" for row in failed]
            raise UserError("\n".join([f"{len(failed)} of {len(self._current)} cells failed.", *lines]))


def _decoding_keys(strategy: object) -> set[str]:
    return {f"decoding.{option}" for option in STRATEGIES.get(str(strategy), Strategy).options()}


def _name(values: dict[str, Any], key: str) -> str:
    """Readable in TensorBoard, and safe in any shell and file system."""
    parts = []
    for name, value in values.items():
        text = f"{value:.3g}" if isinstance(value, float) else Path(str(value)).name
        parts.append(re.sub(r"[^\w.-]+", "-", f"{name.rpartition('.')[2]}-{text}", flags=re.ASCII)[:40])
    return "_".join([*parts[:5], key[:6]])
