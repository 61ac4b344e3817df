#include "ops/elementwise/functions.h"
#include "ops/reduction/lines.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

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
    const bool has_few_columns = element_count(node.out().shape, axis + 1) < kFewestColumns;
    if (!has_few_columns && !is_exclusive_ && function_.direct_loop(node.out().type)) return run_directly(node, axis);
    with_wide_type(node.out().type, [&]<class Wide>(Wide) {
      has_few_columns ? run_by_lines<Wide>(node, axis) : run_by_rows<Wide>(node, axis);
    });
  }

 private:
  int neutral() const { return function_.name == "Mul" ? 1 : 0; }

  template <class Wide>
  void run_by_lines(Execution& node, size_t axis) const {
    const auto merge = std::get<Function::Loop<Wide>>(function_.loops);
    const bool adds = function_.name == "Add";
    for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values, int) {
      if (is_reversed_) std::ranges::reverse(values);
      if (adds) {
        std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide> sum = values[0];
        for (Wide& value : values.subspan(1)) value = static_cast<Wide>(sum += value);
      } else {
        // The loop goes in order, so each result is there in time to be the next operand.
        merge(values.data(), values.data() + 1, std::ssize(values) - 1, {}, values.data() + 1);
      }
      if (is_exclusive_) {
        std::shift_right(values.begin(), values.end(), 1);
        values[0] = neutral();
      }
      if (is_reversed_) std::ranges::reverse(values);
      store_line<Wide>(values, node.out(), axis, line);
    });
  }

  template <class Wide>
  void run_by_rows(Execution& node, size_t axis) const {
    const auto merge = std::get<Function::Loop<Wide>>(function_.loops);
    const Tensor& y = node.out();
    for_bands(node, axis, [&](const Band& band) {
      Wide totals[kMostColumns];
      Wide values[kMostColumns];
      std::fill_n(totals, band.columns, neutral());
      for (int64_t i = 0; i < y.shape[axis]; ++i) {
        const int64_t offset = band.offset(is_reversed_ ? y.shape[axis] - 1 - i : i) * element_size(y.type);
        if (is_exclusive_) narrow(totals, band.columns, y.type, y.data + offset);
        widen(y.type, node.in(0).data + offset, 1, band.columns, i == 0 ? totals : values);
        if (i > 0) merge(totals, values, band.columns, {}, totals);
        if (!is_exclusive_) narrow(totals, band.columns, y.type, y.data + offset);
      }
    });
  }

  // Each row of the output is the total for the next.
  void run_directly(Execution& node, size_t axis) const {
    const Tensor& y = node.out();
    const Function::DirectLoop merge = function_.direct_loop(y.type);
    const int64_t size = element_size(y.type);
    // A band leaves out the rest of each row, which the processor does not foresee.
    constexpr int64_t kAhead = 2;
    for_bands(node, axis, [&](const Band& band) {
      const std::byte* totals = nullptr;
      for (int64_t i = 0; i < y.shape[axis]; ++i) {
        const int64_t offset = band.offset(is_reversed_ ? y.shape[axis] - 1 - i : i) * size;
        if (i + kAhead < y.shape[axis]) {
          const int64_t later = offset + (is_reversed_ ? -kAhead : kAhead) * band.stride * size;
          for (int64_t at = later; at < later + band.columns * size; at += 64) {
            __builtin_prefetch(node.in(0).data + at);
            __builtin_prefetch(y.data + at, 1);
          }
        }
        if (i == 0) std::copy_n(node.in(0).data + offset, band.columns * size, y.data + offset);
        if (i > 0) merge(totals, node.in(0).data + offset, band.columns, {}, y.data + offset);
        totals = y.data + offset;
      }
    });
  }

  const Function& function_;
  bool is_exclusive_;
  bool is_reversed_;
};

void lower_log_cum_sum_exp(Lowering& node) {
  node.finish(std::make_shared<Cumulative>("LogCumSumExp", "LogAddExp", node),
              {node.input(0), node.integers({node.integer("axis", 0)})});
}

constexpr OperatorEntry kEntries[] = {
    {"CumSum", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumSum", "Add", node)); }},
    {"CumProd", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumProd", "Mul", node)); }},
    {"LogCumSumExp", 1, 1, lower_log_cum_sum_exp},
};

}  // namespace

OperatorEntries cumulative_operators() { return kEntries; }

}  // namespace ortolan::engine
