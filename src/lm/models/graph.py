"""An ONNX graph in the making."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor

_IR_VERSION = 8


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.opset = 17

    def constant(self, name: str, value: Tensor | np.ndarray) -> str:
        array = value.detach().float().cpu().numpy() if isinstance(value, Tensor) else value
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def node(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        return self.multiple(kind, inputs, [name or f"{kind.lower()}_{len(self.nodes)}"], **attributes)[0]

    def multiple(self, kind: str, inputs: Sequence[str], outputs: list[str], **attributes: Any) -> list[str]:
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def input(self, name: str, kind: int, *shape: str | int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, kind: int, *shape: str | int) -> str:
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def serialized(self) -> bytes:
        """Uses up the constants, so that each is in memory once."""
        graph = helper.make_graph(self.nodes, "lm", self.inputs, self.outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, producer_name="lm", opset_imports=opsets, ir_version=_IR_VERSION)
        for name in list(self.constants):
            model.graph.initializer.append(self.constants.pop(name))
        content: bytes = model.SerializeToString()
        return content
