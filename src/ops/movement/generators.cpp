#include "ops/movement/generators.h"

#include <cmath>
#include <map>

#include "base/limits.h"
#include "kernels/vectorized.h"
#include "ops/registry.h"
#include "tensor/strings.h"
#include "tensor/widen.h"

// Operators that make a tensor from attributes, shapes or a few numbers.
namespace ortolan::engine {
namespace {

// Its shape rule always gives the elements.
class Planned : public Operator {
 public:
  using Operator::Operator;

  void infer_types(Inference& node) const override { node.out().type = ElementType::Int64; }
  void arrange(Arrangement& /*node*/) const final {}
  void run(Execution& /*node*/) const final {}
};

class ShapeOf final : public Planned {
 public:
  ShapeOf(int64_t start, int64_t end) : Planned("Shape"), start_(start), end_(end) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const auto at = [rank = std::ssize(x)](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    node.out().elements.emplace(x.begin() + at(start_), x.begin() + std::max(at(start_), at(end_)));
    node.out().shape = Dims{std::ssize(*node.out().elements)};
  }

 private:
  int64_t start_;
  int64_t end_;
};

class SizeOf final : public Planned {
 public:
  SizeOf() : Planned("Size") {}

  void infer_shapes(Inference& node) const override {
    node.out().shape.emplace();
    node.out().elements = Dims{product(node.shape(0))};
  }
};

class ShapeValue final : public Planned {
 public:
  // `symbols` refers to the node's inputs.
  ShapeValue(ElementType type, const Shape& shape, Dims elements, std::map<int, Graph::Symbol> symbols)
      : Planned(kShapeValue),
        type_(type),
        shape_(shape.begin(), shape.end()),
        elements_(std::move(elements)),
        symbols_(std::move(symbols)) {}

  void infer_types(Inference& node) const override { node.out().type = type_; }

  void infer_shapes(Inference& node) const override {
    const auto symbol = [&](int number) { return node.shape(symbols_.at(number).input)[symbols_.at(number).axis]; };
    node.out().shape = shape_;
    Dims& elements = node.out().elements.emplace();
    elements.reserve(elements_.size());
    for (const Dim& element : elements_) elements.push_back(element.substitute(symbol));
  }

 private:
  ElementType type_;
  Dims shape_;
  Dims elements_;
  std::map<int, Graph::Symbol> symbols_;
};

class RangeOf final : public Operator {
 public:
  RangeOf() : Operator("Range") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kFloats | kSignedIntegers);
    node.expect_same_type(1, 0);
    node.expect_same_type(2, 0);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    for (size_t input = 0; input < 3; ++input) node.expect_scalar(input);
    node.out().shape = Dims{kFloats.contains(node.in(0).type) ? float_count(node) : integer_count(node)};
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const auto fill = [&]<class Wide>(Wide) {
      Wide start;
      Wide delta;
      widen(y.type, node.in(0).data, 1, 1, &start);
      widen(y.type, node.in(2).data, 1, 1, &delta);
      constexpr int kRun = 512;
      node.team.for_ranges(ceil_div(y.count(), kRun), kRun / 2, [&](Range runs, int) {
        Wide values[kRun];
        for (int64_t first = runs.begin * kRun; first < runs.end * kRun; first += kRun) {
          const auto count = static_cast<int>(std::min<int64_t>(kRun, y.count() - first));
          vectorized([=, to = +values, base = static_cast<Wide>(first)] {
            // Integers can be added up, which vectors do faster than they multiply.
            Wide next = start + base * delta;
            for (int i = 0; i < count; ++i, next += delta)
              to[i] = std::is_integral_v<Wide> ? next : start + (base + static_cast<Wide>(i)) * delta;
          });
          narrow(values, count, y.type, y.data + first * element_size(y.type));
        }
      });
    };
    kFloats.contains(y.type) ? fill(double{}) : fill(uint64_t{});
  }

 private:
  static Dim float_count(const Inference& node) {
    const auto start = node.numbers(0);
    const auto limit = node.numbers(1);
    const auto delta = node.numbers(2);
    if (!start || !limit || !delta) return Dim::unknown();
    const double count = std::ceil((limit->front() - start->front()) / delta->front());
    check(delta->front() != 0 && count <= limits::kElements, "there is no range from {} to {} in steps of {}",
          start->front(), limit->front(), delta->front());
    return static_cast<int64_t>(std::max(count, 0.0));
  }

  static Dim integer_count(const Inference& node) {
    const auto start = node.elements(0);
    const auto limit = node.elements(1);
    const auto delta = node.integers(2);
    if (!start || !limit || !delta) return Dim::unknown();
    check(delta->back() != 0, "delta must not be zero");
    const Dim sign = delta->back() > 0 ? 1 : -1;
    return max(ceil_div((limit->front() - start->front()) * sign, sign * delta->back()), 0);
  }
};

Tensor constant_value(const Lowering& node) {
  if (const auto* value = node.find<Tensor>("value")) return *value;
  if (const auto* value = node.find<float>("value_float")) return scalar_tensor(ElementType::Float, *value);
  if (const auto* value = node.find<int64_t>("value_int"))
    return make_tensor<int64_t>(ElementType::Int64, {}, {value, 1});
  if (const auto* values = node.find<std::vector<int64_t>>("value_ints")) return integer_tensor(*values);
  if (const auto* values = node.find<std::vector<float>>("value_floats")) return float_tensor(*values);
  if (const auto* value = node.find<std::string>("value_string")) return string_tensor({}, {*value});
  if (const auto* values = node.find<std::vector<std::string>>("value_strings"))
    return string_tensor({std::ssize(*values)}, *values);
  const auto* sparse = node.find<Tensor>("sparse_value");
  check(sparse != nullptr, ErrorCode::InvalidGraph, "it has no value");
  return *sparse;
}

class EyeLike final : public Operator {
 public:
  EyeLike(ElementType type, int64_t diagonal)
      : Operator("EyeLike"), one_(scalar_tensor(type, 1)), diagonal_(diagonal) {}

  void infer_types(Inference& node) const override { node.out().type = one_.type; }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 2, 2);
    node.out().shape = node.shape(0);
  }

  void arrange(Arrangement& /*node*/) const override {}

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const int64_t width = y.shape[1];
    const int64_t size = element_size(y.type);
    node.team.for_ranges(y.shape[0], 10 + width * size / 16, [&](Range rows, int) {
      std::fill_n(y.data + rows.begin * width * size, rows.size() * width * size, std::byte{0});
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        if (diagonal_ >= -row && diagonal_ < width - row)
          std::copy_n(one_.data, size, y.data + (row * width + row + diagonal_) * size);
      }
    });
  }

 private:
  Tensor one_;
  int64_t diagonal_;
};

void lower_eye_like(Lowering& node) {
  node.finish(std::make_shared<EyeLike>(node.element_type("dtype", node.type()), node.integer("k", 0)));
}

constexpr OperatorEntry kEntries[] = {
    {"Constant", 0, 0, [](Lowering& node) { node.finish({node.graph.constant(constant_value(node))}); }},
    {"Shape", 1, 1,
     [](Lowering& node) {
       node.finish(std::make_shared<ShapeOf>(node.integer("start", 0), node.integer("end", INT64_MAX)));
     },
     kMoves},
    {"Size", 1, 1, [](Lowering& node) { node.finish(std::make_shared<SizeOf>()); }, kMoves},
    {"EyeLike", 1, 1, lower_eye_like, kExact},
    {"Range", 3, 3, [](Lowering& node) { node.finish(std::make_shared<RangeOf>()); }, kExact},
};

}  // namespace

Value* shape_value(Builder& builder, ElementType type, const Shape& shape, const Dims& elements) {
  if (const std::optional<Shape> values = to_constants(elements))
    return builder.graph.constant(make_tensor<int64_t>(type, shape, *values));
  std::vector<Value*> inputs;
  std::map<int, Graph::Symbol> symbols;
  const auto note = [&](int number) {
    const Graph::Symbol& symbol = builder.graph.symbols[number];
    if (symbols.try_emplace(number, Graph::Symbol{inputs.size(), symbol.axis}).second)
      inputs.push_back(builder.graph.inputs()[symbol.input]);
    return Dim::input_symbol(number);
  };
  for (const Dim& element : elements) element.substitute(note);
  return builder.add(std::make_shared<ShapeValue>(type, shape, elements, std::move(symbols)), std::move(inputs));
}

OperatorEntries generator_operators() { return kEntries; }

}  // namespace ortolan::engine
