#include <cmath>

#include "base/limits.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// The operators of object detection, over boxes.
namespace ortolan::engine {
namespace {

// Pools each region of the second input into a small grid.
class RegionPool : public Operator {
 public:
  RegionPool(std::string_view name, const Lowering& node, Shape grid)
      : Operator(name), grid_(std::move(grid)), scale_(node.number("spatial_scale", 1)) {
    check(grid_.size() == 2 && std::ranges::min(grid_) > 0, ErrorCode::InvalidGraph,
          "the pooled shape is {}, but must be two sizes", grid_);
  }

  void infer_types(Inference& node) const final {
    node.expect_type(0, kNativeFloats);
    node.expect_same_type(1, 0);
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  // Without a third input to name each region's image, that is its first number.
  void infer_shapes(Inference& node) const final {
    node.expect_rank(0, 4, 4);
    node.expect_shape(1, {Dim::unknown(), node.has(2) ? 4 : 5});
    node.expect_shape(2, {node.shape(1)[0]});
    node.out().shape = Dims{node.shape(1)[0], node.shape(0)[1], grid_[0], grid_[1]};
  }

  void arrange(Arrangement& /*node*/) const final {}

  void run(Execution& node) const final {
    const Tensor& x = node.in(0);
    const Tensor& y = node.out();
    const std::vector<double> regions = to_vector<double>(node.in(1));
    const std::vector<double> images = node.has(2) ? to_vector<double>(node.in(2)) : regions;
    const int64_t cells = grid_[0] * grid_[1];
    node.team.for_ranges(y.shape[0], 20 * y.shape[1] * cells, [&](Range range, int) {
      std::vector<Term> terms;
      for (int64_t region = range.begin; region < range.end; ++region) {
        const double image = images[region * (node.has(2) ? 1 : 5)];
        check(image >= 0 && image < static_cast<double>(x.shape[0]), "the index {} is out of range for {} images",
              image, x.shape[0]);
        const double* corners = &regions[(region + 1) * node.in(1).shape[1] - 4];
        for (int i = 0; i < 4; ++i)
          check(std::abs(corners[i] * scale_) <= limits::kWindowAttribute, "the coordinate {} is out of range",
                corners[i]);
        for (int64_t cell = 0; cell < cells; ++cell) {
          const Taps rows = taps_of(corners[1], corners[3], cell / grid_[1], grid_[0], x.shape[2]);
          const Taps columns = taps_of(corners[0], corners[2], cell % grid_[1], grid_[1], x.shape[3]);
          terms.clear();
          for (const Term& row : rows) {
            for (const Term& column : columns)
              terms.push_back({row.place * x.strides[2] + column.place * x.strides[3], row.weight * column.weight});
          }
          with_float_type(x.type, [&]<class T>(T) {
            for (int64_t c = 0; c < x.shape[1]; ++c)
              y.as<T>()[(region * x.shape[1] + c) * cells + cell] =
                  pool(x.as<T>() + static_cast<int64_t>(image) * x.strides[0] + c * x.strides[1], terms);
          });
        }
      }
    });
  }

 protected:
  struct Term {
    int64_t place;
    double weight;
  };
  using Taps = SmallVector<Term, 16>;

  // The pixels that one cell reads along one axis.
  virtual Taps taps_of(double start, double end, int64_t cell, int64_t cells, int64_t size) const = 0;

  Shape grid_;
  double scale_;
  bool takes_largest_ = true;

 private:
  template <class T>
  T pool(const T* image, const std::vector<Term>& terms) const {
    double result = takes_largest_ && !terms.empty() ? -INFINITY : 0;
    for (const Term& term : terms)
      result =
          takes_largest_ ? std::max(result, term.weight * image[term.place]) : result + term.weight * image[term.place];
    return static_cast<T>(result);
  }
};

class MaxRoiPool final : public RegionPool {
 public:
  explicit MaxRoiPool(const Lowering& node) : RegionPool("MaxRoiPool", node, node.list("pooled_shape")) {}

 private:
  Taps taps_of(double start, double end, int64_t cell, int64_t cells, int64_t size) const override {
    const int64_t first = std::llround(start * scale_);
    const int64_t length = std::max<int64_t>(std::llround(end * scale_) - first + 1, 1);
    Taps taps;
    for (int64_t i = std::max<int64_t>(first + cell * length / cells, 0);
         i < std::min(first + ceil_div((cell + 1) * length, cells), size); ++i)
      taps.push_back({i, 1});
    return taps;
  }
};

// In `max` mode, ONNX takes the largest weighted corner, not the largest interpolated sample.
class RoiAlign final : public RegionPool {
 public:
  explicit RoiAlign(const Lowering& node)
      : RegionPool("RoiAlign", node, {node.count("output_height", 1), node.count("output_width", 1)}),
        samples_(node.integer("sampling_ratio", 0) <= 0 ? 0 : node.count("sampling_ratio")),
        is_half_pixel_(node.opset() >= 16 &&
                       node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0) {
    takes_largest_ = node.choice("mode", {"avg", "max"}) == 1;
  }

 private:
  Taps taps_of(double start, double end, int64_t cell, int64_t cells, int64_t size) const override {
    const double length = is_half_pixel_ ? (end - start) * scale_ : std::max((end - start) * scale_, 1.0);
    const double step = length / static_cast<double>(cells);
    const double samples = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(static_cast<float>(step));
    const double share = takes_largest_ ? 1 : 1 / samples;
    Taps taps;
    bool misses = false;
    for (int64_t i = 0; size > 0 && static_cast<double>(i) < samples; ++i) {
      double place = start * scale_ - (is_half_pixel_ ? 0.5 : 0) +
                     step * (static_cast<double>(cell) + (static_cast<double>(i) + 0.5) / samples);
      if (place < -1 || place > static_cast<double>(size)) {
        // A sample outside counts as zero, which one tap of no weight stands for.
        if (takes_largest_ && !std::exchange(misses, true)) taps.push_back({0, 0});
        continue;
      }
      place = std::clamp(place, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(place);
      const double above = place - static_cast<double>(low);
      taps.push_back({low, (1 - above) * share});
      taps.push_back({std::min(low + 1, size - 1), above * share});
    }
    return taps;
  }

  int64_t samples_;
  bool is_half_pixel_;
};

struct Box {
  float low[2];
  float high[2];

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  // Intersection over union.
  float overlap(const Box& other) const {
    float shared = 1;
    for (const int axis : {0, 1})
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

// The inputs are the boxes, the scores, and optionally the most boxes for a class and the thresholds for overlap and
// score.
class NonMaxSuppression final : public AllocatingOperator {
 public:
  explicit NonMaxSuppression(bool has_centres) : AllocatingOperator("NonMaxSuppression"), has_centres_(has_centres) {}

  void infer_types(Inference& node) const override {
    for (const size_t input : {0, 1, 3, 4}) node.expect_type(input, kFloat32);
    node.expect_type(2, kIndexTypes);
    node.out().type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_shape(0, {Dim::unknown(), Dim::unknown(), 4});
    node.expect_shape(1, {node.shape(0)[0], Dim::unknown(), node.shape(0)[1]});
    for (const size_t input : {2, 3, 4}) node.expect_scalar(input);
    node.out().shape = Dims{Dim::unknown(), 3};
  }

  void run(Execution& node) const override {
    const Shape& shape = node.in(1).shape;
    std::vector<std::vector<int64_t>> chosen(shape[2] == 0 ? 0 : shape[0] * shape[1]);
    node.team.for_ranges(std::ssize(chosen), 5 * shape[2], [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i)
        chosen[i] =
            choose(node, node.in(0).as<float>() + i / shape[1] * shape[2] * 4, node.in(1).as<float>() + i * shape[2]);
    });
    std::vector<int64_t> rows;
    for (int64_t i = 0; i < std::ssize(chosen); ++i) {
      for (const int64_t box : chosen[i]) rows.insert(rows.end(), {i / shape[1], i % shape[1], box});
    }
    std::ranges::copy(rows, node.allocate_output(0, {std::ssize(rows) / 3, 3}).as<int64_t>());
  }

 private:
  Box box_from(const float* v) const {
    if (has_centres_) return {{v[0] - v[2] / 2, v[1] - v[3] / 2}, {v[0] + v[2] / 2, v[1] + v[3] / 2}};
    return {{std::min(v[0], v[2]), std::min(v[1], v[3])}, {std::max(v[0], v[2]), std::max(v[1], v[3])}};
  }

  std::vector<int64_t> choose(const Execution& node, const float* boxes, const float* scores) const {
    const int64_t most = node.has(2) ? node.integer(2) : 0;
    const double most_overlap = node.has(3) ? node.number(3) : 0;
    const double threshold = node.has(4) ? node.number(4) : NAN;
    std::vector<int64_t> waiting;
    for (int64_t i = 0; i < node.in(1).shape[2]; ++i) {
      if (!(scores[i] <= threshold) && !std::isnan(scores[i])) waiting.push_back(i);
    }
    const auto is_worse = [&](int64_t a, int64_t b) { return std::pair(scores[a], b) < std::pair(scores[b], a); };
    std::vector<int64_t> chosen;
    std::vector<Box> kept;
    for (std::ranges::make_heap(waiting, is_worse); !waiting.empty() && std::ssize(chosen) < most; waiting.pop_back()) {
      std::ranges::pop_heap(waiting, is_worse);
      const Box box = box_from(boxes + 4 * waiting.back());
      if (std::ranges::any_of(kept, [&](const Box& other) { return box.overlap(other) > most_overlap; })) continue;
      kept.push_back(box);
      chosen.push_back(waiting.back());
    }
    return chosen;
  }

  bool has_centres_;
};

constexpr OperatorEntry kEntries[] = {
    {"RoiAlign", 3, 3, [](Lowering& node) { node.finish(std::make_shared<RoiAlign>(node)); }},
    {"MaxRoiPool", 2, 2, [](Lowering& node) { node.finish(std::make_shared<MaxRoiPool>(node)); }},
    {"NonMaxSuppression", 2, 5,
     [](Lowering& node) { node.finish(std::make_shared<NonMaxSuppression>(node.flag("center_point_box"))); }},
};

}  // namespace

OperatorEntries region_operators() { return kEntries; }

}  // namespace ortolan::engine
