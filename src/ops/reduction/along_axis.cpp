#include <cmath>

#include "ops/registry.h"
#include "tensor/widen.h"

// Operators that walk along one axis in order, for any numeric type.
namespace ortolan::engine {
namespace {

// Calls `work` with a widened copy of each line of a dense input along `axis`.
template <class Wide>
void for_lines(Execution& node, size_t axis, FunctionRef<void(int64_t line, std::span<Wide> values)> work) {
  const Tensor& x = node.in(0);
  const int64_t length = x.shape[axis];
  const int64_t inner = element_count(x.shape, axis + 1);
  const PerMember<Wide> values = node.scratch.take_for_each<Wide>(node.team.size(), length);
  node.team.for_ranges(x.count() / length, 3 * length + 20, [&](Range lines, int member) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      widen(x.type, x.data + (line / inner * length * inner + line % inner) * element_size(x.type), inner, length,
            values[member]);
      work(line, {values[member], static_cast<size_t>(length)});
    }
  });
}

class CumSum final : public Operator {
 public:
  explicit CumSum(const Lowering& node)
      : Operator("CumSum"), is_exclusive_(node.flag("exclusive")), is_reversed_(node.flag("reverse")) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    check(!differ(product(node.shape(1)), 1), "the axis has the shape {}, but must be a scalar", node.shape(1));
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const size_t axis = checked_axis(to_vector<int64_t>(node.in(1))[0], y.rank());
    const int64_t inner = y.strides[axis];
    const int64_t size = element_size(y.type);
    with_wide_type(y.type, [&]<class Wide>(Wide) {
      // Unsigned sums wrap around, where signed ones would be undefined.
      std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide> zero = 0;
      for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values) {
        const int64_t length = std::ssize(values);
        auto sum = zero;
        for (int64_t i = 0; i < length; ++i) {
          Wide& value = values[is_reversed_ ? length - 1 - i : i];
          const auto before = std::exchange(sum, sum + value);
          value = static_cast<Wide>(is_exclusive_ ? before : sum);
        }
        std::byte* to = y.data + (line / inner * length * inner + line % inner) * size;
        const int64_t run = inner == 1 ? length : 1;
        for (int64_t i = 0; i < length; i += run) narrow(&values[i], run, y.type, to + i * inner * size);
      });
    });
  }

 private:
  bool is_exclusive_;
  bool is_reversed_;
};

// A NaN wins, as it does in Max and Min.
class ArgExtreme final : public Operator {
 public:
  ArgExtreme(const Lowering& node, bool wants_largest)
      : Operator(wants_largest ? "ArgMax" : "ArgMin"),
        axis_(node.integer("axis", 0)),
        keeps_axis_(node.flag("keepdims", true)),
        prefers_last_(node.flag("select_last_index")),
        wants_largest_(wants_largest) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.out().type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    Dims& shape = node.out().shape.emplace(node.shape(0));
    const size_t axis = checked_axis(axis_, shape.size());
    const bool is_empty = std::exchange(shape[axis], 1) == 0;
    check(!is_empty || !differ(product(shape), 0), "axis {} of the shape {} is empty, so it has no extreme", axis,
          node.shape(0));
    if (!keeps_axis_) shape.erase(shape.begin() + axis);
  }

  void run(Execution& node) const override {
    with_wide_type(node.in(0).type, [&]<class Wide>(Wide) {
      for_lines<Wide>(node, checked_axis(axis_, node.in(0).rank()), [&](int64_t line, std::span<Wide> values) {
        if (prefers_last_) std::ranges::reverse(values);
        int64_t best = 0;
        for (int64_t i = 1; i < std::ssize(values) && !std::isnan(values[best]); ++i) {
          if (!(wants_largest_ ? values[i] <= values[best] : values[i] >= values[best])) best = i;
        }
        node.out().as<int64_t>()[line] = prefers_last_ ? std::ssize(values) - 1 - best : best;
      });
    });
  }

 private:
  int64_t axis_;
  bool keeps_axis_;
  bool prefers_last_;
  bool wants_largest_;
};

constexpr OperatorEntry kEntries[] = {
    {"CumSum", 2, 2, [](Lowering& node) { node.finish(std::make_shared<CumSum>(node)); }},
    {"ArgMax", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, true)); }},
    {"ArgMin", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, false)); }},
};

}  // namespace

OperatorEntries along_axis_operators() { return kEntries; }

}  // namespace ortolan::engine
