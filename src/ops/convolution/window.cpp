#include "ops/convolution/window.h"

#include "base/limits.h"
#include "kernels/dispatch.h"

namespace ortolan::engine {

int64_t Window::product(int64_t WindowAxis::* field) const {
  int64_t result = 1;
  for (const WindowAxis& axis : axes) result *= axis.*field;
  return result;
}

double Window::share_inside() const {
  double share = 1;
  for (const WindowAxis& a : axes) {
    int64_t inside = 0;
    for (int64_t k = 0; k < a.kernel; ++k) {
      const int64_t offset = k * a.dilation - a.pad;
      const auto outputs_below = [&](int64_t position) {
        return std::min(ceil_div(std::max<int64_t>(position - offset, 0), a.stride), a.out);
      };
      inside += outputs_below(a.in) - outputs_below(0);
    }
    share *= static_cast<double>(inside) / static_cast<double>(a.kernel * a.out);
  }
  return share;
}

bool Window::is_pointwise() const {
  return std::ranges::all_of(
      axes, [](const WindowAxis& a) { return a.kernel == 1 && a.stride == 1 && a.pad == 0 && a.in == a.out; });
}

void Window::input_lines(int64_t output_line, Lines& lines) const {
  const size_t outer = axes.size() - 1;
  Shape at(outer);
  for (size_t a = outer; a-- > 0; output_line /= axes[a].out) at[a] = output_line % axes[a].out;
  lines.clear();
  lines.push_back(output_line);
  // Each axis turns every entry into `kernel` of them. Going backwards, none is overwritten before it is read.
  for (size_t a = 0; a < outer; ++a) {
    const WindowAxis& axis = axes[a];
    const auto before = static_cast<int64_t>(lines.size());
    lines.resize(before * axis.kernel);
    for (int64_t i = before - 1; i >= 0; --i) {
      const int64_t line = lines[i];
      for (int64_t k = 0; k < axis.kernel; ++k) {
        const int64_t position = at[a] * axis.stride + k * axis.dilation - axis.pad;
        lines[i * axis.kernel + k] = line < 0 || position < 0 || position >= axis.in ? -1 : line * axis.in + position;
      }
    }
  }
}

WindowAttributes::WindowAttributes(const Lowering& node)
    : kernel(node.list("kernel_shape")),
      strides(node.list("strides")),
      dilations(node.list("dilations")),
      pads(node.list("pads")),
      padding(static_cast<Padding>(node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))),
      ceil_mode(node.flag("ceil_mode")) {
  const auto check_range = [](std::string_view name, const Shape& values, int64_t least) {
    const bool fits =
        std::ranges::all_of(values, [&](int64_t v) { return v >= least && v <= limits::kWindowAttribute; });
    check(fits, ErrorCode::InvalidGraph, "{} is {}, but its entries must be from {} to {}", name, values, least,
          limits::kWindowAttribute);
  };
  check_range("kernel_shape", kernel, 1);
  check_range("strides", strides, 1);
  check_range("dilations", dilations, 1);
  check_range("pads", pads, 0);
}

void WindowAttributes::check_against(const Dims& input, const Dims& kernel_dims) const {
  const size_t rank = kernel_dims.size();
  check(rank > 0 && input.size() == rank + 2,
        "a kernel of the shape {} needs an input of rank {}, but got the shape {}", kernel_dims,
        std::max<size_t>(rank, 1) + 2, input);
  const auto check_length = [](std::string_view name, const Shape& values, size_t length) {
    check(values.empty() || values.size() == length, "{} is {}, but must have {} entries", name, values, length);
  };
  check_length("kernel_shape", kernel, rank);
  check_length("strides", strides, rank);
  check_length("dilations", dilations, rank);
  check_length("pads", pads, 2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    check(kernel_dims[axis] != 0, "the kernel has the shape {}, but must not be empty", kernel_dims);
    check(kernel.empty() || !differ(kernel[axis], kernel_dims[axis]), "kernel_shape is {}, but the weights have {}",
          kernel, kernel_dims);
  }
  check(product(kernel_dims).lowest() <= limits::kWindowAttribute, "the kernel {} is past the limit of {} taps",
        kernel_dims, limits::kWindowAttribute);
}

Dims WindowAttributes::output_shape(const Dims& input, const Dim& channels, const Dims& kernel_dims) const {
  check_against(input, kernel_dims);
  const size_t rank = kernel_dims.size();
  Dims shape = {input[0], channels};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim& in = input[axis + 2];
    const Dim room = in + pad(axis) + pad(rank + axis) - (kernel_dims[axis] - 1) * dilation(axis) - 1;
    Dim size = is_same() ? ceil_div(in, stride(axis)) : floor_div(room, stride(axis)) + 1;
    // A window that would start in the padding at the end is dropped.
    if (ceil_mode && padding == kExplicit)
      size = min(ceil_div(room, stride(axis)) + 1, ceil_div(in + pad(axis), stride(axis)));
    check(size.highest() >= (in == 0 ? 0 : 1),
          "the input has the shape {}, which is too small for a kernel of {} with dilations {} and pads {}", input,
          kernel_dims, dilations, pads);
    shape.push_back(std::move(size));
  }
  return shape;
}

Window WindowAttributes::resolve(const Shape& input, const Shape& output, const int64_t* kernel_sizes) const {
  Window window = {input[0], {}};
  for (size_t a = 0; a + 2 < input.size(); ++a) {
    WindowAxis axis = {input[a + 2], output[a + 2], kernel_sizes[a], stride(a), dilation(a), pad(a)};
    if (is_same()) {
      const int64_t total =
          std::max<int64_t>((axis.out - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - axis.in, 0);
      axis.pad = padding == kSameUpper ? total / 2 : total - total / 2;
    }
    window.axes.push_back(axis);
  }
  // A last axis of one pixel would make every line that short.
  while (window.axes.size() > 1 && window.last().in == 1 && Window{1, {window.last()}}.is_pointwise())
    window.axes.pop_back();
  return window;
}

void arrange_channels_last(Arrangement& node) {
  node.require_rows(0, 1);
  node.out().strides = dense_strides(node.out().shape, with_innermost(node.out().rank(), 1));
}

Sliding describe_line(const Window& window, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                      int64_t channels, const float* weights, Window::Rows& rows, int64_t widest) {
  const WindowAxis& x = window.last();
  const bool has_wide_kernel = weights != nullptr && channels >= kernels().lanes && x.dilation == 1 && x.stride <= 2 &&
                               x.kernel <= widest && (x.kernel == 3 || x.kernel == 5 || x.kernel == 7);
  Sliding sliding = {.pixels = pixels.size(), .channels = channels};
  if (has_wide_kernel) {
    sliding.width = static_cast<int>(x.kernel);
    sliding.stride = static_cast<int>(x.stride);
  }
  // Otherwise each tap is a window row of its own, whose columns are a stride apart.
  const int64_t spacing = x.stride / sliding.stride;
  Window::Lines lines;
  window.input_lines(output_line, lines);
  rows.clear();
  for (int64_t k = 0; k < x.kernel; k += sliding.width) {
    const int64_t start = pixels.begin * x.stride + k * x.dilation - x.pad;
    const int64_t first = start < 0 ? ceil_div(-start, spacing) : 0;
    const int64_t end = start < x.in ? ceil_div(x.in - start, spacing) : 0;
    for (int64_t tap = 0; tap < std::ssize(lines) && first < end; ++tap) {
      if (lines[tap] < 0) continue;
      const Pixels source = line(lines[tap]);
      sliding.step = source.stride * spacing;
      rows.push_back({source.at(start + first * spacing), first, end,
                      weights ? weights + (tap * x.kernel + k) * channels : nullptr});
    }
  }
  sliding.rows = rows.data();
  sliding.row_count = std::ssize(rows);
  return sliding;
}

void for_line_pieces(const Window& window, int64_t channels, Team& team,
                     FunctionRef<void(int64_t, Range, Window::Rows&)> work) {
  constexpr int64_t kPieceFloats = 16 << 10;
  const int64_t length = window.last().out;
  const int64_t pieces = ceil_div(length, std::max<int64_t>(kPieceFloats / channels, 64));
  const int64_t cycles = length / pieces * ceil_div(channels, kernels().lanes) * (window.taps() + 4) + 100;
  team.for_ranges(window.output_pixels() / length * pieces, cycles, [&](Range range, int) {
    Window::Rows rows;
    for (int64_t i = range.begin; i < range.end; ++i) work(i / pieces, part_of(length, pieces, i % pieces), rows);
  });
}

}  // namespace ortolan::engine
