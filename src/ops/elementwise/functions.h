#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "graph/assumptions.h"
#include "kernels/vector_program.h"
#include "tensor/element_type.h"

namespace ortolan::engine {

struct Parameters {
  float p = 0;
  float q = 0;
};

// A function of one or two numbers, in each form that the engine needs.
struct Function {
  template <class Wide>
  using Loop = void (*)(const Wide* a, const Wide* b, int64_t count, Parameters, Wide* out);

  std::string_view name;
  int arity;
  TypeSet types;
  bool is_predicate;
  // The float32 kernel. Other types, and functions without one, go through the loops.
  std::optional<Opcode> opcode;
  std::tuple<Loop<double>, Loop<int64_t>, Loop<uint64_t>> loops;
  // On dimensions, where the function has a meaning there.
  Dim (*symbolic)(const Dim& a, const Dim& b, Assumptions&);

  bool has_integer_loops() const { return std::get<Loop<int64_t>>(loops) != nullptr; }
};

const Function& function_named(std::string_view name);

}  // namespace ortolan::engine
