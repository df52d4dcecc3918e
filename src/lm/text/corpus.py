"""A corpus that is ready for training."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lm import files
from lm.text.codec import TextCodec
from lm.text.vocabulary import END, UNKNOWN, Ids, sequence_bounds, tally, words_of

ENOUGH_TO_SPLIT = 8_000  # tokens; a tenth of fewer would measure little but chance
_DISCOUNT, _PASSAGE, _RARE = 0.8, 100, 30  # of a passage; its tokens; the occurrences up to which passages are counted


@dataclass(frozen=True)
class Corpus:
    codec: TextCodec
    train: Ids
    val: list[Ids]  # one array a file
    test: list[Ids]
    running: bool  # the sequences follow on from each other
    val_fraction: float
    min_count: int
    val_text: str = ""  # the held-out text, where the split was made here
    readings: dict[str, list[str]] = field(default_factory=dict)  # by role, how each file was read
    overlap: dict[str, float] = field(default_factory=dict)  # by role, the share that the training text has too
    doubts: dict[str, str] = field(default_factory=dict)  # by role, why a figure on that text would mean nothing
    notes: list[str] = field(default_factory=list)  # what a run says about its text
    private_strings: int = 0  # different ones kept out
    unknown: list[str] = field(default_factory=list)  # with an open vocabulary, the held-out texts' unknown words
    val_digest: str = ""  # the same for the same validation text, whatever the vocabulary
    novelty: float | None = None  # the share of the training tokens that a starting model does not know
    familiar: float = 0.0  # the share of the training text that it has trained on
    inherited: int = 0  # its entries, with which the vocabulary begins

    @cached_property
    def counts(self) -> Ids:
        return tally(words_of(self.train), len(self.codec.vocabulary))

    @property
    def is_familiar(self) -> bool:
        return self.familiar > 0.5

    @property
    def unigram_entropy(self) -> float:
        shares = self.counts[self.counts > 0] / len(self.train)
        return float(-(shares * np.log(shares)).sum())

    def fingerprint(self, *texts: Ids) -> str:
        """The same where the vocabulary and these texts are the same."""
        return files.digest(self.codec.vocabulary.words, [hashlib.sha256(ids.tobytes()).hexdigest() for ids in texts])

    def train_with_unknowns(self, *seed: int) -> Ids:
        """The training text, in which a model that will meet unknown words can learn how often they come.

        Where the vocabulary left nothing out, half of the words seen once stand in for them.
        """
        once = self.counts == 1
        once[: max(END + 1, self.inherited)] = False
        will_meet = self.val or self.test or (self.codec.orthography and len(self.train) >= ENOUGH_TO_SPLIT)
        if not (will_meet or self.inherited) or self.counts[UNKNOWN] >= once.sum() / 2:
            return self.train
        once &= np.random.default_rng(seed).random(len(once)) < 0.5
        return np.where(once[words := words_of(self.train)], self.train - words + UNKNOWN, self.train)

    def log_excess(self) -> np.ndarray:
        """For each word, the log of how much more frequent it is here than it will be in new text."""
        counts = self.counts
        if counts[UNKNOWN] < max(np.count_nonzero(counts == 1) / 2, 1):  # see `train_with_unknowns`
            return np.zeros(len(counts))
        kept = self.kept_shares()
        kept[UNKNOWN] += counts @ (1 - kept) / counts[UNKNOWN]
        return np.asarray(-np.log(kept))

    def kept_shares(self) -> np.ndarray:
        """Of each word's count. It gives up most of one passage that it stands in, as in absolute discounting."""
        words, counts = words_of(self.train), self.counts
        places = np.flatnonzero((counts <= _RARE)[words])
        pairs = np.unique(words[places].astype(np.int64) << 32 | places // _PASSAGE)
        passages = np.bincount(pairs >> 32, minlength=len(counts))
        kept = np.where(counts > 0, 1 - _DISCOUNT / np.where(counts <= _RARE, passages, counts).clip(1), 1)
        kept[: END + 1] = 1
        return kept

    @cached_property
    def train_sample(self) -> Ids:
        """Passages from all over the training text, on which `train_loss` is measured."""
        size, passages = (
            min(max(len(self.train) // 100, 2_048), 16_384),
            23,
        )  # a prime, or they would fall in step with a stream's lanes
        if len(self.train) <= 2 * size:
            return self.train
        starts, lengths = sequence_bounds(self.train)
        chosen = starts % (len(self.train) // passages + 1) < size // passages
        return self.train[np.repeat(chosen, lengths)]
