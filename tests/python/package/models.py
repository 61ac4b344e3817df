import onnx.parser
from onnx import helper


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]>'
    return onnx.parser.parse_model(f"{header} test {text}").SerializeToString()


def identity(dtype):
    x, y = (helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "test", [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10).SerializeToString()


NEGATE = parse("(float[n, 3] x) => (float[n, 3] y, int64[2] shape) { y = Neg(x)  shape = Shape(x) }")
ENDLESS = parse(
    """(float[1] x) => (float[1] y) <bool yes = {1}> {
      y = Loop<body = b (int64 i, bool go, float[1] s) => (bool on, float[1] t) {
        on = Identity(go)  t = Neg(s) }>("", yes, x)
    }"""
)
