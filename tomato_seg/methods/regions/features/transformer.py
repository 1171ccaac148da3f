"""DINOv2's vision transformer as a graph for onnxruntime, built from the weights that `transformers` reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tomato_seg.runtime.extras import needs_extra

with needs_extra("deep"):
    from onnx import TensorProto, helper, numpy_helper

RUNTIME = "com.microsoft"  # The domain of onnxruntime's own operators.
LARGEST_WEIGHT = 63  # With all 8 bits, sums of two products overflow on processors without VNNI.


class _Graph:
    """A list of nodes that grows. A value is known by its name."""

    def __init__(self, weights: Mapping[str, np.ndarray], config: Mapping[str, Any], is_rounded: bool) -> None:
        self.weights, self.config, self.is_rounded = weights, config, is_rounded
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def norm(self, tokens: str, name: str) -> str:
        return self.node("LayerNormalization", tokens, *self.pair(name), epsilon=self.config["layer_norm_eps"])

    def linear(self, tokens: str, name: str, gain: np.ndarray | float = 1) -> str:
        weight, bias = self.pair(name)
        weight, bias = weight.T * gain, bias * gain
        if not self.is_rounded:
            return self.node("Add", self.node("MatMul", tokens, weight), bias)
        steps = np.abs(weight).max(axis=0).clip(1e-20) / LARGEST_WEIGHT
        whole = np.rint(weight / steps).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", tokens, whole, steps, "", bias, domain=RUNTIME)

    def layer(self, tokens: str, name: str) -> str:
        seen = self.norm(tokens, f"{name}.norm1")
        parts = [self.linear(seen, f"{name}.attention.attention.{part}") for part in ("query", "key", "value")]
        mixed = self.node("MultiHeadAttention", *parts, num_heads=self.config["num_attention_heads"], domain=RUNTIME)
        change = self.linear(mixed, f"{name}.attention.output.dense", self.weights[f"{name}.layer_scale1.lambda1"])
        tokens = self.node("Add", tokens, change)
        hidden = self.node("Gelu", self.linear(self.norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"), domain=RUNTIME)
        change = self.linear(hidden, f"{name}.mlp.fc2", self.weights[f"{name}.layer_scale2.lambda1"])
        return self.node("Add", tokens, change)


def build_graph(
    weights: Mapping[str, np.ndarray], config: Mapping[str, Any], depths: Sequence[int], is_rounded: bool
) -> bytes:
    """Return a model that gives the tokens after each of `depths` layers, under the final normalisation.

    It takes `patches` as rows of pixels, and the `offsets` to add to their embeddings. If `is_rounded`, the layers
    multiply 8-bit integers, which is faster on a processor.
    """
    graph = _Graph(weights, config, is_rounded)
    kernel = weights["embeddings.patch_embeddings.projection.weight"]
    states = [graph.node("Add", graph.node("MatMul", "patches", kernel.reshape(len(kernel), -1).T), "offsets")]
    for layer in range(max(depths)):
        states.append(graph.layer(states[-1], f"encoder.layer.{layer}"))
    result = graph.node("Concat", *(graph.norm(states[depth], "layernorm") for depth in depths), axis=2)
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "tokens", None])
        for name in ("patches", "offsets", result)
    )
    whole = helper.make_graph(graph.nodes, "dinov2", inputs, [output], graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8).SerializeToString()
