"""What a run knows of its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lm import terminal
from lm.storage.folders import RunFolder, SweepFolder
from lm.text.corpus import Corpus

if TYPE_CHECKING:
    import pytorch_lightning as pl


@dataclass(frozen=True)
class Context:
    sweep: SweepFolder | None = None
    callbacks: Sequence[pl.Callback] = ()
    progress_bar: bool = True
    is_helper_process: bool = False  # one that trains but leaves the files to the first

    @classmethod
    def around(cls, folder: RunFolder) -> Context:
        sweep = SweepFolder(folder.path.resolve().parent)
        return cls(sweep if folder.path.resolve().name in sweep.record().get("cells", ()) else None)

    def tell(self, text: str) -> None:
        """A remark that would be noise if each cell of a sweep made it."""
        if not self.sweep and not self.is_helper_process:
            terminal.note(text)

    @property
    def swept(self) -> list[str]:
        return list(self.sweep.record()["swept"]) if self.sweep else []

    def trained_twin(self, folder: RunFolder, corpus: Corpus) -> RunFolder | None:
        """A finished cell of the same sweep that trained the model which this run asks for, on the same tokens."""
        if not self.sweep:
            return None
        cells, tokens = self.sweep.record()["cells"], corpus.fingerprint(corpus.train, *corpus.val)
        wanted = cells[folder.path.resolve().name].get("training_key")
        for cell in (self.sweep.cell(name) for name in cells if wanted and cells[name].get("training_key") == wanted):
            if cell.finished and cell.record().get("tokens") == tokens and cell.trained() == cell:
                return cell
        return None
