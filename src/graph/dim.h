#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/integers.h"

namespace ortolan::engine {

// An integer, or an expression over dimensions that are known only at run time. One shape rule serves both: on plain
// integers the arithmetic is checked machine arithmetic.
//
// Expressions are polynomials in a canonical form, so those that are equal by ring algebra compare equal. One that
// grows too large becomes unknown, as does anything computed from an unknown.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}

  static Dim unknown();
  // A dimension of a graph input. Symbols are never negative.
  static Dim input_symbol(int number);
  // A dimension that is bound only while running, such as the number of non-zero elements.
  static Dim late_symbol(int number);

  bool is_constant() const { return !terms_; }
  bool is_unknown() const;
  // Whether the inputs' shapes alone decide the value.
  bool follows_from_inputs() const;
  // The value of a constant.
  int64_t value() const { return constant_; }

  // Bounds that hold for every value of the symbols.
  double lowest() const;
  double highest() const;

  // Replaces the input symbols.
  Dim substitute(FunctionRef<Dim(int)> symbol) const;

  friend Dim operator+(const Dim& a, const Dim& b) {
    return a.terms_ || b.terms_ ? add(a, b) : checked_add(a.constant_, b.constant_);
  }
  friend Dim operator*(const Dim& a, const Dim& b) {
    return a.terms_ || b.terms_ ? multiply(a, b) : checked_mul(a.constant_, b.constant_);
  }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

  // The divisor must not be zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);

  // Provably equal. Inequality only means that there is no proof.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.constant_ == b.constant_ && ((!a.terms_ && !b.terms_) || same_terms(a, b));
  }

  friend std::string to_text(const Dim& dim);

 private:
  struct Atom;
  struct Term;
  struct Terms;

  static Dim of(Atom atom);
  static Dim of(int64_t constant, std::vector<Term> terms);
  static Dim add(const Dim& a, const Dim& b);
  static Dim multiply(const Dim& a, const Dim& b);
  static Dim extreme(const Dim& a, const Dim& b, bool smallest);
  static bool same_terms(const Dim& a, const Dim& b);
  std::vector<Term> all_terms() const;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

using Dims = std::vector<Dim>;

inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }

// Provably different.
inline bool differ(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() != b.value();
  const Dim gap = a - b;
  return gap.lowest() > 0 || gap.highest() < 0;
}

inline Dim product(const Dims& dims, size_t first = 0, size_t end = SIZE_MAX) {
  Dim result = 1;
  for (size_t axis = first; axis < end && axis < dims.size(); ++axis) result *= dims[axis];
  return result;
}

}  // namespace ortolan::engine
