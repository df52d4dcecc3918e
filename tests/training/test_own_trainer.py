"""`LanguageModel` in a Trainer of the user's own."""

import math

import pytest
import pytorch_lightning as pl
import torch
from my_cores import Gated
from support import SMALL, quiet_trainer
from torch import nn

import lm
from lm.models.network import Network

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def data():
    return lm.TextDataModule(max_vocab=40, tokenizer="nltk")


def fitted(module, data, **options):
    quiet_trainer(max_steps=2).fit(module, data, **options)
    return module


@pytest.mark.parametrize("epochs", [1, 4])
def test_the_prepared_parts_give_the_command_lines_model(book, epochs):
    overrides = [f"data.path={book}", *SMALL[:2], f"trainer.max_epochs={epochs}"]
    run = lm.train(*overrides, "report=false")
    module, data, arguments = lm.prepare(*overrides)
    pl.Trainer(**arguments).fit(module, data)
    lm.export_model(module, data, "mine.onnx")
    assert lm.Predictor.load("mine.onnx").info.cache == run.predictor.info.cache
    found = lm.Predictor.load("mine.onnx").evaluate(run.folder / "val.txt").perplexity
    assert found == pytest.approx(run.metrics["val_perplexity"], rel=1e-4)


def test_the_optimiser_and_the_schedule_that_are_named_are_used(data):
    rates = []

    class Rates(pl.Callback):
        def on_train_batch_end(self, trainer, *_):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    module = lm.LanguageModel(41, 8, 8, optimizer="sgd", optimizer_arguments={"momentum": 0.5}, schedule="cosine", lr=1)
    trainer = quiet_trainer(max_steps=120, callbacks=Rates())
    trainer.fit(module, data)
    assert type(trainer.optimizers[0]) is torch.optim.SGD
    assert trainer.optimizers[0].defaults["momentum"] == 0.5
    assert [rates[step] for step in (40, 60, 80)] == pytest.approx([0.75, 0.5, 0.25])


@pytest.mark.parametrize("optimizer", ["adam", "torch.optim.RMSprop"])
def test_decay_is_decoupled_and_follows_rarity_with_any_optimiser(optimizer):
    module = lm.LanguageModel(
        3, 2, 2, optimizer=optimizer, lr=0.1, weight_decay=0.5, embedding_lr_scale=1, rare_word_decay=1
    )
    table = module.network.embedding.weight
    table.data.fill_(1.0)
    table.grad = torch.zeros_like(table)
    module.optimizer_factory(
        module.network.parameter_groups(), [torch.tensor([[0], [1], [2.0]])], "32-true", False
    ).step()
    assert table[:, 0].tolist() == pytest.approx([1, 0.95, 0.9])


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sdg"},
        {"schedule": "linear"},
        {"init": "xavier"},
        {"core": "gur"},
        {"lr": -1},
        {"layers": 0},
        {"hiden_size": 3},
        {"tie_weights": "no"},
        {"core_arguments": {"rank": 3}},
    ],
)
def test_an_impossible_setting_is_refused_by_name(settings):
    with pytest.raises(
        lm.UserError, match=next(iter(settings.get("core_arguments", settings))).replace("optimizer", "sdg")
    ):
        lm.LanguageModel(30, **settings)


@pytest.mark.parametrize("settings", [{"tokenizer": "bpe"}, {"unit": "word"}, {"colour": 1}, {"min_count": 0}])
def test_an_impossible_data_setting_is_refused_by_name(settings):
    with pytest.raises(lm.UserError, match=next(iter(settings))):
        lm.TextDataModule(**settings)


def test_a_core_that_is_swapped_in_is_the_one_exported(data):
    module = lm.LanguageModel(41, 8, 8)
    module.network.cores[0] = nn.GRU(8, 8)
    lm.export_model(fitted(module, data), data, "mine.onnx")
    expected = module.network.log_probabilities(module.network(torch.tensor([[2]]))[0][-1])[0, 2:].max().exp()
    assert lm.Predictor.load("mine.onnx").next_words("")[0].probability == pytest.approx(expected.item(), rel=1e-4)
    averaged = lm.LanguageModel(41, 8, 8, averaging=0.1)
    averaged.network.cores[0] = nn.GRU(8, 8)
    with pytest.raises(lm.UserError, match="same parts"):
        fitted(averaged, data)


@pytest.mark.parametrize("skips_the_core", [False, True])
def test_a_network_that_computes_something_else_is_not_exported(data, skips_the_core):
    class Other(Network):
        def forward(self, ids, state=None, noise=None):
            inputs = self.embedding(ids) if skips_the_core else super().forward(ids, None, noise)[0]
            return 20 * self.gru(inputs)[0], None

    module = lm.LanguageModel(41, 8, 8)
    module.network.__class__, module.network.gru = Other, nn.GRU(8, 8)
    with pytest.raises(lm.UserError, match="never used" if skips_the_core else "would not predict"):
        lm.export_model(fitted(module, data), data, "mine.onnx")


def test_an_output_bias_that_was_put_in_is_kept(data):
    module = lm.LanguageModel(41, 8, 8)
    module.network.output_bias.data[1:] = 7
    assert fitted(module, data).network.output_bias[1:].detach().numpy() == pytest.approx(7, abs=0.1)


def test_a_checkpoint_with_another_vocabulary_of_the_same_size_is_refused(data, book):
    fitted(lm.LanguageModel(41, 8, 8), data).trainer.save_checkpoint("a.ckpt")
    other = lm.TextDataModule(book, max_vocab=40)
    with pytest.raises(lm.UserError, match="vocabulary"):
        fitted(lm.LanguageModel(41, 8, 8), other, ckpt_path="a.ckpt")
    with pytest.raises(lm.UserError, match="vocabulary"):
        fitted(lm.LanguageModel.load_from_checkpoint("a.ckpt"), other)


def test_a_checkpoint_builds_a_users_core_only_when_it_is_given_the_class(data):
    module = fitted(lm.LanguageModel(41, 8, 8, core=Gated, core_arguments={"rank": 2}), data)
    module.trainer.save_checkpoint("a.ckpt")
    with pytest.raises(lm.UserError, match="pass the class"):
        lm.LanguageModel.load_from_checkpoint("a.ckpt", weights_only=True)
    loaded = lm.LanguageModel.load_from_checkpoint("a.ckpt", weights_only=True, core=Gated)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())


def test_a_measurement_takes_no_state_from_the_one_before():
    """That state may be on another device, or come from weights that diverged."""
    data = lm.TextDataModule(layout="stream")
    module, batches = lm.LanguageModel(len(data.vocabulary), 8, 8), data.held_out(data.corpus.train_sample)
    module.meet(data.corpus)
    expected, weights = module.exact_loss(batches), module.network.embedding.weight.data
    sound = weights.clone()
    weights.fill_(math.nan)
    assert math.isnan(module.exact_loss(batches))
    weights.copy_(sound)
    assert module.exact_loss(batches) == expected
