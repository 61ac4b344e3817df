#pragma once

#include "graph/lowering.h"
#include "kernels/kernels.h"

namespace ortolan::engine {

// Tap k of output o reads input o * stride + k * dilation - pad.
struct WindowAxis {
  int64_t in;
  int64_t out;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
};

// A window sliding over a batch of images. Pixels are numbered in row-major order through the whole batch. A line is a
// run of pixels along the last axis.
struct Window {
  using Lines = SmallVector<int64_t, 16>;
  using Rows = SmallVector<WindowRow, 32>;

  int64_t images;
  SmallVector<WindowAxis, 3> axes;

  const WindowAxis& last() const { return axes.back(); }
  int64_t product(int64_t WindowAxis::* field) const;
  int64_t taps() const { return product(&WindowAxis::kernel); }
  int64_t output_pixels() const { return images * product(&WindowAxis::out); }
  // The share of all taps of all outputs that meet the image and not its padding.
  double share_inside() const;
  // Each output pixel reads the input pixel of the same number, and nothing else.
  bool is_pointwise() const;

  // For each tap of the other axes, the input line that an output line reads, or -1 in the padding.
  void input_lines(int64_t output_line, Lines& lines) const;
};

// Channels-last pixels.
struct Pixels {
  float* data;
  int64_t stride;

  static Pixels of(const Tensor& images) { return {images.as<float>(), *row_stride(images.shape, images.strides, 1)}; }
  float* at(int64_t pixel) const { return data + pixel * stride; }
};

// The attributes that convolutions and pools share.
struct WindowAttributes {
  enum Padding { kExplicit, kSameUpper, kSameLower, kValid };

  // A pool has only its attribute to tell the kernel's shape.
  explicit WindowAttributes(const Lowering& node);

  int64_t stride(size_t axis) const { return strides.empty() ? 1 : strides[axis]; }
  int64_t dilation(size_t axis) const { return dilations.empty() ? 1 : dilations[axis]; }
  int64_t pad(size_t index) const { return pads.empty() || padding != kExplicit ? 0 : pads[index]; }
  bool is_same() const { return padding == kSameUpper || padding == kSameLower; }

  // Checks the attributes and the kernel against an input of this shape.
  void check_against(const Dims& input, const Dims& kernel_dims) const;
  Dims output_shape(const Dims& input, const Dim& channels, const Dims& kernel_dims) const;
  Window resolve(const Shape& input, const Shape& output, const int64_t* kernel_sizes) const;

  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads;
  Padding padding;
  bool ceil_mode;
};

// Requires channels-last pixels of input 0, and lays output 0 out so.
void arrange_channels_last(Arrangement& node);

// Describes the pixels [first, end) of one output line to a sliding kernel. `line(n)` is where input line n starts. Tap
// t has its weights at weights + t * channels. `rows` is storage for the description. A window row may hold up to
// `widest` taps.
Sliding describe_line(const Window& window, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                      int64_t channels, const float* weights, Window::Rows& rows, int64_t widest = 7);

// Shares the output among a team in pieces of lines.
void for_line_pieces(const Window& window, int64_t channels, Team& team,
                     FunctionRef<void(int64_t line, Range pixels, Window::Rows&)> work);

}  // namespace ortolan::engine
