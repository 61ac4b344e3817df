#include "ops/convolution/pool.h"

#include "kernels/vectorized.h"
#include "ops/convolution/byte_lines.h"
#include "ops/convolution/unfold.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {

Pool::Pool(std::string_view name, const Lowering& node) : Operator(name), attributes(node) {
  check(!attributes.kernel.empty(), ErrorCode::InvalidGraph, "the attribute kernel_shape is missing");
}

void Pool::infer_shapes(Inference& node) const {
  const Dims& x = node.shape(0);
  const Dims shape =
      attributes.output_shape(x, x.size() > 1 ? x[1] : 0, Dims(attributes.kernel.begin(), attributes.kernel.end()));
  for (Fact* output : node.outputs) output->shape = shape;
}

void Pool::arrange(Arrangement& node) const {
  if (takes_planes(node)) return node.require_dense(0);
  arrange_channels_last(node);
  node.outputs.back()->strides = node.out().strides;
}

void Pool::run(Execution& node) const {
  const Window window = resolve(node);
  if (takes_planes(node)) return run_on_planes(window, node);
  const Pixels input = Pixels::of(node.in(0));
  const int64_t channels = node.out().shape[1];
  const auto line_at = [&](int64_t line) { return Pixels{input.at(line * window.last().in), input.stride}; };
  for_line_pieces(window, channels, node.team, [&](int64_t line, Range pixels, Window::Rows& rows) {
    run_line(window, line, pixels, line_at, channels,
             node.out().as<float>() + (line * window.last().out + pixels.begin) * channels, rows);
  });
}

void Pool::run_line(const Window& window, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                    int64_t channels, float* out, Window::Rows& rows) const {
  Sliding sliding = describe_line(window, output_line, pixels, line, channels, nullptr, rows);
  sliding.out = out;
  sliding.out_step = channels;
  reduce(sliding, window, output_line, pixels);
}

namespace {

class MaxPool final : public Pool {
 public:
  explicit MaxPool(const Lowering& node) : Pool("MaxPool", node), column_major_(node.flag("storage_order")) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kFloats | TypeSet{ElementType::Int8, ElementType::Uint8});
    node.outputs.back()->type = ElementType::Int64;
    node.out().type = node.in(0).type;
  }

  void run(Execution& node) const override {
    if (node.outputs.size() == 1 && kBytes.contains(node.in(0).type)) return run_on_bytes(resolve(node), node);
    if (node.outputs.size() > 1 || node.in(0).type != ElementType::Float) return run_with_indices(resolve(node), node);
    Pool::run(node);
  }

 private:
  bool takes_largest() const override { return true; }

  void reduce(const Sliding& sliding, const Window& /*window*/, int64_t /*line*/, Range /*pixels*/) const override {
    kernels().max_pool(sliding);
  }

  void run_on_bytes(const Window& window, Execution& node) const {
    const ByteCode code = {.is_signed = node.in(0).type == ElementType::Int8};
    const int64_t channels = node.out().shape[1];
    const int64_t length = window.last().out;
    for_byte_lines(window, code, channels, node,
                   [&](int64_t line, FunctionRef<Pixels(int64_t)> input, float* room, Window::Rows& rows) {
                     run_line(window, line, {0, length}, input, channels, room, rows);
                     kernels().quantize(room, length * channels, code,
                                        node.out().as<uint8_t>() + line * length * channels);
                   });
  }

  static void keep_larger(const double* values, int64_t count, int64_t index, int64_t step, double* best,
                          int64_t* winners) {
    const auto loop = [=] {
      for (int64_t c = 0; c < count; ++c) {
        const double old = best[c];
        const int64_t winner = winners[c];
        winners[c] = values[c] > old || winner < 0 ? index + c * step : winner;
        best[c] = values[c] > old ? values[c] : old;
      }
    };
    count < 8 ? loop() : vectorized(loop);
  }

  void run_with_indices(const Window& window, Execution& node) const {
    const Tensor& x = node.in(0);
    const WindowAxis& last = window.last();
    const int64_t channels = x.shape[1];
    const int64_t size = element_size(x.type);
    const int64_t stride = *row_stride(x.shape, x.strides, 1);
    const Shape image(x.shape.begin() + 2, x.shape.end());
    const int64_t area = std::max<int64_t>(element_count(image), 1);
    const int64_t output_area = window.product(&WindowAxis::out);
    Axes order = row_major(image.size());
    std::ranges::reverse(order);
    const Strides column_major_strides = dense_strides(image, order);
    const PerMember<double> values = node.scratch.take_for_each<double>(node.team.size(), 2 * channels);
    const PerMember<int64_t> winners = node.scratch.take_for_each<int64_t>(node.team.size(), channels);

    node.team.for_ranges(window.output_pixels(), 3 * channels * window.taps(), [&](Range pixels, int member) {
      double* best = values[member];
      double* candidate = best + channels;
      int64_t* winner = winners[member];
      Window::Lines lines;
      int64_t column = pixels.begin % last.out;
      int64_t image_start = 0;
      for (int64_t pixel = pixels.begin; pixel < pixels.end;
           ++pixel, column = column + 1 == last.out ? 0 : column + 1) {
        if (pixel == pixels.begin || column == 0) {
          window.input_lines(pixel / last.out, lines);
          image_start = pixel / output_area * area;
        }
        std::fill_n(best, channels, -kInfinity);
        std::fill_n(winner, channels, -1);
        for (const int64_t line : lines) {
          for (int64_t k = 0; k < last.kernel && line >= 0; ++k) {
            const int64_t position = column * last.stride + k * last.dilation - last.pad;
            if (position < 0 || position >= last.in) continue;
            const int64_t source = line * last.in + position;
            widen(x.type, x.data + source * stride * size, 1, channels, candidate);
            const int64_t place = source - image_start;
            const int64_t index = image_start * channels +
                                  (column_major_ ? offset_of(place, image, column_major_strides, image.size()) : place);
            keep_larger(candidate, channels, index, area, best, winner);
          }
        }
        narrow(best, channels, x.type, node.out().data + pixel * channels * size);
        if (node.outputs.size() > 1) std::copy_n(winner, channels, node.out(1).as<int64_t>() + pixel * channels);
      }
    });
  }

  bool column_major_;
};

class AveragePool final : public Pool {
 public:
  AveragePool(const Lowering& node, bool takes_mean)
      : Pool(takes_mean ? "AveragePool" : "SumPool", node),
        takes_mean_(takes_mean),
        counts_padding_(node.flag("count_include_pad")) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    Operator::infer_types(node);
  }

  void arrange(Arrangement& node) const override {
    node.in(0).type == ElementType::Float ? Pool::arrange(node) : node.require_dense(0);
  }

  void run(Execution& node) const override {
    if (node.in(0).type == ElementType::Float) return Pool::run(node);
    const Window window = resolve(node);
    const int64_t pixels = window.product(&WindowAxis::out);
    const int64_t area = window.product(&WindowAxis::in);
    node.out().clear();
    for (int64_t plane = 0; plane * pixels < node.out().count(); ++plane) {
      const double* x = node.in(0).as<double>() + plane * area;
      double* y = node.out().as<double>() + plane * pixels;
      for_each_tap_run(window, [&](std::span<const TapRun> runs) {
        for (const TapRun run : runs) {
          for (int64_t i = 0; i < run.count; ++i) y[run.output + i] += x[run.input + i * window.last().stride];
        }
      });
      for (int64_t pixel = 0; takes_mean_ && pixel < pixels; ++pixel) {
        int64_t taps = 1;
        for (int64_t axis = std::ssize(window.axes) - 1, rest = pixel; axis >= 0; rest /= window.axes[axis--].out)
          taps *= counted_taps(window, axis, rest % window.axes[axis].out);
        y[pixel] /= static_cast<double>(std::max<int64_t>(taps, 1));
      }
    }
  }

 private:
  bool takes_largest() const override { return false; }

  int64_t divisor(const Window& window, size_t axis, int64_t position) const override {
    return takes_mean_ ? std::max<int64_t>(counted_taps(window, axis, position), 1) : 1;
  }

  void reduce(const Sliding& sliding, const Window& window, int64_t line, Range pixels) const override {
    kernels().sum_pool(sliding);
    if (!takes_mean_) return;
    const size_t last = window.axes.size() - 1;
    const int64_t channels = sliding.channels;
    float* out = sliding.out;
    int64_t outer = 1;
    for (size_t axis = last; axis-- > 0; line /= window.axes[axis].out)
      outer *= counted_taps(window, axis, line % window.axes[axis].out);
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t taps = counted_taps(window, last, pixel);
      int64_t run = 1;
      while (pixel + run < pixels.end && counted_taps(window, last, pixel + run) == taps) ++run;
      kernels().affine(out, 1.0F / static_cast<float>(std::max<int64_t>(outer * taps, 1)), 0, run * channels, out);
      out += run * channels;
      pixel += run;
    }
  }

  // What overhangs even the padding, as it can in ceil mode, never counts.
  int64_t counted_taps(const Window& window, size_t index, int64_t position) const {
    const WindowAxis& axis = window.axes[index];
    if (counts_padding_ && attributes.is_same()) return axis.kernel;
    const int64_t start = position * axis.stride - axis.pad;
    const int64_t end = axis.in + (counts_padding_ ? attributes.pad(attributes.kernel.size() + index) : 0);
    if (start >= 0 && start + (axis.kernel - 1) * axis.dilation < end) return axis.kernel;
    const int64_t skipped = start < 0 && !counts_padding_ ? ceil_div(-start, axis.dilation) : 0;
    return std::max<int64_t>(
        std::min(axis.kernel, ceil_div(std::max<int64_t>(end - start, 0), axis.dilation)) - skipped, 0);
  }

  bool takes_mean_;
  bool counts_padding_;
};

void lower_lp_pool(Lowering& node) {
  const double p = node.opset() < 2 ? node.number("p", 2) : static_cast<double>(node.count("p", 2));
  Value* powers = node.emit("Pow", {node.emit("Abs", {node.input(0)}), p});
  node.finish({node.emit("Pow", {node.add(std::make_shared<AveragePool>(node, false), {powers}), 1 / p})});
}

constexpr OperatorEntry kEntries[] = {
    {"LpPool", 1, 1, lower_lp_pool},
    {"MaxPool", 1, 1,
     [](Lowering& node) {
       node.finish(node.add_node(std::make_shared<MaxPool>(node), node.inputs(), node.wants(1) ? 2 : 1).outputs);
     },
     kComputes, 2},
    {"AveragePool", 1, 1, [](Lowering& node) { node.finish(std::make_shared<AveragePool>(node, true)); }},
};

}  // namespace

OperatorEntries pool_operators() { return kEntries; }

}  // namespace ortolan::engine
