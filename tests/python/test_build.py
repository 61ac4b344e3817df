"""What the built files promise to the process that loads them."""

import re
import subprocess

from check_layers import ROOT, violations
from support import BUILD, LIBRARY
from write_operator_docs import operator_docs


def output(*command):
    return subprocess.check_output(command, text=True)


def test_only_the_c_entry_points_are_exported():
    symbols = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert {symbol.split("@")[0] for symbol in symbols if not symbol.startswith("VERS_")} == {
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    }
    for release in ["1.4.0", "1.5.3", "1.17.3", "1.24.4", "1.28.2", "1.32.0"]:
        assert f"OrtGetApiBase@VERS_{release}" in symbols
        assert LIBRARY.with_name(f"libonnxruntime.so.{release}").samefile(LIBRARY)


def test_the_stripped_library_is_small(tmp_path):
    output("strip", LIBRARY, "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 12_000_000


def test_only_system_libraries_are_needed():
    dynamic = output("readelf", "--dynamic", LIBRARY)
    assert "soname: [libonnxruntime.so.1]" in dynamic
    assert all(
        re.match(r"(libc|libm|libgcc_s|libpthread)\.|ld-linux", name)
        for name in re.findall(r"Shared library: \[(.*)\]", dynamic)
    )


def test_no_function_of_one_instruction_set_can_be_linked_into_another():
    objects = list(BUILD.glob("src/CMakeFiles/*/kernels/simd/*.o"))
    assert objects
    for file in objects:
        target = file.parts[-4].removeprefix("ortolan_").removesuffix(".dir")
        shared = re.findall(r"^\w+ [TW] (.*)", output("nm", "--demangle", "--defined-only", file), re.M)
        assert [name for name in shared if f"engine::{target}::" not in name and "hwy::N_" not in name] == [], file


def test_the_layering_check_finds_a_violation(tmp_path):
    (tmp_path / "src/base").mkdir(parents=True)
    (tmp_path / "src/base/a.cpp").write_text('#include "base/b.h"\n#include "graph/graph.h"\n')
    assert violations(tmp_path) == ["src/base/a.cpp must not include graph/graph.h"]


def test_the_list_of_operators_is_current():
    assert (ROOT / "docs/operators.md").read_text() == operator_docs(BUILD), "run tools/write_operator_docs.py"
