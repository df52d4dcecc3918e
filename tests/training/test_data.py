from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import quiet_trainer

import lm
from lm.models.noise import Noise
from lm.text.vocabulary import END, PAD
from lm.training.batches import LAYOUTS, HeldOutBatches, Share, features_of

texts = st.lists(st.lists(st.integers(3, 40), min_size=1, max_size=20), min_size=1, max_size=30).map(
    lambda lines: np.array([token for line in lines for token in (*line, END)], np.int32)
)


def epoch(layout, ids, batch_size, length, share=None):
    batches = LAYOUTS[layout](ids, batch_size, length, np.random.default_rng(0), share or Share())
    return [batches[index] for index in range(len(batches))]


def targets_of(batches):
    return Counter(token for batch in batches for token in batch.targets.tolist() if token != PAD)


@given(texts, st.sampled_from(list(LAYOUTS)), st.integers(1, 9), st.integers(1, 30))
def test_a_batch_knows_how_many_different_words_it_holds(ids, layout, batch_size, length):
    batches = epoch(layout, ids, batch_size, length)
    for batch in (batches[index] for index in range(len(batches))):
        assert batch.different == len({PAD, *batch.inputs.flatten().tolist(), *batch.targets.tolist()})


def test_prefixes_and_sentences_give_the_same_loss_and_gradients():
    data, results = lm.TextDataModule(tokenizer="nltk"), []
    module = lm.LanguageModel(len(data.vocabulary), 8, 12, layers=2, dropout=0)
    for layout in ("prefixes", "sentences"):
        (batch,) = epoch(layout, data.corpus.train, 10_000, 128)
        features = features_of(module.network, batch, None)[0]
        loss = module.loss(module.network, features, batch.targets, None, Noise(0)) / batch.divisor
        results.append((loss, torch.autograd.grad(loss, list(module.parameters()))))
    torch.testing.assert_close(*results)


@given(texts, st.sampled_from(["prefixes", "sentences"]), st.integers(1, 9), st.integers(1, 30))
def test_an_epoch_of_rows_has_each_token_once_and_no_row_past_max_length(ids, layout, batch_size, length):
    batches = epoch(layout, ids, batch_size, length)
    assert targets_of(batches) == Counter(ids.tolist())
    assert max(len(batch.inputs) for batch in batches) <= length


@given(texts, st.integers(1, 5), st.integers(1, 9), st.integers(1, 3))
def test_a_stream_covers_the_text_in_continuous_lanes_on_any_number_of_devices(ids, batch_size, window, devices):
    seen = Counter()
    for rank in range(devices):
        batches = epoch("stream", ids, batch_size, window, Share(rank, devices))
        inputs = torch.cat([batch.inputs for batch in batches])
        targets = torch.cat([batch.targets.view_as(batch.inputs) for batch in batches])
        assert torch.equal(inputs[1:], targets[:-1])
        seen += targets_of(batches)
    assert seen >= Counter(ids.tolist())


def test_a_stream_starts_some_windows_as_a_prompt_starts(book):
    batches = epoch("stream", lm.TextDataModule(book).corpus.train, 4, 8)[1:]
    fresh = torch.cat([batch.inputs[0][~batch.carried] for batch in batches])
    assert len(fresh) > 10
    assert (fresh == END).all()


@given(texts, st.booleans(), st.integers(1, 3))
def test_each_held_out_token_counts_once_on_any_number_of_devices(ids, stream, devices):
    shares = [list(HeldOutBatches(ids, stream, Share(rank, devices))) for rank in range(devices)]
    assert targets_of(batch for share in shares for batch in share) == Counter(ids.tolist())
    assert len(set(map(len, shares))) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_in_a_users_own_trainer_validation_is_the_exported_models_perplexity(book, tmp_path, layout):
    data = lm.TextDataModule(book, layout, batch_size=64 if layout == "prefixes" else 7)
    module = lm.LanguageModel(len(data.vocabulary), 16, 24)
    own = quiet_trainer(max_steps=60)
    own.fit(module, data)
    logged = own.validate(module, data, verbose=False)[0]
    lm.export_model(module, data, tmp_path / "own.onnx")
    (tmp_path / "val.txt").write_text(data.corpus.val_text)
    exact = lm.Predictor.load(tmp_path / "own.onnx").evaluate(tmp_path / "val.txt")
    assert exact.perplexity < len(data.vocabulary) / 5
    assert logged["val/perplexity"] == pytest.approx(exact.perplexity, rel=0.03 if layout == "stream" else 1e-4)
    assert logged["val/accuracy"] == pytest.approx(exact.top1, abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_without_validation_a_users_trainer_fits_and_its_checkpoint_is_plain_data(tmp_path):
    data = lm.TextDataModule(layout="sentences")
    module, own = lm.LanguageModel(len(data.vocabulary), 8, 8), quiet_trainer(max_epochs=2, gradient_clip_val=1.0)
    own.fit(module, data)
    own.save_checkpoint(tmp_path / "a.ckpt")
    loaded = lm.LanguageModel.load_from_checkpoint(tmp_path / "a.ckpt", weights_only=True)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())


@pytest.mark.filterwarnings("ignore")
def test_a_module_is_never_exported_with_another_vocabulary_or_over_a_users_text(book):
    data = lm.TextDataModule(max_vocab=40)
    own = quiet_trainer(max_steps=2)
    own.fit(lm.LanguageModel(len(data.vocabulary), 8, 8), data)
    own.save_checkpoint("a.ckpt")
    module = lm.LanguageModel.load_from_checkpoint("a.ckpt", weights_only=True)
    for other in (lm.TextDataModule(max_vocab=30), lm.TextDataModule(book, max_vocab=40)):
        with pytest.raises(lm.UserError, match="not the module's"):
            lm.export_model(module, other, "a.onnx")
    with pytest.raises(lm.UserError, match="not the module's"):
        quiet_trainer(max_steps=2).fit(module, lm.TextDataModule(max_vocab=30))
    Path("mine.txt").write_text("mine")
    with pytest.raises(lm.UserError, match="exists already"):
        lm.export_model(module, data, "mine.txt")
    assert Path("mine.txt").read_text() == "mine"
