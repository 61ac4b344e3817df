"""The same mistake gives the same code in both libraries."""

import numpy as np
import pytest

from .abi import FLOAT, MAP, NEGATE, OK, SEQUENCE, STRING, Pointer, parse

BUFFER = np.zeros(64, np.int64)


def run(graph, x):
    return lambda ort: ort.run(ort.session(parse(graph)), {"x": x})


MISTAKES = {
    "a string tensor over a buffer": lambda ort: ort.CreateTensorWithDataAsOrtValue(ort.cpu, BUFFER, 1, [1], 1, STRING),
    "a negative size": lambda ort: ort.CreateTensorAsOrtValue(ort.allocator, [-1], 1, FLOAT),
    "the bytes of strings": lambda ort: ort.GetTensorSizeInBytes(ort.value(["a"])),
    "the address of a string": lambda ort: ort.TensorAt(ort.value(["a"]), [0], 1),
    "too few coordinates": lambda ort: ort.TensorAt(ort.value([[1]]), [0], 1),
    "the text of numbers": lambda ort: ort.GetStringTensorDataLength(ort.value([1])),
    "no room for the text": lambda ort: ort.GetStringTensorContent(ort.value(["abc"]), BUFFER, 2, BUFFER, 1),
    "no room for the offsets": lambda ort: ort.GetStringTensorContent(ort.value(["a", "b"]), BUFFER, 2, BUFFER, 1),
    "a string past the last": lambda ort: ort.GetStringTensorElementLength(ort.value(["a"]), 1),
    "an item of a tensor": lambda ort: ort.GetValue(ort.value([1]), 0, ort.allocator),
    "a map of one value": lambda ort: ort.CreateValue([ort.value(np.array([1]))], 1, MAP),
    "a map with float keys": lambda ort: ort.CreateValue([ort.value([1]), ort.value([1])], 2, MAP),
    "a map with too few values": lambda ort: ort.CreateValue([ort.value(np.array([1, 2])), ort.value([1])], 2, MAP),
    "a tensor from values": lambda ort: ort.CreateValue([ort.value([1])], 1, 1),
    "the shape of a sequence": lambda ort: ort.GetTensorTypeAndShape(
        ort.own("Value", ort.CreateValue([ort.value([1])], 1, SEQUENCE))
    ),
    "the format of a dense tensor": lambda ort: ort.GetSparseTensorFormat(ort.value([1])),
    "the type of an input past the last": lambda ort: ort.SessionGetInputTypeInfo(ort.session(NEGATE), 1),
    "no outputs": lambda ort: ort.run_values(ort.session(NEGATE), {"x": [1]}, []),
    "a missing input": lambda ort: ort.run(ort.session(NEGATE), {}),
    "an output of another type": lambda ort: ort.Run(
        ort.session(NEGATE), None, ["x"], [ort.value([1])], 1, ["y"], 1, (Pointer * 1)(ort.value(np.ones(1)))
    ),
    "an empty model": lambda ort: ort.session(b""),
    "a missing adapter": lambda ort: ort.CreateLoraAdapter("/absent.onnx_adapter", None),
    "a graph as an attribute": lambda ort: ort.CreateOpAttr("g", BUFFER, 1, 7),
    "an index out of range": run("(int64[1] x) => (float[1] y) <float[1] w = {1}> { y = Gather(w, x) }", np.array([5])),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_has_the_peers_code(ours, theirs, mistake):
    assert ours.code(MISTAKES[mistake], ours) == theirs.code(MISTAKES[mistake], theirs) != OK
