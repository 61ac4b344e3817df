#include <cmath>
#include <numeric>

#include "kernels/vectorized.h"
#include "ops/convolution/unfold.h"
#include "ops/elementwise/cast.h"
#include "ops/linear/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

// Operators that sample images at computed places.
namespace ortolan::engine {
namespace {

enum class Mode { Linear, Nearest, Cubic };
enum class Outside { Zeros, Border, Reflection };

// For each of some samples, the pixels that it is made of and their weights. All channels share them.
template <class T>
class Samples {
 public:
  static constexpr int64_t kBatch = 256;

  Samples(Mode mode, Outside outside, bool aligns_corners)
      : mode_(mode), outside_(outside), aligns_corners_(aligns_corners) {}

  void clear() {
    terms_.clear();
    starts_.clear();
  }

  // Begins the next sample.
  void start(double weight = 1) {
    starts_.push_back(terms_.size());
    terms_.push_back({0, static_cast<Weight>(weight)});
  }

  // `place` counts pixels.
  void add_axis(double place, int64_t size, int64_t stride) {
    if (mode_ != Mode::Cubic) place = inside(place, size);
    const double first =
        mode_ == Mode::Nearest ? std::nearbyint(place) : std::floor(place) - (mode_ == Mode::Cubic ? 1 : 0);
    Term taps[4];
    size_t count = 0;
    for (int tap = 0; tap < (mode_ == Mode::Nearest ? 1 : mode_ == Mode::Linear ? 2 : 4); ++tap) {
      const double pixel = inside(first + tap, size);
      if (pixel >= 0 && pixel < static_cast<double>(size))
        taps[count++] = {static_cast<int64_t>(pixel) * stride,
                         static_cast<Weight>(weight_at(std::abs(first + tap - place)))};
    }
    const size_t start = starts_.back();
    const size_t before = terms_.size() - start;
    for (size_t tap = 1; tap < count; ++tap) {
      for (size_t i = start; i < start + before; ++i) terms_.push_back(terms_[i].times(taps[tap]));
    }
    for (size_t i = start; i < start + before && count > 0; ++i) terms_[i] = terms_[i].times(taps[0]);
    if (count == 0) terms_.resize(start);
  }

  // Writes a row of samples for each channel.
  void take(const T* image, int64_t stride, int64_t channels, T* out, int64_t out_stride) const {
    int64_t c = 0;
    for (; c + 4 <= channels; c += 4) take<4>(image + c * stride, stride, out + c * out_stride, out_stride);
    for (; c < channels; ++c) take<1>(image + c * stride, stride, out + c * out_stride, out_stride);
  }

 private:
  using Weight = std::conditional_t<std::is_floating_point_v<T>, T, float>;

  struct Term {
    int64_t offset;
    Weight weight;

    Term times(Term other) const { return {offset + other.offset, weight * other.weight}; }
  };

  template <int kChannels>
  void take(const T* image, int64_t stride, T* out, int64_t out_stride) const {
    const Term* term = terms_.data();
    for (size_t i = 0; i < starts_.size(); ++i) {
      T sums[kChannels] = {};
      for (const Term* end = terms_.data() + (i + 1 < starts_.size() ? starts_[i + 1] : terms_.size()); term != end;
           ++term) {
        for (int c = 0; c < kChannels; ++c) {
          if constexpr (std::is_floating_point_v<T>) {
            sums[c] += term->weight * image[c * stride + term->offset];
          } else {
            sums[c] = image[c * stride + term->offset];
          }
        }
      }
      for (int c = 0; c < kChannels; ++c) out[c * out_stride + static_cast<int64_t>(i)] = sums[c];
    }
  }

  double inside(double place, int64_t size) const {
    if (outside_ == Outside::Zeros) return place;
    const auto last = static_cast<double>(size - 1);
    if (outside_ == Outside::Reflection) {
      const double margin = aligns_corners_ ? 0 : 0.5;
      const double span = last + 2 * margin;
      place = span <= 0 ? 0 : std::abs(std::remainder(place + margin, 2 * span)) - margin;
    }
    return std::min(std::max(place, 0.0), last);
  }

  double weight_at(double distance) const {
    constexpr double kA = -0.75;
    if (mode_ != Mode::Cubic) return mode_ == Mode::Nearest ? 1 : 1 - distance;
    return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                         : ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
  }

  Mode mode_;
  Outside outside_;
  bool aligns_corners_;
  std::vector<Term> terms_;
  std::vector<size_t> starts_;
};

// Calls work(plane, pixels, samples) for batches of the samples of each plane.
template <class T, class Work>
void for_batches(Team& team, int64_t planes, int64_t pixels, int64_t channels, const Samples<T>& empty,
                 const Work& work) {
  const int64_t batches = ceil_div(pixels, Samples<T>::kBatch);
  team.for_ranges(planes * batches, pixels / batches * (60 + 4 * channels), [&](Range range, int) {
    Samples<T> samples = empty;
    for (int64_t i = range.begin; i < range.end; ++i) {
      samples.clear();
      work(i / batches, part_of(pixels, batches, i % batches), samples);
    }
  });
}

class GridSample final : public Operator {
 public:
  explicit GridSample(const Lowering& node)
      : Operator("GridSample"),
        mode(std::array{Mode::Linear, Mode::Linear, Mode::Nearest, Mode::Cubic,
                        Mode::Cubic}[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})]),
        outside_(static_cast<Outside>(node.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(node.flag("align_corners")) {}

  void infer_types(Inference& node) const override {
    if (mode != Mode::Nearest) node.expect_type(0, kNativeFloats);
    node.expect_type(1, kFloats);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 3, 10);
    const Dims& x = node.shape(0);
    Dims grid(x.size(), Dim::unknown());
    grid.front() = x[0];
    grid.back() = std::ssize(x) - 2;
    node.expect_shape(1, grid);
    Dims& shape = node.out().shape.emplace(node.shape(1).begin(), node.shape(1).end() - 1);
    shape.insert(shape.begin() + 1, x[1]);
  }

  void arrange(Arrangement& node) const override { node.require_dense(1); }

  void run(Execution& node) const override {
    const auto run_as = [&]<class T>(T) { sample<T>(node); };
    mode == Mode::Nearest ? with_element_size(element_size(node.out().type), run_as)
                          : with_float_type(node.out().type, run_as);
  }

  const Mode mode;

 private:
  template <class T>
  void sample(Execution& node) const {
    const Tensor& x = node.in(0);
    const Tensor& grid = node.in(1);
    const int64_t rank = grid.shape.back();
    const int64_t pixels = element_count(node.out().shape, 2);
    const Samples<T> empty(mode, outside_, aligns_corners_);
    for_batches(node.team, x.shape[0], pixels, x.shape[1], empty, [&](int64_t image, Range range, Samples<T>& samples) {
      double all_places[8 * Samples<T>::kBatch];
      widen(grid.type, grid.data + (image * pixels + range.begin) * rank * element_size(grid.type), 1,
            range.size() * rank, all_places);
      for (int64_t i = 0; i < range.size(); ++i) {
        const double* places = all_places + i * rank;
        samples.start();
        for (int64_t axis = 0; axis < rank; ++axis) {
          const auto size = static_cast<double>(x.shape[axis + 2]);
          const double share = (places[rank - 1 - axis] + 1) / 2;
          const double place = aligns_corners_ ? share * (size - 1) : share * size - 0.5;
          // A float32 grid that names the middle between two pixels misses it by its own rounding.
          samples.add_axis(
              mode == Mode::Nearest && grid.type != ElementType::Double ? static_cast<float>(place) : place,
              x.shape[axis + 2], x.strides[axis + 2]);
        }
      }
      samples.take(x.as<T>() + image * x.strides[0], x.strides[1], x.shape[1],
                   node.out().as<T>() + image * x.shape[1] * pixels + range.begin, pixels);
    });
  }

  Outside outside_;
  bool aligns_corners_;
};

// The inputs are the matrices, and the shape of the images.
class AffineGrid final : public Operator {
 public:
  explicit AffineGrid(bool aligns_corners) : Operator("AffineGrid"), aligns_corners_(aligns_corners) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    std::optional<Dims> shape = elements_or_unknowns(node, 1);
    if (!shape) return;
    const int64_t rank = std::ssize(*shape) - 2;
    check(rank >= 1, "the size {} has no spatial axes", *shape);
    node.expect_shape(0, {shape->front(), rank, rank + 1});
    shape->erase(shape->begin() + 1);
    shape->emplace_back(rank);
    node.out().shape = std::move(shape);
  }

  void run(Execution& node) const override {
    const Shape& shape = node.out().shape;
    const int64_t rank = shape.back();
    with_float_type(node.out().type, [&]<class T>(T) {
      const int64_t width = shape[rank];
      node.team.for_ranges(node.out().count() / rank / width, 40 + 4 * rank * width, [&](Range lines, int) {
        // The first coordinate is that of a line's start.
        SmallVector<double, 4> place(rank + 1, 1);
        place[0] = coordinate(0, width);
        const double step = coordinate(1, width) - place[0];
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          int64_t rest = line;
          for (int64_t i = 1; i < rank; rest /= shape[rank - i++])
            place[i] = coordinate(rest % shape[rank - i], shape[rank - i]);
          T* y = node.out().as<T>() + line * width * rank;
          const auto start_and_slope = [&](int64_t i) {
            const T* row = node.in(0).as<T>() + (rest * rank + i) * (rank + 1);
            return std::pair(std::inner_product(place.begin(), place.end(), row, 0.0), step * row[0]);
          };
          if (rank == 2 && width <= INT32_MAX) {
            vectorized([=, first = start_and_slope(0), second = start_and_slope(1)] {
              for (int32_t x = 0; x < static_cast<int32_t>(width); ++x) {
                y[2 * int64_t{x}] = static_cast<T>(first.first + first.second * x);
                y[2 * int64_t{x} + 1] = static_cast<T>(second.first + second.second * x);
              }
            });
            continue;
          }
          for (int64_t i = 0; i < rank; ++i) {
            const auto [start, slope] = start_and_slope(i);
            for (int64_t x = 0; x < width; ++x)
              y[x * rank + i] = static_cast<T>(start + slope * static_cast<double>(x));
          }
        }
      });
    });
  }

 private:
  double coordinate(int64_t index, int64_t size) const {
    const auto twice = static_cast<double>(2 * index);
    return (aligns_corners_ ? twice / static_cast<double>(std::max<int64_t>(size - 1, 1))
                            : (twice + 1) / static_cast<double>(size)) -
           1;
  }

  bool aligns_corners_;
};

// Spells out the windows of a deformable convolution. The inputs are the images, the filter, the offsets and an
// optional mask.
class DeformedWindows final : public Operator {
 public:
  explicit DeformedWindows(const Lowering& node)
      : Operator("DeformedWindows"),
        window_(node),
        groups_(node.count("group", 1)),
        offset_groups_(node.count("offset_group", 1)) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    for (const size_t input : {2, 3}) node.expect_same_type(input, 0);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 3, 10);
    Dims shape = unfolded_shape(window_, groups_, node);
    node.out().shape = shape;
    const Dim& channels = node.shape(0)[1];
    check(!channels.is_constant() || channels.value() % offset_groups_ == 0,
          "{} channels do not divide into {} offset groups", channels, offset_groups_);
    shape[1] = product(node.shape(1), 2) * offset_groups_;
    node.expect_shape(3, shape);
    shape[1] *= std::ssize(shape) - 2;
    node.expect_shape(2, shape);
  }

  void arrange(Arrangement& node) const override {
    for (const size_t input : {2, 3}) node.require_dense(input);
  }

  void run(Execution& node) const override {
    with_float_type(node.out().type, [&]<class T>(T) { sample<T>(node); });
  }

 private:
  template <class T>
  void sample(Execution& node) const {
    const Tensor& x = node.in(0);
    const Shape& kernel = node.in(1).shape;
    const Shape& out = node.out().shape;
    const int64_t rank = std::ssize(out) - 2;
    const int64_t taps = element_count(kernel, 2);
    const int64_t pixels = element_count(out, 2);
    const int64_t channels = x.shape[1] / offset_groups_;
    // A plane is one tap of one offset group of one image.
    const int64_t planes = x.shape[0] * offset_groups_ * taps;
    const Samples<T> empty(Mode::Linear, Outside::Zeros, false);
    for_batches(node.team, planes, pixels, channels, empty, [&](int64_t plane, Range range, Samples<T>& samples) {
      // For each axis: the output pixel, and where this tap of pixel 0 lies.
      Shape at(rank);
      Shape origin(rank);
      for (int64_t a = rank - 1, pixel = range.begin, tap = plane % taps; a >= 0;
           pixel /= out[a + 2], tap /= kernel[a + 2], --a) {
        at[a] = pixel % out[a + 2];
        origin[a] = tap % kernel[a + 2] * window_.dilation(a) - window_.pad(a);
      }
      for (int64_t i = range.begin; i < range.end; ++i) {
        samples.start(node.has(3) ? node.in(3).as<T>()[plane * pixels + i] : 1);
        for (int64_t a = 0; a < rank; ++a) {
          const int64_t regular = origin[a] + at[a] * window_.stride(a);
          samples.add_axis(static_cast<double>(regular) + node.in(2).as<T>()[(plane * rank + a) * pixels + i],
                           x.shape[a + 2], x.strides[a + 2]);
        }
        for (int64_t a = rank - 1; a >= 0 && ++at[a] == out[a + 2]; --a) at[a] = 0;
      }
      const int64_t c = plane / taps * channels;
      samples.take(x.as<T>() + c / x.shape[1] * x.strides[0] + c % x.shape[1] * x.strides[1], x.strides[1], channels,
                   node.out().as<T>() + (c * taps + plane % taps) * pixels + range.begin, taps * pixels);
    });
  }

  WindowAttributes window_;
  int64_t groups_;
  int64_t offset_groups_;
};

void lower_grid_sample(Lowering& node) {
  const auto op = std::make_shared<GridSample>(node);
  const auto sample = [&](Value* x) { return node.add(op, {x, node.input(1)}); };
  node.finish({op->mode == Mode::Nearest ? sample(node.input(0)) : interpolate(node, node.input(0), sample)});
}

void lower_deformable_conv(Lowering& node) {
  Value* columns =
      node.add(std::make_shared<DeformedWindows>(node), {node.input(0), node.input(1), node.input(2), node.input(4)});
  Value* y = multiply_columns(node, columns, node.input(1),
                              node.type() == ElementType::Float ? std::make_shared<MatMul>() : wide_matmul());
  node.finish({add_channel_bias(node, y, node.input(3))});
}

constexpr OperatorEntry kEntries[] = {
    {"GridSample", 2, 2, lower_grid_sample},
    {"AffineGrid", 2, 2, [](Lowering& node) { node.finish(std::make_shared<AffineGrid>(node.flag("align_corners"))); }},
    {"DeformConv", 3, 5, lower_deformable_conv},
};

}  // namespace

OperatorEntries grid_operators() { return kEntries; }

}  // namespace ortolan::engine
