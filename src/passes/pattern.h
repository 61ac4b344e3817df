#pragma once

#include <functional>

#include "graph/graph.h"

// Patterns are written as the expressions that they match:
//
//   const Pattern x;
//   rewrite(graph, x * op("Sigmoid", {x}), [&](const Match& match, Builder& b) { return apply(b, "Silu", {match[x]});
//   });
//
// Sums and products match by meaning. Order and grouping do not matter, scalar constants are multiplied out, dividing
// by a constant is multiplying by its inverse, and a whole power is a repeated factor.
namespace ortolan::engine {

class Pattern {
 public:
  // Any value. Where one pattern occurs twice, both places must hold the same value.
  Pattern();
  // A scalar constant, within the precision to which people write one.
  Pattern(double scalar);

  struct Part;
  explicit Pattern(std::shared_ptr<const Part> part) : part(std::move(part)) {}

  std::shared_ptr<const Part> part;
};

// An operator with this name whose first inputs match.
Pattern op(std::string_view name, std::vector<Pattern> inputs);
// The first alternative that matches.
Pattern either(std::vector<Pattern> alternatives);
Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
inline Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
inline Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

class Match {
 public:
  // The value that a part of the pattern matched, or null for an alternative that was not taken.
  Value* operator[](const Pattern& pattern) const;

  // The nodes that the pattern covers, the root first.
  std::vector<Node*> nodes;
  std::vector<std::pair<const Pattern::Part*, Value*>> bindings;
};

// Gives the replacement for a match's root, or null to decline. It should add nodes only once it is sure.
using Replacement = std::function<Value*(const Match&, Builder&)>;

// Replaces every match of those types whose replacement has the root's rank, which a scalar of a higher rank would
// change.
void rewrite(Graph& graph, const Pattern& pattern, const Replacement& replacement, TypeSet types = kFloat32);

}  // namespace ortolan::engine
