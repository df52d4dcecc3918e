"""One cell of a sweep, in whichever process the launcher gave it."""

from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig

from lm import terminal
from lm.errors import UserError, describe
from lm.folders import RunFolder, SweepFolder
from lm.reporting import summary
from lm.runs import job
from lm.runs.composing import to_request
from lm.runs.context import Context


def run_cell(config: DictConfig, overrides: Sequence[str], path: Path, alone: bool) -> str | None:
    """Returns why the cell did not finish, if it did not. `alone` says that no other cell shares the terminal."""
    sweep, folder = SweepFolder(path.parent), RunFolder(path)
    if not sweep.record():
        raise UserError("A sweep needs lm's own sweeper. Set hydra/sweeper=grid.")
    try:
        cells, callbacks = sweep.record()["cells"], []
        if (trial := cells[path.name].get("trial")) is not None:
            from lm.sweeps.pruning import Pruning

            callbacks.append(Pruning(sweep, trial))
        job.run(to_request(config, overrides), folder, Context(sweep, callbacks, progress_bar=alone))
    except (Exception, SystemExit) as error:
        terminal.note(f"{path.name}: {describe(error)}")
        return describe(error)
    if folder.finished:
        terminal.note(f"{path.name}: {summary.one_line(folder)}")
    return None
