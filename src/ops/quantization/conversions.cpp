#include "ops/quantization/conversions.h"

#include <cmath>

#include "kernels/dispatch.h"
#include "tensor/strided_loop.h"

namespace ortolan::engine {
namespace {

// Input 0 and output 0 share one dense order.
void keep_memory_order(Arrangement& node) {
  const Axes order = memory_order(node.in(0).shape, node.in(0).strides);
  node.require_order(0, order);
  node.out().strides = dense_strides(node.out().shape, order);
}

template <class Work>
void for_runs(Execution& node, int64_t cycles_per_hundred, const Work& work) {
  constexpr int64_t kRun = 1024;
  const int64_t count = node.in(0).count();
  node.team.for_ranges(ceil_div(count, kRun), kRun * cycles_per_hundred / 100, [&](Range runs, int member) {
    work(Range{runs.begin * kRun, std::min(runs.end * kRun, count)}, member);
  });
}

void quantize_all(Execution& node, const ByteCode& code) {
  for_runs(node, 70, [&](Range part, int) {
    kernels().quantize(node.in(0).as<float>() + part.begin, part.size(), code, node.out().as<uint8_t>() + part.begin);
  });
}

std::optional<ByteCode> byte_code(double scale, double zero, ElementType type) {
  const ValueRange range = value_range(type);
  if (zero != std::floor(zero) || zero < range.lowest || zero > range.highest) return std::nullopt;
  return ByteCode{static_cast<float>(scale), static_cast<int>(zero), type == ElementType::Int8};
}

class DynamicQuantize final : public Operator {
 public:
  DynamicQuantize() : Operator("DynamicQuantize") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kFloat32);
    node.out(0).type = node.out(2).type = ElementType::Uint8;
    node.out(1).type = ElementType::Float;
  }

  void infer_shapes(Inference& node) const override {
    node.out(0).shape = node.shape(0);
    node.out(1).shape = node.out(2).shape = Dims();
  }

  void arrange(Arrangement& node) const override { keep_memory_order(node); }

  void run(Execution& node) const override {
    const PerMember<float> ranges = node.scratch.take_for_each<float>(node.team.size(), 2);
    for (int member = 0; member < node.team.size(); ++member) std::fill_n(ranges[member], 2, 0.0F);
    for_runs(node, 25, [&](Range part, int member) {
      kernels().widen_range(node.in(0).as<float>() + part.begin, part.size(), ranges[member]);
    });
    float* range = ranges[0];
    for (int member = 1; member < node.team.size(); ++member) kernels().widen_range(ranges[member], 2, range);
    float scale = (range[1] - range[0]) / 255;
    if (scale == 0) scale = 1;
    const float zero = std::nearbyint(-range[0] / scale);
    const ByteCode code = {scale, zero > 0 ? static_cast<int>(std::min(zero, 255.0F)) : 0};
    *node.out(1).as<float>() = scale;
    *node.out(2).as<uint8_t>() = code.zero;
    quantize_all(node, code);
  }
};

}  // namespace

void Quantize::infer_types(Inference& node) const {
  node.expect_type(0, kFloat32);
  node.expect_type(1, kFloat32);
  node.expect_type(2, {type_});
  node.out().type = type_;
}

void Quantize::infer_shapes(Inference& node) const {
  node.expect_scalar(1);
  node.expect_scalar(2);
  node.out().shape = node.shape(0);
}

void Quantize::arrange(Arrangement& node) const { keep_memory_order(node); }

void Quantize::run(Execution& node) const {
  quantize_all(node, *byte_code(node.number(1), node.has(2) ? node.number(2) : 0, type_));
}

void Dequantize::infer_types(Inference& node) const {
  node.expect_type(0, kBytes);
  node.expect_type(1, kFloat32);
  node.expect_type(2, kFloat32);
  node.out().type = ElementType::Float;
}

void Dequantize::infer_shapes(Inference& node) const {
  for (const size_t input : {1, 2}) check_broadcasts_to(node.shape(input), node.shape(0), "the scale or zero point");
  node.out().shape = node.shape(0);
}

void Dequantize::run(Execution& node) const {
  const ElementType type = node.in(0).type;
  StridedLoop(node.out(), node.inputs).run(node.team, 0.3, [type](const StridedLoop::Block& block) {
    const int64_t steps[] = {block.in[0].column_stride, block.in[1].column_stride, block.in[2].column_stride};
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto* x = reinterpret_cast<const uint8_t*>(block.in[0].data) + row * block.in[0].row_stride;
      const auto* scale = reinterpret_cast<const float*>(block.in[1].data) + row * block.in[1].row_stride;
      const auto* zero = reinterpret_cast<const float*>(block.in[2].data) + row * block.in[2].row_stride;
      auto* y = reinterpret_cast<float*>(block.out.data) + row * block.out.row_stride;
      const bool is_uniform = steps[0] == 1 && (block.columns == 1 || (steps[1] == 0 && steps[2] == 0));
      if (const std::optional<ByteCode> code = is_uniform ? byte_code(*scale, *zero, type) : std::nullopt) {
        kernels().dequantize(x, block.columns, *code, y);
        continue;
      }
      for (int64_t i = 0; i < block.columns; ++i) {
        const int number = type == ElementType::Int8 ? (x[i * steps[0]] ^ 128) - 128 : x[i * steps[0]];
        y[i] = (static_cast<float>(number) - zero[i * steps[2]]) * scale[i * steps[1]];
      }
    }
  });
}

OperatorPtr dynamic_quantize() { return std::make_shared<DynamicQuantize>(); }

std::optional<ByteCode> constant_code(const Node* node) {
  if (node == nullptr || (!node->as<Quantize>() && !node->as<Dequantize>())) return std::nullopt;
  const double scale = node->inputs[1]->scalar().value_or(0);
  const std::optional<double> zero = node->inputs[2] ? node->inputs[2]->scalar() : 0;
  // Within this range, a product or quotient of three scales stays a normal float.
  if (!zero || !(scale > 1e-12 && scale < 1e12)) return std::nullopt;
  return byte_code(scale, *zero, (node->as<Quantize>() ? node->outputs[0] : node->inputs[0])->fact.type);
}

}  // namespace ortolan::engine
