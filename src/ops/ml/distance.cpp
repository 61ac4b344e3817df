#include "ops/ml/scores.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// From the differences themselves. Expanding the square would be a matrix product, but loses the digits of near points.
class SquaredDistances final : public Operator {
 public:
  SquaredDistances() : Operator("SquaredDistances") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    node.expect_same_type(1, 0);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const Dims& a = node.shape(0);
    const Dims& b = node.shape(1);
    check(a.size() == 2 && b.size() == 2 && !differ(a[1], b[1]), "points of the shapes {} and {} have no distance", a,
          b);
    node.out().shape = Dims{a[0], b[0]};
  }

  void run(Execution& node) const override {
    const int64_t depth = node.in(0).shape[1];
    const int64_t columns = node.out().shape[1];
    with_float_type(node.out().type, [&]<class T>(T) {
      node.team.for_ranges(node.out().count(), depth / 2 + 10, [&](Range pairs, int) {
        for (int64_t i = pairs.begin; i < pairs.end; ++i)
          node.out().as<T>()[i] =
              distance(node.in(0).as<T>() + i / columns * depth, node.in(1).as<T>() + i % columns * depth, depth);
      });
    });
  }

 private:
  // Separate sums, which the compiler keeps in vectors.
  template <class T>
  static T distance(const T* a, const T* b, int64_t depth) {
    constexpr int64_t kSums = 8;
    T sums[kSums] = {};
    int64_t k = 0;
    for (; k + kSums <= depth; k += kSums) {
#pragma GCC unroll 8
      for (int64_t j = 0; j < kSums; ++j) sums[j] += (a[k + j] - b[k + j]) * (a[k + j] - b[k + j]);
    }
    T total = 0;
    for (; k < depth; ++k) total += (a[k] - b[k]) * (a[k] - b[k]);
    for (const T sum : sums) total += sum;
    return total;
  }
};

void lower_distances(Lowering& node) {
  Value* squares = squared_distances(node, node.input(0), node.input(1));
  node.finish({node.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : node.emit("Sqrt", {squares})});
}

constexpr OperatorEntry kEntries[] = {{"CDist", 2, 2, lower_distances}};

}  // namespace

Value* squared_distances(Builder& builder, Value* a, Value* b) {
  return builder.add(std::make_shared<SquaredDistances>(), {a, b});
}

OperatorEntries microsoft_distance_operators() { return kEntries; }

}  // namespace ortolan::engine
