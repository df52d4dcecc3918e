import contextlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from lm.inference.engine import Engine
from lm.models.candidates import draw
from lm.models.cores import SHIPPED
from lm.models.export import to_onnx
from lm.models.loss import FusedCrossEntropy, LossSettings, SampledLoss
from lm.models.network import ModelSettings, Network
from lm.models.noise import Noise
from lm.text.vocabulary import PAD
from lm.training.whitened import Whitened, inverse_root


def small(core=SHIPPED["lstm"], **settings):
    return Network(30, ModelSettings(embedding_size=7, hidden_size=11, **settings), core)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@given(
    st.integers(1, 9),
    st.integers(1, 12),
    st.integers(1, 3),
    st.sampled_from([True, False, "gated"]),
    st.sampled_from(["tuned", "torch"]),
    st.sampled_from(["lstm", "gru", "rnn"]),
)
def test_onnx_runtime_and_torch_agree_at_any_batch_size_and_length(batch, length, layers, tied, init, core):
    network = small(SHIPPED[core], layers=layers, tie_weights=tied, init=init)
    engine = Engine(to_onnx(network))
    state, own_state = None, engine.fresh_state(batch)
    for ids in torch.randint(1, 30, (2, length, batch)):
        features, state = network(ids, state)
        scores, _, own_state, *_ = engine.run(ids.numpy(), own_state, np.arange(length * batch))
        expected = functional.linear(network.project(features), network.output_weights(), network.output_bias)
        expected = expected.log_softmax(-1).flatten(0, 1).detach()
        np.testing.assert_allclose(scores[:, 1:], expected[:, 1:], atol=1e-4)


@pytest.mark.parametrize(("name", "kind"), [("lstm", nn.LSTM), ("gru", nn.GRU), ("rnn", nn.RNN)])
def test_one_layer_is_torchs_own(name, kind):
    network, ids, layer = small(SHIPPED[name], init="torch"), torch.randint(1, 30, (5, 3)), kind(7, 11)
    layer.load_state_dict(network.cores[0].state_dict())
    torch.testing.assert_close(network(ids)[0], layer(network.embedding(ids))[0])


@given(st.integers(0, 20))
def test_left_padding_never_changes_a_prediction(padding):
    network, prefix = small(), torch.tensor([[2], [9], [4]])
    padded = functional.pad(prefix, (0, 0, padding, 0), value=PAD)
    torch.testing.assert_close(network.after_prefixes(padded), network(prefix)[0][-1])


def test_the_fused_loss_has_the_gradients_of_autograd():
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((9, 5), (12, 5), (12,))]
    targets = torch.tensor([3, 0, 5, 5, 11, 0, 1, 2, 7])
    fused = FusedCrossEntropy.apply(*inputs, targets, targets != 0)
    plain = functional.cross_entropy(functional.linear(*inputs), targets, ignore_index=0, reduction="sum")
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(torch.autograd.grad(0.3 * fused, inputs), torch.autograd.grad(0.3 * plain, inputs))


def test_candidates_hold_the_targets_and_estimate_the_denominator_without_bias():
    proposal, terms, targets = torch.rand(300) + 0.2, torch.rand(300), torch.tensor([7, 7, 250])
    estimates = []
    for step in range(800):
        words, log_chances, places = draw(targets, proposal, 40, Noise(step))
        assert words[places[targets]].tolist() == targets.tolist()
        assert len(set(words.tolist())) == 40
        estimates.append((terms[words] / log_chances.exp()).sum())
    assert torch.stack(estimates).mean().item() == pytest.approx(terms.sum().item(), rel=0.02)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("count", [None, 40])
def test_looking_up_a_steps_words_once_changes_no_gradient(tied, count):
    network = Network(200, ModelSettings(embedding_size=8, hidden_size=12, tie_weights=tied))
    network.add_affixes(torch.randint(9, (200, 3)))
    ids, results = torch.randint(1, 200, (7, 4)), []
    candidates = count and draw(ids.flatten(), torch.ones(200), count, Noise(0))
    for scope in (contextlib.nullcontext(), network.holding(candidates)):
        with scope:
            features = network(ids[:-1], noise=(noise := Noise(1)))[0].flatten(0, 1)
            loss = SampledLoss(200, LossSettings())(network, features, ids[1:].flatten(), candidates, noise)
        results.append((loss, torch.autograd.grad(loss, list(network.parameters()))))
    torch.testing.assert_close(*results)


def test_the_negatives_grow_as_a_run_goes_on_until_all_words_are_scored():
    loss, ids = SampledLoss(900, LossSettings(negatives=100)), torch.arange(3, 50)
    early, middle, late = (loss.candidates(ids, 48, progress, Noise(0)) for progress in (0.1, 0.6, 0.9))
    assert (len(early.words), len(middle.words), late) == (164, 364, None)


def test_sparse_and_dense_gradients_train_the_same_weights():
    results = []
    for sparse in (False, True):
        torch.manual_seed(0)
        network = Network(200, ModelSettings(embedding_size=8, hidden_size=12, dropout=0.2))
        network.sparse = sparse
        groups = [
            {"params": [p], "whiten": p.ndim == 2 and "embedding" not in n} for n, p in network.named_parameters()
        ]
        optimizer = Whitened([group | {"weight_decay": 0.1} for group in groups], 1e-2)
        for step in range(20):
            ids, noise = torch.randint(1, 200, (7, 4)), Noise(step)
            optimizer.zero_grad()
            candidates = draw(ids.flatten(), torch.ones(200), 50, noise)
            with network.holding(candidates):
                features = network(ids[:-1], noise=noise)[0].flatten(0, 1)
                SampledLoss(200, LossSettings())(network, features, ids[1:].flatten(), candidates, noise).backward()
            assert network.embedding.weight.grad.is_sparse == sparse
            optimizer.step()
        results.append(network.state_dict())
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


def test_both_ways_to_the_inverse_root_whiten():
    gradient = torch.randn(200, 20) * torch.logspace(0, -1, 20)
    covariance = gradient.T @ gradient
    root = inverse_root(covariance, by_products=False)
    torch.testing.assert_close(root @ covariance @ root / covariance.trace(), torch.eye(20), atol=0.01, rtol=0)
    root = inverse_root(covariance, by_products=True)  # scaled otherwise, and damped more
    whitened = root @ covariance @ root
    torch.testing.assert_close(whitened / whitened.diagonal().mean(), torch.eye(20), atol=0.02, rtol=0)


@pytest.mark.parametrize("rank", [1, 5, 40])
def test_the_gpus_inverse_root_survives_a_singular_covariance_with_rounding_errors(rank):
    gradient = torch.randn(400, rank) @ torch.randn(rank, 100)
    covariance = (gradient.T @ gradient).half().float()  # as many digits as TF32
    assert torch.linalg.eigvalsh(covariance)[0] < 0
    values = torch.linalg.eigvalsh(inverse_root(covariance, by_products=True))
    assert 0 < values[0] < values[-1] < 1_000


def test_dropout_follows_its_seed_and_keeps_the_mean():
    ones = torch.ones(100, 300)
    first, again, other = (Noise(0, step).drop(ones, 0.3) for step in (1, 1, 2))
    assert torch.equal(first, again)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(0.09, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
