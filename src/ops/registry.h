#pragma once

#include <span>

#include "graph/lowering.h"

namespace ortolan::engine {

using OperatorEntries = std::span<const OperatorEntry>;

// One list per source file. Nothing registers itself, so loading the library runs no code.
OperatorEntries along_axis_operators();
OperatorEntries cast_operators();
OperatorEntries concat_operators();
OperatorEntries conv_operators();
OperatorEntries conv_transpose_operators();
OperatorEntries elementwise_operators();
OperatorEntries generator_operators();
OperatorEntries indexing_operators();
OperatorEntries matmul_operators();
OperatorEntries norm_operators();
OperatorEntries pad_operators();
OperatorEntries pool_operators();
OperatorEntries reduce_operators();
OperatorEntries reshape_operators();
OperatorEntries resize_operators();
OperatorEntries slice_operators();
OperatorEntries softmax_operators();

// Null for an operator that we do not run.
const OperatorEntry* find_operator(std::string_view domain, std::string_view op_type);

}  // namespace ortolan::engine
