"""What a run knows of its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lm import terminal
from lm.folders import RunFolder, SweepFolder

if TYPE_CHECKING:
    import pytorch_lightning as pl


@dataclass(frozen=True)
class Context:
    sweep: SweepFolder | None = None
    callbacks: Sequence["pl.Callback"] = ()
    progress_bar: bool = True
    is_helper_process: bool = False  # one that trains but leaves the files to the first

    @classmethod
    def around(cls, folder: RunFolder) -> "Context":
        sweep = SweepFolder(folder.path.resolve().parent)
        return cls(sweep if folder.path.resolve().name in sweep.record().get("cells", ()) else None)

    def tell(self, text: str) -> None:
        """A remark that would be noise if each cell of a sweep made it."""
        if not self.sweep and not self.is_helper_process:
            terminal.note(text)

    def trained_twin(self, folder: RunFolder, tokens: str) -> RunFolder | None:
        """A finished cell of the same sweep that trained the model which this run asks for, on the same tokens."""
        if self.sweep:
            wanted = folder.record()["training_key"], tokens
            for cell in map(self.sweep.cell, self.sweep.record()["cells"]):
                record = cell.record()
                if (
                    (record.get("training_key"), record.get("tokens")) == wanted
                    and cell.finished
                    and not record.get("trained_by")
                ):
                    return cell
        return None
