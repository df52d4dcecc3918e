"""A model with a closed vocabulary. test_open_vocabulary.py has the default."""

import copy
import dataclasses
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import story

import lm
from lm import Predictor, UserError
from lm.inference import cache, measures
from lm.inference.reader import Reader
from lm.text.vocabulary import END, UNKNOWN


@pytest.fixture
def faq_run(nltk_faq_run):
    return nltk_faq_run


@pytest.fixture
def book_run(nltk_book_run):
    return nltk_book_run


def test_a_closed_vocabulary_has_no_bits_per_character_but_completes_phrases(faq_run, book_run):
    assert book_run.metrics["val_bits_per_character"] is book_run.metrics["baseline_val_bits_per_character"] is None
    assert [each.text for each in faq_run.predictor.complete("What is the refund")] == [" policy?"]


def test_the_faq_model_completes_its_lines(faq_run):
    model = faq_run.predictor
    assert model.generate("What is the refund") == "What is the refund policy?"
    assert model.generate("the fee is") == "the fee is $40 a month."
    seen, scrambled = model.score(["How do I sign up?", "up I How sign? do"])
    assert seen.log_probability > scrambled.log_probability + 10


def test_suggestions_are_the_models_own_probabilities_best_first(model):
    suggestions = model.next_words("the", k=10**6)
    probabilities = [each.probability for each in suggestions]
    assert probabilities == sorted(probabilities, reverse=True)
    assert not {"<pad>", "<unk>"} & {each.word for each in suggestions}
    unknown = math.exp(model.engine.read(model.codec.encode_prompt("the")).log_probabilities[0, UNKNOWN])
    assert sum(probabilities) + unknown == pytest.approx(1, abs=1e-4)
    assert model.next_words("the", 4, starts_with="B") == [each for each in suggestions if each.word[0] in "bB"][:4]


def test_an_empty_prompt_to_a_stream_model_gives_sentence_openers(book_run):
    assert {each.word.lower() for each in book_run.predictor.next_words("", 4)} == {"the", "then", "it", "“"}


def test_scores_are_the_chain_of_predictions_whatever_the_batch(model):
    lines = ["It rained on the course", "", "The  zzz didn’t like it. Then I went", "it " * 700]
    for line, scored in zip(lines, model.score(lines), strict=True):
        assert scored.log_probability == pytest.approx(model.score(line)[0].log_probability, rel=1e-4)
        ids = [*model.codec.encode_prompt(line), END]
        assert len(scored.tokens) == len(ids) - 1
        for index, token in enumerate(scored.tokens[:15], 1):
            expected = -model.engine.read(ids[:index]).log_probabilities[0, ids[index]] / math.log(2)
            assert token.surprisal == (None if ids[index] == UNKNOWN else pytest.approx(expected, abs=1e-3))


def test_a_typed_word_sums_its_tokens_and_unknown_words_are_named(book_run):
    (line,) = book_run.predictor.score("Zzz didn’t.")
    words = list(line.words())
    assert [word.token for word in words] == ["Zzz", "didn’t", ".", "<eos>"]
    assert words[1].surprisal == pytest.approx(line.tokens[1].surprisal + line.tokens[2].surprisal)
    assert line.unknown_words == ["Zzz"]


def test_evaluate_agrees_with_the_run(book_run):
    result = book_run.predictor.evaluate(book_run.folder / "val.txt")
    for name in ("tokens", "perplexity", "top1", "top3", "top5", "oov_rate"):
        assert getattr(result, name) == pytest.approx(book_run.metrics[f"val_{name}"])


def test_accuracy_and_keystrokes_match_a_typist_who_asks_at_each_letter(model, tmp_path):
    typed = "the course was zzz and it didn't rain".replace("n't", "").split()
    (tmp_path / "a.txt").write_text(" ".join(typed))
    hits = keys = 0
    for index, word in enumerate([*typed, "<eos>"]):
        hits += word in [each.word.lower() for each in model.next_words(" ".join(typed[:index]), 3)]
    session = model.session(cache=False)
    for index, word in enumerate(typed):
        before = "".join(each + " " for each in typed[:index])
        offered = ([each.word.lower() for each in session.suggest(before + word[:n])] for n in range(len(word)))
        keys += 1 + next((n for n, words in enumerate(offered) if word in words), len(word))
    result = model.evaluate(tmp_path / "a.txt", keystrokes=True)
    assert result.top3 == pytest.approx(hits / (len(typed) + 1))
    assert result.keystroke_savings == pytest.approx(1 - keys / sum(len(word) + 1 for word in typed))


def test_the_tuned_cache_lowers_perplexity_on_new_text(book_run, tmp_path):
    (tmp_path / "a.txt").write_text(story(40, seed=5))
    plain, cached = (book_run.predictor.evaluate(tmp_path / "a.txt", cache=on).perplexity for on in (False, True))
    assert cached < plain
    assert book_run.predictor.info.cache != cache.CacheSettings()


def test_the_cache_sees_only_the_past_and_keeps_a_distribution(model):
    ids, settings = model.codec.encode_sequences(story(14).split("\n\n")), cache.CacheSettings(100, 9, 0.8)
    rows = np.concatenate(
        [each.log_probabilities for each in cache.with_cache(model.engine.predictions(ids), settings, threads=2)]
    )
    assert np.exp(rows).sum(axis=1) == pytest.approx(1, abs=1e-3)
    for index in (1, 50, 600, len(ids) - 1):
        (scores, features, *_), own = model.engine.read_and_score([END, *ids[:index]], None, index)
        states = cache.unit_length(features)
        earlier = cache.Remembered(ids[:index], states[:-1], own)
        expected = cache.mix(scores[0], states[-1], earlier, settings).log_probabilities
        assert np.exp(rows[index]) == pytest.approx(np.exp(expected), abs=1e-4)


def test_the_cache_gives_one_result_however_its_work_is_shared_out(model, monkeypatch):
    ids = model.codec.encode_sequences(story(60).split("\n\n"))

    def adapted(threads):
        found = cache.with_cache(model.engine.predictions(ids), cache.CacheSettings(), threads)
        return np.concatenate([each.of_targets() for each in found])

    in_one_turn = adapted(1)
    monkeypatch.setattr(cache, "_BYTES_A_THREAD", 1)
    assert len(in_one_turn) == len(ids) > 2_000
    assert adapted(3) == pytest.approx(in_one_turn, abs=1e-5)


def test_tuning_finds_the_best_cache_among_its_neighbours(book_run):
    model = book_run.predictor
    ids = model.codec.encode_sequences(story(14, seed=5).split("\n\n"))

    def likelihood(**changes):
        found = cache.with_cache(model.engine.predictions(ids), dataclasses.replace(tuned, **changes))
        return sum(each.of_targets()[1::2].sum() for each in found)  # the tokens that tuning reads

    tuned = cache.tune(model.engine.predictions(ids), threads=2)
    others = [likelihood(scale=scale) for scale in range(2, 17, 2) if scale != tuned.scale]
    assert likelihood() > max(*others, likelihood(weight=tuned.weight * 2), likelihood(weight=tuned.weight / 2))


def test_the_cache_favours_a_word_that_came_as_a_surprise():
    states, now = np.ones((3, 1), np.float32), np.log(np.full(8, 1 / 8, np.float32))
    earlier = cache.Remembered(np.array([5, 6, 7]), states, np.log(np.array([0.001, 0.1, 0.1], np.float32)))
    by_surprise, by_recency = (
        cache.mix(now, states[0], earlier, cache.CacheSettings(surprise=power)).votes for power in (0.5, 0)
    )
    assert by_recency.argmax() == 2
    assert by_surprise[0] / by_surprise[1] == pytest.approx(10 * by_recency[0] / by_recency[1], rel=1e-4)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 40)), min_size=1, max_size=8), st.booleans())
def test_a_reader_adapts_as_evaluation_does_after_edits_beyond_its_window(model, edits, carries_state):
    text, settings = model.codec.encode_sequences(story(14).split("\n\n")).tolist(), cache.CacheSettings(window=12)
    engine = copy.copy(model.engine)
    engine.carries_state = carries_state
    reader, ids = Reader(engine, settings), [END]
    for deleted, added in edits:
        ids = ids[: max(len(ids) - deleted, 1)] + text[7 * deleted : 7 * deleted + added]
        *_, last = cache.with_cache(engine.predictions(np.array([*ids[1:], END])), settings)
        assert np.exp(reader.after(0, ids).scores) == pytest.approx(np.exp(last.log_probabilities[-1]), abs=1e-4)


pieces = st.sampled_from(["the ", "It ", "rained. ", "Dr. ", "is ", '"so?" ', "said ", "\n", "zzz ", "it " * 20])


@given(st.lists(st.tuples(st.integers(0, 4), st.lists(pieces, max_size=5)), max_size=12), st.booleans())
def test_a_session_gives_what_a_fresh_prediction_gives_after_any_edits(model, edits, use_cache):
    session, parts = model.session(cache=use_cache), []
    for deleted, added in edits:
        parts = parts[: max(len(parts) - deleted, 0)] + added
        expected = model.next_words("".join(parts), 1, starts_with="t", cache=use_cache)
        assert session.suggest("".join(parts) + "t", 1)[0].probability == pytest.approx(
            expected[0].probability, rel=1e-3
        )


def test_a_session_reads_only_what_is_new(book_run, monkeypatch):
    model, text, lengths = book_run.predictor, story(5), []
    session, read = model.session(), model.engine.read_and_score
    session.suggest(text)
    monkeypatch.setattr(model.engine, "read_and_score", lambda ids, *more: lengths.append(len(ids)) or read(ids, *more))
    for end in range(1, 11):
        session.suggest(text + "It rained "[:end])
    assert lengths == [1, 1]


def test_accepting_a_suggestion_completes_the_word(faq_run):
    session = faq_run.predictor.session()
    assert session.accept("Is the Cou", "course") == "Is the Course "
    assert session.accept("we do ", "n't") == "we don't "
    assert session.accept("", "what") == "What "


def test_measures_of_known_passages(faq_run):
    loop, fresh = [3, 4] * 4, list(range(10, 18))
    found = measures.measure(faq_run.predictor.engine, [[5], [5]], [loop, fresh], np.array([9, *fresh[:6], END]))
    found = found.measures()
    assert (found.distinct_1, found.distinct_2) == (10 / 16, 9 / 14)
    assert (found.repetition, found.copied) == pytest.approx((4 / 12, 2 / 8))


def test_int8_is_small_close_and_independent_of_batching(book_run, cli, tmp_path):
    assert cli("export", book_run.folder, "small.onnx", "--int8").status == 0
    small, val = Predictor.load("small.onnx"), book_run.folder / "val.txt"
    assert (tmp_path / "small.onnx").stat().st_size < 0.42 * (book_run.folder / "model.onnx").stat().st_size
    assert small.evaluate(val).perplexity == pytest.approx(book_run.metrics["val_perplexity"], rel=0.01)
    lines = val.read_text().split("\n\n")
    assert small.score(lines)[3].log_probability == pytest.approx(small.score(lines[3])[0].log_probability, abs=1e-4)
    assert "exists already" in cli("export", book_run.folder, "small.onnx", "--int8").err


def test_a_moved_model_file_works_alone_and_imports_no_training_library(faq_run, tmp_path):
    shutil.copy(faq_run.folder / "model.onnx", tmp_path / "moved.onnx")
    code = """
import sys
from lm.cli.main import main
for command in ("predict", "generate"):
    sys.argv = ["lm", command, "moved.onnx", "what is the refund"]
    main()
assert not {"torch", "pytorch_lightning", "hydra", "matplotlib"} & set(sys.modules)
"""
    assert "refund policy?" in subprocess.check_output([sys.executable, "-c", code], text=True)


def edited(content, change):
    graph = onnx.load_model_from_string(content)
    change(graph.metadata_props)
    return graph.SerializeToString()


def newer(properties):
    properties[0].value = json.dumps(json.loads(properties[0].value) | {"format": 99})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:50_000] + bytes([content[50_000] ^ 1]) + content[50_001:], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: edited(content, lambda properties: properties.pop(0)), "not written by lm"),
        (lambda content: edited(content, newer), "Upgrade lm"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_named_as_such(faq_run, tmp_path, spoil, message):
    (tmp_path / "a.onnx").write_bytes(spoil((faq_run.folder / "model.onnx").read_bytes()))
    with pytest.raises(UserError, match=message):
        Predictor.load(tmp_path / "a.onnx")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.score(["a", math.nan]), "Each line must be a string"),
        (lambda model: model.generate(["it", "was"]), "prompt must be a string"),
        (lambda model: model.generate("it", max_words=3), "no setting max_words"),
        (lambda model: model.next_words("it", starts_with=None), "starts_with must be a string"),
        (lambda model: model.evaluate("It was a truth. " * 40), "does not exist"),
        (lambda model: model.evaluate(["a.txt", "b.txt"]), "one file or folder"),
        (lambda _: Predictor.load("best.ckpt"), "a checkpoint"),
        (lambda _: lm.train(["seed=1"]), "Each override must be a string"),
        (lambda _: lm.TextDataModule(layout="streem"), "layout=streem is not possible"),
        (lambda _: lm.TextDataModule(val_fraction=10), "val_fraction=.* is not possible"),
        (lambda _: lm.LanguageModel(100, dropout=5), "dropout=.* is not possible"),
    ],
)
def test_a_mistake_in_python_is_a_user_error_that_names_it(faq_run, mistake, message):
    with pytest.raises(UserError, match=message):
        mistake(faq_run.predictor)
