#include "graph/assumptions.h"

#include <algorithm>

namespace ortolan::engine {
namespace {

bool cannot_broadcast(const Dim& from, const Dim& to) { return differ(from, to) && differ(from, 1); }

}  // namespace

bool Assumptions::equal(const Dims& a, const Dims& b) {
  if (a.size() != b.size()) return false;
  // All or nothing, so that a refusal leaves no guard behind. That a variable is always 1 is not plausible.
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const Dim &x = a[axis], &y = b[axis];
    if (x != y && (x == 1 || y == 1 || differ(x, y) || !(x - y).follows_from_inputs())) return false;
  }
  return std::ranges::equal(a, b, [&](const Dim& x, const Dim& y) { return equal(x, y); });
}

bool Assumptions::grant(const Dim& value, bool is_zero) {
  if (!value.follows_from_inputs() || value.highest() < 0 || (is_zero && value.lowest() > 0)) return false;
  if (granted_.insert(to_text(value) + (is_zero ? "=" : ">")).second) guards_.push_back({value, is_zero});
  return true;
}

bool Assumptions::hold_for(FunctionRef<Dim(int)> symbol) const {
  try {
    return std::ranges::all_of(guards_, [&](const Guard& guard) {
      const Dim value = guard.value.substitute(symbol);
      return value.is_constant() && (guard.is_zero ? value.value() == 0 : value.value() >= 0);
    });
  } catch (const Error&) {
    return false;  // an overflow or a zero divisor, which the general program reports at its node if it is real
  }
}

Dim broadcast(const Dim& a, const Dim& b, Assumptions& assumptions) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  return assumptions.equal(a, b) ? a : Dim::unknown();
}

Dims broadcast(const Dims& a, const Dims& b, Assumptions& assumptions) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    check(x == y || !cannot_broadcast(x, y) || !cannot_broadcast(y, x), "the shapes {} and {} do not broadcast", a, b);
    result[result.size() - back] = broadcast(x, y, assumptions);
  }
  return result;
}

void check_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what) {
  bool fits = shape.size() <= target.size();
  for (size_t back = 1; fits && back <= shape.size(); ++back)
    fits = !cannot_broadcast(shape[shape.size() - back], target[target.size() - back]);
  check(fits, "{} has the shape {}, which does not broadcast to {}", what, shape, target);
}

}  // namespace ortolan::engine
