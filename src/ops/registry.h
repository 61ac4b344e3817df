#pragma once

#include <span>

#include "graph/lowering.h"

namespace ortolan::engine {

using OperatorEntries = std::span<const OperatorEntry>;
// The operators of one source file in one domain. Nothing registers itself, so loading the library runs no code.
using OperatorFamily = OperatorEntries (*)();

struct Domain {
  std::string_view name;
  int64_t newest_opset;
  std::span<const OperatorFamily> families;
};

// The default domain comes first.
extern const Domain kDomains[4];

// Null for an operator that we do not run.
const OperatorEntry* find_operator(std::string_view domain, std::string_view op_type);

}  // namespace ortolan::engine
