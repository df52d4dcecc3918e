"""A trained network as an ONNX graph; docs/formats.md describes its inputs and outputs.

The graph is laid out node by node. torch's exporters take seconds, store a tied matrix twice, and either
are deprecated or fix the length of the text.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from lm import files
from lm.errors import UserError
from lm.inference import model_file
from lm.training.data import TextDataModule
from lm.training.module import LanguageModel
from lm.training.network import Network

_OPSET, _IR_VERSION = 17, 8
_GATE_ORDER = [0, 3, 1, 2]  # torch has input, forget, candidate, output; ONNX has input, output, forget, candidate


def export_model(module: LanguageModel, data: TextDataModule, path: str | Path) -> None:
    """Write a model file for a module that was trained in your own Trainer."""
    module.require_vocabulary(data.vocabulary)
    if Path(path).exists() and Path(path).suffix != ".onnx":
        raise UserError(f"{path} exists already, and only an .onnx file is replaced. Give another name.")
    files.write(Path(path), model_file.serialize(to_onnx(module.network), model_info(data)))


def model_info(data: TextDataModule) -> model_file.ModelInfo:
    return model_file.ModelInfo(data.corpus.codec, carries_state=data.layout == "stream")


def to_onnx(network: Network) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    constants: dict[str, onnx.TensorProto] = {}

    def constant(name: str, value: Tensor | np.ndarray) -> str:
        array = value.detach().float().cpu().numpy() if isinstance(value, Tensor) else value
        constants[name] = numpy_helper.from_array(array, name)
        return name

    def node(kind: str, *inputs: str, name: str = "", **attributes: int) -> str:
        name = name or f"{kind.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], None, None, None, None, **attributes))
        return name

    size, layers = network.hidden_size, range(len(network.lstms))
    table = constant("embedding", network.embedding.weight)
    x = node("Mul", node("Gather", table, "ids"), constant("input_scale", np.array(network.input_scale, np.float32)))
    for layer, lstm in enumerate(network.lstms):
        w, r, *biases = (p.unflatten(0, (4, size))[_GATE_ORDER].flatten(0, 1)[None] for p in lstm.parameters())
        bias = np.concatenate([part.detach().float().cpu().numpy() for part in biases], axis=1)
        weights = [constant(f"lstm_{layer}.{name}", value) for name, value in (("W", w), ("R", r), ("B", bias))]
        start = [node("Gather", part, constant(f"layer_{layer}", np.array([layer]))) for part in ("hidden", "cell")]
        outputs = [f"lstm_{layer}.{name}" for name in ("output", "hidden", "cell")]
        nodes.append(helper.make_node("LSTM", [x, *weights, "", *start], outputs, hidden_size=size))
        output = node("Squeeze", outputs[0], constant("direction_axis", np.array([1])))
        x = node("Add", x, output) if layer else output
    for part in ("hidden", "cell"):
        node("Concat", *(f"lstm_{layer}.{part}" for layer in layers), name=f"next_{part}", axis=0)

    x = node("Gather", node("Flatten", x, name="features", axis=2), "positions")
    if network.projection is None:
        table = constant("head", network.output_weight)
    else:
        projection = [constant(f"projection.{name}", value) for name, value in network.projection.named_parameters()]
        x = node("Gemm", x, *projection, transB=1)
    logits = node("Gemm", x, table, constant("output_bias", network.output_bias), transB=1)
    node("LogSoftmax", logits, name="log_probabilities", axis=1)

    def port(name: str, kind: int, *shape: str | int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, shape)

    state: tuple[str | int, ...] = (len(layers), "batch", size)
    graph = helper.make_graph(
        nodes,
        "lm",
        [
            port("ids", TensorProto.INT64, "time", "batch"),
            port("hidden", TensorProto.FLOAT, *state),
            port("cell", TensorProto.FLOAT, *state),
            port("positions", TensorProto.INT64, "count"),
        ],
        [
            port("log_probabilities", TensorProto.FLOAT, "count", len(network.output_bias)),
            port("features", TensorProto.FLOAT, "steps", size),
            port("next_hidden", TensorProto.FLOAT, *state),
            port("next_cell", TensorProto.FLOAT, *state),
        ],
        list(constants.values()),
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, producer_name="lm", opset_imports=opsets, ir_version=_IR_VERSION)
