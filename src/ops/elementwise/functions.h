#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <tuple>

#include "graph/assumptions.h"
#include "kernels/vector_program.h"
#include "tensor/common_types.h"

namespace ortolan::engine {

struct Parameters {
  float p = 0;
  float q = 0;
};

// A function of one or two numbers, in each form that the engine needs.
struct Function {
  template <class Wide>
  using Loop = void (*)(const Wide* a, const Wide* b, int64_t count, Parameters, Wide* out);
  // The same on elements as they are stored.
  using DirectLoop = void (*)(const void* a, const void* b, int64_t count, Parameters, void* out);

  std::string_view name;
  int arity;
  TypeSet types;
  bool is_predicate;
  // The float32 kernel. Other types, and functions without one, go through the loops.
  std::optional<Opcode> opcode;
  std::tuple<Loop<double>, Loop<int64_t>, Loop<uint64_t>> loops;
  // On dimensions, where the function has a meaning there.
  Dim (*symbolic)(const Dim& a, const Dim& b, Assumptions&);
  // For each of kCommonTypes. Null where widening costs little beside the function.
  std::array<DirectLoop, kCommonTypes.size()> direct_loops = {};

  DirectLoop direct_loop(ElementType type) const {
    const auto* found = std::ranges::find(kCommonTypes, type);
    return found == kCommonTypes.end() ? nullptr : direct_loops[found - kCommonTypes.begin()];
  }

  bool has_integer_loops() const { return std::get<Loop<int64_t>>(loops) != nullptr; }
};

const Function& function_named(std::string_view name);

}  // namespace ortolan::engine
