"""The LightningDataModule."""

from functools import cached_property
from typing import Any

import numpy as np
import pytorch_lightning as pl

from lm.errors import UserError, require
from lm.inference.writing import Traits, Writer
from lm.settings import Section, Size
from lm.text.corpus import Corpus
from lm.text.corpus_cache import prepare_corpus
from lm.text.spec import CorpusSpec, Paths
from lm.text.vocabulary import Encoded, Ids, Vocabulary, without_spellings
from lm.training.batches import LAYOUTS, Epoch, HeldOutBatches, Layout, Share, TrainingBatches
from lm.training.module import LanguageModule


class BatchSettings(Section):
    """The `data` keys that shape batches."""

    layout: Layout = "stream"
    batch_size: Size = 32  # rows, on each device
    max_length: Size = 128  # the longest context of a padded row
    window: Size = 32  # the tokens in a row of a stream


class TextDataModule(pl.LightningDataModule):
    """Reads, splits and encodes a corpus at once, so that its vocabulary is there to size a model with.

    The arguments are the `data` keys of the same names; `text` takes the others, such as `val_fraction`.
    """

    def __init__(
        self,
        path: Paths | Corpus = None,
        layout: Layout = "stream",
        batch_size: int = 32,
        max_length: int = 128,
        window: int = 32,
        seed: int = 0,
        **text: Any,
    ) -> None:
        super().__init__()
        BatchSettings.checked({"layout": layout, "batch_size": batch_size, "max_length": max_length, "window": window})
        require("seed", seed, 0, whole=True)
        if text and isinstance(path, Corpus):
            raise UserError(f"A corpus that is prepared already takes no {min(text)}.")
        self.corpus = path if isinstance(path, Corpus) else prepare_corpus(CorpusSpec.of(path=path, **text))
        self.layout, self.batch_size, self.seed = layout, batch_size, seed
        self.row_length = window if layout == "stream" else max_length
        self._batches: TrainingBatches | None = None
        self._restored = {"position": 0}

    def setup(self, stage: str) -> None:
        if stage == "fit":  # one that resumes loads its position after this
            self._batches, self._restored = None, {"position": 0}
        # Now, before a callback such as WeightAveraging copies the module without the parts that this adds.
        if self.trainer and isinstance(module := self.trainer.lightning_module, LanguageModule):
            module.meet(self.corpus)

    def teardown(self, stage: str) -> None:
        """An epoch holds a copy of the training text."""
        if self._batches:
            self._batches.forget_epoch()

    def state_dict(self) -> dict[str, int]:
        """Lightning restores a loader's own state only within an epoch, but this always."""
        return self._batches.state_dict() if self._batches else self._restored

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._restored = state_dict

    @property
    def vocabulary(self) -> Vocabulary:
        return self.corpus.codec.vocabulary

    @cached_property
    def traits(self) -> dict[str, Traits]:
        """Of the validation and the test text, where bits per character can be counted."""
        corpus, codec = self.corpus, self.corpus.codec
        if not codec.orthography or codec.lowercase:
            return {}
        writer, held = Writer(codec.vocabulary, codec.orthography), {"val": corpus.val, "test": corpus.test}
        return {role: writer.traits(Encoded(np.concatenate(ids), corpus.unknown)) for role, ids in held.items() if ids}

    def train_dataloader(self) -> TrainingBatches:
        if not self._batches:  # a Trainer that asks again goes on where it was
            self._batches = TrainingBatches(self.epoch)
            self._batches.load_state_dict(self._restored)
        return self._batches

    def val_dataloader(self) -> HeldOutBatches | list[HeldOutBatches]:
        return self.held_out(np.concatenate(self.corpus.val)) if self.corpus.val else []

    def test_dataloader(self) -> HeldOutBatches | list[HeldOutBatches]:
        return self.held_out(np.concatenate(self.corpus.test)) if self.corpus.test else []

    def epoch(self, number: int) -> Epoch:
        ids, random = self.corpus.train_with_unknowns(self.seed, number), np.random.default_rng([self.seed, number, 1])
        return LAYOUTS[self.layout](ids, self.batch_size, self.row_length, random, self._share())

    def held_out(self, ids: Ids) -> HeldOutBatches:
        return HeldOutBatches(without_spellings(ids), self.layout == "stream", self._share())

    def _share(self) -> Share:
        trainer = self.trainer
        return Share(trainer.global_rank, trainer.world_size, trainer.strategy.root_device) if trainer else Share()
