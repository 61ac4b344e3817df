#include "ops/convolution/direct.h"

#include "kernels/dispatch.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// With fewer channels than this, starting on a tap costs as much as the tap. The taps of a window row, which are
// neighbours in memory, then count as one. At the image's edges they are gathered into patches.
constexpr int64_t kMergeBelow = 16;

}  // namespace

void pack_filter(const Tensor& filter, float* packed) {
  const Kernels& k = kernels();
  const int64_t depth = element_count(filter.shape, 1);
  const Axes order = with_innermost(filter.rank(), 1);
  if (same_layout(filter.shape, filter.strides, dense_strides(filter.shape, order)))
    return k.pack(filter.data, depth, filter.shape[0], 1, depth, packed);
  Team alone(1);
  Tensor staged =
      Tensor::allocate(ElementType::Float, filter.slice(0, 0, std::min<int64_t>(k.panel_width, filter.shape[0])).shape);
  staged.strides = dense_strides(staged.shape, order);
  for (int64_t first = 0; first < filter.shape[0]; first += k.panel_width) {
    const int64_t count = std::min<int64_t>(k.panel_width, filter.shape[0] - first);
    copy(filter.slice(0, first, count), staged.slice(0, 0, count), alone);
    k.pack(staged.data, depth, count, 1, depth, packed + first * depth);
  }
}

DirectConvolution::DirectConvolution(const Window& window, int64_t channels, int64_t most_rows, Execution& node)
    : channels_(channels) {
  const int members = node.team.size();
  const int64_t entries = checked_mul(most_rows, window.taps());
  const int64_t longest_run = channels < kMergeBelow ? channels * window.last().kernel : channels;
  auto* zeros = node.scratch.take<float>(longest_run);
  std::fill_n(zeros, longest_run, 0.0F);
  zeros_ = zeros;
  tables_ = node.scratch.take_for_each<const float*>(members, entries);
  patches_ = node.scratch.take_for_each<float>(members, channels < kMergeBelow ? entries * channels : 0);
  filled_ = node.scratch.take_for_each<Filled>(members, 1);
  for (int member = 0; member < members; ++member) *filled_[member] = {};
}

void DirectConvolution::compute(const Window& window, Pixels input, Range pixels, Product product, int member) const {
  product.rows = pixels.size();
  product.depth = channels_;
  product.taps = window.taps();
  if (product.taps == 0 || channels_ == 0) {
    product.depth = 0;
    product.taps = 1;
  } else if (window.is_pointwise()) {
    product.a = input.at(pixels.begin);
    product.a_stride = input.stride;
  } else {
    const WindowAxis& x = window.last();
    const bool merges = channels_ < kMergeBelow && input.stride == channels_ && x.dilation == 1 && x.kernel > 1;
    if (merges) {
      product.depth *= x.kernel;
      product.taps /= x.kernel;
    }
    // Away from the ends of a lone axis, plain strides do.
    const int64_t start = pixels.begin % x.out * x.stride - x.pad;
    const auto [nearest, farthest] = std::minmax({int64_t{0}, (x.kernel - 1) * x.dilation});
    if (window.axes.size() == 1 && pixels.begin % x.out + pixels.size() <= x.out && start + nearest >= 0 &&
        start + (pixels.size() - 1) * x.stride + farthest < x.in) {
      product.a = input.at(pixels.begin / x.out * x.in + start);
      product.a_stride = x.stride * input.stride;
      product.tap_stride = x.dilation * input.stride;
      return kernels().multiply(product);
    }
    Filled& filled = *filled_[member];
    if (filled.window != &window || filled.input != input.data || filled.first != pixels.begin ||
        filled.end != pixels.end) {
      fill_table(window, input, pixels, merges, member);
      filled = {&window, input.data, pixels.begin, pixels.end};
    }
    product.a_table = tables_[member];
    product.zeros = zeros_;
  }
  kernels().multiply(product);
}

void DirectConvolution::fill_table(const Window& window, Pixels input, Range pixels, bool merges, int member) const {
  const WindowAxis x = window.last();
  const int64_t per_line = merges ? 1 : x.kernel;
  const int64_t reach = merges ? x.kernel : 1;
  const float** table = tables_[member];
  float* patch = patches_[member];
  Window::Lines lines;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t first = pixel % x.out;
    const int64_t count = std::min(x.out - first, pixels.end - pixel);
    window.input_lines(pixel / x.out, lines);
    const int64_t taps = std::ssize(lines) * per_line;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t line = lines[tap / per_line];
      int64_t position = first * x.stride + tap % per_line * x.dilation - x.pad;
      for (int64_t i = 0; i < count; ++i, position += x.stride) {
        const float*& entry = table[i * taps + tap];
        if (line >= 0 && position >= 0 && position + reach <= x.in) {
          entry = input.at(line * x.in + position);
        } else if (line < 0 || position >= x.in || position + reach <= 0) {
          entry = zeros_;
        } else {
          const int64_t from = std::max<int64_t>(position, 0);
          std::fill_n(patch, reach * channels_, 0.0F);
          std::copy_n(input.at(line * x.in + from), (std::min(position + reach, x.in) - from) * channels_,
                      patch + (from - position) * channels_);
          entry = std::exchange(patch, patch + reach * channels_);
        }
      }
    }
    table += count * taps;
    pixel += count;
  }
}

}  // namespace ortolan::engine
