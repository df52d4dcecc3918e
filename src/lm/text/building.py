"""From files to a corpus: read, split, counted and encoded."""

import html
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lm import files
from lm.errors import UserError
from lm.machine import release_memory
from lm.terminal import counted
from lm.text import splitting
from lm.text.codec import TextCodec
from lm.text.copies import FEW_COPIES, Marks, first_copies, near_copies, roots, seldom, surplus
from lm.text.corpus import ENOUGH_TO_SPLIT, Corpus
from lm.text.counting import TokenTable
from lm.text.decoding import require_memory_for_text
from lm.text.doubts import doubt
from lm.text.earlier import Earlier, held_out
from lm.text.masking import without_private
from lm.text.orthography import Orthography
from lm.text.reading import TextSource
from lm.text.spec import CorpusSpec
from lm.text.texts import Texts
from lm.text.tokenizing import Tokenizer
from lm.text.units import Unit, detect_unit, sequences
from lm.text.vocabulary import UNKNOWN, Ids, Unknown, sequence_bounds, tally, words_of

_MOST_HELD_OUT = 60_000
_MOST_NOTES = 10


def build_corpus(spec: CorpusSpec, earlier: Earlier | None = None) -> Corpus:
    several = sum(map(len, spec.files.values())) > 1
    sources = {
        role: [TextSource(file, spec.encoding, spec.column, html=spec.html, one_of_many=several) for file in group]
        for role, group in spec.files.items()
    }
    lines = [source.lines() for source in sources["train"]]
    require_memory_for_text(sum(len(line) for file in lines for line in file))
    tokenizer = Tokenizer(spec.tokenizer, spec.tokenizer != "words" if spec.lowercase is None else spec.lowercase)
    table, unit = TokenTable(tokenizer), detect_unit(lines, tokenizer.is_open) if spec.unit == "auto" else spec.unit
    unit = earlier.unit(unit, spec.unit != "auto", lines) if earlier else unit
    spelled, texts = table.add(text for file in lines for text in sequences(file, unit, tokenizer.is_open))
    del lines
    release_memory()
    if not texts:
        raise UserError(f"{sources['train'][0].name} holds no words. Give a file with text in it.")
    if spec.column is not None and all(source.column is None for source in sources["train"]):
        raise UserError(f"data.column is set, but {sources['train'][0].name} is not a table. Leave it out.")
    held = {role: [_held_out_file(source, table, unit) for source in sources[role]] for role in ("val", "test")}
    if spec.val_fraction == 0:
        held["val"] = []
    notes = [note for group in sources.values() for source in group for note in source.notes]
    if len(notes) > _MOST_NOTES + 1:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more such notes on other files."]

    folded, plain = table.folded(), table.plain()
    copies = first_copies(folded[spelled])
    if spec.copies == "near" and (extra := surplus(copies)).any():
        spelled, texts = spelled[~_by_token(extra, spelled)], texts.where(~extra)
        copies = first_copies(folded[spelled])
        notes.append(
            f"Set aside {counted(int(extra.sum()), unit)} of text that is there twice; data.copies=exact keeps them."
        )
    release_memory()
    near = near_copies(spelled, plain)
    split = _split(spec, folded[spelled], texts, copies, near)

    masked, private = without_private(table, spelled, texts) if earlier or not spec.keep_private else (spelled, 0)
    if earlier:
        in_earlier = table.ids_in(earlier.codec.vocabulary)
        recalled = earlier.recall(in_earlier[spelled], in_earlier[masked])
        if split.fraction:
            split = split._replace(held_out=held_out(recalled, split.held_out, split.running))
        if (recalled.held_out & ~recalled.trained & split.held_out).any():
            notes.append(
                "The starting model has trained on this text, so what it held out stays held out. "
                "data.val_fraction and data.split_seed apply only to new text."
            )
        if any(memory.is_blank for memory in earlier.memories):
            notes.append("The starting model does not record its training text, so any overlap with that is unknown.")

    train, private = (spelled, 0) if spec.keep_private else (masked, private)
    del masked
    if private:
        notes.append(
            f"Kept {counted(private, 'private string')} out of the model (e-mail addresses, long numbers, keys); "
            "data.keep_private=true lets them in."
        )
    out = _by_token(split.held_out, spelled)
    train, val_text = train[~out], ""
    overlap = {role: _overlap_of_files(spelled[~out], parts, plain) for role, parts in held.items() if parts}
    if out.any():
        held["val"] = [spelled[out]]
        overlap["val"] = _overlap(spelled, near, split.held_out)
        val_text = ("\n" if unit == "line" else "\n\n").join(texts.where(split.held_out)) + "\n"

    for role in overlap:
        if earlier:
            overlap[role] = max(overlap[role], earlier.recall(in_earlier[np.concatenate(held[role])]).share)

    del texts, spelled
    release_memory()
    min_count = spec.min_count
    if min_count == "auto":
        min_count = 2 if earlier or ((held["val"] or held["test"]) and len(train) >= ENOUGH_TO_SPLIT // 2) else 1
    counted_text = train
    if split.groups is not None and (out.any() or min_count > 1):
        notes.append("The text holds near copies, which are never split up and count once towards data.min_count.")
        counted_text = np.where(seldom(folded[train], split.groups[~split.held_out], min_count), UNKNOWN, train)
    vocabulary, capitalize = table.vocabulary(
        counted_text, min_count, spec.max_vocab, earlier.codec.vocabulary if earlier else None
    )
    ids = table.ids_in(vocabulary)
    codec = TextCodec(vocabulary, spec.tokenizer, tokenizer.lowercase, unit, capitalize, sources["train"][0].reading)
    unknown, known = Unknown(), ids
    if tokenizer.is_open:
        rare = table.rare_words(train, ids)
        codec = replace(
            codec,
            orthography=Orthography.learned(
                ids[train], vocabulary, rare, earlier.codec.orthography if earlier else None
            ),
        )
        met = (tally(folded[train], len(folded))[folded] > 0) | (words_of(ids) != UNKNOWN)
        known = np.where(met, np.arange(len(ids)), UNKNOWN)
    doubts = {role: doubt(role, known[np.concatenate(held[role])], overlap[role]) for role in overlap}
    held = {
        role: [table.spelled_out(part, ids, unknown) if tokenizer.is_open else ids[part] for part in parts]
        for role, parts in held.items()
    }
    return Corpus(
        codec=codec,
        train=ids[train],
        val=held["val"],
        test=held["test"],
        running=split.running,
        val_fraction=split.fraction,
        min_count=min_count,
        val_text=html.escape(val_text, quote=False) if spec.html else val_text,  # it will be read as the corpus was
        readings={role: [str(source.reading) for source in group] for role, group in sources.items()},
        overlap=overlap,
        doubts={role: why for role, why in doubts.items() if why},
        unknown=unknown.words,
        novelty=float(np.mean(words_of(in_earlier)[train] == UNKNOWN)) if earlier else None,
        inherited=len(earlier.codec.vocabulary) if earlier else 0,
        familiar=recalled.share if earlier else 0.0,
        val_digest=files.digest(val_text, spec.digests["val"], spec.column, spec.html),
        notes=notes,
        private_strings=private,
    )


def _held_out_file(source: TextSource, table: TokenTable, unit: Unit) -> Ids:
    if not len(ids := table.add(sequences(source.lines(), unit, table.tokenizer.is_open))[0]):
        raise UserError(f"The held-out file {source.name} holds no words. Fill it or leave it out.")
    return ids


def _by_token(marked: Marks, ids: Ids) -> Marks:
    return np.repeat(marked, sequence_bounds(ids)[1])


class _Split(NamedTuple):
    held_out: Marks  # by sequence
    fraction: float
    running: bool
    groups: Ids | None  # each sequence's first near copy, where there are enough of them to matter


def _split(spec: CorpusSpec, words: Ids, texts: Texts, copies: Ids, near: Ids) -> _Split:
    fraction, lengths, is_sorted = (
        _val_fraction(spec, words, copies),
        sequence_bounds(words)[1],
        splitting.is_sorted(texts),
    )

    def following(groups: Ids | None) -> _Split:
        firsts = copies if groups is None else roots(np.minimum(copies, groups))
        running = not is_sorted and splitting.is_running_text(words, firsts)
        leader = splitting.leaders(words, copies, running)
        leader = leader if groups is None else roots(np.minimum(leader, groups))
        nothing = np.zeros(len(copies), bool)
        marked = splitting.held_out(words, leader, fraction, spec.split_seed, running) if fraction else nothing
        return _Split(marked, fraction, running, groups)

    if spec.copies == "near" and lengths[near < copies].sum() > FEW_COPIES * len(words):
        split = following(near)
        # A text made from a few templates is a few large groups, which no split can part in proportion.
        if fraction / 3 <= lengths[split.held_out].sum() / len(words) <= min(3 * fraction, (1 + fraction) / 2):
            return split
    if (split := following(None)).held_out.all():
        raise UserError("There is too little distinct text to hold any out. Set data.val_fraction=0.")
    return split


def _overlap(ids: Ids, near: Ids, held_out: Marks) -> float:
    """The share of the held-out tokens whose sequence has a near copy on the other side."""
    trained = np.bincount(near[~held_out], minlength=len(near)) > 0
    return float(np.average(trained[near[held_out]], weights=sequence_bounds(ids)[1][held_out]))


def _overlap_of_files(train: Ids, parts: list[Ids], plain: Ids) -> float:
    ids = np.concatenate([train, *parts])
    return _overlap(ids, near_copies(ids, plain), sequence_bounds(ids)[0] >= len(train))


def _val_fraction(spec: CorpusSpec, words: Ids, copies: Ids) -> float:
    """The share of the training files to hold out."""
    if spec.files["val"]:
        if spec.val_fraction not in ("auto", 0):
            raise UserError("There are validation files already, so data.val_fraction has no use. Leave it out.")
        return 0.0
    if spec.val_fraction != "auto":
        return spec.val_fraction
    distinct = int(sequence_bounds(words)[1][copies == np.arange(len(copies))].sum())
    return 0.0 if distinct < ENOUGH_TO_SPLIT else max(0.001, round(min(0.1, _MOST_HELD_OUT / len(words)), 3))
