"""Every standard operator, as its schemas describe it, against onnx.reference.

The reference has gaps and slips of its own. Where it fails or differs, ONNX Runtime gets a vote.
"""

import contextlib
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from operator_cases import Dice
from ort_client import OrtError
from schema_models import SCHEMAS, choices_of_types, make_case
from support import assert_same

DRAWS = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "Multinomial")
OPERATORS = sorted({schema.name for schema in SCHEMAS})
# Here only the run and its types are checked, because no reference gives the right values.
WITHOUT_REFERENCE = (
    r"^CastMap.*TO_STRING"  # the specification names no format
    r"|^CenterCropPad.*string"  # it pads with the number 0
    r"|^QLinearMatMul.*float8"  # it truncates its operands
    r"|^(Resize|Upsample).*complex"  # it drops the imaginary part
)
HALVES = {onnx.TensorProto.FLOAT16: "float16", onnx.TensorProto.BFLOAT16: "bfloat16"}


def by_reference(model, feed):
    results = ReferenceEvaluator(model).run(None, feed)
    return results[0] if model.graph.node[0].op_type == "Optional" else results  # which it wraps in a list


def restatements(model, feed):
    """The model, and forms of it with the same meaning that the references know better."""
    yield model, feed
    node = model.graph.node[0]
    awkward = [*HALVES, onnx.TensorProto.DOUBLE, *[onnx.TensorProto.INT32, onnx.TensorProto.INT64] * bool(node.domain)]
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info in model.graph.input:
        if info.type.tensor_type.elem_type in awkward:
            info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
            feed = feed | {info.name: feed[info.name].astype(np.float32)}
    opset = next(opset for opset in model.opset_import if opset.domain == node.domain)
    for version in sorted({s.since_version for s in SCHEMAS if s.name == node.op_type}, reverse=True):
        opset.version = version
        yield model, feed


def in_type_of(got, wanted):
    """The references are careless with the types of results, which `assert_types` checks instead."""
    if isinstance(wanted, list | tuple) and isinstance(got, list):
        return [in_type_of(*pair) for pair in zip(got, wanted, strict=True)]
    return np.asarray(wanted).astype(got.dtype) if isinstance(got, np.ndarray) and got.dtype != object else wanted


def assert_types(model, results):
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for info, result in zip(inferred, results, strict=True):
        if element := info.type.tensor_type.elem_type:
            assert numpy_helper.from_array(result).data_type == element


def verdict(peer, model, feed, results):
    """True if a reference agrees, and False if none can run the model. Fails if they all differ."""
    is_half = any(getattr(x, "dtype", None) in HALVES.values() for x in [*feed.values(), *results])
    is_double = all(getattr(x, "dtype", None) not in (np.float32, np.complex64) for x in [*feed.values(), *results])
    tolerance = 3e-2 if is_half else 1e-6 if is_double else 1e-4
    difference = None
    for restated in restatements(model, feed):
        for run in (by_reference, lambda m, f: peer.load(m, optimize=False).run(f)):
            wanted = None
            with contextlib.suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                wanted = in_type_of(results, list(run(*restated))[: len(results)])
            try:
                if wanted is not None:
                    assert_same(results, wanted, tolerance, tolerance)
                    return True
            except AssertionError as error:
                difference = difference or error
    if difference:
        raise difference
    return False


def check(engine, peer, model, feed, constants=()):
    """Returns whether the values could be checked too."""
    try:
        results = engine.load(model).run(feed)
        assert_types(model, results)
        if model.graph.node[0].op_type in DRAWS:
            return True
        folded = onnx.ModelProto.FromString(model.SerializeToString())
        for info in model.graph.input:
            if info.name in constants and info.type.HasField("tensor_type"):
                folded.graph.input.remove(info)
                folded.graph.initializer.append(numpy_helper.from_array(feed[info.name], info.name))
        session = engine.load(folded, optimize=bool(constants))
        assert_same(session.run({name: feed[name] for name in session.inputs}), results, 1e-4, 1e-4)
        if re.search(
            WITHOUT_REFERENCE, f"{model.graph.node[0].op_type} {' '.join(onnx.printer.to_text(model).split())}"
        ):
            return False
        return verdict(peer, model, feed, results)
    except (OrtError, AssertionError) as error:
        pytest.fail(f"{' '.join(str(error).split())[:300]}\n{onnx.printer.to_text(model)}", pytrace=False)


@pytest.mark.parametrize("op_type", OPERATORS)
def test_every_version_with_every_type(engine, peer, random, op_type):
    checked = 0
    for schema in (schema for schema in SCHEMAS if schema.name == op_type):
        for types in choices_of_types(schema):
            if op_type == "Col2Im" and "tensor(string)" in types.values():
                continue  # its schema allows strings, but overlapping strings have no sum
            checked += check(engine, peer, *make_case(schema, types, Dice(random, schema.since_version, False)))
    assert checked > 0


@pytest.mark.parametrize("op_type", OPERATORS)
def test_random_attributes_and_shapes(engine, peer, random, op_type):
    """With empty tensors and scalars, with shapes and ranks that are unknown at load, and with constant inputs."""
    schema = max((s for s in SCHEMAS if s.name == op_type), key=lambda s: (not s.deprecated, s.since_version))
    checked = 0
    for turn in range(18):
        dice = Dice(random, schema.since_version, True)
        model, feed = make_case(schema, choices_of_types(schema)[0], dice, ("fixed", "open", None)[turn % 3])
        checked += check(engine, peer, model, feed, [name for name in feed if random.random() < 0.6])
    assert checked >= 9
