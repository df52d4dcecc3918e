import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, quiet_trainer
from torch import nn

import lm
from lm.config import planning
from lm.config.composing import as_begun, compose_run
from lm.models.loss import LossSettings, SampledLoss, exact_totals
from lm.models.noise import Noise
from lm.storage import migrations
from lm.text.corpus_cache import prepare_corpus
from lm.training.averaging import follow
from lm.training.whitened import Whitened


def resolved(*overrides, number=migrations.FOLDER_FORMAT):
    request = as_begun(compose_run(overrides)[0], migrations.record({"format": number}, "run.json"))
    return planning.resolve(request, prepare_corpus(request.corpus))


def fitted(data, steps=100, **settings):
    module = lm.LanguageModel(len(data.vocabulary), 16, 24, **settings)
    quiet_trainer(max_steps=steps, limit_val_batches=0).fit(module, data)
    return module


@given(st.floats(0.02, 0.5), st.integers(1_000, 2_000))
def test_the_average_lags_by_its_share_of_the_run(share, steps):
    average, learner = nn.ParameterList([torch.zeros(1)]), nn.ParameterList([torch.zeros(1)])
    for step in range(1, steps + 1):
        learner[0].data.fill_(step)
        follow(average, learner, step, share)
    assert average[0].item() == pytest.approx(steps / (1 + share), abs=10)


def test_averaging_leaves_the_steps_alone_and_the_model_file_holds_the_average(book):
    data = lm.TextDataModule(book)
    plain, averaged = (fitted(data, lr=0.05, schedule="constant", averaging=share) for share in (0.0, 0.15))
    torch.testing.assert_close(averaged.learner.state_dict(), plain.network.state_dict(), rtol=0, atol=0)
    perplexities = []
    for module in (plain, averaged):
        lm.export_model(module, data, "model.onnx")
        perplexities.append(lm.Predictor.load("model.onnx").evaluate(book).perplexity)
    assert perplexities[1] < 0.98 * perplexities[0]


def test_a_word_without_gradients_decays_at_its_own_multiple():
    table, multiples = nn.Parameter(torch.ones(3, 4)), torch.tensor([[0.0], [1.0], [2.5]])
    optimizer = Whitened([{"params": [table], "weight_decay": 0.5}], 0.1, word_decay={table: multiples})
    for _ in range(32):
        table.grad = torch.zeros_like(table)
        optimizer.step()
    torch.testing.assert_close(table.data, (0.95 ** (32 * multiples)).expand(3, 4))


def test_rare_word_decay_shrinks_rare_words_and_spares_frequent_ones(book):
    data = lm.TextDataModule(book)
    even, by_count = (
        fitted(data, embedding_decay_scale=30, rare_word_decay=power).network.embedding.weight.norm(dim=1).detach()
        for power in (0.0, 1.0)
    )
    ratios = (by_count / even)[np.argsort(data.corpus.counts)]
    assert ratios[:20].mean() < 1 < ratios[-20:].mean()


def test_input_noise_has_its_deviation():
    blurred = Noise(0).blur(torch.ones(200, 300), 0.3)
    assert (blurred.mean().item(), blurred.std().item()) == pytest.approx((1, 0.3), abs=0.01)


@pytest.mark.parametrize(
    "key", ["input_dropout", "recurrent_dropout", "word_dropout", "projection_dropout", "input_noise"]
)
def test_each_kind_of_noise_acts_alone_and_only_in_training(key):
    ids = torch.randint(1, 30, (6, 4), generator=torch.Generator().manual_seed(0))
    plain, noisy = (lm.LanguageModel(30, 7, 11, dropout=0, **{key: rate}).network for rate in (0.0, 0.5))
    losses = [
        SampledLoss(30, LossSettings())(each, each(ids, noise=Noise(0))[0].flatten(0, 1), ids.flatten(), None, Noise(0))
        for each in (plain, noisy)
    ]
    assert losses[0] != losses[1]
    assert torch.equal(*(exact_totals(each, each(ids)[0].flatten(0, 1), ids.flatten()) for each in (plain, noisy)))


def test_a_short_run_keeps_its_last_weights_where_their_average_lags(book):
    overrides = [f"data.path={book}", *QUICK, "trainer.precision=32-true"]
    averaged, plain = (lm.train(*overrides, f"optimizer.averaging={share}") for share in (0.5, 0))
    assert averaged.metrics["val_perplexity"] == plain.metrics["val_perplexity"]
    history = json.loads((averaged.folder / "details.json").read_text())["history"]
    assert np.exp(history[-1]["val_loss"]) == pytest.approx(plain.metrics["val_perplexity"], rel=0.02)


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.1), (0.1, 0.0), (0.0, 0.1)])
def test_a_new_fit_starts_from_the_networks_weights_whatever_the_averaging(before, after):
    data = lm.TextDataModule()
    fitted(data, steps=5, averaging=before).trainer.save_checkpoint("a.ckpt")
    module = lm.LanguageModel.load_from_checkpoint("a.ckpt", weights_only=True, averaging=after)
    module.network.embedding.weight.data.fill_(1.0)
    quiet_trainer(max_steps=1).fit(module, data)
    assert module.network.embedding.weight.mean().item() == pytest.approx(1, abs=0.01)


def test_embeddings_decay_alike_however_a_steps_rows_are_gathered(book):
    def scale(*overrides):
        settings = resolved(f"data.path={book}", "data.layout=stream", "data.window=4", *overrides)
        return settings.optimizer.embedding_decay_scale

    ways = ("trainer.devices=4", "trainer.num_nodes=4", "+trainer.accumulate_grad_batches=4")
    assert {scale("data.batch_size=8", way) for way in ways} == {scale("data.batch_size=32")}
    assert scale("data.batch_size=32") > scale("data.batch_size=8")


def test_a_rate_of_zero_is_another_model_than_one_that_follows_dropout():
    keys = {compose_run([f"model.word_dropout={rate}"])[0].training_key for rate in ("null", 0, 0.1)}
    assert len(keys) == 3


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_folder_of_an_older_format_goes_on_without_what_came_later(book, number):
    settings = resolved(f"data.path={book}", number=number)
    model, optimizer = settings.model, settings.optimizer
    assert bool(optimizer.averaging) == bool(optimizer.rare_word_decay) == (number >= 2)
    assert bool(model.input_noise) == bool(model.input_dropout) == bool(model.word_dropout) == (number >= 3)


def test_the_other_noise_follows_dropout_down_to_none(book):
    def noise(dropout):
        model = resolved(f"data.path={book}", f"model.dropout={dropout}").model
        return np.array([model.input_noise, model.input_dropout, model.word_dropout])

    assert not noise(0).any()
    assert noise(0.1).any()
    assert noise(0.99) == pytest.approx(9.9 * noise(0.1), rel=0.05)
