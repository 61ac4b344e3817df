#include <cmath>
#include <numeric>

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

// The pixels that one sample is made of, and their weights.
class Sample {
 public:
  Sample(Mode mode, Outside outside, bool aligns_corners)
      : mode_(mode), outside_(outside), aligns_corners_(aligns_corners) {}

  void start(double weight = 1) { terms_ = {{0, weight}}; }

  // `place` counts pixels.
  void add_axis(double place, int64_t size, int64_t stride) {
    if (mode_ != Mode::Cubic) place = inside(place, size);
    const double first =
        mode_ == Mode::Nearest ? std::nearbyint(place) : std::floor(place) - (mode_ == Mode::Cubic ? 1 : 0);
    const Terms before = std::exchange(terms_, {});
    for (int tap = 0; tap < (mode_ == Mode::Nearest ? 1 : mode_ == Mode::Linear ? 2 : 4); ++tap) {
      const double pixel = inside(first + tap, size);
      if (!(pixel >= 0 && pixel < static_cast<double>(size))) continue;
      const double weight = weight_at(std::abs(first + tap - place));
      for (const Term& term : before)
        terms_.push_back({term.offset + static_cast<int64_t>(pixel) * stride, term.weight * weight});
    }
  }

  template <class T>
  T of(const T* image) const {
    if constexpr (std::is_floating_point_v<T>) {
      double sum = 0;
      for (const Term& term : terms_) sum += term.weight * image[term.offset];
      return static_cast<T>(sum);
    } else {
      return terms_.empty() ? T{} : image[terms_[0].offset];
    }
  }

 private:
  struct Term {
    int64_t offset;
    double weight;
  };
  using Terms = SmallVector<Term, 16>;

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
  Terms terms_;
};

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
    node.team.for_ranges(x.shape[0] * pixels, 100 + 6 * x.shape[1], [&](Range range, int) {
      Sample sample(mode, outside_, aligns_corners_);
      double places[8];
      for (int64_t i = range.begin; i < range.end; ++i) {
        widen(grid.type, grid.data + i * rank * element_size(grid.type), 1, rank, places);
        sample.start();
        for (int64_t axis = 0; axis < rank; ++axis) {
          const auto size = static_cast<double>(x.shape[axis + 2]);
          const double share = (places[rank - 1 - axis] + 1) / 2;
          const double place = aligns_corners_ ? share * (size - 1) : share * size - 0.5;
          // A float32 grid that names the middle between two pixels misses it by its own rounding.
          sample.add_axis(mode == Mode::Nearest && grid.type != ElementType::Double ? static_cast<float>(place) : place,
                          x.shape[axis + 2], x.strides[axis + 2]);
        }
        for (int64_t c = 0; c < x.shape[1]; ++c)
          node.out().as<T>()[(i / pixels * x.shape[1] + c) * pixels + i % pixels] =
              sample.of(x.as<T>() + i / pixels * x.strides[0] + c * x.strides[1]);
      }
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
          for (int64_t i = 0; i < rank; ++i) {
            const T* row = node.in(0).as<T>() + (rest * rank + i) * (rank + 1);
            const double start = std::inner_product(place.begin(), place.end(), row, 0.0);
            const double slope = step * row[0];
            T* y = node.out().as<T>() + line * width * rank + i;
            for (int64_t x = 0; x < width; ++x) y[x * rank] = static_cast<T>(start + slope * static_cast<double>(x));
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
    node.team.for_ranges(x.shape[0] * offset_groups_ * taps, pixels * (100 + 6 * channels), [&](Range planes, int) {
      Sample sample(Mode::Linear, Outside::Zeros, false);
      for (int64_t i = planes.begin * pixels; i < planes.end * pixels; ++i) {
        const int64_t plane = i / pixels;
        sample.start(node.has(3) ? node.in(3).as<T>()[i] : 1);
        for (int64_t a = rank - 1, pixel = i % pixels, tap = plane % taps; a >= 0;
             pixel /= out[a + 2], tap /= kernel[a + 2], --a) {
          const int64_t regular =
              pixel % out[a + 2] * window_.stride(a) + tap % kernel[a + 2] * window_.dilation(a) - window_.pad(a);
          sample.add_axis(static_cast<double>(regular) + node.in(2).as<T>()[(plane * rank + a) * pixels + i % pixels],
                          x.shape[a + 2], x.strides[a + 2]);
        }
        for (int64_t c = plane / taps * channels; c < (plane / taps + 1) * channels; ++c)
          node.out().as<T>()[(c * taps + plane % taps) * pixels + i % pixels] =
              sample.of(x.as<T>() + c / x.shape[1] * x.strides[0] + c % x.shape[1] * x.strides[1]);
      }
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
