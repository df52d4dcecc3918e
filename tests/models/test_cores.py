import pickle

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from my_cores import Convolution, Faulty, Gated
from torch import nn

import lm
from lm.inference.engine import Engine
from lm.inference.quantizing import to_int8
from lm.models.export import to_onnx
from lm.models.noise import Noise
from lm.models.transformer import Transformer


def network(core, **settings):
    return lm.LanguageModel(30, 6, 8, core=core, **settings).network.eval()


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 8))
def test_the_transformer_gives_one_result_however_a_text_is_cut(lengths, window):
    torch.manual_seed(0)
    core, inputs = Transformer(5, 10, heads=3, window=window).eval(), torch.randn(sum(lengths), 2, 5)
    state, pieces = None, []
    for piece in inputs.split(lengths):
        outputs, state = core(piece, state)
        pieces.append(outputs)
    torch.testing.assert_close(torch.cat(pieces), core(inputs)[0])


def test_a_transformer_block_sees_its_window_and_no_further():
    core, inputs = Transformer(5, 8, blocks=1, window=3).eval(), torch.randn(9, 1, 5, requires_grad=True)
    core(inputs)[0][6, 0, 0].backward()
    assert inputs.grad.abs().sum(dim=(1, 2)).nonzero().ravel().tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_the_transformers_dropout_follows_from_the_steps_noise(dropout):
    core, inputs = Transformer(5, 8, dropout=dropout), torch.randn(9, 2, 5)

    def outputs(step):
        with Noise(step).seeded(inputs.device):
            return core(inputs)[0]

    assert torch.equal(outputs(0), outputs(0))
    assert torch.equal(outputs(0), outputs(1)) == (not dropout)


@pytest.mark.parametrize("core", ["transformer", Gated, Convolution, nn.GRU])
def test_any_core_runs_in_onnx_runtime_as_in_torch_and_names_no_source_file(core):
    stacked = network(core, layers=2)
    content, ids = to_onnx(stacked), torch.randint(1, 30, (600, 1))
    assert b".py" not in content
    expected = stacked.log_probabilities(stacked(ids)[0][-1]).detach()[:, 1:]
    for model, tolerance in ((content, 1e-4), (to_int8(onnx.load_from_string(content)).SerializeToString(), 0.02)):
        engine = pickle.loads(pickle.dumps(Engine(model)))
        np.testing.assert_allclose(engine.read(ids.ravel().tolist()).log_probabilities[:, 1:], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("alone", r"return \(outputs, state\)"),
        ("batch_first", r"\(9, 3, 8\), not \(3, 9, 8\)"),
        ("flat_state", "on axis 1"),
        ("dictionary", "a tensor or a tuple"),
        ("grows", "one shape"),
        ("peeks", "later inputs"),
        ("mixes", "affect each other"),
        ("random", "same inputs"),
        ("ones", "zeros must act as None"),
        ("forgets", "must carry"),
        ("branches", "cannot be exported"),
        ("raises", "ZeroDivisionError"),
    ],
)
def test_an_unsound_core_is_refused_with_the_reason(fault, reason):
    with pytest.raises(lm.UserError, match=reason):
        lm.LanguageModel(30, 6, 8, core=Faulty, core_arguments={"fault": fault}).check()


def test_a_cores_own_dropout_follows_the_step_and_leaves_torchs_generator_alone():
    noisy, ids = network(Gated, dropout=0).train(), torch.randint(1, 30, (6, 4))
    before = torch.get_rng_state()
    first, again, other = (noisy(ids, noise=Noise(0, step))[0] for step in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_recurrent_dropout_reaches_torchs_layers_inside_a_core_and_is_refused_without_any():
    ids = torch.randint(1, 30, (6, 4))
    plain, masked = (network(nn.GRU, dropout=0, recurrent_dropout=rate)(ids, noise=Noise(0))[0] for rate in (0, 0.5))
    assert torch.equal(plain[0], masked[0])
    assert not torch.equal(plain[1], masked[1])
    with pytest.raises(lm.UserError, match="no effect"):
        network("transformer", recurrent_dropout=0.5)
