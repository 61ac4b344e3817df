"""Turns a recipe into a one-node model for any version of its operator, and any choice of types."""

import re

import numpy as np
from onnx import AttributeProto, TensorProto, ValueInfoProto, defs, helper, numpy_helper

from operator_cases import RECIPES, Data

DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview")
SCHEMAS = [schema for schema in defs.get_all_schemas_with_history() if schema.domain in DOMAINS]
TYPE_ATTRIBUTES = ("to", "dtype", "output_datatype", "output_dtype", "output_type")
# Lists whose attribute is named after their type, and whether that is the type of the input or of the output.
TYPED_LISTS = {"pool": 0, "imputed": 0, "cats": 0, "keys": 0, "vocabulary": 0, "values": 1, "classlabels": 1}


def element_of(type_name):
    return getattr(TensorProto, re.findall(r"\w+", type_name)[-1].upper())


def key_of(type_name):
    """The type that indexes a value: a map's keys, or else the elements."""
    return element_of(re.sub(r".*map\((\w+),.*", r"\1", type_name))


def type_proto(type_name, shape=None):
    kind, _, inner = type_name.removesuffix(")").partition("(")
    if kind == "map":
        return helper.make_map_type_proto(key_of(type_name), helper.make_tensor_type_proto(element_of(inner), []))
    if kind == "tensor":
        return helper.make_tensor_type_proto(element_of(inner), shape)
    return {"seq": helper.make_sequence_type_proto, "optional": helper.make_optional_type_proto}[kind](
        type_proto(inner)
    )


def converted(array, element):
    if element == TensorProto.STRING:
        return array if array.dtype == object else array.astype(int).astype(str).astype(object)
    return array.astype(helper.tensor_dtype_to_np_dtype(element))


def realized(value, type_name, random):
    element = element_of(type_name)
    if "seq(" in type_name:
        return [realized(value, f"tensor({TensorProto.DataType.Name(element)})", random) for _ in range(2)]
    if not isinstance(value, Data):
        return converted(np.asarray(value), element)
    name = TensorProto.DataType.Name(element)
    low, high = value.low, value.high
    if "FLOAT" in name or name in ("DOUBLE", "COMPLEX64", "COMPLEX128"):
        array = random.uniform(
            max(low, 0.5) if name == "FLOAT8E8M0" else low, max(high, 0.5 * (name == "FLOAT8E8M0")), value.shape
        )
        array = array * (1 + 2j) if "COMPLEX" in name else array
    else:
        bits = int(re.sub(r"\D", "", name) or (1 if name == "BOOL" else 8))
        least, most = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if name.startswith("INT") else (0, 2**bits - 1)
        array = random.integers(min(max(np.ceil(low), least), most), min(int(high), most) + 1, value.shape)
    array = converted(np.asarray(array), element)
    if type_name.startswith("map"):
        return dict(zip(converted(np.arange(array.size), key_of(type_name)), array, strict=True))
    return array


def typed_list(schema, stem, values, element):
    word = {TensorProto.STRING: "string", TensorProto.FLOAT: "float", TensorProto.DOUBLE: "float"}.get(element, "int")
    names = [name for name in schema.attributes if stem in name]
    array = converted(np.array(values), element)
    if f"{stem}_tensor" in names:
        return {f"{stem}_tensor": numpy_helper.from_array(array)}
    if not any(word in name for name in names):
        word, array = "int", np.array(values)
    return {name: array.tolist() for name in names if word in name}


def choices_of_types(schema):
    """Each type that each constraint allows, with the usual type for the others."""
    allowed = {constraint.type_param_str: list(constraint.allowed_type_strs) for constraint in schema.type_constraints}
    usual = {
        name: min(types, key=lambda t: ("(float)" not in t, "(int64)" not in t, "(uint8)" not in t, len(t)))
        for name, types in allowed.items()
    }
    changes = [(name, t) for name, types in allowed.items() for t in types if t != usual[name]]
    return [usual] + [consistent(schema.name, usual | {name: t}, name, allowed) for name, t in changes]


def consistent(op_type, types, changed, allowed):
    """Some constraints that a schema keeps apart must agree in a valid model."""
    element = element_of(types[changed])

    def matching(name, wanted):
        return min((t for t in allowed[name] if wanted(t)), key=len, default=types[name])

    others = [name for name in types if name != changed]
    if op_type.startswith(("Sequence", "Optional")):
        return types | {
            name: matching(name, lambda t: element_of(t) == element) for name in others if "I" not in (name, changed)
        }
    if op_type == "BitCast":

        def bits(t):
            name = re.findall(r"\w+", t)[-1]
            return {"float": "32", "double": "64", "bool": "8"}.get(name) or re.search(r"\d+", name)[0]

        return types | {name: matching(name, lambda t: bits(t) == bits(types[changed])) for name in others}
    if op_type == "DequantizeLinear" and changed == "T2" and "T3" in types:
        return types | {"T3": matching("T3", lambda t: t == types["T2"])}
    return types


def make_case(schema, types, dice, declare="fixed"):
    """Gives the model and its feed. Shapes are declared as `fixed`, as `open` dimensions, or not at all."""
    inputs, attributes = RECIPES[schema.name](dice)
    newest = defs.get_schema(schema.name, domain=schema.domain)
    is_variadic = schema.inputs and schema.inputs[-1].option.name == "Variadic"
    names, feed, infos = [], {}, []

    def add_input(name, value, type_name):
        x = feed[name] = realized(value, type_name, dice.random)
        shape = None if isinstance(x, list | dict) else {"fixed": x.shape, "open": [None] * x.ndim}.get(declare)
        infos.append(helper.make_value_info(name, type_proto(type_name, shape)))

    for index, value in enumerate(inputs):
        if index < len(schema.inputs) or is_variadic:
            formal = schema.inputs[min(index, len(schema.inputs) - 1)]
            names.append("" if value is None else f"x{index}")
            if value is not None:
                add_input(names[-1], value, types.get(formal.type_str, formal.type_str))
        elif index < len(newest.inputs) and isinstance(value, np.ndarray):
            name = newest.inputs[index].name.lower()
            is_list = name in schema.attributes and schema.attributes[name].type in (
                AttributeProto.INTS,
                AttributeProto.FLOATS,
            )
            attributes[name] = value.tolist() if is_list else value.item() if value.size == 1 else None
    if "captured" in attributes:
        add_input("captured", attributes["captured"], types["V"])

    first_output = types.get(schema.outputs[0].type_str, schema.outputs[0].type_str)
    first_input = types.get(schema.inputs[0].type_str) if schema.inputs else None
    element = element_of(first_output)
    attributes |= dict.fromkeys(TYPE_ATTRIBUTES, element)
    if (schema.name, schema.since_version) == ("Cast", 1):
        attributes["to"] = TensorProto.DataType.Name(element)
    if schema.name in ("Constant", "ConstantOfShape"):
        attributes["value"] = Data((1,))
    attributes["cast_to"] = f"TO_{TensorProto.DataType.Name(element)}"
    for stem in TYPED_LISTS.keys() & attributes.keys():
        attributes |= typed_list(
            schema, stem, attributes[stem], key_of(first_output if TYPED_LISTS[stem] else first_input)
        )
    outputs = attributes.get("outputs", len(schema.outputs))
    outputs = outputs if schema.outputs[-1].option.name == "Variadic" else min(outputs, len(schema.outputs))
    attributes = {
        name: numpy_helper.from_array(realized(value, first_output, dice.random)) if isinstance(value, Data) else value
        for name, value in attributes.items()
        if name in schema.attributes and value is not None
    }
    while names and not names[-1]:
        names.pop()
    node = helper.make_node(schema.name, names, [f"y{i}" for i in range(outputs)], domain=schema.domain, **attributes)
    graph = helper.make_graph([node], "case", infos, [ValueInfoProto(name=name) for name in node.output])
    opsets = [helper.make_opsetid(*opset) for opset in ({"": 21} | {schema.domain: schema.since_version}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed
