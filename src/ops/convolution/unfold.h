#pragma once

#include "ops/convolution/window.h"

// Convolution as a matrix product over spelled-out windows. It serves the types and variants that have no kernel.
namespace ortolan::engine {

// Calls visit(tap, output pixel, input pixel) for each tap of one image that does not fall into the padding.
template <class Visit>
void for_each_tap(const Window& window, const Visit& visit) {
  const WindowAxis& x = window.last();
  const int64_t pixels = window.product(&WindowAxis::out);
  Window::Lines lines;
  for (int64_t line = 0; line * x.out < pixels; ++line) {
    window.input_lines(line, lines);
    for (int64_t tap = 0; tap < std::ssize(lines) * x.kernel; ++tap) {
      const int64_t source = lines[tap / x.kernel];
      const int64_t offset = tap % x.kernel * x.dilation - x.pad;
      for (int64_t i = 0; source >= 0 && i < x.out; ++i) {
        const int64_t position = i * x.stride + offset;
        if (position >= 0 && position < x.in) visit(tap, line * x.out + i, source * x.in + position);
      }
    }
  }
}

// Adds dense columns [images, channels, taps, output pixels] up into dense images.
void fold(const Window& window, const Tensor& columns, const Tensor& images, Team& team);

// With the attributes of `node`, and `matmul` for the product.
Value* convolve_unfolded(Lowering& node, Value* x, Value* filter, OperatorPtr matmul);
// Multiplies columns [images, channels * taps, output pixels...] by a filter in the groups that `node` states.
Value* multiply_columns(Lowering& node, Value* columns, Value* filter, OperatorPtr matmul);
// The bias may be null.
Value* add_channel_bias(Lowering& node, Value* y, Value* bias);

// Checks a filter against its input, and gives the shape of the columns.
Dims unfolded_shape(const WindowAttributes& window, int64_t groups, const Inference& node);

}  // namespace ortolan::engine
