#pragma once

#include "kernels/quantized.h"
#include "ops/convolution/window.h"

namespace ortolan::engine {

using LineWork =
    FunctionRef<void(int64_t output_line, FunctionRef<Pixels(int64_t)> input_line, float* room, Window::Rows&)>;

// Lets a sliding kernel for floats work on input 0, which has channels-last bytes. Only the lines under the window are
// floats at any time. `room` holds an output line of `room_stride` floats a pixel.
void for_byte_lines(const Window& window, const ByteCode& code, int64_t room_stride, Execution& node, LineWork work);

}  // namespace ortolan::engine
