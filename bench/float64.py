"""Evaluates a float32 model in float64, with NumPy. What the model quantizes stays quantized."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from ort_client import Array, Feed


def widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def along(axis: int, parameter: Array, like: Array) -> Array:
    """One number, or one for each place along the axis."""
    shape = [-1, *[1] * (like.ndim - 1 - axis % like.ndim)] if parameter.size > 1 else []
    return parameter.astype(np.float64).reshape(shape)


def saturated(steps: Array, dtype: Any) -> Array:
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


# ONNX's own versions of these go through float32, or cannot cope with the sizes of a real network.
class QuantizeLinear(OpRun):  # type: ignore[misc]
    def _run(self, x: Array, scale: Array, zero: Array, axis: int, **_: Any) -> Any:
        return (saturated(np.rint(x / along(axis, scale, x)) + along(axis, zero, x), zero.dtype),)


class DequantizeLinear(OpRun):  # type: ignore[misc]
    def _run(self, x: Array, scale: Array, zero: Array | None = None, axis: int = 1, **_: Any) -> Any:
        return ((x - (0.0 if zero is None else along(axis, zero, x))) * along(axis, scale, x),)


class DynamicQuantizeLinear(OpRun):  # type: ignore[misc]
    def _run(self, x: Array) -> Any:
        scale = np.ptp([x.min(), x.max(), 0]) / 255 or 1.0
        zero = np.rint(-x.min(initial=0) / scale)
        return saturated(np.rint(x / scale) + zero, np.uint8), np.asarray(scale), saturated(zero, np.uint8)


class ConvInteger(OpRun):  # type: ignore[misc]
    def _run(self, x: Array, w: Array, x_zero: Array, w_zero: Array, **_: Any) -> Any:
        conv = onnx.NodeProto(op_type="Conv", input=["x", "w"], output=["y"], attribute=self.onnx_node.attribute)
        sums = ReferenceEvaluator(conv).run(None, {"x": x - along(0, x_zero, x), "w": w - along(0, w_zero, w)})[0]
        return (sums.astype(np.int32),)


class GatherElements(OpRun):  # type: ignore[misc]
    def _run(self, data: Array, indices: Array, axis: int) -> Any:
        places: list[Any] = list(np.indices(indices.shape, sparse=True))
        places[axis] = indices
        return (data[tuple(places)],)


class MatMulNBits(OpRun):  # type: ignore[misc]
    """The activations stay exact at any accuracy level."""

    op_domain = "com.microsoft"

    def _run(self, x: Array, codes: Array, scales: Array, zeros: Array | None = None, **form: Any) -> Any:
        bits, columns = form["bits"], form["N"]
        scales = scales.reshape(columns, -1, 1)

        def unpacked(packed: Array) -> Array:
            fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
            return np.asarray(fields.reshape(columns, -1), np.float64)

        middle = 1 << bits - 1 if zeros is None else unpacked(zeros)[:, : scales.shape[1], None]
        weights = (unpacked(codes).reshape(columns, -1, form["block_size"]) - middle) * scales
        return (x @ weights.reshape(columns, -1)[:, : form["K"]].T,)


def reference(model: onnx.ModelProto, feed: Feed) -> list[Array]:
    wide = onnx.ModelProto.FromString(model.SerializeToString())
    attributes = [(node.op_type, attribute) for node in wide.graph.node for attribute in node.attribute]
    for tensor in [*wide.graph.initializer, *(attribute.t for _, attribute in attributes)]:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name))
    for op_type, attribute in attributes:
        if (op_type, attribute.name, attribute.i) == ("Cast", "to", onnx.TensorProto.FLOAT):
            attribute.i = onnx.TensorProto.DOUBLE
    operators = [QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, ConvInteger, GatherElements, MatMulNBits]
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(wide, new_ops=operators).run(None, {k: widened(v) for k, v in feed.items()})
    return [np.asarray(x) for x in results]
