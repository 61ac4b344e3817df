#include "ops/elementwise/functions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <span>

#include "kernels/vectorized.h"
#include "ops/elementwise/exponential.h"

namespace ortolan::engine {
namespace {

// F takes (x), (a, b) or (x, p, q). It gets elements of type T as Wide.
template <class F, class T, class Wide, class Result>
void loop_as(const void* a, const void* b, int64_t count, Parameters parameters, void* out) {
  // A bool is stored as any byte.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      const auto at = [i](const void* x) {
        return static_cast<Wide>(static_cast<T>(static_cast<const Stored*>(x)[i]));
      };
      Result& result = static_cast<Result*>(out)[i];
      if constexpr (std::is_invocable_v<F, Wide>) {
        result = static_cast<Result>(F()(at(a)));
      } else if constexpr (std::is_invocable_v<F, Wide, Wide>) {
        result = static_cast<Result>(F()(at(a), at(b)));
      } else {
        result = static_cast<Result>(F()(at(a), parameters.p, parameters.q));
      }
    }
  });
}

template <class F, class Wide>
void loop(const Wide* a, const Wide* b, int64_t count, Parameters parameters, Wide* out) {
  loop_as<F, Wide, Wide, Wide>(a, b, count, parameters, out);
}

// Comparing needs no more bits. For the rest, the compiler finds those that it can drop.
template <class F, class T, bool kIsPredicate>
constexpr Function::DirectLoop direct_loop =
    loop_as<F, T, std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>, bool>;
template <class F, class T>
constexpr Function::DirectLoop direct_loop<F, T, false> =
    loop_as<F, T, std::conditional_t<std::is_floating_point_v<T>, double, int64_t>, T>;

using Symbolic = decltype(Function::symbolic);

template <class F>
constexpr Function on_floats(std::string_view name, std::optional<Opcode> opcode, F /*function*/) {
  constexpr bool kIsBinary = std::is_invocable_v<F, double, double>;
  bool is_predicate = false;
  if constexpr (std::is_invocable_v<F, double>) is_predicate = std::is_same_v<std::invoke_result_t<F, double>, bool>;
  if constexpr (std::is_invocable_v<F, double, double, double>)
    is_predicate = std::is_same_v<std::invoke_result_t<F, double, double, double>, bool>;
  return {name,    kIsBinary ? 2 : 1,
          kFloats, is_predicate,
          opcode,  {loop<F, double>, nullptr, nullptr},
          nullptr, {nullptr, direct_loop<F, double, false>}};
}

// For a function that takes less time than widening its operand.
template <bool kIsPredicate = false, class F>
constexpr Function cheap_on_floats(std::string_view name, F function) {
  Function result = on_floats(name, std::nullopt, function);
  result.direct_loops = {direct_loop<F, float, kIsPredicate>, direct_loop<F, double, kIsPredicate>};
  return result;
}

template <bool kIsPredicate = false, class F>
constexpr Function on_numbers(std::string_view name, std::optional<Opcode> opcode, F function,
                              Symbolic symbolic = nullptr) {
  Function result = on_floats(name, opcode, function);
  result.types = kNumbers;
  result.loops = {loop<F, double>, loop<F, int64_t>, loop<F, uint64_t>};
  result.symbolic = symbolic;
  result.direct_loops = {direct_loop<F, float, kIsPredicate>, direct_loop<F, double, kIsPredicate>,
                         direct_loop<F, int32_t, kIsPredicate>, direct_loop<F, int64_t, kIsPredicate>,
                         direct_loop<F, uint8_t, kIsPredicate>};
  return result;
}

template <class F>
constexpr Function predicate(std::string_view name, TypeSet types, F function, Symbolic symbolic = nullptr) {
  Function result = on_numbers<true>(name, std::nullopt, function, symbolic);
  result.direct_loops.back() = direct_loop<F, bool, true>;
  result.types = types;
  result.is_predicate = true;
  return result;
}

template <class F>
constexpr Function on_integers(std::string_view name, F /*function*/) {
  const int arity = std::is_invocable_v<F, int64_t> ? 1 : 2;
  return {name,
          arity,
          kIntegers,
          false,
          std::nullopt,
          {nullptr, loop<F, int64_t>, loop<F, uint64_t>},
          nullptr,
          {nullptr, nullptr, direct_loop<F, int32_t, false>, direct_loop<F, int64_t, false>,
           direct_loop<F, uint8_t, false>, direct_loop<F, uint32_t, false>}};
}

constexpr Function with_loop(ElementType type, Function::DirectLoop loop, Function function) {
  function.direct_loops[std::ranges::find(kCommonTypes, type) - kCommonTypes.begin()] = loop;
  return function;
}

constexpr Function also_on(TypeSet types, Function function) {
  function.types = function.types | types;
  return function;
}

template <class T>
constexpr bool kIsFloat = std::is_floating_point_v<T>;

// Integers wrap around, which in C++ only the unsigned ones may.
template <class Operation>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Safe = std::conditional_t<kIsFloat<T>, T, uint64_t>;
    return static_cast<T>(Operation()(static_cast<Safe>(a), static_cast<Safe>(b)));
  }
};

constexpr Wrapping<std::multiplies<>> kTimes;
constexpr auto kNegate = []<class T>(T x) { return kTimes(x, static_cast<T>(-1)); };

constexpr auto kDivide = []<class T>(T a, T b) {
  if constexpr (kIsFloat<T>) return a / b;
  check(b != 0, "integer division by zero");
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? kNegate(a) : a / b;
};

// Vectors cannot divide integers, but a float64 quotient of these truncates to the same.
void divide_int32(const void* a, const void* b, int64_t count, Parameters parameters, void* out) {
  int rare = 0;
  for (const int32_t divisor : std::span(static_cast<const int32_t*>(b), count))
    rare |= int{divisor == 0} | int{divisor == -1};
  (rare != 0 ? direct_loop<decltype(kDivide), int32_t, false>
             : loop_as<std::divides<>, int32_t, double, int32_t>)(a, b, count, parameters, out);
}

// With the sign of the dividend.
constexpr auto kRemainder = []<class T>(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return std::fmod(a, b);
  } else {
    return Wrapping<std::minus<>>()(a, kTimes(kDivide(a, b), b));
  }
};

// With the sign of the divisor.
constexpr auto kModulo = []<class T>(T a, T b) {
  const T rest = kRemainder(a, b);
  if constexpr (kIsFloat<T>) {
    if (rest == 0) return std::copysign(rest, b);
  }
  return rest != 0 && std::less<T>()(rest, 0) != std::less<T>()(b, 0) ? rest + b : rest;
};

constexpr auto kPower = []<class T>(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return std::pow(base, exponent);
  } else {
    const bool is_unit = base == 1 || base == static_cast<T>(-1);
    T result = std::less<T>()(exponent, 0) && !is_unit ? 0 : 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base = kTimes(base, base)) {
      if ((bits & 1) != 0) result = kTimes(result, base);
    }
    return result;
  }
};

// A count that is negative or past the width leaves only the sign. Narrower types lose their high bits later.
constexpr auto kShiftLeft = []<class T>(T x, T count) {
  return static_cast<uint64_t>(count) < 64 ? static_cast<uint64_t>(x) << count : 0;
};
constexpr auto kShiftRight = []<class T>(T x, T count) {
  return static_cast<uint64_t>(count) < 64 ? x >> count : x >> 63 >> 1;
};

// Without overflow, and so that equal infinities give themselves.
double log_add_exp(double a, double b) {
  return a == b ? a + std::numbers::ln2 : (a > b ? a : b) + std::log1p(std::exp(-std::abs(a - b)));
}

// The inverse of the normal distribution function, by Newton's method on its logarithm, which is concave.
double probit(double p) {
  if (p > 0.5) return -probit(1 - p);
  if (p == 0) return -std::numeric_limits<double>::infinity();
  double x = -std::sqrt(-2 * std::log(p));
  for (int round = 0; round < 8; ++round) {
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    x -= std::log(below / p) * below * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
  }
  return x;
}

double sigmoid(double x) { return 1 / (1 + Exponential(-x).value()); }
double hard_sigmoid(double x, double p, double q) { return std::clamp(p * x + q, 0.0, 1.0); }

Dim less(const Dim& a, const Dim& b) {
  const Dim gap = a - b;
  return gap.highest() < 0 ? 1 : gap.lowest() >= 0 ? 0 : Dim::unknown();
}

Dim quotient(const Dim& a, const Dim& b, Assumptions& assumptions) {
  return assumptions.at_least(a, 0) && assumptions.at_least(b, 1) ? floor_div(a, b) : Dim::unknown();
}

Dim remainder(const Dim& a, const Dim& b, Assumptions& assumptions) { return a - quotient(a, b, assumptions) * b; }

#define ORTOLAN_ON_DIMS(result) \
  []([[maybe_unused]] const Dim& a, [[maybe_unused]] const Dim& b, Assumptions&) -> Dim { return result; }

constexpr std::nullopt_t kNoKernel = std::nullopt;

constexpr Function kFunctions[] = {
    on_numbers("Add", Opcode::Add, Wrapping<std::plus<>>(), ORTOLAN_ON_DIMS(a + b)),
    on_numbers("Sub", Opcode::Sub, Wrapping<std::minus<>>(), ORTOLAN_ON_DIMS(a - b)),
    on_numbers("Mul", Opcode::Mul, kTimes, ORTOLAN_ON_DIMS(a* b)),
    with_loop(ElementType::Int32, divide_int32, on_numbers("Div", Opcode::Div, kDivide, quotient)),
    on_numbers("Mod", kNoKernel, kModulo, remainder),
    on_numbers("Fmod", kNoKernel, kRemainder, remainder),
    with_loop(ElementType::Float, loop_as<decltype(kPower), float, float, float>, on_numbers("Pow", kNoKernel, kPower)),
    on_numbers(
        "Min", Opcode::Min, [](auto a, auto b) { return b < a || std::isnan(b) ? b : a; }, ORTOLAN_ON_DIMS(min(a, b))),
    on_numbers(
        "Max", Opcode::Max, [](auto a, auto b) { return b > a || std::isnan(b) ? b : a; }, ORTOLAN_ON_DIMS(max(a, b))),
    on_numbers("PRelu", Opcode::PRelu,
               []<class T>(T x, T slope) { return std::less<T>()(x, 0) ? kTimes(x, slope) : x; }),
    on_numbers("Neg", Opcode::Neg, kNegate, ORTOLAN_ON_DIMS(a * -1)),
    on_numbers("Abs", Opcode::Abs,
               []<class T>(T x) {
                 if constexpr (kIsFloat<T>) return std::abs(x);
                 return std::less<T>()(x, 0) ? kNegate(x) : x;
               }),
    on_numbers("Sign", kNoKernel,
               []<class T>(T x) { return x > 0                  ? 1
                                         : std::less<T>()(x, 0) ? static_cast<T>(-1)
                                                                : x; }),
    on_floats("Clamp", Opcode::Clamp, [](double x, double p, double q) { return std::min(std::max(x, p), q); }),
    on_floats("Floor", Opcode::Floor, [](double x) { return std::floor(x); }),
    on_floats("Ceil", Opcode::Ceil, [](double x) { return std::ceil(x); }),
    on_floats("Round", Opcode::Round, [](double x) { return std::nearbyint(x); }),
    on_floats("Sqrt", Opcode::Sqrt, [](double x) { return std::sqrt(x); }),
    on_floats("HalfPower", Opcode::HalfPower, [](double x) { return std::sqrt(std::isinf(x) ? kInfinity : x + 0.0); }),
    on_floats("Reciprocal", Opcode::Reciprocal, [](double x) { return 1 / x; }),
    on_floats("Exp", Opcode::Exp, [](double x) { return Exponential(x).value(); }),
    on_floats("Log", Opcode::Log, [](double x) { return std::log(x); }),
    also_on(kIntegers, on_floats("Erf", Opcode::Erf, [](double x) { return std::erf(x); })),
    on_floats("Tanh", Opcode::Tanh, [](double x) { return hyperbolic_tangent(x); }),
    on_floats("Sin", Opcode::Sin, [](double x) { return std::sin(x); }),
    on_floats("Cos", Opcode::Cos, [](double x) { return std::cos(x); }),
    on_floats("Tan", Opcode::Tan, [](double x) { return std::tan(x); }),
    on_floats("Asin", Opcode::Asin, [](double x) { return std::asin(x); }),
    on_floats("Acos", Opcode::Acos, [](double x) { return std::acos(x); }),
    on_floats("Atan", Opcode::Atan, [](double x) { return std::atan(x); }),
    on_floats("Sinh", Opcode::Sinh, [](double x) { return std::sinh(x); }),
    on_floats("Cosh", Opcode::Cosh, [](double x) { return std::cosh(x); }),
    on_floats("Asinh", Opcode::Asinh, [](double x) { return std::asinh(x); }),
    on_floats("Acosh", Opcode::Acosh, [](double x) { return std::acosh(x); }),
    on_floats("Atanh", Opcode::Atanh, [](double x) { return std::atanh(x); }),
    on_floats("Expm1", kNoKernel, [](double x) { return std::expm1(x); }),
    on_floats("Log1p", kNoKernel, [](double x) { return std::log1p(x); }),
    on_floats("LogAddExp", kNoKernel, [](double a, double b) { return log_add_exp(a, b); }),
    on_floats("Affine", kNoKernel, [](double x, double p, double q) { return p * x + q; }),
    on_floats("ScaledTanh", kNoKernel, [](double x, double p, double q) { return p * std::tanh(q * x); }),
    on_floats("Softsign", kNoKernel, [](double x) { return x / (1 + std::abs(x)); }),
    on_floats("Probit", kNoKernel, [](double p) { return probit(p); }),
    cheap_on_floats("ThresholdedRelu", [](double x, double p, double /*q*/) { return x > p ? x : 0; }),
    also_on(kIntegers,
            cheap_on_floats("Shrink", [](double x, double p, double q) { return x < -p  ? x + q
                                                                                : x > p ? x - q
                                                                                        : 0; })),
    on_integers("BitwiseAnd", std::bit_and<>()),
    on_integers("BitwiseOr", std::bit_or<>()),
    on_integers("BitwiseXor", std::bit_xor<>()),
    on_integers("BitwiseNot", std::bit_not<>()),
    on_integers("ShiftLeft", kShiftLeft),
    on_integers("ShiftRight", kShiftRight),
    on_floats("Sigmoid", Opcode::Sigmoid, [](double x) { return sigmoid(x); }),
    on_floats("Softplus", Opcode::Softplus,
              [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }),
    on_floats("Silu", Opcode::Silu, [](double x) { return x * sigmoid(x); }),
    on_floats("Gelu", Opcode::Gelu, [](double x) { return x * (std::erfc(-x / std::numbers::sqrt2) / 2); }),
    on_floats("GeluTanh", Opcode::GeluTanh,
              [](double x) { return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }),
    on_floats("LeakyRelu", Opcode::LeakyRelu, [](double x, double p, double /*q*/) { return x < 0 ? p * x : x; }),
    on_floats("Elu", Opcode::Elu, [](double x, double p, double q) { return x < 0 ? p * std::expm1(q * x) : x; }),
    on_floats("HardSigmoid", Opcode::HardSigmoid, [](double x, double p, double q) { return hard_sigmoid(x, p, q); }),
    on_floats("HardSwish", Opcode::HardSwish, [](double x, double p, double q) { return x * hard_sigmoid(x, p, q); }),
    also_on(kSmallFloats, cheap_on_floats<true>("IsNaN", [](auto x) { return std::isnan(x); })),
    // `p` and `q` say whether the negative and the positive one count.
    also_on(kSmallFloats, cheap_on_floats<true>("IsInf",
                                                [](auto x, float p, float q) {
                                                  return (int{x == -kInfinity} & int{p != 0}) +
                                                             (int{x == kInfinity} & int{q != 0}) !=
                                                         0;
                                                })),
    predicate("Equal", kNumbers | kBool, std::equal_to<>(),
              ORTOLAN_ON_DIMS(a == b         ? 1
                              : differ(a, b) ? 0
                                             : Dim::unknown())),
    predicate("Less", kNumbers, std::less<>(), ORTOLAN_ON_DIMS(less(a, b))),
    predicate("Greater", kNumbers, std::greater<>(), ORTOLAN_ON_DIMS(less(b, a))),
    predicate("LessOrEqual", kNumbers, std::less_equal<>(), ORTOLAN_ON_DIMS(1 - less(b, a))),
    predicate("GreaterOrEqual", kNumbers, std::greater_equal<>(), ORTOLAN_ON_DIMS(1 - less(a, b))),
    predicate("And", kBool, [](auto a, auto b) { return int{a != 0} & int{b != 0}; }),
    predicate("Or", kBool, [](auto a, auto b) { return int{a != 0} | int{b != 0}; }),
    predicate("Xor", kBool, std::not_equal_to<>()),
    predicate("Not", kBool, [](auto x) { return x == 0; }),
};

}  // namespace

const Function& function_named(std::string_view name) {
  const Function* found = std::ranges::find(kFunctions, name, &Function::name);
  check(found != std::end(kFunctions), ErrorCode::Failed, "there is no element-wise function {}", name);
  return *found;
}

}  // namespace ortolan::engine
