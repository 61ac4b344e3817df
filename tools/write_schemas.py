"""Writes src/plugins/schemas.inc: the names, versions, type constraints and defaults of operators, for plugins.

Run it in the tests' Python environment.
"""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = Path(__file__).parents[1] / "src/plugins/schemas.inc"


def default_of(attribute: Any) -> str:
    proto = getattr(attribute, "default_value", None) or onnx.AttributeProto.FromString(attribute._default_value)
    letter = {proto.INT: "i", proto.FLOAT: "f", proto.STRING: "s", proto.INTS: "I", proto.STRINGS: "S"}.get(proto.type)
    if letter is None:
        return ""
    items = onnx.helper.get_attribute_value(proto)
    texts = [x.decode() if letter in "sS" else f"{x:.9g}" for x in (items if letter.isupper() else [items])]
    return f"{attribute.name}={letter}{','.join(texts)}"


def schema_table() -> str:
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if "training" not in s.domain]
    standard = {(s.domain, s.name) for s in schemas}
    schemas += [
        s for s in get_all_operator_schema() if s.domain in ("", "com.microsoft") and (s.domain, s.name) not in standard
    ]
    type_sets: dict[str, int] = {}
    rows = []
    for s in sorted(schemas, key=lambda s: (s.domain, s.name, s.since_version)):
        inputs, outputs = (
            " ".join(
                f"{p.name.replace(' ', '_')}:{getattr(p, 'type_str', None) or p.typeStr}".replace(", ", ",")
                for p in side
            )
            for side in (s.inputs, s.outputs)
        )
        allowed = {
            c.type_param_str: " ".join(sorted(t.replace(" ", "") for t in c.allowed_type_strs))
            for c in s.type_constraints
        }
        constraints = " ".join(
            f"{name}:{type_sets.setdefault(types, len(type_sets))}" for name, types in allowed.items()
        )
        defaults = " ".join(filter(None, (default_of(a) for _, a in sorted(s.attributes.items()))))
        rows.append(f'"{s.domain}|{s.name}|{s.since_version}|{inputs}|{outputs}|{constraints}|{defaults}\\n"')
    sets = [f'"{types}\\n"' for types in type_sets]
    head = "// Written by tools/write_schemas.py.\nconstexpr char kTypeSets[] ="
    fields = "domain|name|first opset|inputs|outputs|constraints, with the numbers of type sets|defaults"
    middle = f";\n// {fields}\nconstexpr char kSchemas[] ="
    return "\n".join([head, *sets, middle, *rows, ";\n"])


if __name__ == "__main__":
    TABLE.write_text(schema_table())
