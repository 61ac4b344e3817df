#include "graph/dim.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/limits.h"

namespace ortolan::engine {
namespace {

constexpr size_t kLongestText = 400;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Interval {
  double low = -kUnbounded;
  double high = kUnbounded;

  Interval times(Interval other) const {
    const auto multiply = [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; };
    const auto [least, most] = std::minmax(
        {multiply(low, other.low), multiply(low, other.high), multiply(high, other.low), multiply(high, other.high)});
    return {least, most};
  }
};

}  // namespace

// What a polynomial treats as a variable. Its text is its identity.
struct Dim::Atom {
  enum Kind { kSymbol, kFloorDiv, kMin, kMax };

  Kind kind;
  std::string text;
  Interval bounds;
  bool late;
  int symbol = 0;
  Dim a = 0;
  Dim b = 0;
};

struct Dim::Term {
  using Factor = std::shared_ptr<const Atom>;

  int64_t coefficient;
  std::vector<Factor> factors;  // sorted

  static bool before(const Factor& a, const Factor& b) { return a->text < b->text; }
  bool operator<(const Term& other) const {
    return std::ranges::lexicographical_compare(factors, other.factors, before);
  }
};

// The part of a polynomial that is not constant. Without any terms, it stands for an unknown.
struct Dim::Terms {
  std::vector<Term> list = {};
  std::string text = {};
  Interval bounds = {};
  bool late = true;
};

Dim Dim::unknown() {
  static const Terms none;
  Dim dim;
  dim.terms_ = std::shared_ptr<const Terms>(std::shared_ptr<void>(), &none);
  return dim;
}

Dim Dim::input_symbol(int number) {
  return of({Atom::kSymbol, format("s{}", number), {0, limits::kElements}, false, number});
}
Dim Dim::late_symbol(int number) {
  return of({Atom::kSymbol, format("t{}", number), {0, limits::kElements}, true, number});
}

bool Dim::is_unknown() const { return terms_ && terms_->list.empty(); }
bool Dim::follows_from_inputs() const { return !terms_ || !terms_->late; }
double Dim::lowest() const { return static_cast<double>(constant_) + (terms_ ? terms_->bounds.low : 0); }
double Dim::highest() const { return static_cast<double>(constant_) + (terms_ ? terms_->bounds.high : 0); }

Dim Dim::of(Atom atom) {
  if (atom.a.is_unknown() || atom.b.is_unknown()) return unknown();
  return of(0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

Dim Dim::of(int64_t constant, std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end());
  Terms sum{.bounds = {0, 0}, .late = false};
  for (size_t i = 0; i < terms.size();) {
    Term term = std::move(terms[i]);
    while (++i < terms.size() && !(term < terms[i])) {
      if (__builtin_add_overflow(term.coefficient, terms[i].coefficient, &term.coefficient)) return unknown();
    }
    if (term.factors.empty() && __builtin_add_overflow(constant, term.coefficient, &constant)) return unknown();
    if (term.factors.empty() || term.coefficient == 0) continue;
    Interval bounds = {static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
    if (term.coefficient > 0 && !sum.list.empty()) sum.text += '+';
    std::string_view joint = term.coefficient == 1 ? "" : "*";
    if (term.coefficient != 1) sum.text += to_text(term.coefficient);
    for (const Term::Factor& factor : term.factors) {
      sum.text.append(std::exchange(joint, "*")).append(factor->text);
      bounds = bounds.times(factor->bounds);
      sum.late = sum.late || factor->late;
    }
    if (sum.text.size() > kLongestText) return unknown();
    sum.bounds = {sum.bounds.low + bounds.low, sum.bounds.high + bounds.high};
    sum.list.push_back(std::move(term));
  }
  Dim dim = constant;
  if (!sum.list.empty()) dim.terms_ = std::make_shared<const Terms>(std::move(sum));
  return dim;
}

std::vector<Dim::Term> Dim::all_terms() const {
  std::vector<Term> terms = terms_ ? terms_->list : std::vector<Term>();
  if (constant_ != 0) terms.push_back({constant_, {}});
  return terms;
}

Dim Dim::add(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return unknown();
  if (!a.terms_ || !b.terms_) {
    Dim sum = a.terms_ ? a : b;
    return __builtin_add_overflow(a.constant_, b.constant_, &sum.constant_) ? unknown() : sum;
  }
  std::vector<Term> terms = a.all_terms();
  terms.insert(terms.end(), b.terms_->list.begin(), b.terms_->list.end());
  return of(b.constant_, std::move(terms));
}

Dim Dim::multiply(const Dim& a, const Dim& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_unknown() || b.is_unknown()) return unknown();
  std::vector<Term> terms;
  const std::vector<Term> right = b.all_terms();
  for (const Term& x : a.all_terms()) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient)) return unknown();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), Term::before);
    }
  }
  return of(0, std::move(terms));
}

Dim floor_div(const Dim& a, const Dim& b) {
  using Term = Dim::Term;
  check(b != 0, "division by zero");
  if (b == -1) return a * -1;
  if (!a.terms_ && !b.terms_) return floor_div(a.constant_, b.constant_);
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == b) return 1;

  // Terms that a one-term divisor divides come out of the floor.
  std::vector<Term> whole;
  std::vector<Term> rest;
  const std::vector<Term> divisor = b.all_terms();
  for (const Term& term : a.all_terms()) {
    const Term& by = divisor[0];
    if (divisor.size() == 1 && by.coefficient > 0 && term.coefficient % by.coefficient == 0 &&
        std::ranges::includes(term.factors, by.factors, Term::before)) {
      whole.push_back({term.coefficient / by.coefficient, {}});
      std::ranges::set_difference(term.factors, by.factors, std::back_inserter(whole.back().factors), Term::before);
    } else {
      rest.push_back(term);
    }
  }
  Dim quotient = Dim::of(0, std::move(whole));
  const Dim remainder = Dim::of(0, std::move(rest));
  if (remainder == 0) return quotient;
  if (!remainder.terms_ && !b.terms_) return quotient + floor_div(remainder.constant_, b.constant_);
  Interval bounds;
  if (b.lowest() >= 0) {
    const double least = std::max(b.lowest(), 1.0);
    bounds = {std::floor(remainder.lowest() / (remainder.lowest() < 0 ? least : b.highest())),
              std::max(remainder.highest() / least, 0.0)};
  }
  const bool late = !remainder.follows_from_inputs() || !b.follows_from_inputs();
  return quotient + Dim::of({Dim::Atom::kFloorDiv, format("div({},{})", remainder, b), bounds, late, 0, remainder, b});
}

Dim Dim::extreme(const Dim& a, const Dim& b, bool smallest) {
  if (!a.terms_ && !b.terms_) return (a.constant_ < b.constant_) == smallest ? a : b;
  if (a.is_unknown() || b.is_unknown()) return unknown();
  // Slice ends of 2^63 would overflow the difference, so the plain bounds come first.
  if (a.highest() < b.lowest()) return smallest ? a : b;
  if (b.highest() < a.lowest()) return smallest ? b : a;
  const Dim gap = a - b;
  if (gap.highest() <= 0) return smallest ? a : b;
  if (gap.lowest() >= 0) return smallest ? b : a;
  const auto pick = [&](double x, double y) { return smallest ? std::min(x, y) : std::max(x, y); };
  const auto [first, second] = std::minmax({to_text(a), to_text(b)});
  return of({smallest ? Atom::kMin : Atom::kMax,
             format("{}({},{})", smallest ? "min" : "max", first, second),
             {pick(a.lowest(), b.lowest()), pick(a.highest(), b.highest())},
             !a.follows_from_inputs() || !b.follows_from_inputs(),
             0,
             a,
             b});
}

Dim min(const Dim& a, const Dim& b) { return Dim::extreme(a, b, true); }
Dim max(const Dim& a, const Dim& b) { return Dim::extreme(a, b, false); }

bool Dim::same_terms(const Dim& a, const Dim& b) {
  return a.terms_ && b.terms_ && !a.is_unknown() && (a.terms_ == b.terms_ || a.terms_->text == b.terms_->text);
}

Dim Dim::substitute(FunctionRef<Dim(int)> symbol) const {
  if (!terms_) return *this;
  if (terms_->late) return unknown();
  Dim sum = constant_;
  for (const Term& term : terms_->list) {
    Dim value = term.coefficient;
    for (const Term::Factor& atom : term.factors) {
      if (atom->kind == Atom::kSymbol) {
        value *= symbol(atom->symbol);
        continue;
      }
      const Dim a = atom->a.substitute(symbol);
      const Dim b = atom->b.substitute(symbol);
      value *= atom->kind == Atom::kFloorDiv ? floor_div(a, b) : extreme(a, b, atom->kind == Atom::kMin);
    }
    sum += value;
  }
  return sum;
}

std::string to_text(const Dim& dim) {
  if (!dim.terms_) return to_text(dim.constant_);
  if (dim.is_unknown()) return "?";
  return dim.terms_->text + (dim.constant_ > 0 ? "+" : "") + (dim.constant_ != 0 ? to_text(dim.constant_) : "");
}

}  // namespace ortolan::engine
