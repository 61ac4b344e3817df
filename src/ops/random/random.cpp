#include <mutex>
#include <random>

#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/random/generator.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Each node has a generator of its own, which goes on from run to run. With a seed, a new session repeats the numbers.
class Drawing : public Operator {
 public:
  Drawing(std::string_view name, const Lowering& node) : Operator(name), generator_(seed_of(node)) {}

  bool is_repeatable() const final { return false; }

  void run(Execution& node) const final {
    const std::scoped_lock lock(mutex_);
    draw(node, generator_);
  }

 private:
  virtual void draw(Execution& node, Generator& generator) const = 0;

  static uint32_t seed_of(const Lowering& node) {
    if (!node.attributes().contains("seed")) return std::random_device()();
    if (node.op_type() == "Dropout") return node.get<int64_t>("seed");
    return to_vector<int64_t>(scalar_tensor(ElementType::Float, node.get<float>("seed")))[0];
  }

  mutable std::mutex mutex_;
  mutable Generator generator_;
};

// Its input is the shape.
class Random final : public Drawing {
 public:
  // The parameters are the mean and the deviation, or the bounds.
  Random(const Lowering& node, ElementType type, bool is_normal, float first, float second)
      : Drawing(is_normal ? "RandomNormal" : "RandomUniform", node),
        type_(type),
        is_normal_(is_normal),
        first_(first),
        second_(second) {}

  void infer_types(Inference& node) const override { node.out().type = type_; }
  void infer_shapes(Inference& node) const override { node.out().shape = elements_or_unknowns(node, 0); }

 private:
  void draw(Execution& node, Generator& generator) const override {
    with_float_type(type_, [&]<class T>(T) {
      const std::span<T> values = node.out().elements<T>();
      is_normal_ ? generator.fill_normal<T>(values, first_, second_)
                 : generator.fill_uniform<T>(values, first_, T{second_} - first_);
    });
  }

  ElementType type_;
  bool is_normal_;
  float first_;
  float second_;
};

// Takes the running sums of each row's probabilities.
class Multinomial final : public Drawing {
 public:
  explicit Multinomial(const Lowering& node) : Drawing("Multinomial", node), samples_(node.count("sample_size", 1)) {}

  void infer_types(Inference& node) const override { node.out().type = ElementType::Int64; }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 2, 2);
    check(node.shape(0)[1] != 0, "there are no classes to draw from");
    node.out().shape = Dims{node.shape(0)[0], samples_};
  }

 private:
  void draw(Execution& node, Generator& generator) const override {
    const int64_t classes = node.in(0).shape[1];
    for (int64_t i = 0; i < node.out().count(); ++i) {
      const double* sums = node.in(0).as<double>() + i / samples_ * classes;
      node.out().as<int64_t>()[i] =
          std::upper_bound(sums, sums + classes - 1, generator.uniform<double>() * sums[classes - 1]) - sums;
    }
  }

  int64_t samples_;
};

ElementType computed_type(ElementType type) { return type == ElementType::Double ? type : ElementType::Float; }

void lower_random(Lowering& node) {
  const bool is_normal = node.op_type().starts_with("RandomNormal");
  const ElementType type = node.element_type("dtype", node.input(0) ? node.type() : ElementType::Float);
  check(kFloats.contains(type), ErrorCode::InvalidGraph, "it cannot draw values of the type {}", type);
  Value* shape = node.input(0) ? node.emit("Shape", {node.input(0)}) : node.integers(node.list("shape"));
  node.set_result_type(0, type);
  node.finish(std::make_shared<Random>(node, computed_type(type), is_normal, node.number(is_normal ? "mean" : "low", 0),
                                       node.number(is_normal ? "scale" : "high", 1)),
              {shape});
}

Value* uniform_like(Lowering& node, Value* x) {
  return node.add(std::make_shared<Random>(node, x->fact.type, false, 0, 1), {node.emit("Shape", {x})});
}

void lower_bernoulli(Lowering& node) {
  Value* chance = cast(node, node.input(0), computed_type(node.type()));
  node.set_result_type(0, node.element_type("dtype", node.type()));
  node.finish({node.emit("Less", {uniform_like(node, chance), chance})});
}

void lower_multinomial(Lowering& node) {
  Value* chances = node.emit("Softmax", {cast(node, node.input(0), ElementType::Double)});
  node.set_result_type(0, node.element_type("dtype", ElementType::Int32));
  node.finish(std::make_shared<Multinomial>(node), {node.emit("CumSum", {chances, Shape{-1}})});
}

void lower_dropout(Lowering& node) {
  Value* x = node.input(0);
  node.set_result_type(1, node.opset() < 10 ? node.stated_type(0) : ElementType::Bool);
  if (node.input(2) == nullptr || node.input(2)->scalar() == 0.0)
    return node.finish({x, node.emit("Expand", {node.scalar(ElementType::Bool, 1), node.emit("Shape", {x})})});
  const ElementType type = computed_type(node.type());
  x = cast(node, x, type);
  Value* ratio = node.emit(
      "Where", {node.input(2), node.input(1) ? cast(node, node.input(1), type) : node.scalar(type, 0.5), 0.0});
  Value* is_kept = node.emit("GreaterOrEqual", {uniform_like(node, x), ratio});
  node.set_result_type(0, node.stated_type(0));
  node.finish(
      {node.emit("Where", {is_kept, node.emit("Div", {x, node.emit("Sub", {node.scalar(type, 1), ratio})}), 0.0}),
       is_kept});
}

constexpr OperatorEntry kEntries[] = {
    {"RandomNormal", 0, 0, lower_random},
    {"RandomUniform", 0, 0, lower_random},
    {"RandomNormalLike", 1, 1, lower_random, kExact},
    {"RandomUniformLike", 1, 1, lower_random, kExact},
    {"Bernoulli", 1, 1, lower_bernoulli, kExact},
    {"Multinomial", 1, 1, lower_multinomial, kExact},
    {"Dropout", 1, 3, lower_dropout, kMoves, 2},
};

}  // namespace

OperatorEntries random_operators() { return kEntries; }

}  // namespace ortolan::engine
