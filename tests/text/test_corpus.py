import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corpus_of, story, words_of

from lm import UserError
from lm.text import corpus_cache, splitting, vocabulary
from lm.text.building import build_corpus
from lm.text.copies import first_copies
from lm.text.spec import CorpusSpec
from lm.text.vocabulary import END, UNKNOWN, sequence_bounds


def test_the_vocabulary_comes_from_the_training_text_alone(book):
    corpus = build_corpus(CorpusSpec.of(book, min_count=1))
    assert corpus.counts[END:].min() >= 1
    assert UNKNOWN in vocabulary.words_of(corpus.val[0])


def test_running_text_is_held_out_in_blocks_from_all_over(book):
    corpus = build_corpus(CorpusSpec.of(book, val_fraction=0, min_count=1))
    assert corpus.running
    marked = splitting.held_out(corpus.train, np.arange(corpus.counts[END]), 0.1, 0, running=True)
    assert all(part.any() for part in np.array_split(marked, 5))
    assert np.count_nonzero(np.diff(marked.astype(int)) == 1) <= 10
    assert marked.mean() == pytest.approx(0.1, abs=0.02)


def test_copies_of_an_independent_line_stay_on_one_side(tmp_path):
    chance = random.Random(0)
    lines = [" ".join(f"w{chance.randrange(900)}" for _ in range(4)) for _ in range(2500)] * 2
    corpus = corpus_of(tmp_path / "a.txt", "\n".join(lines), min_count=1)
    assert not corpus.running
    held = set(corpus.val_text.splitlines())
    assert len(held) == pytest.approx(250, rel=0.2)
    assert not held & set(corpus.codec.decode(corpus.train).splitlines())


@given(
    st.lists(st.lists(st.integers(3, 5), min_size=1, max_size=10), min_size=1, max_size=60),
    st.floats(0.01, 0.9),
    st.integers(0, 99),
    st.booleans(),
)
def test_a_split_is_repeatable_holds_something_out_and_never_parts_copies(lines, fraction, seed, running):
    ids = np.array([token for line in lines for token in (*line, END)])
    copies = splitting.leaders(ids, first_copies(ids), running)
    marked = splitting.held_out(ids, copies, fraction, seed, running)
    assert marked.any()
    assert (marked == splitting.held_out(ids, copies, fraction, seed, running)).all()
    sides = {}
    for line, side in zip(lines, marked, strict=True):
        if not running or len(line) >= 8:
            assert sides.setdefault(tuple(line), side) == side


def test_the_split_seed_moves_the_split(book):
    assert build_corpus(CorpusSpec.of(book)).val_text != build_corpus(CorpusSpec.of(book, split_seed=1)).val_text


def test_a_little_text_is_not_split(tmp_path):
    assert not corpus_of(tmp_path / "a.txt", story(20)).val


def test_one_endless_line_is_cut_and_split(tmp_path):
    corpus = corpus_of(tmp_path / "a.txt", " ".join(f"w{index % 997 * index % 1009}" for index in range(50_000)))
    assert sequence_bounds(corpus.train)[1].max() < 5_000
    assert len(corpus.train) + len(corpus.val[0]) == pytest.approx(50_000, abs=50)


def test_unknown_is_learned_from_the_rarest_words_when_the_vocabulary_keeps_them_all(book):
    corpus = build_corpus(CorpusSpec.of(book, min_count=1))
    changed = corpus.train_with_unknowns(0) != corpus.train
    assert changed.any()
    assert (corpus.counts[vocabulary.words_of(corpus.train[changed])] == 1).all()


def test_max_vocab_keeps_the_most_frequent_words(tmp_path):
    corpus = corpus_of(tmp_path / "a.txt", "a a a b b c", max_vocab=4)
    assert words_of(corpus) == ["a", "a", "a", "b", "b", "<unk>", "<eos>"]
    assert corpus.codec.vocabulary.size == 4


def test_ids_do_not_depend_on_the_hash_seed(book):
    code = (
        f"from lm.text.building import *; c = build_corpus(CorpusSpec.of({str(book)!r})); print(c.fingerprint(c.train))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("text", ["", " \n\n", "\ufeff"])
def test_an_empty_corpus_is_refused(tmp_path, text):
    with pytest.raises(UserError, match="no words"):
        corpus_of(tmp_path / "a.txt", text)


def test_the_cache_serves_until_the_text_or_a_setting_changes_or_it_is_damaged(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr(corpus_cache, "build_corpus", lambda *given: built.append(1) or build_corpus(*given))
    monkeypatch.setenv("LM_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "a.txt"

    def prepare(**options):
        corpus = corpus_cache.prepare_corpus(CorpusSpec.of(path, **options))
        return corpus.fingerprint(corpus.train, *corpus.val), corpus.codec.to_dict(), corpus.val_text

    path.write_text(story())
    assert prepare() == prepare()
    assert len(built) == 1
    assert prepare(lowercase=True) != prepare()
    path.write_text(story(seed=1))
    fresh = prepare()
    assert len(built) == 3
    for entry in corpus_cache.cache_folder().glob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:999])
    assert prepare() == fresh


def test_a_sorted_list_is_not_running_text(tmp_path):
    chance = random.Random(0)
    lines = sorted(" ".join(f"w{chance.randrange(900)}" for _ in range(4)) for _ in range(2500))
    assert not corpus_of(tmp_path / "a.txt", "\n".join(lines)).running


def test_a_cache_that_is_cleared_as_it_is_written_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(corpus_cache, "_KEPT", -99)  # so that storing ends by deleting every entry
    (tmp_path / "a.txt").write_text(story())
    spec = CorpusSpec.of(tmp_path / "a.txt")
    assert corpus_cache.prepare_corpus(spec).train.tolist() == build_corpus(spec).train.tolist()
    assert not list(corpus_cache.cache_folder().glob("*.npz"))


def test_the_cache_keeps_all_that_is_said_about_a_corpus(tmp_path):
    (tmp_path / "a.txt").write_text("write to ann@example.org &amp; wait\n")
    spec = CorpusSpec.of(tmp_path / "a.txt", test_path=shutil.copy(tmp_path / "a.txt", tmp_path / "b.txt"))
    built, loaded = (corpus_cache.prepare_corpus(spec) for _ in range(2))
    for name in ("overlap", "doubts", "notes", "private_strings"):
        assert getattr(built, name)
        assert getattr(loaded, name) == getattr(built, name)
