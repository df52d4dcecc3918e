"""Runs that start from a model."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, SMALL, assert_same_run, quiet_trainer, stop_at, story

import lm
from lm.inference import model_file
from lm.inference.weights import weights_of
from lm.models import importing
from lm.text.memory import Memory, recall
from lm.text.vocabulary import END, RESERVED

FORMATS = Path(__file__).parents[1] / "formats"
SHORT = ["report=false", "trainer.max_epochs=2"]


@pytest.fixture(scope="module")
def sequel(home):
    """Another story, with names and things that the first has not."""
    (home / "sequel.txt").write_text(story(200, seed=9).replace("ko", "vy").replace("Ko", "Vy").replace("old", "new"))
    return home / "sequel.txt"


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_gains_new_words_and_shows_where_it_began(book_run, sequel, cli):
    before = files_of(book_run.folder)
    done = cli("train", f"data.path={sequel}", f"init_from={book_run.folder}", "hydra.run.dir=run", *SHORT)
    metrics, words = lm.Run(Path("run")).metrics, lm.Predictor.load("run").codec.vocabulary.words
    earlier = book_run.predictor.codec.vocabulary.words
    assert words[: len(earlier)] == earlier
    assert {"vyla", "new"} <= set(words[len(earlier) :])
    start = book_run.predictor.evaluate("run/val.txt").bits_per_character
    assert metrics["init_val_bits_per_character"] == pytest.approx(start)
    assert metrics["val_bits_per_character"] < 0.9 * start
    assert f"{start:.3f}" in done.out
    assert (
        metrics["val_bits_per_character"]
        < lm.train(f"data.path={sequel}", *QUICK, *SHORT).metrics["val_bits_per_character"]
    )
    assert metrics["init_from_sha256"] == hashlib.sha256(before[book_run.folder / "model.onnx"]).hexdigest()
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["hidden_size"] == 64
    assert files_of(book_run.folder) == before


def test_the_speller_learns_the_new_texts_ways(book_run, sequel):
    later = lm.train(f"data.path={sequel}", f"init_from={book_run.folder}", "+trainer.max_steps=1", "report=false")
    earlier, now = (each.predictor.writer.speller.log_probabilities(["vysta7"])[0] for each in (book_run, later))
    assert now > earlier + 3


@pytest.mark.parametrize(
    "settings",
    [
        "core=gru model.layers=2",
        "core=transformer core.heads=2 model.tie_weights=false",
        "model.init=torch model.tie_weights=gated data.tokenizer=nltk",
        "core._target_=my_cores.Gated +core.rank=2",
    ],
)
def test_a_model_file_gives_back_the_network_that_it_was_made_from(settings):
    first = lm.train(*QUICK, *settings.split())
    own = settings.split() if "my_cores" in settings else []
    module, data, _ = lm.prepare(f"init_from={first.folder}", *own)
    trained = lm.LanguageModel.load_from_checkpoint(
        first.folder / "checkpoints/best.ckpt", **{"core": type(module.network.cores[0])} if own else {}
    ).network.eval()
    importing.load(module.network, weights_of(onnx.load(first.folder / "model.onnx")))  # as before it met the text
    ids = torch.from_numpy(data.corpus.train[:30, None]).long()
    found, expected = (each.log_probabilities(each(ids)[0]) for each in (module.network.eval(), trained))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    if own:
        with pytest.raises(lm.UserError, match="core of your own, Gated"):
            lm.prepare(f"init_from={first.folder}")


def test_an_int8_file_and_one_of_the_first_format_can_be_gone_on_from(book_run, sequel, cli):
    assert cli("export", book_run.folder, "small.onnx", "--int8").status == 0
    metrics = lm.train(f"data.path={sequel}", "init_from=small.onnx", *SHORT).metrics
    assert metrics["val_bits_per_character"] < metrics["init_val_bits_per_character"]
    later = lm.train(f"data.path={sequel}", f"init_from={FORMATS / 'v1/finished/model.onnx'}", *SHORT)
    assert later.predictor.codec.tokenizer_name == "nltk"
    assert later.metrics["val_perplexity"] < later.metrics["init_val_perplexity"]


@pytest.mark.parametrize(
    "setting",
    [
        "model.hidden_size=32",
        "model.layers=2",
        "core=gru",
        "data.tokenizer=nltk",
        "data.lowercase=true",
        "data.max_vocab=9",
        "data.unit=line",
    ],
)
def test_a_setting_that_contradicts_the_model_is_refused(book_run, setting):
    with pytest.raises(lm.UserError, match="contradicts init_from"):
        lm.train(f"init_from={book_run.folder}", setting)


def test_a_run_that_only_harms_the_model_keeps_it_as_it_was(book_run, book, capsys):
    later = lm.train(
        f"data.path={book}", f"init_from={book_run.folder}", "optimizer.lr=0.05", "optimizer.schedule=constant", *SHORT
    )
    assert "keeps that one" in capsys.readouterr().err
    assert later.metrics["val_bits_per_character"] == pytest.approx(later.metrics["init_val_bits_per_character"])
    assert later.predictor.next_words("Then I") == book_run.predictor.next_words("Then I")


@pytest.mark.parametrize("change", ["data.split_seed=5", "grown"])
def test_what_the_model_trained_on_is_never_held_out(book_run, book, change):
    shutil.copy(book_run.folder / "model.onnx", "alone.onnx")
    Path("a.txt").write_text(story(60, seed=4) * (change == "grown") + "\n" + book.read_text())
    overrides = ["data.path=a.txt", "init_from=alone.onnx", "+trainer.max_steps=1", "report=false"]
    later = lm.train(*overrides, *[change] * ("=" in change))
    earlier, now = (set((each.folder / "val.txt").read_text().strip().split("\n\n")) for each in (book_run, later))
    trained = set(book_run.predictor.codec.sequences(book.read_text().splitlines())) - earlier
    assert len(now & earlier) > 0.9 * len(earlier)
    assert len(now & trained) < 0.02 * len(now)


def test_a_validation_file_that_the_model_trained_on_gets_no_verdict(book_run, book, sequel):
    overrides = [f"data.path={sequel}", f"data.val_path={book}", "+trainer.max_steps=1", "report=false"]
    metrics = lm.train(*overrides, f"init_from={book_run.folder}").metrics
    assert metrics["val_overlap"] > 0.8
    assert "measure memory" in metrics["val_doubt"]


@given(st.lists(st.lists(st.integers(3, 30), min_size=8, max_size=12), min_size=4, max_size=30, unique_by=tuple))
def test_a_memory_tells_trained_from_held_out_sequences_under_a_larger_vocabulary(lines):
    def text(some, entries=99, marks=()):
        return np.array([word if word < entries else 1 for line in some for word in (*line, *marks, END)])

    words = [*RESERVED, *(f"w{entry}" for entry in range(3, 30)), ","]
    memory = Memory.of(words, text(lines[2:], 31), [text(lines[:2], 31)])
    recalled = recall([Memory.from_dict(json.loads(json.dumps(memory.to_dict())))], words, text(lines, marks=[30]))
    assert recalled.trained[2:].all()
    assert recalled.held_out[:2].all()


def test_a_few_shared_sentences_do_not_make_a_text_pass_for_a_sampled_memorys():
    chance, words = np.random.default_rng(0), [*RESERVED, *(f"w{entry}" for entry in range(3, 99))]
    rows = np.column_stack([chance.integers(3, 99, (420_000, 8)), np.full(420_000, END)])
    memory = Memory.of(words, rows[:400_000].ravel(), [])
    texts = [np.concatenate([rows[i : i + 5], rows[400_000 + i :][:500]]).ravel() for i in range(0, 19_000, 500)]
    assert not any(recall([memory], words, text).unsure.any() for text in texts)
    assert recall([memory], words, rows[:500].ravel()).share == 1


def test_private_strings_neither_hide_a_trained_line_nor_pass_from_one_model_to_the_next():
    lines = [f"{line} Write to it.the{i % 9}@example.org now" for i, line in enumerate(story(60).split(". "))]
    Path("a.txt").write_text("\n".join(lines := [" ".join(line.split()) for line in lines]))
    settings = ["data.path=a.txt", "data.unit=line", "data.val_fraction=0.2", "+trainer.max_steps=1", "report=false"]
    first = lm.train(*settings, *SMALL)
    later = lm.train(*settings, f"init_from={first.folder}", "data.split_seed=1")
    earlier, now = (set((each.folder / "val.txt").read_text().splitlines()) for each in (first, later))
    assert now <= earlier
    leaky = lm.train(*settings, *SMALL, "data.tokenizer=whitespace", "data.keep_private=true").folder / "model.onnx"
    assert b"@example" in leaky.read_bytes()
    for rate in (0.01, 1e-30):
        later = lm.train(*settings, f"init_from={leaky}", f"optimizer.lr={rate}")
        assert b"@example" not in (later.folder / "model.onnx").read_bytes()
        assert later.predictor.generate("Write to", words=200, temperature=2, seed=0).isascii()


@pytest.mark.parametrize("min_count", ["auto", 1])
def test_a_text_too_short_to_hold_any_out_leaves_room_for_unknown_words(book_run, sequel, min_count):
    Path("short.txt").write_text(sequel.read_text()[:6000])
    later = lm.train("data.path=short.txt", f"init_from={book_run.folder}", f"data.min_count={min_count}", *SHORT)
    assert later.predictor.engine.read(later.predictor.codec.encode_prompt("It rained on the"))[0][0, 1] > -4


def test_without_a_text_a_run_goes_on_with_its_own(book_run):
    later = lm.train(f"init_from={book_run.folder}", *SHORT)
    assert later.metrics["val_tokens"] == pytest.approx(book_run.metrics["val_tokens"], rel=0.03)


def test_a_search_leaves_the_sizes_to_the_model_and_cells_share_one_that_was_kept(book_run, sequel, cli):
    common = [f"data.path={sequel}", f"init_from={book_run.folder}", "+trainer.max_steps=1", "report=false"]
    assert cli("train", "experiment=search", "hydra.sweeper.trials=1", *common).status == 0
    Path("held.txt").write_text(story(20, seed=7) + "Vyla saw the vyme.")
    done = cli("train", "-m", *common, "data.val_path=held.txt", "decoding=greedy,top_p", "hydra.sweep.dir=sweep")
    assert done.status == 0
    for metrics in (json.loads(path.read_text()) for path in Path("sweep").glob("*/metrics.json")):
        assert (metrics["best_epoch"], metrics["val_perplexity"]) == (0, metrics["init_val_perplexity"])


def test_a_bare_model_file_is_not_compared_on_its_own_text(book_run, book, cli):
    shutil.copy(book_run.folder / "model.onnx", "alone.onnx")
    assert "would mean nothing" in cli("compare", "alone.onnx", "--on", book).err


def test_it_resumes_exactly_after_latest_has_moved_on(monkeypatch, book, sequel):
    first = lm.train(f"data.path={book}", *QUICK)
    overrides = [f"data.path={sequel}", "report=false", "trainer.max_epochs=3"]
    stop_at(monkeypatch, 25, *overrides, "init_from=outputs/latest")
    unbroken = lm.train(*overrides, f"init_from={first.folder}")
    assert_same_run(lm.resume("run").folder, unbroken)


def test_it_works_in_a_sweep_of_ddp_runs(book_run, sequel, cli):
    overrides = [f"data.path={sequel}", f"init_from={book_run.folder}", "trainer.devices=2", "trainer.accelerator=cpu"]
    done = cli("train", "-m", "hydra.sweep.dir=sweep", *overrides, *SHORT, "decoding=auto,greedy")
    assert done.status == 0, done.err
    for metrics in (json.loads(path.read_text()) for path in Path("sweep").glob("*/metrics.json")):
        assert metrics["val_bits_per_character"] < metrics["init_val_bits_per_character"]


@pytest.mark.parametrize(
    ("text", "settings", "offered"),
    [
        ("It was the end of a day, and I had to go in with you.", [], True),
        ("Es war das Ende in einem Tag, und ich was an so ging.", [], False),
        ("It was the end of a day, and I had to go in with you.", ["data.tokenizer=nltk"], False),
    ],
)
def test_a_run_on_a_small_english_text_offers_the_base_model(cli, text, settings, offered):
    Path("a.txt").write_text(text)
    assert ("init_from=english" in cli("train", "data.path=a.txt", *QUICK, *settings).out) == offered


def test_english_predicts_from_the_package_unless_a_path_has_its_name(cli, faq_run, book):
    ranked = json.loads(cli("compare", faq_run.folder, "english", "--on", book, "--json").out)
    assert ranked[0]["model"] == "english"
    assert model_file.BUNDLED["english"].stat().st_size <= 12e6
    assert cli("predict", "english", "Thank you very").out.startswith("much")
    shutil.copytree(faq_run.folder, "english")
    assert len(lm.Predictor.load("english").codec.vocabulary) == len(faq_run.predictor.codec.vocabulary)


def test_weights_decay_towards_the_start_and_absent_words_are_not_unlearned(book_run, sequel):
    def distance(*settings):
        module, data, _ = lm.prepare(f"data.path={sequel}", f"init_from={book_run.folder}", *settings)
        start = module.network.projection.weight.detach().clone()
        quiet_trainer(max_steps=40, limit_val_batches=0).fit(module, data)
        assert module.loss.excess[data.vocabulary.ids(["old"])] < 0
        return (module.learner.projection.weight - start).norm()

    for name in ("whitened", "adam"):
        free, held = (distance(f"optimizer.name={name}", f"optimizer.weight_decay={decay}") for decay in (0, 50))
        assert held < free / 2
