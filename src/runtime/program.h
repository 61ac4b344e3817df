#pragma once

#include <deque>

#include "graph/graph.h"

namespace ortolan::engine {

// A graph as a flat list of steps over numbered slots. It never changes, so any number of threads may run it at once.
struct Program {
  static constexpr int kOmitted = -1;

  struct Step {
    OperatorPtr op;
    std::vector<int> inputs;
    std::vector<int> outputs;
    Origins origins;
  };

  struct Constant {
    int slot;
    Tensor tensor;
  };

  explicit Program(const Graph& graph);

  // Whether what the passes assumed holds for these inputs. A missing one is null.
  bool accepts(std::span<const Tensor* const> inputs) const;

  std::vector<Step> steps;
  std::vector<Constant> constants;
  std::vector<ElementType> slot_types;  // the graph's inputs have the first slots
  size_t input_count;
  std::vector<int> outputs;

  std::vector<Graph::Symbol> symbols;
  Assumptions assumptions;
};

}  // namespace ortolan::engine
