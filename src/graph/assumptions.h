#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/dim.h"

namespace ortolan::engine {

// Answers questions about dimensions. When guessing is allowed, a plausible claim about the inputs' shapes is granted
// without proof and kept as a guard. The resulting program runs only for shapes that pass all its guards.
class Assumptions {
 public:
  Assumptions() = default;
  explicit Assumptions(bool may_guess) : may_guess_(may_guess) {}

  bool equal(const Dim& a, const Dim& b) { return a == b || (may_guess_ && grant(a - b, true)); }
  bool equal(const Dims& a, const Dims& b);
  bool at_least(const Dim& a, int64_t bound) {
    return a.lowest() >= static_cast<double>(bound) || (may_guess_ && grant(a - bound, false));
  }

  bool has_guards() const { return !guards_.empty(); }
  bool hold_for(FunctionRef<Dim(int)> symbol) const;

 private:
  struct Guard {
    Dim value;
    bool is_zero;  // or else not negative
  };

  bool grant(const Dim& value, bool is_zero);

  bool may_guess_ = false;
  std::vector<Guard> guards_;
  std::set<std::string> granted_;
};

// ONNX's multidirectional broadcasting.
Dim broadcast(const Dim& a, const Dim& b, Assumptions& assumptions);
Dims broadcast(const Dims& a, const Dims& b, Assumptions& assumptions);

// Fails if `shape` provably does not broadcast to `target`.
void check_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what);

}  // namespace ortolan::engine
