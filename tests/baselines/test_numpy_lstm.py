import numpy as np
import pytest
import torch

import lm
from lm.baselines.numpy_lstm import NumpyLSTM

SENTENCE = [0, 3, 1, 3, 2, 4]


@pytest.fixture
def network():
    network = NumpyLSTM(5, seed=1)
    for value in network.parameters.values():
        value[:] = 3 * (value - 0.5)  # away from saturation, so that every gradient is large enough to check
    return network


def test_every_gradient_matches_central_differences(network):
    gradients = network.gradients(SENTENCE)[1]
    for name, value in network.parameters.items():
        for index in np.ndindex(value.shape):
            losses = []
            for step in (1e-5, -2e-5):
                value[index] += step
                losses.append(network.gradients(SENTENCE)[0])
            value[index] += 1e-5
            assert gradients[name][index] == pytest.approx((losses[0] - losses[1]) / 2e-5, abs=1e-8), name


def test_every_gradient_matches_autograd(network):
    p = {name: torch.tensor(value, requires_grad=True) for name, value in network.parameters.items()}
    one_hot, loss = torch.eye(5, dtype=torch.float64), 0
    h = c = torch.zeros(5, dtype=torch.float64)
    for word, target in zip(SENTENCE, SENTENCE[1:], strict=False):  # noqa: RUF007
        i, f, o, g = (p[f"W_{gate}"] @ torch.cat([one_hot[word], h]) + p[f"b_{gate}"] for gate in "ifog")
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = (p["W_h"] @ (o.sigmoid() * c.tanh()) + p["b_h"]).softmax(0)
        loss = loss + 0.5 * (h - one_hot[target]).square().sum()
    loss.backward()
    own_loss, gradients = network.gradients(SENTENCE)
    assert own_loss == pytest.approx(loss.item())
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, p[name].grad, atol=1e-12)


def test_the_preset_gives_the_exact_gradient_figures():
    run = lm.train("experiment=numpy_lstm")
    losses = run.metrics["loss_by_epoch"]
    assert (len(losses), round(losses[0], 3), round(losses[-1], 3)) == (500, 10.471, 2.458)
    predictions = [(sample["word"], round(sample["probability"], 2)) for sample in run.metrics["samples"]]
    assert predictions == [("think", 0.92), ("fears", 0.62), ("fears", 0.85), ("inflation", 0.87)]
    assert (run.folder / "plots/loss.png").exists()
    assert not (run.folder / "model.onnx").exists()


def test_a_large_vocabulary_is_refused_with_the_reason(book):
    with pytest.raises(lm.UserError, match="a unit for each word"):
        lm.train("experiment=numpy_lstm", f"data.path={book}")
