#include <cmath>
#include <numeric>

#include "ops/elementwise/functions.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// Operators that walk along one axis in order, for any numeric type.
namespace ortolan::engine {
namespace {

// Calls `work` with a widened copy of each line of a dense input along `axis`.
template <class Wide>
void for_lines(Execution& node, size_t axis, FunctionRef<void(int64_t line, std::span<Wide> values, int member)> work) {
  const Tensor& x = node.in(0);
  const int64_t length = x.shape[axis];
  const int64_t inner = element_count(x.shape, axis + 1);
  const PerMember<Wide> values = node.scratch.take_for_each<Wide>(node.team.size(), length);
  node.team.for_ranges(x.count() / length, 3 * length + 20, [&](Range lines, int member) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      widen(x.type, x.data + (line / inner * length * inner + line % inner) * element_size(x.type), inner, length,
            values[member]);
      work(line, {values[member], static_cast<size_t>(length)}, member);
    }
  });
}

// Writes values as one line of a dense output.
template <class Wide>
void store_line(std::span<const Wide> values, const Tensor& y, size_t axis, int64_t line) {
  const int64_t length = y.shape[axis];
  const int64_t inner = element_count(y.shape, axis + 1);
  const int64_t size = element_size(y.type);
  std::byte* to = y.data + (line / inner * length * inner + line % inner) * size;
  const int64_t run = inner == 1 ? length : 1;
  for (int64_t i = 0; i < length; i += run) narrow(&values[i], run, y.type, to + i * inner * size);
}

// Running sums, products or logarithms of sums. The second input is the axis.
class Cumulative final : public Operator {
 public:
  Cumulative(std::string_view name, std::string_view function, const Lowering& node)
      : Operator(name),
        function_(function_named(function)),
        is_exclusive_(node.flag("exclusive")),
        is_reversed_(node.flag("reverse")) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, function_.types);
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const size_t axis = checked_axis(node.integer(1), node.out().rank());
    with_wide_type(node.out().type, [&]<class Wide>(Wide) {
      const auto merge = std::get<Function::Loop<Wide>>(function_.loops);
      for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values, int) {
        if (is_reversed_) std::ranges::reverse(values);
        // The loop goes in order, so each result is there in time to be the next operand.
        merge(values.data(), values.data() + 1, std::ssize(values) - 1, {}, values.data() + 1);
        if (is_exclusive_) {
          std::shift_right(values.begin(), values.end(), 1);
          values[0] = function_.name == "Mul" ? 1 : 0;
        }
        if (is_reversed_) std::ranges::reverse(values);
        store_line<Wide>(values, node.out(), axis, line);
      });
    });
  }

 private:
  const Function& function_;
  bool is_exclusive_;
  bool is_reversed_;
};

// The second input is k. NaN counts as the largest value, and of equal values the first wins.
class TopK final : public Operator {
 public:
  explicit TopK(const Lowering& node)
      : Operator("TopK"), axis_(node.integer("axis", -1)), wants_largest_(node.flag("largest", true)) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.expect_type(1, kIndexTypes);
    node.out(0).type = node.in(0).type;
    node.out(1).type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    Dims shape = node.shape(0);
    Dim& length = shape[checked_axis(axis_, shape.size())];
    const std::optional<Dims> given = node.elements(1);
    const Dim k = given ? given->front() : Dim::unknown();
    check(k.highest() >= 0 && (length - k).highest() >= 0, "k is {}, but the axis has {} elements", k, length);
    length = k;
    node.out(0).shape = node.out(1).shape = shape;
  }

  void run(Execution& node) const override {
    const size_t axis = checked_axis(axis_, node.out().rank());
    const int64_t k = node.out().shape[axis];
    const PerMember<int64_t> orders = node.scratch.take_for_each<int64_t>(node.team.size(), node.in(0).shape[axis]);
    with_wide_type(node.out().type, [&]<class Wide>(Wide) {
      const PerMember<Wide> chosen = node.scratch.take_for_each<Wide>(node.team.size(), k);
      for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values, int member) {
        const auto comes_first = [&](int64_t i, int64_t j) {
          const Wide a = values[wants_largest_ ? i : j];
          const Wide b = values[wants_largest_ ? j : i];
          return a > b || (!(a < b) && (std::isnan(a) == std::isnan(b) ? i < j : std::isnan(a)));
        };
        const std::span order(orders[member], values.size());
        std::iota(order.begin(), order.end(), 0);
        // A small heap turns most values away with one comparison. A large one would cost more than selecting.
        if (16 * k < std::ssize(order)) {
          std::ranges::partial_sort(order, order.begin() + k, comes_first);
        } else {
          std::ranges::nth_element(order, order.begin() + k - 1, comes_first);
          std::ranges::sort(order.first(k), comes_first);
        }
        for (int64_t i = 0; i < k; ++i) chosen[member][i] = values[order[i]];
        store_line<Wide>({chosen[member], static_cast<size_t>(k)}, node.out(0), axis, line);
        store_line<int64_t>(order.first(k), node.out(1), axis, line);
      });
    });
  }

 private:
  int64_t axis_;
  bool wants_largest_;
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
      for_lines<Wide>(node, checked_axis(axis_, node.in(0).rank()), [&](int64_t line, std::span<Wide> values, int) {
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

void lower_top_k(Lowering& node) {
  Value* k = node.input(1) ? node.input(1) : node.integers({node.get<int64_t>("k")});
  node.finish(node.add_node(std::make_shared<TopK>(node), {node.input(0), k}, 2).outputs);
}

void lower_log_cum_sum_exp(Lowering& node) {
  node.finish(std::make_shared<Cumulative>("LogCumSumExp", "LogAddExp", node),
              {node.input(0), node.integers({node.integer("axis", 0)})});
}

constexpr OperatorEntry kEntries[] = {
    {"CumSum", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumSum", "Add", node)); }},
    {"CumProd", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumProd", "Mul", node)); }},
    {"LogCumSumExp", 1, 1, lower_log_cum_sum_exp},
    {"TopK", 1, 2, lower_top_k, kExact, 2},
    {"ArgMax", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, true)); }, kExact},
    {"ArgMin", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, false)); }, kExact},
};

}  // namespace

OperatorEntries along_axis_operators() { return kEntries; }

}  // namespace ortolan::engine
