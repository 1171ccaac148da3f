"""DINOv2's vision transformer as graphs for onnxruntime, built from the weights that `transformers` reads.

It is cut into stages at each attention, the only step that mixes tokens. Threads can then share the tokens of a stage.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tomato_seg.runtime.extras import needs_extra

with needs_extra("deep"):
    from onnx import TensorProto, helper, numpy_helper

RUNTIME = "com.microsoft"  # The domain of onnxruntime's own operators.
FIRST_INPUTS = "patches", "offsets"  # Rows of pixels, and what to add to their embeddings.
LAYER_INPUTS = "tokens", "queries", "keys", "values"  # The last two are those of all tokens.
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

    def attention_inputs(self, tokens: str, name: str) -> list[str]:
        """Return a layer's queries, and its keys and values with an axis for the heads before that of the tokens."""
        seen, heads = self.norm(tokens, f"{name}.norm1"), np.array([0, 0, self.config["num_attention_heads"], -1])
        query, *others = (self.linear(seen, f"{name}.attention.attention.{part}") for part in ("query", "key", "value"))
        return [query, *(self.node("Transpose", self.node("Reshape", own, heads), perm=[0, 2, 1, 3]) for own in others)]

    def rest_of_layer(self, name: str) -> str:
        heads = self.config["num_attention_heads"]
        mixed = self.node("MultiHeadAttention", *LAYER_INPUTS[1:], num_heads=heads, domain=RUNTIME)
        change = self.linear(mixed, f"{name}.attention.output.dense", self.weights[f"{name}.layer_scale1.lambda1"])
        tokens = self.node("Add", LAYER_INPUTS[0], change)
        hidden = self.node("Gelu", self.linear(self.norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1"), domain=RUNTIME)
        change = self.linear(hidden, f"{name}.mlp.fc2", self.weights[f"{name}.layer_scale2.lambda1"])
        return self.node("Add", tokens, change)

    def embedding(self) -> str:
        kernel = self.weights["embeddings.patch_embeddings.projection.weight"]
        return self.node(
            "Add", self.node("MatMul", FIRST_INPUTS[0], kernel.reshape(len(kernel), -1).T), FIRST_INPUTS[1]
        )

    def model(self, *ends: Sequence[str]) -> bytes:
        """Return the graph with these inputs and outputs."""
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in own] for own in ends
        )
        whole = helper.make_graph(self.nodes, "dinov2", inputs, outputs, self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(whole, opset_imports=versions, ir_version=8).SerializeToString()


def build_stages(weights: Mapping[str, np.ndarray], config: Mapping[str, Any], is_rounded: bool) -> Iterator[bytes]:
    """Yield a model for the embedding, and one for each layer.

    Each gives its tokens under the final normalisation, and then the `LAYER_INPUTS` of the next one, if there is one.
    If `is_rounded`, the layers multiply 8-bit integers, which is faster on a processor.
    """
    layers = config["num_hidden_layers"]
    for done in range(layers + 1):
        graph = _Graph(weights, config, is_rounded)
        tokens = graph.rest_of_layer(f"encoder.layer.{done - 1}") if done else graph.embedding()
        onward = [tokens, *graph.attention_inputs(tokens, f"encoder.layer.{done}")] if done < layers else []
        yield graph.model(LAYER_INPUTS if done else FIRST_INPUTS, [graph.norm(tokens, "layernorm"), *onward])
