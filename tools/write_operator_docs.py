"""Writes docs/operators.md from the built registry, the schemas of the onnx package and ONNX Runtime's CPU kernels.

Run it in the tests' Python environment, after `./dev test` has built everything.
"""

import os
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

ROOT = Path(__file__).parents[1]
MISSING = {
    "ONNX Runtime's own blocked layout, tied to the processor that optimized the model. Load the original model": (
        "com.microsoft.nchwc"
    ),
    "For decoders whose past and present share a buffer inside a search, or that sample": (
        "DecoderMaskedMultiHeadAttention DynamicTimeWarping Sampling NGramRepeatBlock BifurcationDetector"
    ),
    "Fused layers of particular recent language models, not built yet": (
        "BranchwiseRMSNorm EngramGate GatedAdd GatedDeltaNet GatedRMSNorm GatherPacked HyperConnectionPostMix "
        "HyperConnectionPreMix LinearAttentionGate MRotaryEmbedding MoEGroupRouter NGramHashMapping ScaledSiLU "
        "SparseAttention VarlenCausalConvWithState VarlenNGramHashMapping"
    ),
    "Written by older converters or by hand, not built yet": (
        "AttnLSTM ConvTransposeWithDynamicPads CropAndResize MatMulFpQ4 MaxpoolWithMask WordConvEmbedding"
    ),
    "It takes a sparse tensor at run time": "SparseToDenseMatMul",
    "An example for authors of operators": "SampleOp",
}


def paragraph(words: Iterable[str]) -> str:
    return textwrap.fill(", ".join(words), 120)


def operator_docs(build: Path) -> str:
    ours: dict[str, set[str]] = defaultdict(set)
    newest = {}
    for line in subprocess.check_output([build / "bin/list_operators"], text=True).splitlines():
        domain, newest_opset, name = line.split("\t")
        ours[domain].add(name)
        newest[domain] = int(newest_opset)
    versions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        if "training" not in schema.domain:
            assert schema.name in ours[schema.domain] and schema.since_version <= newest[schema.domain], schema.name
            versions[schema.domain, schema.name].append(schema.since_version)

    parts = [
        "# Operators",
        "`tools/write_operator_docs.py` writes this page from the registry. [Compatibility](compatibility.md) has\n"
        "the options that are refused, and [Architecture](architecture.md#adding-an-operator) shows how to add more.",
        f"Outside the training domain, every operator of ONNX {onnx.__version__} runs, in each version and with each\n"
        "type that its schema allows. The numbers are the opsets that changed it.",
    ]
    for domain in ("", "ai.onnx.ml", "ai.onnx.preview"):
        rows = (
            f"| {name} | {', '.join(map(str, sorted(versions[d, name])))} |"
            for d, name in sorted(versions)
            if d == domain
        )
        parts += [
            f"## {domain or 'ai.onnx'}, up to opset {newest[domain]}",
            "\n".join(["| Operator | Versions |", "|---|---|", *rows]),
        ]
    parts += [
        "## ONNX Runtime's additions to the default domain",
        paragraph(sorted(n for n in ours[""] if ("", n) not in versions)),
    ]
    parts += ["## com.microsoft", paragraph(sorted(ours["com.microsoft"]))]

    reasons = {name: reason for reason, names in MISSING.items() for name in names.split()}
    missing: dict[str, set[str]] = {reason: set() for reason in MISSING}
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.op_name not in ours[kernel.domain]:
            key = kernel.domain if kernel.domain in reasons else kernel.op_name
            missing[reasons[key]].add(f"The domain {key}" if key == kernel.domain else key)
    rows = (f"| {', '.join(sorted(names))} | {reason} |" for reason, names in missing.items())
    parts += [
        f"## What only ONNX Runtime {onnxruntime.__version__} runs on the CPU",
        "\n".join(["| Operators | Why |", "|---|---|", *rows]),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/operators.md").write_text(operator_docs(ROOT / "build"))
