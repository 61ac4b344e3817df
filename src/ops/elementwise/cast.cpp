#include "ops/elementwise/cast.h"

#include <cmath>

#include "kernels/dispatch.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/runs.h"
#include "ops/registry.h"
#include "ops/text/strings.h"
#include "tensor/common_types.h"
#include "tensor/copy.h"

// The element-wise operators that convert between types.
namespace ortolan::engine {
namespace {

std::optional<Storage> storage_of(ElementType type) {
  switch (type) {
    case ElementType::Float16: return Storage::Float16;
    case ElementType::BFloat16: return Storage::BFloat16;
    case ElementType::Int8: return Storage::Int8;
    case ElementType::Uint8: return Storage::Uint8;
    case ElementType::Int16: return Storage::Int16;
    case ElementType::Int32: return Storage::Int32;
    default: return std::nullopt;
  }
}

// What only the small floats need to know.
struct Conversion {
  enum Rounding { kUp, kDown, kNearest };

  bool saturates = true;
  Rounding to_power_of_two = kUp;

  double prepare(double x, ElementType to) const {
    if (to == ElementType::Float8E8M0 && std::isfinite(x) && x != 0) {
      const double size = std::abs(x);
      const double below = std::ldexp(1, std::ilogb(size));
      x = (to_power_of_two == kUp ? size > below : to_power_of_two == kNearest && size >= 1.5 * below) ? 2 * below
                                                                                                       : below;
    }
    return saturates ? std::clamp(x, value_range(to).lowest, value_range(to).highest) : x;
  }
};

class Cast final : public Broadcasting {
 public:
  // An implicit one only brings a result back to the 16-bit type that the file states.
  Cast(ElementType to, Conversion conversion, bool is_implicit = false)
      : Broadcasting(is_implicit ? "Narrow" : "Cast"), is_implicit(is_implicit), to_(to), conversion_(conversion) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kReals);
    check(kReals.contains(to_), ErrorCode::InvalidGraph, "there is no cast to {}", to_);
    node.out().type = to_;
  }

  void run(Execution& node) const override {
    const ElementType from = node.in(0).type;
    const std::optional<Storage> storage = storage_of(from == ElementType::Float ? to_ : from);
    if (storage && (from == ElementType::Float || to_ == ElementType::Float) &&
        same_layout(node.out().shape, node.in(0).strides, node.out().strides))
      return convert_floats(*storage, node);
    if (const DirectConversion convert = direct_conversion(from, to_))
      return map_runs(node, 0.7,
                      [&](const std::byte* const* in, int64_t count, std::byte* out) { convert(in[0], count, out); });
    if (kSmallFloats.contains(to_)) {
      return map_widened<double>(node, [&](const double* in, const double* /*same*/, int64_t count, double* out) {
        std::transform(in, in + count, out, [&](double x) { return conversion_.prepare(x, to_); });
      });
    }
    with_wide_type(from, [&]<class Wide>(Wide) {
      map_widened<Wide>(
          node, [](const Wide* in, const Wide* /*same*/, int64_t count, Wide* out) { std::copy_n(in, count, out); });
    });
  }

  const bool is_implicit;

 private:
  void convert_floats(Storage storage, Execution& node) const {
    constexpr int64_t kRun = 1024;
    const Tensor& x = node.in(0);
    const Tensor& y = node.out();
    node.team.for_ranges(ceil_div(y.count(), kRun), kRun / 4, [&](Range runs, int) {
      const int64_t first = runs.begin * kRun;
      const int64_t count = std::min(runs.end * kRun, y.count()) - first;
      to_ == ElementType::Float
          ? kernels().to_floats(storage, x.data + first * element_size(x.type), count, y.as<float>() + first)
          : kernels().from_floats(storage, x.as<float>() + first, count, y.data + first * element_size(y.type));
    });
  }

  Dim element(const Dims& arguments, Inference& /*node*/) const override {
    const Dim& x = arguments[0];
    return to_ != ElementType::Bool || x == 0 ? x : differ(x, 0) ? 1 : Dim::unknown();
  }

  ElementType to_;
  Conversion conversion_;
};

class BitCast final : public Operator {
 public:
  explicit BitCast(ElementType to) : Operator("BitCast"), to_(to) {}

  void infer_types(Inference& node) const override {
    const ElementType from = node.in(0).type;
    check(from != ElementType::String && to_ != ElementType::String && element_bits(from) == element_bits(to_),
          ErrorCode::InvalidGraph, "the bits of {} cannot be read as {}", from, to_);
    node.out().type = to_;
  }

  void infer_shapes(Inference& node) const override { node.out().shape = node.shape(0); }
  void run(Execution& node) const override { copy(node.in(0), node.out(), node.team); }

 private:
  ElementType to_;
};

// The real or the imaginary part.
class ComplexPart final : public Operator {
 public:
  explicit ComplexPart(int64_t part) : Operator("ComplexPart"), part_(part) {}

  static Tensor view(const Tensor& complex, int64_t part) {
    Tensor parts = complex;
    parts.type = part_type(complex.type);
    for (int64_t& stride : parts.strides) stride *= 2;
    return parts.view(parts.shape, parts.strides, part);
  }

  void infer_types(Inference& node) const override { node.out().type = part_type(node.in(0).type); }
  void infer_shapes(Inference& node) const override { node.out().shape = node.shape(0); }
  void run(Execution& node) const override { copy(view(node.in(0), part_), node.out(), node.team); }

 private:
  int64_t part_;
};

// From two parts of one shape.
class Complex final : public Operator {
 public:
  explicit Complex(ElementType type) : Operator("Complex"), type_(type) {}

  void infer_types(Inference& node) const override { node.out().type = type_; }
  void infer_shapes(Inference& node) const override { node.out().shape = node.shape(0); }
  void run(Execution& node) const override {
    for (const int64_t part : {0, 1}) copy(node.in(part), ComplexPart::view(node.out(), part), node.team);
  }

 private:
  ElementType type_;
};

// The float32 value that a 16-bit one was narrowed from, or null.
Value* unrounded(const Value* x) {
  const auto* narrowing = x ? produced_by<Cast>(x) : nullptr;
  return narrowing && narrowing->is_implicit ? x->producer->inputs[0] : nullptr;
}

// These do not come from the node's attributes, so any two with one input are twins.
Value* add_cast(Builder& builder, Value* x, ElementType to, bool is_implicit) {
  Node& node = builder.add_node(std::make_shared<Cast>(to, Conversion(), is_implicit), {x}, 1);
  node.key = format("{} to {}", node.op->name(), to);
  return node.outputs[0];
}

void finish_cast(Lowering& node, ElementType to) {
  Value* x = node.input(0);
  if (to == node.type()) return node.finish({x});
  if (to == ElementType::String) return node.finish(numbers_to_strings(), {x});
  if (node.type() == ElementType::String)
    x = node.add(strings_to_numbers(kIntegers.contains(to) ? to : ElementType::Double), {x});
  if (to == ElementType::Float && unrounded(x)) x = unrounded(x);
  const auto rounding = static_cast<Conversion::Rounding>(node.choice("round_mode", {"up", "down", "nearest"}));
  node.finish({to == x->fact.type
                   ? x
                   : node.add(std::make_shared<Cast>(to, Conversion{node.flag("saturate", true), rounding}), {x})});
}

void lower_cast(Lowering& node) {
  if (node.opset() >= 6) return finish_cast(node, element_type_from(node.get<int64_t>("to")));
  const size_t position = node.choice("to", {"FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING",
                                             "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
  finish_cast(node, static_cast<ElementType>(position + 1));
}

constexpr OperatorEntry kEntries[] = {
    {"Cast", 1, 1, lower_cast, kExact},
    {"CastLike", 2, 2, [](Lowering& node) { finish_cast(node, node.input(1)->fact.type); }, kExact},
    {"BitCast", 1, 1,
     [](Lowering& node) { node.finish(std::make_shared<BitCast>(element_type_from(node.get<int64_t>("to")))); },
     kExact},
};

}  // namespace

Value* cast(Builder& builder, Value* x, ElementType type) {
  return x->fact.type == type ? x : add_cast(builder, x, type, false);
}

Value* rounded(Builder& builder, Value* x, ElementType type) {
  const ElementType wide = x->fact.type;
  x = apply(builder, "Round", {x});
  if (type == ElementType::Bool) return cast(builder, x, type);
  // The highest 64-bit values round up to a float that is out of range.
  const ValueRange range = value_range(type);
  const double highest = element_bits(type) == 64 ? std::nextafter(range.highest, 0) : range.highest;
  x = apply(builder, "Max", {x, builder.scalar(wide, range.lowest)});
  return cast(builder, apply(builder, "Min", {x, builder.scalar(wide, highest)}), type);
}

Value* interpolate(Builder& builder, Value* x, FunctionRef<Value*(Value*)> function) {
  const ElementType type = x->fact.type;
  if (kNativeFloats.contains(type)) return function(x);
  if (kComplex.contains(type)) {
    const auto part = [&](int64_t index) { return function(builder.add(std::make_shared<ComplexPart>(index), {x})); };
    return builder.add(std::make_shared<Complex>(type), {part(0), part(1)});
  }
  return rounded(builder, function(cast(builder, x, element_size(type) < 4 ? ElementType::Float : ElementType::Double)),
                 type);
}

void widen_half_floats(Lowering& node, Treatment treatment) {
  if (treatment != kComputes && (treatment != kMoves || std::ranges::none_of(node.inputs(), unrounded))) return;
  node.widen_inputs([&](Value* x) {
    // Not through the lowering, whose numbering of its nodes must not depend on where its inputs came from.
    Builder builder(node.graph, nullptr, node.origins());
    return unrounded(x) ? unrounded(x) : cast(builder, x, ElementType::Float);
  });
}

void convert_results(Lowering& node) {
  for (size_t i = 0; i < node.results.size(); ++i) {
    Value*& result = node.results[i];
    if (result == nullptr || node.result_type(i) == result->fact.type) continue;
    const ElementType type = node.result_type(i);
    result = add_cast(node, result, type, result->fact.type == ElementType::Float && kHalfFloats.contains(type));
  }
}

OperatorEntries cast_operators() { return kEntries; }

}  // namespace ortolan::engine
