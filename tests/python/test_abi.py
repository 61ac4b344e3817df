"""Compiles our declarations beside ONNX Runtime's own, and asserts that they agree."""

import re
import subprocess

import pytest

from ort_client import ROOT
from support import official_release

PRELUDE = """
#include <onnxruntime_c_api.h>
#include <cstddef>
#include <type_traits>

template <class T> struct Plain { using type = T; };
template <class R, class... A> struct Plain<R (*)(A...) noexcept> { using type = R (*)(A...); };
template <class A, class B> constexpr bool same = std::is_same_v<typename Plain<A>::type, typename Plain<B>::type>;
"""
PREPROCESS = ["c++", "-E", "-P", "-x", "c++", "-"]


def our_header():
    text = re.sub(r"#include <.*>", "", (ROOT / "include/ortolan/abi.h").read_text())
    return subprocess.check_output([*PREPROCESS, "-I", ROOT / "include/ortolan"], input=text, text=True)


def assertions(header, official):
    """Yields a name and C++ that checks it. What is newer than the official header is left out."""

    def is_official(text):
        return all(re.search(rf"\b{name}\b", official) for name in re.findall(r"\b(?:Ort|ORT_|ONNX_)\w+", text))

    for name, body in re.findall(r"typedef enum (\w+) : int \{(.*?)\}", header, re.S):
        yield name, f"namespace ours_{name} {{ enum {{{body}}}; }} static_assert(sizeof({name}) == sizeof(int));"
        for item in filter(is_official, re.findall(r"^\s*(\w+)", body, re.M)):
            yield item, f"static_assert(int(ours_{name}::{item}) == int({item}));"
    for declaration, name in re.findall(r"(typedef [^;{]*\(\*(\w+)\)[^;]*;)", header):
        if is_official(name):
            yield name, f"namespace ours_{name} {{ {declaration} }} static_assert(same<ours_{name}::{name}, {name}>);"
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\n\};", header, re.S | re.M):
        members = [(re.search(r"\(\*(\w+)\)|(\w+)\s*$", text), text) for text in body.split(";") if text.strip()]
        members = [(match[1] or match[2], text) for match, text in members]
        known = [(member, text) for member, text in members if re.search(rf"\b{member}\b", official)]
        known = [pair for pair, wanted in zip(known, members, strict=False) if pair == wanted]
        yield name, f"struct Our{name} {{{';'.join(text for _, text in known)};}};"
        yield name, f"static_assert(sizeof(Our{name}) == sizeof({name}));"
        for member, _ in known:
            yield member, f"static_assert(offsetof(Our{name}, {member}) == offsetof({name}, {member}));"
            yield member, f"static_assert(same<decltype(Our{name}::{member}), decltype({name}::{member})>);"


@pytest.fixture(scope="module")
def compile_beside():
    folder = next(official_release("1.26.0").glob("include/**/onnxruntime_c_api.h")).parent
    official = subprocess.check_output([*PREPROCESS, "-I", folder], input="#include <onnxruntime_c_api.h>", text=True)

    def run(header):
        names, lines = zip(*assertions(header, official), strict=True)
        command = ["c++", "-std=c++20", "-fsyntax-only", "-I", folder, "-x", "c++", "-"]
        return set(names), subprocess.run(
            command, input=PRELUDE + "\n".join(lines), capture_output=True, text=True, check=False
        )

    return run


def test_every_table_struct_callback_and_number_agrees(compile_beside):
    names, result = compile_beside(our_header())
    assert result.returncode == 0, result.stderr
    assert {
        "OrtApi",
        "OrtModelEditorApi",
        "OrtCompileApi",
        "OrtInteropApi",
        "OrtEpApi",
        "OrtCustomOp",
        "OrtEp",
    } <= names
    assert {"SetPerSessionThreadPoolCallbacks", "RunAsyncCallbackFn", "ORT_SPARSE_BLOCK_SPARSE"} <= names


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(*GetValueCount) (const OrtValue *, size_t *)", "(*GetValueCount) (const OrtValue *, int *)"),
        ("ORT_ENABLE_ALL = 99", "ORT_ENABLE_ALL"),
    ],
)
def test_the_comparison_finds_a_mistake(compile_beside, right, wrong):
    header = our_header()
    assert right in header
    assert "static assertion failed" in compile_beside(header.replace(right, wrong))[1].stderr
