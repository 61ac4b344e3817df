#include "ops/convolution/byte_lines.h"

#include "kernels/dispatch.h"

namespace ortolan::engine {

void for_byte_lines(const Window& window, const ByteCode& code, int64_t room_stride, Execution& node, LineWork work) {
  struct Held {
    int64_t line;
    int64_t last_reader;
  };
  const Tensor& x = node.in(0);
  const WindowAxis last = window.last();
  const int64_t channels = x.shape[1];
  const int64_t stride = *row_stride(x.shape, x.strides, 1);
  const int64_t line_floats = last.in * channels;
  const int64_t places = std::min(window.taps() / std::max<int64_t>(last.kernel, 1),
                                  window.product(&WindowAxis::in) / std::max<int64_t>(last.in, 1));
  const int members = node.team.size();
  const PerMember<Held> all_held = node.scratch.take_for_each<Held>(members, places);
  const PerMember<float> floats = node.scratch.take_for_each<float>(members, checked_mul(places, line_floats));
  const PerMember<float> rooms = node.scratch.take_for_each<float>(members, checked_mul(last.out, room_stride));
  for (int member = 0; member < members; ++member) std::fill_n(all_held[member], places, Held{-1, -1});

  const int64_t cycles = last.out * ceil_div(channels, kernels().lanes) * (window.taps() + 8) + 100;
  node.team.for_ranges(window.output_pixels() / last.out, cycles, [&](Range lines, int member) {
    const std::span held(all_held[member], places);
    Window::Rows rows;
    Window::Lines needed;
    for (int64_t output = lines.begin; output < lines.end; ++output) {
      window.input_lines(output, needed);
      for (Held& place : held)
        place.last_reader = place.line >= 0 && std::ranges::contains(needed, place.line) ? output : -1;
      const auto input_line = [&](int64_t line) {
        auto place = std::ranges::find(held, line, &Held::line);
        const bool is_new = place == held.end();
        if (is_new) place = std::ranges::find(held, -1, &Held::last_reader);
        *place = {line, output};
        float* to = floats[member] + (place - held.begin()) * line_floats;
        const int64_t run = stride == channels ? last.in : 1;
        for (int64_t pixel = 0; is_new && pixel < last.in; pixel += run)
          kernels().dequantize(x.as<uint8_t>() + (line * last.in + pixel) * stride, run * channels, code,
                               to + pixel * channels);
        return Pixels{to, channels};
      };
      work(output, input_line, rooms[member], rows);
    }
  });
}

}  // namespace ortolan::engine
