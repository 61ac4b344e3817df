"""Prints src/ops/quantization/gguf_codebooks.h, from the numbers in the installed onnx package."""

import textwrap

import numpy as np
from onnx.reference.ops.op_dequantize_packed import _grid

HEAD = """#pragma once

#include <array>
#include <cstdint>

// The codebooks that ONNX specifies for GGUF's IQ formats, from tools/write_gguf_codebooks.py.
namespace ortolan::engine {

// An entry's elements are digits in the base of the number of levels, lowest first.
template <size_t kLevels, size_t kEntries>
struct Codebook {
  std::array<int8_t, kLevels> levels;
  std::array<uint16_t, kEntries> entries;

  int at(int entry, int element) const {
    size_t digits = entries[entry];
    while (element-- > 0) digits /= kLevels;
    return levels[digits % kLevels];
  }
};

// clang-format off"""

print(HEAD)
for name in ("iq1s", "iq2xxs", "iq2xs", "iq2s", "iq3xxs", "iq3s"):
    grid = _grid(f"{name}_grid").astype(int)
    levels = np.unique(grid)
    entries = np.searchsorted(levels, grid) @ len(levels) ** np.arange(grid.shape[1])
    declaration = f"inline constexpr Codebook<{len(levels)}, {len(entries)}> k{name.capitalize()}"
    print(declaration + " = {{" + ", ".join(map(str, levels)) + "}, {")
    print(textwrap.fill(", ".join(map(str, entries)) + "}};", 120, initial_indent="    ", subsequent_indent="    "))
print("// clang-format on\n\n}  // namespace ortolan::engine")
