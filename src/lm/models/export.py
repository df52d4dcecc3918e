"""A network as an ONNX graph that is known to predict as it does; docs/formats.md describes the ports.

All but the cores is laid out node by node, and so are torch's own recurrent layers. torch's exporter takes seconds,
and would store a tied matrix twice.
"""

import contextlib
import copy
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from onnx import TensorProto

from lm.errors import UserError, refusing
from lm.inference.engine import Engine
from lm.models.gating import Gated
from lm.models.graph import Graph
from lm.models.network import Network
from lm.models.recurrent import GRU, LSTM, RNN, Fused
from lm.text.vocabulary import packed
from lm.text.words import FORMS

_TRIALS = [(1, 1), (7, 2), (1, 2), (70, 1)]  # (time, batch); the state goes on where the batch stays the same
_TOLERANCE = 0.01  # nats, in the mean; rounding gives a thousandth of that


def to_onnx(network: Network) -> bytes:
    with torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
        tables = {id(table): table for table in network.parameter_groups().tables if table.is_cpu}  # only read
        network = copy.deepcopy(network, tables).cpu().eval()
        network.autocast_cores = True  # which adds nothing to a trace
        names = ", ".join({type(core).__name__: None for core in network.cores})
        with contextlib.suppress(Exception):
            return _verified(_graph(network, stepwise=False), network)
        with refusing(f"The network, with its {names}, cannot be exported to ONNX"):
            return _verified(_graph(network, stepwise=True), network)


def is_native(network: Network) -> bool:
    return {type(core) for core in network.cores} in ({LSTM}, {GRU}, {RNN})


@torch.no_grad()
def _graph(network: Network, stepwise: bool) -> bytes:
    graph, size = Graph(), network.settings.hidden_size
    graph.output("log_probabilities", TensorProto.FLOAT, "count", len(network.output_bias))
    graph.output("features", TensorProto.FLOAT, "steps", size)
    table = graph.constant("embedding", network.embeddings())
    words = ids = graph.input("ids", TensorProto.INT64, "time", "batch")
    if network.forms:
        words = graph.node("Mod", ids, graph.constant("form_step", np.array(packed(0, 1))))
    x = graph.node("Gather", table, words)
    x = graph.node("Mul", x, graph.constant("input_scale", np.array(network.input_scale, np.float32)))
    if network.forms:
        forms = graph.constant("forms.embedding", network.forms.embedding)
        x = graph.node("Add", x, graph.node("Gather", forms, graph.node("Div", ids, "form_step")))
    if is_native(network):
        x = _add_recurrent(graph, cast(Sequence[Fused], network.cores), x)
    else:
        from lm.models.tracing import add_core

        for layer, (core, input_size) in enumerate(zip(network.cores, network.input_sizes, strict=True)):
            output = add_core(graph, core, f"layer_{layer}", x, input_size, stepwise)
            x = graph.node("Add", x, output) if layer else output

    x = graph.node("Flatten", x, name="features", axis=2)
    x = graph.node("Gather", x, graph.input("positions", TensorProto.INT64, "count"))
    if network.forms:
        weights = [graph.constant(f"forms.{name}", getattr(network.forms, name)) for name in ("weight", "bias")]
        graph.node("Gemm", x, *weights, name=graph.output("form_logits", TensorProto.FLOAT, "count", 4), transB=1)
    if network.projection is None:
        table = graph.constant("head", network.output_weights())
    else:
        weights = [graph.constant(f"projection.{name}", value) for name, value in network.projection.named_parameters()]
        projected = graph.node("Gemm", x, *weights, transB=1)
        x = _add_gated(graph, network.gated, x, projected) if network.gated else projected
    logits = graph.node("Gemm", x, table, graph.constant("output_bias", network.output_bias), transB=1)
    graph.node("LogSoftmax", logits, name="log_probabilities", axis=1)
    return graph.serialized()


def _add_gated(graph: Graph, layer: Gated, x: str, projected: str) -> str:
    first, second = (graph.constant(f"gated.{name}", value) for name, value in layer.named_parameters())
    gate, value = halves = ["gated.gate", "gated.value"]
    sizes = graph.constant("gated.halves", np.full(2, layer.exit.in_features))
    graph.multiple("Split", [graph.node("Gemm", x, first, transB=1), sizes], halves, axis=1)
    inner = graph.node("Mul", graph.node("Mul", gate, graph.node("Sigmoid", gate)), value)
    return graph.node("Gemm", inner, second, projected, transB=1)


def _add_recurrent(graph: Graph, layers: Sequence[Fused], x: str) -> str:
    """ONNX's operator of the same name for each layer, with the layers' states stacked."""
    kind, size, names = type(layers[0]).__name__, layers[0].hidden_size, layers[0].state_names
    for index, layer in enumerate(layers):
        prefix = f"{kind.lower()}_{index}"
        w, r, *biases = (p.unflatten(0, (-1, size))[layer.onnx_gates].flatten(0, 1)[None] for p in layer.parameters())
        values = {"W": w, "R": r, "B": torch.cat(biases, dim=1)}
        weights = [graph.constant(f"{prefix}.{name}", value) for name, value in values.items()]
        start = [graph.node("Gather", name, graph.constant(f"layer_{index}", np.array([index]))) for name in names]
        outputs = [f"{prefix}.{name}" for name in ("output", *names)]
        graph.multiple(kind, [x, *weights, "", *start], outputs, hidden_size=size, **layer.onnx_attributes)
        output = graph.node("Squeeze", outputs[0], graph.constant("direction_axis", np.array([1])))
        x = graph.node("Add", x, output) if index else output
    for name in names:
        graph.input(name, TensorProto.FLOAT, len(layers), "batch", size)
        graph.output(f"next_{name}", TensorProto.FLOAT, len(layers), "batch", size)
        graph.node("Concat", *(f"{kind.lower()}_{i}.{name}" for i in range(len(layers))), name=f"next_{name}", axis=0)
    return x


@torch.no_grad()
def _verified(content: bytes, network: Network) -> bytes:
    engine, generator = Engine(content, threads=1), torch.Generator().manual_seed(0)
    state, own_state, rows = None, engine.fresh_state(), 0
    for time, batch in _TRIALS:
        if batch != rows:
            state, own_state, rows = None, engine.fresh_state(batch), batch
        ids = torch.randint(1, len(network.output_bias), (time, batch), generator=generator)
        ids = packed(ids, ids % FORMS) if network.forms else ids
        features, state = network(ids, state)
        scores, _, own_state, _ = engine.run(ids.numpy(), own_state, np.arange((time - 1) * batch, time * batch))
        expected = network.log_probabilities(features[-1]).numpy()
        if not (gap := float(np.abs(scores - expected)[:, 1:].mean())) <= _TOLERANCE * (1 + expected[:, 1:].std()):
            raise UserError(
                f"A model file would not predict as this network does (by {gap:.2g} nats), so none is written. "
                "Keep your own computation inside a core, free of branches on a tensor's values."
            )
    return content
