#include "ops/convolution/conv.h"

#include "base/cpu.h"
#include "base/limits.h"
#include "kernels/dispatch.h"
#include "ops/convolution/direct.h"
#include "ops/convolution/unfold.h"
#include "ops/linear/blocking.h"
#include "ops/linear/matmul.h"
#include "ops/registry.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

void run_depthwise(const ConvolutionJob& job, Execution& node) {
  const WindowAxis& x = job.window.last();
  const int64_t channels = job.output_channels;
  const auto line_at = [&](int64_t line) { return Pixels{job.input.at(line * x.in), job.input.stride}; };
  for_line_pieces(job.window, channels * job.input_channels, node.team,
                  [&](int64_t line, Range pixels, Window::Rows& rows) {
                    const FloatMode mode(FloatMode::kFlush);
                    run_depthwise_line(job, line, pixels, line_at,
                                       {job.output.at(line * x.out + pixels.begin), job.output.stride}, rows);
                  });
  node.method = "depthwise";
  node.operations =
      2.0 * static_cast<double>(node.out().count()) * static_cast<double>(job.window.taps() * job.input_channels);
}

void run_direct(const ConvolutionJob& job, int64_t groups, Execution& node) {
  const int64_t depth = job.window.taps() * job.input_channels;
  const Blocking blocking(groups, job.window.output_pixels(), job.output_channels, depth, node.team);
  const DirectConvolution direct(job.window, job.input_channels, blocking.most_rows(), node);
  blocking.run(node.team, [&](const Blocking::Block& block, int member) {
    const int64_t channel = block.batch * job.output_channels + block.columns.begin;
    float* out = job.output.at(block.rows.begin) + channel;
    direct.compute(
        job.window, {job.input.data + block.batch * job.input_channels, job.input.stride}, block.rows,
        {.columns = block.columns.size(),
         .b = job.weights + block.batch * packed_floats(depth, job.output_channels) + block.columns.begin * depth,
         .c = out,
         .c_stride = job.output.stride,
         .finish = job.epilogue.finish(block.rows.begin, channel)},
        member);
    job.epilogue.run_program(out, job.output.stride, block.rows.begin, block.rows.size(),
                             {channel, channel + block.columns.size()});
  });
  node.method = "direct";
  node.operations = blocking.operations() * job.window.share_inside();
}

}  // namespace

void run_depthwise_line(const ConvolutionJob& job, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                        Pixels out, Window::Rows& rows) {
  const int64_t first = output_line * job.window.last().out + pixels.begin;
  Sliding sliding = describe_line(job.window, output_line, pixels, line, job.output_channels, job.weights, rows,
                                  job.input_channels == 1 ? 7 : 3);
  sliding.group = job.input_channels;
  sliding.group_step = job.window.taps() * job.output_channels;
  sliding.out = out.data;
  sliding.out_step = out.stride;
  sliding.finish = job.epilogue.finish(first, 0);
  kernels().depthwise(sliding);
  job.epilogue.run_program(out.data, out.stride, first, pixels.size(), {0, job.output_channels});
}

Dims convolution_shape(const WindowAttributes& window, int64_t groups, const Inference& node) {
  node.expect_rank(1, 3, limits::kRank);
  const Dims& x = node.shape(0);
  const Dims& filter = node.shape(1);
  Dims shape = window.output_shape(x, filter[0], Dims(filter.begin() + 2, filter.end()));
  check(!differ(x[1], filter[1] * groups),
        "the input has {} channels, but weights of the shape {} in {} group(s) need {}", x[1], filter, groups,
        filter[1] * groups);
  check(!filter[0].is_constant() || filter[0].value() % groups == 0, "{} output channels do not divide into {} groups",
        filter[0], groups);
  return shape;
}

void Conv::infer_shapes(Inference& node) const {
  node.expect_rank(2, 1, 1);
  node.out().shape = convolution_shape(window, groups, node);
  const Dims& filter = node.shape(1);
  if (node.has(2))
    check(!differ(node.shape(2)[0], filter[0]), "the bias has {} entries, but there are {} output channels",
          node.shape(2)[0], filter[0]);
  check_epilogue(node);
}

std::optional<Contraction::Fusion> Conv::fusion(const Ports<Fact>& node) const {
  const Dims& filter = *node.in(1).shape;
  return Fusion{1, !node.has(2), groups == 1 && (differ(filter[1], 1) || differ(filter[0], 1))};
}

void Conv::arrange(Arrangement& node) const {
  arrange_channels_last(node);
  node.require_dense(2);
  arrange_epilogue(node, 1);
}

bool Conv::is_depthwise(const Shape& filter) const {
  const int64_t size = filter[1];
  const int64_t lanes = kernels().lanes;
  if (size == 0 || filter[0] != size * groups) return false;
  return size == 1 ||
         (groups > 1 && size < 4 * lanes && filter[0] >= lanes && (lanes % size == 0 || size % lanes == 0));
}

int64_t Conv::packed_size(const Shape& filter) const {
  return is_depthwise(filter) ? element_count(filter)
                              : groups * packed_floats(element_count(filter, 1), filter[0] / groups);
}

void Conv::pack(const Tensor& filter, float* packed) const {
  if (is_depthwise(filter.shape)) {
    Team alone(1);
    const Tensor by_tap = {ElementType::Float, filter.shape,
                           dense_strides(filter.shape, with_innermost(filter.rank(), 0)),
                           reinterpret_cast<std::byte*>(packed)};
    return engine::copy(filter, by_tap, alone);
  }
  const int64_t outputs = filter.shape[0] / groups;
  for (int64_t group = 0; group < groups; ++group)
    pack_filter(filter.slice(0, group * outputs, outputs), packed + group * (packed_size(filter.shape) / groups));
}

std::optional<Packing> Conv::packing(const Inference& node) const {
  const Tensor* filter = node.in(1).data;
  if (filter == nullptr || filter->rank() < 3 || filter->shape[0] % groups != 0) return std::nullopt;
  return Packing{1, format("filter in {} groups", groups), packed_size(filter->shape) * 4,
                 [this](const Tensor& source, std::byte* packed) { pack(source, reinterpret_cast<float*>(packed)); },
                 std::make_shared<WinogradWeights>()};
}

ConvolutionJob Conv::job(const Ports<Tensor>& node, const Window& resolved, const float* weights,
                         const BoundEpilogue& epilogue) const {
  const Shape& filter = node.in(1).shape;
  return {resolved,
          Pixels::of(node.in(0)),
          filter[1],
          Pixels::of(node.out()),
          is_depthwise(filter) ? filter[0] : filter[0] / groups,
          weights,
          epilogue};
}

void Conv::run(Execution& node) const {
  const Tensor& filter = node.in(1);
  auto* weights = filter.as<float>();
  if (!filter.packed) pack(filter, weights = node.scratch.take<float>(packed_size(filter.shape)));
  const Window resolved = window.resolve(node.in(0).shape, node.out().shape, filter.shape.data() + 2);
  const BoundEpilogue epilogue(*this, node, 1, node.has(2) ? node.in(2).as<float>() : nullptr);
  const ConvolutionJob job = this->job(node, resolved, weights, epilogue);
  if (is_depthwise(filter.shape)) return run_depthwise(job, node);
  if (groups == 1 && filter.packed) {
    const std::optional<WinogradForm> form = choose_winograd(job);
    const Memory transformed = static_cast<WinogradWeights&>(*filter.packed).get(form, job, node.team);
    if (form) return run_winograd(*form, reinterpret_cast<const float*>(transformed.get()), job, node);
  }
  run_direct(job, groups, node);
}

OperatorEntries conv_operators() {
  static constexpr OperatorEntry kEntries[] = {
      {"Conv", 2, 3,
       [](Lowering& node) {
         if (node.type() == ElementType::Double) {
           Value* y = convolve_unfolded(node, node.input(0), node.input(1), wide_matmul());
           return node.finish({add_channel_bias(node, y, node.input(2))});
         }
         node.finish(std::make_shared<Conv>(WindowAttributes(node), node.count("group", 1)),
                     {node.input(0), node.input(1), node.input(2)});
       }},
  };
  return kEntries;
}

}  // namespace ortolan::engine
