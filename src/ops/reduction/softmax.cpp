#include "ops/reduction/softmax.h"

#include <cmath>

#include "kernels/dispatch.h"
#include "ops/registry.h"

namespace ortolan::engine {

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
  const PerMember<float> spare = node.scratch.take_for_each<float>(node.team.size(), takes_log_ ? length : 0);
  node.team.for_ranges(x.count() / length, 3 * length / 2 + 60, [&](Range rows, int member) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* y = node.out().as<float>() + row * length;
      const float largest = k.scale_and_max(x.as<float>() + row * length, 1, nullptr, length, y);
      const float sum = k.exp_and_sum(y, largest, length, takes_log_ ? spare[member] : y);
      if (takes_log_) {
        k.normalize(y, {largest, std::log(sum), 0}, 1, nullptr, nullptr, length, y);
      } else {
        k.affine(y, 1 / sum, 0, length, y);
      }
    }
  });
}

namespace {

void lower_softmax(Lowering& node) {
  const bool is_old = node.opset() < 13;
  node.finish(std::make_shared<Softmax>(node.op_type() == "LogSoftmax", node.integer("axis", is_old ? 1 : -1), is_old));
}

constexpr OperatorEntry kEntries[] = {{"Softmax", 1, 1, lower_softmax}, {"LogSoftmax", 1, 1, lower_softmax}};

}  // namespace

OperatorEntries softmax_operators() { return kEntries; }

}  // namespace ortolan::engine
