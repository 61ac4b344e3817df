#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

// A compiled subgraph, such as a branch or the body of a loop.
class Body {
 public:
  virtual ~Body() = default;

  // The inputs are dense. Each output becomes a dense tensor that owns its elements. One that is still there from the
  // call before is reused if it fits and nothing else holds it, so a loop allocates nothing.
  virtual void run(std::span<const Tensor* const> inputs, std::span<Tensor* const> outputs,
                   const Execution& caller) const = 0;
};

using BodyPtr = std::shared_ptr<const Body>;

// A subgraph on its way to being a body. Its inputs are its parameters, and then the outer values that it captures.
struct Subgraph {
  Graph graph;
  std::vector<Value*> captures;
};

}  // namespace ortolan::engine
