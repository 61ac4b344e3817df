#include <cstring>

#include "kernels/dispatch.h"
#include "ops/convolution/byte_lines.h"
#include "ops/convolution/conv.h"
#include "ops/quantization/integer_contraction.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// Short runs are copied 16 bytes at a time, past their end. Later runs overwrite that, and the room has a margin.
void copy_run(const uint8_t* from, int64_t count, const uint8_t* source_end, uint8_t* to) {
  if (count > 64 || source_end - from < count + 16) {
    std::memcpy(to, from, count);
  } else {
    for (int64_t i = 0; i < count; i += 16) std::memcpy(to + i, from + i, 16);
  }
}

// Spells out the windows of some output pixels, by tap and then by channel.
void gather_windows(const Window& window, IntegerRun::Rows images, int64_t channels, Range pixels, uint8_t padding,
                    uint8_t* to) {
  const WindowAxis x = window.last();
  const bool are_taps_adjacent = x.dilation == 1 && images.stride == channels;
  const uint8_t* const end =
      images.data + std::max<int64_t>(window.images * window.product(&WindowAxis::in) - 1, 0) * images.stride;
  Window::Lines lines;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    window.input_lines(pixel / x.out, lines);
    for (int64_t place = pixel % x.out; place < x.out && pixel < pixels.end; ++place, ++pixel) {
      const int64_t start = place * x.stride - x.pad;
      const bool is_one_run = are_taps_adjacent && start >= 0 && start + x.kernel <= x.in;
      for (const int64_t line : lines) {
        if (line >= 0 && is_one_run) {
          copy_run(images.data + (line * x.in + start) * channels, x.kernel * channels, end, to);
          to += x.kernel * channels;
          continue;
        }
        for (int64_t tap = 0, position = start; tap < x.kernel; ++tap, position += x.dilation, to += channels) {
          if (line >= 0 && position >= 0 && position < x.in) {
            copy_run(images.data + (line * x.in + position) * images.stride, channels, end, to);
          } else {
            std::memset(to, padding, channels);
          }
        }
      }
    }
  }
}

class IntegerConv final : public IntegerContraction {
 public:
  IntegerConv(WindowAttributes window, int64_t groups)
      : IntegerContraction("IntegerConv"), window_(std::move(window)), groups_(groups) {}

  size_t column_axis(size_t /*rank*/) const override { return 1; }

  void infer_shapes(Inference& node) const override {
    node.out().shape = convolution_shape(window_, groups_, node);
    check_stages(node, node.shape(kRight)[0]);
  }

  void arrange(Arrangement& node) const override {
    arrange_channels_last(node);
    arrange_stages(node);
  }

  std::optional<Packing> packing(const Inference& node) const override {
    const Tensor* filter = node.in(kRight).data;
    if (filter == nullptr || filter->rank() < 3 || filter->shape[0] % groups_ != 0) return std::nullopt;
    return Packing{kRight, format("integer filter in {} groups", groups_), packed_bytes(filter->shape),
                   [this](const Tensor& source, std::byte* packed) { pack(source, packed); }};
  }

  void run(Execution& node) const override {
    const Tensor& filter = node.in(kRight);
    std::byte* weights = filter.data;
    if (!filter.packed) pack(filter, weights = node.scratch.take<std::byte>(packed_bytes(filter.shape)));
    const Window window = window_.resolve(node.in(kLeft).shape, node.out().shape, filter.shape.data() + 2);
    const IntegerRun run(*this, node, filter.shape[0]);
    if (is_depthwise(filter.shape)) return run_depthwise(run, window, reinterpret_cast<const uint8_t*>(weights), node);

    const Tensor& x = node.in(kLeft);
    const int64_t stride = *row_stride(x.shape, x.strides, 1);
    const int64_t channels = filter.shape[1];
    const IntegerPanels panels = panels_of(filter.shape);
    const bool gathers = !window.is_pointwise() && panels.depth > 0;
    run.multiply(
        panels, groups_, window.output_pixels(),
        [&](int64_t group) { return IntegerRun::Part{weights + group * panels.bytes, 0, group * panels.columns}; },
        gathers,
        [&](int64_t group, Range pixels, uint8_t* room) {
          const uint8_t* images = x.as<uint8_t>() + group * channels;
          if (!gathers)
            return IntegerRun::Rows{panels.depth > 0 ? images + pixels.begin * stride : room,
                                    panels.depth > 0 ? stride : 0};
          gather_windows(window, {images, stride}, channels, pixels, run.left_code().zero, room);
          return IntegerRun::Rows{room, panels.depth};
        });
  }

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<IntegerConv>(*this); }

  // It runs on the kernel for floats, which hold a sum of up to 256 such products exactly.
  bool is_depthwise(const Shape& filter) const {
    return filter[1] == 1 && filter[0] == groups_ && groups_ > 1 && element_count(filter, 1) <= 256;
  }
  IntegerPanels panels_of(const Shape& filter) const { return {element_count(filter, 1), filter[0] / groups_}; }
  int64_t packed_bytes(const Shape& filter) const {
    return is_depthwise(filter) ? element_count(filter) : checked_mul(groups_, panels_of(filter).bytes);
  }

  void pack(const Tensor& filter, std::byte* packed) const {
    if (is_depthwise(filter.shape)) {
      Team alone(1);
      return engine::copy(
          filter, {filter.type, filter.shape, dense_strides(filter.shape, with_innermost(filter.rank(), 0)), packed},
          alone);
    }
    const IntegerPanels panels = panels_of(filter.shape);
    const Shape taps(filter.shape.begin() + 2, filter.shape.end());
    const Strides tap_strides(filter.strides.begin() + 2, filter.strides.end());
    std::vector<int64_t> offsets;
    for (int64_t tap = 0; tap < element_count(taps); ++tap) {
      const int64_t start = offset_of(tap, taps, tap_strides, taps.size());
      for (int64_t channel = 0; channel < filter.shape[1]; ++channel)
        offsets.push_back(start + channel * filter.strides[1]);
    }
    for (int64_t group = 0; group < groups_; ++group)
      panels.pack(filter.slice(0, group * panels.columns, panels.columns), offsets, filter.strides[0],
                  packed + group * panels.bytes);
  }

  void run_depthwise(const IntegerRun& run, const Window& window, const uint8_t* filter, Execution& node) const {
    const int64_t channels = groups_;
    const std::span<const int32_t> zeros = run.right_zeros();
    const bool is_uniform = std::ranges::count(zeros, zeros[0]) == channels;
    auto* weights = node.scratch.take<float>(window.taps() * channels);
    kernels().dequantize(filter, window.taps() * channels,
                         {1, is_uniform ? zeros[0] : 0, node.in(kRight).type == ElementType::Int8}, weights);
    for (int64_t i = 0; !is_uniform && i < window.taps() * channels; ++i)
      weights[i] -= static_cast<float>(zeros[i % channels]);

    const int64_t length = window.last().out;
    const int64_t stride = round_up(channels, kernels().lanes);
    for_byte_lines(window, run.left_code(), stride, node,
                   [&](int64_t line, FunctionRef<Pixels(int64_t)> input, float* sums, Window::Rows& rows) {
                     Sliding sliding = describe_line(window, line, {0, length}, input, channels, weights, rows);
                     sliding.out = sums;
                     sliding.out_step = stride;
                     kernels().depthwise(sliding);
                     run.finish_floats(sums, stride, {line * length, (line + 1) * length});
                   });
    node.method = "depthwise";
    node.operations = 2.0 * static_cast<double>(node.out().count()) * static_cast<double>(window.taps());
  }

  WindowAttributes window_;
  int64_t groups_;
};

}  // namespace

OperatorPtr integer_convolution(WindowAttributes window, int64_t groups) {
  return std::make_shared<IntegerConv>(std::move(window), groups);
}

}  // namespace ortolan::engine
