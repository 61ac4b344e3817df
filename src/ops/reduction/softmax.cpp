#include "ops/reduction/softmax.h"

#include <cmath>
#include <numeric>

#include "kernels/dispatch.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduce.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// The largest power is 1. Where the others add little to it, their digits would be lost in the sum.
float log_of_sum(float sum, std::span<float> powers) {
  const auto peak = sum < 1.5F ? std::ranges::find(powers, 1.0F) : powers.end();
  if (peak == powers.end()) return std::log(sum);
  *peak = 0;
  return std::log1p(kernels().reduce_row(Reduction::Sum, powers.data(), std::ssize(powers)));
}

constexpr int64_t kShortRow = 12;

// Rows this short would leave most of a vector empty, so their powers are taken together.
void shift_short_rows(const float* x, int64_t rows, int64_t length, float* y) {
  for (int64_t first = 0; first < rows * length; first += length) {
    float largest = x[first];
    for (int64_t i = first; i < first + length; ++i) largest = std::max(largest, x[i]);
    for (int64_t i = first; i < first + length; ++i) y[i] = x[i] - largest;
  }
}

void log_softmax_of_short_rows(const float* x, int64_t rows, int64_t length, float* y) {
  constexpr int64_t kRows = 128;
  float powers[kRows * kShortRow];
  shift_short_rows(x, rows, length, y);
  for (int64_t row = 0; row < rows; ++row, y += length) {
    if (row % kRows == 0) kernels().exp_and_sum(y, 0, std::min(kRows, rows - row) * length, powers);
    // The ones are counted apart, so that they do not swallow the rest.
    const float* own = powers + row % kRows * length;
    double rest = 0;
    int ones = 0;
    for (const float power : std::span(own, length)) rest += power == 1 ? 0 : power, ones += power == 1 ? 1 : 0;
    rest += ones - 1;
    const auto logarithm = static_cast<float>(rest < 1e-8 ? rest : std::log(1 + rest));
    for (int64_t i = 0; i < length; ++i) y[i] -= logarithm;
  }
}

void softmax_of_short_rows(const float* x, int64_t rows, int64_t length, float* y) {
  shift_short_rows(x, rows, length, y);
  kernels().exp_and_sum(y, 0, rows * length, y);
  for (float* row = y; row != y + rows * length; row += length) {
    const float factor = 1 / std::accumulate(row, row + length, 0.0F);
    for (int64_t i = 0; i < length; ++i) row[i] *= factor;
  }
}

Value* reduce_along(Builder& b, Reduce::Kind kind, Value* x, int64_t axis) {
  return b.add(std::make_shared<Reduce>(kind, true, Reduce::kAllAxes), {x, b.integers({axis})});
}

Value* below_peak(Builder& b, Value* x, int64_t axis) {
  return apply(b, "Sub", {x, reduce_along(b, Reduce::kMax, x, axis)});
}

}  // namespace

Value* log_softmax(Builder& builder, Value* x, int64_t axis) {
  if (x->fact.type == ElementType::Float) return builder.add(std::make_shared<Softmax>(true, axis, false), {x});
  const auto sum = [&](Value* terms) { return reduce_along(builder, Reduce::kSum, terms, axis); };
  const auto minus = [&](Value* a, Value* b) { return apply(builder, "Sub", {a, b}); };
  Value* shifted = below_peak(builder, x, axis);
  Value* powers = apply(builder, "Exp", {shifted});
  // The ones are summed apart, so that they do not swallow the rest.
  Value* ones = apply(builder, "Floor", {powers});
  Value* excess = apply(builder, "Add", {minus(sum(ones), builder.scalar(x->fact.type, 1)), sum(minus(powers, ones))});
  return minus(shifted, apply(builder, "Log1p", {excess}));
}

void Softmax::infer_types(Inference& node) const {
  node.expect_type(0, kFloat32);
  Operator::infer_types(node);
}

void Softmax::infer_shapes(Inference& node) const {
  checked_axis(axis_, node.in(0).rank());
  node.out().shape = node.shape(0);
}

void Softmax::arrange(Arrangement& node) const {
  const Tensor& x = node.in(0);
  Axes order = row_major(x.rank());
  if (!spans_rest_) {
    order = memory_order(x.shape, x.strides);
    auto* axis = std::ranges::find(order, checked_axis(axis_, x.rank()));
    std::rotate(axis, axis + 1, order.end());
  }
  node.require_order(0, order);
  node.out().strides = dense_strides(x.shape, order);
  node.overwritable = {0};
}

void Softmax::run(Execution& node) const {
  const Kernels& k = kernels();
  const Tensor& x = node.in(0);
  const size_t axis = checked_axis(axis_, x.rank());
  const int64_t length = spans_rest_ ? element_count(x.shape, axis) : x.shape[axis];
  if (length <= kShortRow) {
    return node.team.for_ranges(x.count() / length, 6 * length + 6, [&](Range rows, int) {
      (takes_log_ ? log_softmax_of_short_rows : softmax_of_short_rows)(
          x.as<float>() + rows.begin * length, rows.size(), length, node.out().as<float>() + rows.begin * length);
    });
  }
  const PerMember<float> spare = node.scratch.take_for_each<float>(node.team.size(), takes_log_ ? length : 0);
  node.team.for_ranges(x.count() / length, 3 * length / 2 + 60, [&](Range rows, int member) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* y = node.out().as<float>() + row * length;
      const float* from = x.as<float>() + row * length;
      const float largest = k.reduce_row(Reduction::Max, from, length);
      const float sum = k.exp_and_sum(from, largest, length, takes_log_ ? spare[member] : y);
      if (takes_log_) {
        k.normalize(from, {largest, log_of_sum(sum, {spare[member], static_cast<size_t>(length)}), 0}, 1, nullptr,
                    nullptr, length, y);
      } else {
        k.affine(y, 1 / sum, 0, length, y);
      }
    }
  });
}

namespace {

// Before opset 13, all axes from `axis` on count as one.
void finish_along_axis(Lowering& node, FunctionRef<Value*(Value* x, int64_t axis)> compute) {
  Value* x = node.input(0);
  if (node.opset() >= 13) return node.finish({compute(x, node.integer("axis", -1))});
  Value* rows = compute(node.emit("Flatten", {x}, {{"axis", node.integer("axis", 1)}}), 1);
  node.finish({reshape_like(node, rows, x)});
}

void lower_softmax(Lowering& node) {
  const bool is_old = node.opset() < 13;
  const bool takes_log = node.op_type() == "LogSoftmax";
  if (node.type() != ElementType::Double)
    return node.finish(std::make_shared<Softmax>(takes_log, node.integer("axis", is_old ? 1 : -1), is_old));
  finish_along_axis(node, [&](Value* x, int64_t axis) {
    if (takes_log) return log_softmax(node, x, axis);
    Value* powers = apply(node, "Exp", {below_peak(node, x, axis)});
    return apply(node, "Div", {powers, reduce_along(node, Reduce::kSum, powers, axis)});
  });
}

void lower_hardmax(Lowering& node) {
  finish_along_axis(node, [&](Value* x, int64_t axis) { return node.add(hardmax(axis), {x}); });
}

constexpr OperatorEntry kEntries[] = {
    {"Softmax", 1, 1, lower_softmax},
    {"LogSoftmax", 1, 1, lower_softmax},
    {"Hardmax", 1, 1, lower_hardmax, kExact},
};

}  // namespace

OperatorEntries softmax_operators() { return kEntries; }

}  // namespace ortolan::engine
