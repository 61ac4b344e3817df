#pragma once

#include "ops/convolution/window.h"

// Convolution as a matrix product over spelled-out windows. It serves the types and variants that have no kernel.
namespace ortolan::engine {

// Consecutive output pixels that one tap connects with input pixels, which lie the last axis's stride apart.
struct TapRun {
  int64_t tap;
  int64_t output;
  int64_t input;
  int64_t count;
};

// All taps of one image that do not fall into the padding, many runs at a time.
void for_each_tap_run(const Window& window, FunctionRef<void(std::span<const TapRun>)> visit);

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
