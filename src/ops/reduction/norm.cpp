#include "ops/reduction/norm.h"

#include <cmath>

#include "base/limits.h"
#include "kernels/dispatch.h"

namespace ortolan::engine {
namespace {

void infer_float_types(Inference& node) {
  for (size_t input = 0; input < node.inputs.size(); ++input) node.expect_type(input, kFloat32);
  for (Fact* output : node.outputs) output->type = ElementType::Float;
}

float inverse_deviation(double variance, float epsilon) {
  return static_cast<float>(1 / std::sqrt(variance + epsilon));
}

}  // namespace

void LayerNorm::infer_types(Inference& node) const { infer_float_types(node); }

void LayerNorm::infer_shapes(Inference& node) const {
  Dims shape = node.shape(0);
  const size_t axis = checked_axis(axis_, shape.size());
  if (node.has(1)) check_broadcasts_to(node.shape(1), shape, "the scale");
  if (node.has(2)) check_broadcasts_to(node.shape(2), shape, "the bias");
  node.out().shape = shape;
  std::fill(shape.begin() + static_cast<int64_t>(axis), shape.end(), 1);
  for (size_t output = 1; output < node.outputs.size(); ++output) node.out(output).shape = shape;
}

void LayerNorm::arrange(Arrangement& node) const {
  const Tensor& x = node.in(0);
  const size_t axis = checked_axis(axis_, x.rank());
  node.require_dense(0);
  node.overwritable = {0};
  for (const size_t input : {1, 2}) {
    if (!node.has(input)) continue;
    // The kernel takes one row for all, or else one for each.
    const Shape& shape = node.in(input).shape;
    const size_t outer = shape.size() - std::min(shape.size(), x.rank() - axis);
    const bool is_one_row = element_count(shape, 0, outer) == 1 && element_count(shape) == element_count(x.shape, axis);
    is_one_row ? node.require_dense(input) : node.require_like_output(input);
  }
}

void LayerNorm::run(Execution& node) const {
  const Kernels& k = kernels();
  const Tensor& x = node.in(0);
  const size_t axis = checked_axis(axis_, x.rank());
  const int64_t length = element_count(x.shape, axis);
  const auto stride_of = [&](size_t input) { return node.has(input) && node.in(input).count() != length ? length : 0; };
  const int64_t strides[] = {length, stride_of(1), stride_of(2)};
  node.team.for_ranges(element_count(x.shape, 0, axis), length / 2 + 80, [&](Range rows, int) {
    const auto row_of = [&](size_t input, int64_t row) {
      return node.has(input) ? node.in(input).as<float>() + row * strides[input] : nullptr;
    };
    // Each row's moments are asked for one row early, so that their long wait for a root and a quotient overlaps other
    // work.
    const auto measure = [&](int64_t row) {
      const Moments moments = row < rows.end ? k.moments(row_of(0, row), length, centred_) : Moments{};
      return std::pair(moments, inverse_deviation(moments.variance, epsilon_));
    };
    auto next = measure(rows.begin);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const auto [moments, factor] = std::exchange(next, measure(row + 1));
      k.normalize(row_of(0, row), moments, factor, row_of(1, row), row_of(2, row), length,
                  node.out().as<float>() + row * length);
      if (node.outputs.size() > 1) node.out(1).as<float>()[row] = moments.mean + moments.mean_remainder;
      if (node.outputs.size() > 2) node.out(2).as<float>()[row] = factor;
    }
  });
}

namespace {

// The mean and variance of several parts, from those of each.
class PooledMoments {
 public:
  void add(double count, double mean, double variance) {
    const double gap = mean - mean_;
    const double share = count / (count_ + count);
    squares_ += count * variance + gap * gap * count_ * share;
    mean_ += gap * share;
    count_ += count;
  }

  Moments result() const {
    return {static_cast<float>(mean_), static_cast<float>(mean_ - static_cast<float>(mean_)), squares_ / count_};
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

struct Groups {
  Groups(const GroupNorm& op, const Execution& node)
      : node(node),
        images(node.in(0).shape[0]),
        channels(node.in(0).shape[1]),
        pixels(element_count(node.in(0).shape, 2)),
        size(op.groups == 0 ? 1 : channels / op.groups),
        epsilon(op.epsilon) {}

  float parameter(size_t input, int64_t channel) const {
    return node.in(input).as<float>()[node.in(input).count() == channels ? channel : channel / size];
  }

  const Execution& node;
  int64_t images;
  int64_t channels;
  int64_t pixels;
  int64_t size;
  float epsilon;
};

void normalize_planes(const Groups& g, Execution& node) {
  const Kernels& k = kernels();
  node.team.for_ranges(g.images * g.channels / g.size, g.size * g.pixels / 2 + 80, [&](Range groups, int) {
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const float* x = node.in(0).as<float>() + group * g.size * g.pixels;
      float* y = node.out().as<float>() + group * g.size * g.pixels;
      const Moments moments = k.moments(x, g.size * g.pixels, true);
      const float factor = inverse_deviation(moments.variance, g.epsilon);
      // A mean within a deviation of zero loses no digits when it is scaled along.
      const bool needs_centring = !(std::abs(moments.mean) * factor <= 1);
      for (int64_t i = 0; i < g.size; ++i, x += g.pixels, y += g.pixels) {
        const int64_t channel = (group * g.size + i) % g.channels;
        const float scale = g.parameter(1, channel);
        const float bias = g.parameter(2, channel);
        if (needs_centring) {
          k.normalize(x, moments, factor, nullptr, nullptr, g.pixels, y);
          k.affine(y, scale, bias, g.pixels, y);
        } else {
          k.affine(x, factor * scale, bias - moments.mean * factor * scale, g.pixels, y);
        }
      }
    }
  });
}

// Each band of pixels gives the moments of its channels while it is in cache.
void normalize_channels_last(const Groups& g, Execution& node) {
  const Kernels& k = kernels();
  const int64_t width = g.channels;
  const int64_t height = std::max<int64_t>(8192 / width, 32);
  const int64_t bands = ceil_div(g.pixels, height);
  const auto for_bands = [&](const auto& work) {
    node.team.for_ranges(g.images * bands, height * width / 2, [&](Range range, int member) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const Range rows = part_of(g.pixels, bands, i % bands);
        work(i, (i / bands * g.pixels + rows.begin) * width, rows.size(), member);
      }
    });
  };
  const float* x = node.in(0).as<float>();
  // For each band: rough means, the sums of the distances from them, and the sums of their squares.
  auto* sums = node.scratch.take<float>(g.images * bands * 3 * width);
  const PerMember<float> distances = node.scratch.take_for_each<float>(node.team.size(), height * width);
  for_bands([&](int64_t band, int64_t offset, int64_t rows, int member) {
    float* means = sums + band * 3 * width;
    float* d = distances[member];
    k.reduce_columns(Reduction::Sum, x + offset, width, rows, width, means);
    k.affine(means, 1 / static_cast<float>(rows), 0, width, means);
    const Operand operands[] = {{x + offset, width, 1}, {means, 0, 1}, {d, width, 1}};
    constexpr Instruction kSteps[] = {{.opcode = Opcode::Sub, .a = 0, .b = 1}, {.opcode = Opcode::Mul, .a = 2, .b = 2}};
    for (int step = 0; step < 2; ++step) {
      k.run_program(kSteps + step, 1, operands, rows, width, d, width);
      k.reduce_columns(Reduction::Sum, d, width, rows, width, means + (step + 1) * width);
    }
  });

  // For each image: y = (x - centre) * factor + offset.
  auto* terms = node.scratch.take<float>(g.images * 3 * width);
  node.team.for_ranges(g.images * width / g.size, 20 * bands * g.size, [&](Range groups, int) {
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t image = group * g.size / width;
      const int64_t first = group * g.size % width;
      PooledMoments pooled;
      for (int64_t band = 0; band < bands; ++band) {
        const auto rows = static_cast<double>(part_of(g.pixels, bands, band).size());
        const float* of_band = sums + (image * bands + band) * 3 * width;
        for (int64_t c = first; c < first + g.size; ++c) {
          const double drift = of_band[width + c] / rows;
          pooled.add(rows, of_band[c] + drift, std::max(of_band[2 * width + c] / rows - drift * drift, 0.0));
        }
      }
      const Moments moments = pooled.result();
      for (int64_t c = first; c < first + g.size; ++c) {
        float* term = terms + image * 3 * width + c;
        term[0] = moments.mean;
        term[width] = inverse_deviation(moments.variance, g.epsilon) * g.parameter(1, c);
        term[2 * width] = g.parameter(2, c) - moments.mean_remainder * term[width];
      }
    }
  });
  for_bands([&](int64_t band, int64_t offset, int64_t rows, int) {
    const float* term = terms + band / bands * 3 * width;
    const Operand operands[] = {{x + offset, width, 1}, {term, 0, 1}, {term + width, 0, 1}, {term + 2 * width, 0, 1}};
    constexpr Instruction kProgram[] = {{.opcode = Opcode::Sub, .a = 0, .b = 1},
                                        {.opcode = Opcode::Mul, .a = kProgramInputs, .b = 2},
                                        {.opcode = Opcode::Add, .a = kProgramInputs, .b = 3}};
    k.run_program(kProgram, 3, operands, rows, width, node.out().as<float>() + offset, width);
  });
}

}  // namespace

void GroupNorm::infer_types(Inference& node) const { infer_float_types(node); }

void GroupNorm::infer_shapes(Inference& node) const {
  node.expect_rank(0, 2, limits::kRank);
  const Dim& channels = node.shape(0)[1];
  check(groups == 0 || !channels.is_constant() || channels.value() % groups == 0,
        "{} channels do not divide into {} groups", channels, groups);
  for (const size_t input : {1, 2}) {
    const Dim count = product(node.shape(input));
    check(!differ(count, channels) || (groups > 0 && !differ(count, groups)),
          "input {} has {} entries, but there are {} channels", input, count, channels);
  }
  node.out().shape = node.shape(0);
}

void GroupNorm::arrange(Arrangement& node) const {
  const Tensor& x = node.in(0);
  const Axes order =
      x.strides[1] == 1 && x.shape[1] >= kernels().lanes ? with_innermost(x.rank(), 1) : row_major(x.rank());
  node.require_order(0, order);
  node.require_dense(1);
  node.require_dense(2);
  node.out().strides = dense_strides(x.shape, order);
  node.overwritable = {0};
}

void GroupNorm::run(Execution& node) const {
  const Groups layout(*this, node);
  node.out().is_dense() ? normalize_planes(layout, node) : normalize_channels_last(layout, node);
}

}  // namespace ortolan::engine
