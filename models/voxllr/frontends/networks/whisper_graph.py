"""Whisper as an ONNX graph for one clip of any length up to 30 s, built from the makers' weights.

The encoder runs on the clip's own length, with the position table sliced to fit. The decoder takes the one
step that predicts the language. With a single query its self-attention is the value projection, its
cross-attention projects the query instead of every frame, and only the language rows of the output matter.

Quantised weights use 7 bits: without VNNI, x86 adds pairs of 8-bit products in 16 bits, and
2 * 255 * 63 still fits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from voxllr.arrays import Floats

_HEAD = 64  # the width of an attention head, in every Whisper size
_CONTRIB = "com.microsoft"
_BLOCK = 64  # inputs that share a scale, in the decoder's weights


def quantise(weight: Floats) -> tuple[np.ndarray, Floats]:
    """(inputs, outputs) weights as integers within +-63, and each column's scale."""
    scale = np.abs(weight).max(axis=0) / 63 + 1e-12
    return np.rint(weight / scale).astype(np.int8), scale.astype(np.float32)


class WhisperBuilder:
    """`tensor` reads a weight by its name in the checkpoint, less the leading `model.`."""

    def __init__(self, tensor: Callable[[str], Floats], quantised: bool, scale_frames: bool) -> None:
        self._tensor, self._quantised, self._scale_frames = tensor, quantised, scale_frames
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._width = len(tensor("encoder.conv1.bias"))
        self._heads = self._width // _HEAD

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. Inputs that are not names become constants."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.ascontiguousarray(value)
                self._constants.append(numpy_helper.from_array(array, value := f"c{len(self._constants)}"))
            names.append(value)
        self._nodes.append(helper.make_node(kind, names, [output := f"v{len(self._nodes)}"], **attributes))
        return output

    def _dense(self, x: str, weight: Floats, bias: Floats, one_row: bool = False) -> str:
        """x @ weight.T + bias. For `one_row` only the weights are quantised: reading them is all the cost."""
        if not self._quantised:
            return self._op("Add", self._op("MatMul", x, weight.T), bias)
        if not one_row:
            return self._op("DynamicQuantizeMatMul", x, *quantise(weight.T), "", bias, domain=_CONTRIB)
        blocks = weight.reshape(len(weight), -1, _BLOCK)
        scales = np.abs(blocks).max(axis=2, keepdims=True) / 127 + 1e-12
        packed = (np.rint(blocks / scales) + 128).astype(np.uint8)
        sizes = {"K": weight.shape[1], "N": len(weight), "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        return self._op("Add", self._op("MatMulNBits", x, packed, scales.ravel(), domain=_CONTRIB, **sizes), bias)

    def _affine(self, name: str) -> tuple[Floats, Floats]:
        weight = self._tensor(f"{name}.weight")
        return weight, np.zeros(len(weight), np.float32) if name.endswith("k_proj") else self._tensor(f"{name}.bias")

    def _standardise(self, x: str) -> str:
        return self._op("LayerNormalization", x, np.ones(self._width, np.float32), epsilon=1e-5)

    def _norm(self, x: str, name: str) -> str:
        return self._op("LayerNormalization", x, *self._affine(name), epsilon=1e-5)

    def _mlp(self, x: str, layer: str, one_row: bool = False) -> str:
        hidden = self._dense(self._norm(x, f"{layer}.final_layer_norm"), *self._affine(f"{layer}.fc1"), one_row)
        hidden = self._op("Gelu", hidden, domain=_CONTRIB)
        weight, bias = self._affine(f"{layer}.fc2")
        if one_row or not (self._quantised and self._scale_frames):
            return self._op("Add", x, self._dense(hidden, weight, bias, one_row))
        # A few frames have huge activations here. Scaling each frame keeps them from coarsening the rest.
        peaks = self._op("Add", self._op("ReduceMax", hidden, axes=[2]), np.array([0.2], np.float32))
        scaled = self._dense(self._op("Mul", hidden, self._op("Reciprocal", peaks)), weight, 0 * bias)
        return self._op("Add", x, self._op("Add", self._op("Mul", scaled, peaks), bias))

    def first_convolution(self, mel: str) -> str:
        """[1, bands, 2T] log-mel to [1, D, 2T]."""
        return self._op("Gelu", self._op("Conv", mel, *self._affine("encoder.conv1"), pads=[1, 1]), domain=_CONTRIB)

    def every_other(self, x: str) -> str:
        """[1, D, 2T] to [1, T, D]."""
        return self._op("Transpose", self._op("Slice", x, [0], [1 << 30], [2], [2]), perm=[0, 2, 1])

    def stem(self, x: str) -> str:
        """From the first convolution to the first layer's [1, T, D] input."""
        x = self._op("Conv", x, *self._affine("encoder.conv2"), pads=[1, 1], strides=[2])
        x = self._op("Transpose", self._op("Gelu", x, domain=_CONTRIB), perm=[0, 2, 1])
        length = self._op("Shape", x, start=1, end=2)
        return self._op("Add", x, self._op("Slice", self._tensor("encoder.embed_positions.weight"), [0], length))

    def encoder_layer(self, x: str, index: int) -> str:
        layer = f"encoder.layers.{index}"
        normed = self._norm(x, f"{layer}.self_attn_layer_norm")
        parts = [self._dense(normed, *self._affine(f"{layer}.self_attn.{part}_proj")) for part in "qkv"]
        mixed = self._op("MultiHeadAttention", *parts, num_heads=self._heads, domain=_CONTRIB)
        return self._mlp(self._op("Add", x, self._dense(mixed, *self._affine(f"{layer}.self_attn.out_proj"))), layer)

    def mean_frame(self, x: str) -> str:
        return self._op("ReduceMean", self._standardise(x), axes=[1], keepdims=0)

    def memory(self, x: str) -> str:
        """The encoder's [T, D] output."""
        return self._op("Squeeze", self._norm(x, "encoder.layer_norm"), [0])

    def start(self, token: int) -> str:
        return self._op(
            "Add",
            self._tensor("decoder.embed_tokens.weight")[[token]],
            self._tensor("decoder.embed_positions.weight")[:1],
        )

    def decoder_layer(self, x: str, memory: str, index: int) -> tuple[str, str]:
        """The [1, D] state after a layer, and the [1, D] values that its cross-attention gathered."""
        layer, split = f"decoder.layers.{index}", (self._heads, _HEAD, self._width)
        value, value_bias = self._affine(f"{layer}.self_attn.v_proj")
        out, out_bias = self._affine(f"{layer}.self_attn.out_proj")
        normed = self._norm(x, f"{layer}.self_attn_layer_norm")
        x = self._op("Add", x, self._dense(normed, out @ value, out @ value_bias + out_bias, True))

        cross = f"{layer}.encoder_attn"
        query = self._dense(self._norm(x, f"{cross}_layer_norm"), *self._affine(f"{cross}.q_proj"), True)
        keys = self._tensor(f"{cross}.k_proj.weight").reshape(split) / np.float32(np.sqrt(_HEAD))
        query = self._op("Squeeze", self._op("MatMul", self._op("Reshape", query, [-1, 1, _HEAD]), keys), [1])
        attention = self._op("Softmax", self._op("Gemm", query, memory, transB=1))
        heard = self._op("Unsqueeze", self._op("MatMul", attention, memory), [1])
        value, value_bias = self._affine(f"{cross}.v_proj")
        heard = self._op("Reshape", self._op("MatMul", heard, value.reshape(split).transpose(0, 2, 1)), [1, -1])
        heard = self._op("Add", heard, value_bias)
        x = self._op("Add", x, self._dense(heard, *self._affine(f"{cross}.out_proj"), True))
        return self._mlp(x, layer, True), heard

    def logits(self, x: str, tokens: Sequence[int]) -> tuple[str, str]:
        """The final [1, D] state, and the [1, L] logits of `tokens`."""
        state = self._norm(x, "decoder.layer_norm")
        return state, self._op("MatMul", state, self._tensor("decoder.embed_tokens.weight")[list(tokens)].T)

    def stack(self, rows: Sequence[str]) -> str:
        return self._op("Unsqueeze", self._op("Concat", *rows, axis=0), [0])

    def serialise(self, outputs: dict[str, str]) -> bytes:
        """The graph from `mel` to the named outputs, each with a leading axis of 1."""
        nodes = [*self._nodes, *(helper.make_node("Identity", [value], [name]) for name, value in outputs.items())]
        mel, *results = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("mel", *outputs))
        graph = helper.make_graph(nodes, "whisper", [mel], results, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()
