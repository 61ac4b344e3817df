#include <iostream>

#include "ops/registry.h"

// Prints the registry, for tools/write_operator_docs.py.
int main() {
  for (const ortolan::engine::Domain& domain : ortolan::engine::kDomains) {
    for (const auto family : domain.families) {
      for (const auto& entry : family())
        std::cout << domain.name << '\t' << domain.newest_opset << '\t' << entry.op_type << '\n';
    }
  }
}
