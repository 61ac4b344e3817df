#include <cmath>

#include "kernels/vectorized.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/runs.h"
#include "ops/registry.h"
#include "tensor/copy.h"

// The element-wise operators that choose among three inputs.
namespace ortolan::engine {
namespace {

class Where final : public Broadcasting {
 public:
  Where() : Broadcasting("Where") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kBool);
    node.expect_same_type(2, 1);
    node.out().type = node.in(1).type;
  }

  void run(Execution& node) const override {
    with_element_size(element_size(node.out().type), [&]<class T>(T) {
      map_runs(node, 0.7, [](const std::byte* const* in, int64_t count, std::byte* out) {
        const std::byte* condition = in[0];
        const auto* yes = reinterpret_cast<const T*>(in[1]);
        const auto* no = reinterpret_cast<const T*>(in[2]);
        vectorized([=] {
          for (int64_t i = 0; i < count; ++i) {
            const T a = yes[i];
            const T b = no[i];
            reinterpret_cast<T*>(out)[i] = condition[i] != std::byte{0} ? a : b;
          }
        });
      });
    });
  }

 private:
  Dim element(const Dims& arguments, Inference& /*node*/) const override {
    return !arguments[0].is_constant() ? Dim::unknown() : arguments[arguments[0] != 0 ? 1 : 2];
  }
};

class Clip final : public Broadcasting {
 public:
  Clip() : Broadcasting("Clip") {}

  void infer_types(Inference& node) const override {
    for (const size_t bound : {1, 2}) node.expect_same_type(bound, 0);
    Operator::infer_types(node);
  }

  void run(Execution& node) const override {
    if (node.out().type == ElementType::Double) return clip<double>(node);
    node.out().type == ElementType::Int32 ? clip<int32_t>(node) : clip<int64_t>(node);
  }

 private:
  template <class T>
  static void clip(Execution node) {
    const T low = *node.in(1).as<T>();
    // A bound that is NaN makes every result so.
    const T high = std::isnan(low) ? low : *node.in(2).as<T>();
    node.inputs = node.inputs.first(1);
    map_runs(node, 0.7, [=](const std::byte* const* in, int64_t count, std::byte* out) {
      vectorized([=, x = reinterpret_cast<const T*>(in[0]), y = reinterpret_cast<T*>(out)] {
        for (int64_t i = 0; i < count; ++i)
          y[i] = std::isnan(high) ? high : std::min(T{std::max(T{x[i]}, T{low})}, T{high});
      });
    });
  }

  Dim element(const Dims& arguments, Inference& /*node*/) const override {
    return min(max(arguments[0], arguments[1]), arguments[2]);
  }
};

void lower_where(Lowering& node) {
  node.set_result_type(0, node.stated_type(1));
  node.finish(where());
}

constexpr OperatorEntry kEntries[] = {{"Where", 3, 3, lower_where, kMoves}};

}  // namespace

OperatorPtr where() { return std::make_shared<Where>(); }
OperatorPtr clip() { return std::make_shared<Clip>(); }
OperatorEntries choice_operators() { return kEntries; }

}  // namespace ortolan::engine
