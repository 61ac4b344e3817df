#pragma once

#include "providers/kernel.h"

struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

namespace ortolan::engine {

// The lowerings of those operators that run on the CPU. Several of one name may differ in their types or versions.
CustomOperators custom_operators(std::span<const OrtCustomOpDomain* const> domains,
                                 const std::shared_ptr<const KernelHost>& host);

}  // namespace ortolan::engine
