#include "kernels/vectorized.h"
#include "ops/convolution/pool.h"

// Pooling of images that lie channel after channel, as a model's inputs do.
namespace ortolan::engine {
namespace {

// The length of a line with its padding, in whole strides.
int64_t padded_length(const WindowAxis& x) {
  return round_up(std::max(x.pad + x.in, (x.out - 1) * x.stride + (x.kernel - 1) * x.dilation + 1), x.stride);
}

// Slides along padded lines as if they were one. The results that straddle two lines are of no use.
void pool_along_lines(const WindowAxis& x, bool takes_largest, const float* lines, int64_t count, float* out) {
  const auto slide = [=](auto stride) {
    vectorized([=] {
      const auto merge = [=](float a, float b) { return takes_largest ? std::max(a, b) : a + b; };
      // With a stride, neighbouring taps share their loads.
      const bool starts_with_pair = x.kernel > 1 && x.dilation == 1;
      for (int64_t i = 0; i < count; ++i)
        out[i] = starts_with_pair ? merge(lines[i * stride], lines[i * stride + 1]) : lines[i * stride];
      for (int64_t k = starts_with_pair ? 2 : 1; k < x.kernel; ++k) {
        const float* taps = lines + k * x.dilation;
        for (int64_t i = 0; i < count; ++i) out[i] = merge(out[i], taps[i * stride]);
      }
    });
  };
  with_row_length(x.stride, slide);
}

}  // namespace

bool Pool::takes_planes(const Ports<Tensor>& node) const {
  const Tensor& x = node.in(0);
  return x.type == ElementType::Float && node.outputs.size() == 1 && x.rank() > 3 && x.shape.back() >= 16 &&
         x.is_dense() && padded_length(resolve(node).last()) <= 2 * x.shape.back();
}

// The other axes come first, with the pixels of a line in the place of channels.
void Pool::run_on_planes(const Window& window, Execution& node) const {
  const WindowAxis x = window.last();
  Window across = {window.images * node.out().shape[1], window.axes};
  across.axes.pop_back();
  const int64_t pitch = padded_length(x);
  const int64_t height = across.last().out;
  const auto factors_over = [&](size_t first_axis, size_t end_axis, int64_t count) {
    auto* factors = node.scratch.take<float>(count);
    for (int64_t i = 0; i < count; ++i) {
      int64_t product = 1;
      int64_t rest = i;
      for (size_t axis = end_axis; axis-- > first_axis; rest /= window.axes[axis].out)
        product *= divisor(window, axis, rest % window.axes[axis].out);
      factors[i] = 1.0F / static_cast<float>(product);
    }
    return factors;
  };
  const int64_t plane_lines = across.product(&WindowAxis::out);
  const float* line_factors = factors_over(0, across.axes.size(), plane_lines);
  const float* column_factors = factors_over(across.axes.size(), window.axes.size(), x.out);
  const auto line_at = [&](int64_t line) {
    return Pixels{node.in(0).as<float>() + line * across.last().in * x.in, x.in};
  };

  const int64_t pieces = ceil_div(height, std::max<int64_t>((4 << 10) / pitch, 1));
  const int64_t room = (ceil_div(height, pieces) + 1) * pitch;
  const PerMember<float> rooms = node.scratch.take_for_each<float>(node.team.size(), 2 * room);
  const int64_t cycles = room * (across.taps() + x.kernel + 2) / 6 + 200;
  node.team.for_ranges(across.output_pixels() / height * pieces, cycles, [&](Range range, int member) {
    float* lines = rooms[member];
    float* results = lines + room;
    std::fill_n(lines, room, takes_largest() ? -kInfinity : 0);
    Window::Rows rows;
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Range part = part_of(height, pieces, i % pieces);
      Sliding sliding = describe_line(across, i / pieces, part, line_at, x.in, nullptr, rows);
      sliding.out = lines + x.pad;
      sliding.out_step = pitch;
      (takes_largest() ? kernels().max_pool : kernels().sum_pool)(sliding);
      const int64_t step = pitch / x.stride;
      pool_along_lines(x, takes_largest(), lines, part.size() * step, results);
      const int64_t first = i / pieces * height + part.begin;
      vectorized([=, y = node.out().as<float>() + first * x.out, factors = line_factors + first % plane_lines] {
        for (int64_t row = 0; row < part.size(); ++row) {
          for (int64_t j = 0; j < x.out; ++j)
            y[row * x.out + j] = results[row * step + j] * (factors[row] * column_factors[j]);
        }
      });
    }
  });
}

}  // namespace ortolan::engine
