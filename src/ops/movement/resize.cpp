#include <cmath>

#include "base/limits.h"
#include "kernels/dispatch.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

// Resizing is separable, so it goes one axis at a time, each as a table of source places and weights.
namespace ortolan::engine {
namespace {

enum class Mode { Nearest, Linear, Cubic };
enum class Coordinates {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  CropAndResize,
  TfHalfPixel
};
enum class Rounding { PreferFloor, PreferCeil, Floor, Ceil };
enum class AspectRatio { Stretch, NotLarger, NotSmaller };

struct Settings {
  Mode mode;
  Coordinates coordinates;
  Rounding rounding;
  AspectRatio aspect_ratio = AspectRatio::Stretch;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_a = -0.75;
  float extrapolation = 0;
  Shape axes = {};
};

struct AxisMap {
  int64_t in;
  int64_t out;
  double scale = 1;
  double roi_start = 0;
  double roi_end = 1;
};

// For each output place, `taps` source places and weights. Sources of -1 mark a place outside the region.
struct Table {
  int64_t taps;
  int64_t* sources;
  double* weights;
};

double source_coordinate(const AxisMap& map, int64_t place, Coordinates coordinates) {
  const auto x = static_cast<double>(place);
  const auto last = static_cast<double>(map.in - 1);
  const double exact_out = map.scale * static_cast<double>(map.in);
  const auto out = static_cast<double>(map.out);
  const double centred = (x + 0.5) / map.scale - 0.5;
  switch (coordinates) {
    case Coordinates::HalfPixel: return centred;
    case Coordinates::HalfPixelSymmetric: return (last + 1) / 2 * (1 - out / exact_out) + centred;
    case Coordinates::PytorchHalfPixel: return map.out > 1 ? centred : 0;
    case Coordinates::AlignCorners: return map.out > 1 ? x * last / (out - 1) : 0;
    case Coordinates::Asymmetric: return x / map.scale;
    case Coordinates::TfHalfPixel: return centred + 0.5;
    case Coordinates::CropAndResize: break;
  }
  return map.out > 1 ? map.roi_start * last + x * (map.roi_end - map.roi_start) * last / (out - 1)
                     : (map.roi_start + map.roi_end) / 2 * last;
}

double nearest(double x, Rounding rounding) {
  // A quotient that should be whole or half may come out a little short of it.
  constexpr double kSlack = 1e-9;
  switch (rounding) {
    case Rounding::PreferFloor: return std::ceil(x - 0.5 - kSlack);
    case Rounding::PreferCeil: return std::floor(x + 0.5 + kSlack);
    case Rounding::Floor: return std::floor(x + kSlack);
    case Rounding::Ceil: break;
  }
  return std::ceil(x - kSlack);
}

double filter_weight(double distance, const Settings& settings) {
  const double d = std::abs(distance);
  const double a = settings.cubic_a;
  if (settings.mode == Mode::Linear) return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

Table make_table(const AxisMap& map, const Settings& settings, Scratch& scratch) {
  const double narrowing = settings.antialias ? std::min(map.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((settings.mode == Mode::Cubic ? 2 : 1) / narrowing));
  const int64_t taps = settings.mode == Mode::Nearest ? 1 : 2 * reach;
  const Table table = {taps, scratch.take<int64_t>(checked_mul(map.out, taps)), scratch.take<double>(map.out * taps)};
  const auto last = static_cast<double>(map.in - 1);
  for (int64_t place = 0; place < map.out; ++place) {
    int64_t* sources = table.sources + place * taps;
    double* weights = table.weights + place * taps;
    const double x = source_coordinate(map, place, settings.coordinates);
    if (settings.coordinates == Coordinates::CropAndResize && !(x >= 0 && x <= last)) {
      std::fill_n(sources, taps, -1);
      continue;
    }
    const double first =
        settings.mode == Mode::Nearest ? nearest(x, settings.rounding) : std::floor(x) - static_cast<double>(reach - 1);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = first + static_cast<double>(tap);
      sources[tap] = static_cast<int64_t>(std::clamp(at, 0.0, last));
      const bool is_excluded = settings.exclude_outside && (at < 0 || at > last);
      total += weights[tap] = is_excluded ? 0 : filter_weight((at - x) * narrowing, settings);
    }
    for (int64_t tap = 0; tap < taps && (settings.antialias || settings.exclude_outside); ++tap) weights[tap] /= total;
  }
  return table;
}

// From [outer, in, inner] to [outer, out, inner].
struct AxisPass {
  Table table;
  int64_t outer;
  int64_t in;
  int64_t out;
  int64_t inner;

  template <class T>
  void run(const T* from, T* to, T fill, Team& team) const {
    if (inner <= 4 && outer > 1 &&
        std::all_of(table.sources, table.sources + out * table.taps, [](int64_t source) { return source >= 0; })) {
      if (table.taps == 1) return run_on_lines<1>(from, to, team);
      if constexpr (std::is_floating_point_v<T>) {
        if (table.taps == 2) return run_on_lines<2>(from, to, team);
        if (table.taps == 4) return run_on_lines<4>(from, to, team);
      }
    }
    team.for_ranges(outer * out, 5 + table.taps * (1 + inner / 8), [&](Range places, int) {
      int64_t place = places.begin % out;
      const T* line = from + places.begin / out * in * inner;
      for (int64_t i = places.begin; i < places.end; ++i) {
        one_place(line, place, to + i * inner, fill);
        if (++place == out) place = 0, line += in * inner;
      }
    });
  }

  template <int kTaps, class T>
  void run_on_lines(const T* from, T* to, Team& team) const {
    const auto run_with = [&](auto width) {
      team.for_ranges(outer, 2 * kTaps * out * inner, [&, width](Range lines, int) {
        const Table own = table;
        const int64_t channels = width;
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          const T* x = from + line * in * width;
          T* y = to + line * out * width;
#pragma GCC unroll 2
          for (int64_t place = 0, count = out; place < count; ++place) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < channels; ++i) y[place * width + i] = blend<kTaps>(own, place, x + i, width);
          }
        }
      });
    };
    inner == 1   ? run_with(std::integral_constant<int64_t, 1>())
    : inner == 3 ? run_with(std::integral_constant<int64_t, 3>())
                 : run_with(inner);
  }

  template <int kTaps, class T>
  static T blend(const Table& table, int64_t place, const T* x, int64_t step) {
    if constexpr (kTaps == 1) {
      return x[table.sources[place] * step];
    } else {
      T sum = 0;
#pragma GCC unroll 4
      for (int tap = 0; tap < kTaps; ++tap)
        sum += static_cast<T>(table.weights[place * kTaps + tap]) * x[table.sources[place * kTaps + tap] * step];
      return sum;
    }
  }

  template <class T>
  void one_place(const T* line, int64_t place, T* to, T fill) const {
    const int64_t* sources = table.sources + place * table.taps;
    const double* weights = table.weights + place * table.taps;
    if (sources[0] < 0) {
      std::fill_n(to, inner, fill);
    } else if constexpr (std::is_floating_point_v<T>) {
      const int64_t done = std::is_same_v<T, float> ? inner / 16 * 16 : 0;
      if (done > 0) {
        SmallVector<const float*, 8> rows;
        for (int64_t tap = 0; tap < table.taps; ++tap)
          rows.push_back(reinterpret_cast<const float*>(line + sources[tap] * inner));
        const SmallVector<float, 8> factors(weights, weights + table.taps);
        kernels().combine(rows.data(), factors.data(), static_cast<int>(table.taps), done,
                          reinterpret_cast<float*>(to));
      }
      for (int64_t j = done; j < inner; ++j) {
        T sum = 0;
        for (int64_t tap = 0; tap < table.taps; ++tap)
          sum += static_cast<T>(weights[tap]) * line[sources[tap] * inner + j];
        to[j] = sum;
      }
    } else if (inner == 1) {
      *to = line[sources[0]];
    } else {
      std::copy_n(line + sources[0] * inner, inner, to);
    }
  }
};

// The inputs are the data and the optional region, scales and sizes.
class Resize final : public Operator {
 public:
  explicit Resize(Settings settings) : Operator("Resize"), settings_(std::move(settings)) {}

  void infer_types(Inference& node) const override {
    if (settings_.mode != Mode::Nearest) node.expect_type(0, kNativeFloats);
    node.expect_type(1, kFloats);
    node.expect_type(2, kFloats);
    node.expect_type(3, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const Axes axes = axes_of(x.size());
    Dims& shape = node.out().shape.emplace(x);
    for (const int64_t axis : axes) shape[axis] = Dim::unknown();
    const auto is_given = [&](size_t input) { return node.has(input) && product(node.shape(input)) != 0; };
    check(is_given(2) || is_given(3), "either scales or sizes must be given");
    const size_t list = is_given(3) ? 3 : 2;
    const Dim length = product(node.shape(list));
    if (!length.is_constant()) return;
    check(length == std::ssize(axes), "{} must have {} entries, but has {}", list == 3 ? "sizes" : "scales",
          axes.size(), length);
    if (settings_.coordinates == Coordinates::CropAndResize) {
      check(node.has(1) && !differ(product(node.shape(1)), 2 * std::ssize(axes)), "roi must have {} entries",
            2 * axes.size());
    }
    if (list == 3) {
      sized_shape(node, axes);
    } else if (const auto scales = node.numbers(2)) {
      for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = scaled(x[axes[i]], (*scales)[i]);
    }
    check(product(x) != 0 || !differ(product(shape), 0), "the empty shape {} cannot be resized to {}", x, shape);
  }

  void arrange(Arrangement& node) const override {
    const Axes order = memory_order(node.in(0).shape, node.in(0).strides);
    node.require_order(0, order);
    node.out().strides = dense_strides(node.out().shape, order);
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const std::vector<AxisMap> maps = maps_of(node);
    Axes inner_first = row_major(y.rank());
    std::ranges::stable_sort(inner_first, {}, [&](int64_t axis) { return std::pair(y.strides[axis], y.shape[axis]); });
    // Outer axes move the longest runs, so they go where the data is largest: first to shrink, and last to grow.
    Axes order = inner_first;
    const auto shrinks = [&](int64_t axis) { return maps[axis].out < maps[axis].in; };
    std::reverse(order.begin(), std::stable_partition(order.begin(), order.end(), shrinks));
    const auto changes = [&](int64_t axis) {
      return maps[axis].in != maps[axis].out || maps[axis].scale != 1 || maps[axis].roi_start != 0 ||
             maps[axis].roi_end != 1;
    };
    int64_t passes = std::ranges::count_if(order, changes);
    if (passes == 0) return copy(node.in(0), y, node.team);

    const Tensor fill = scalar_tensor(y.type, settings_.extrapolation);
    const std::byte* from = node.in(0).data;
    Shape sizes = node.in(0).shape;
    for (const int64_t axis : order) {
      const AxisMap& map = maps[axis];
      if (changes(axis)) {
        int64_t inner = 1;
        for (size_t i = 0; inner_first[i] != axis; ++i) inner *= sizes[inner_first[i]];
        const int64_t outer = element_count(sizes) / inner / map.in;
        sizes[axis] = map.out;
        std::byte* to = --passes == 0
                            ? y.data
                            : node.scratch.take<std::byte>(checked_mul(outer, map.out * inner * element_size(y.type)));
        const AxisPass pass = {make_table(map, settings_, node.scratch), outer, map.in, map.out, inner};
        const auto run_as = [&]<class T>(T) {
          pass.run(reinterpret_cast<const T*>(from), reinterpret_cast<T*>(to), *fill.as<T>(), node.team);
        };
        settings_.mode == Mode::Nearest ? with_element_size(element_size(y.type), run_as)
                                        : with_float_type(y.type, run_as);
        from = to;
      }
    }
  }

 private:
  Axes axes_of(size_t rank) const {
    Axes axes = settings_.axes.empty() ? row_major(rank) : settings_.axes;
    axis_set(axes, rank);
    for (int64_t& axis : axes) axis = static_cast<int64_t>(checked_axis(axis, rank));
    return axes;
  }

  static Dim scaled(const Dim& size, double scale) {
    check(scale > 0 && scale <= limits::kWindowAttribute, "a scale of {} is out of range", scale);
    if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
    if (!size.is_constant()) return Dim::unknown();
    // In float, as exporters compute it: 10 * 0.7F must give 7.
    return static_cast<int64_t>(std::min(static_cast<float>(size.value()) * static_cast<float>(scale), 0x1p60F));
  }

  double common_scale(const Shape& x, const Axes& axes, std::span<const int64_t> sizes) const {
    double scale = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const double ratio = static_cast<double>(sizes[i]) / static_cast<double>(std::max<int64_t>(x[axes[i]], 1));
      if (i == 0 || (ratio < scale) == (settings_.aspect_ratio == AspectRatio::NotLarger)) scale = ratio;
    }
    return scale;
  }

  void sized_shape(Inference& node, const Axes& axes) const {
    Dims& shape = *node.out().shape;
    const Dims sizes = *elements_or_unknowns(node, 3);
    const std::optional<Shape> x = to_constants(node.shape(0));
    const std::optional<Shape> known = to_constants(sizes);
    for (size_t i = 0; i < axes.size(); ++i) {
      if (settings_.aspect_ratio == AspectRatio::Stretch) {
        shape[axes[i]] = sizes[i];
      } else if (x && known) {
        shape[axes[i]] =
            std::llround(std::clamp(common_scale(*x, axes, *known) * static_cast<double>((*x)[axes[i]]), -1.0, 0x1p60));
      }
    }
  }

  std::vector<AxisMap> maps_of(const Execution& node) const {
    const Shape& x = node.in(0).shape;
    const Axes axes = axes_of(x.size());
    std::vector<AxisMap> maps(x.size());
    for (size_t axis = 0; axis < x.size(); ++axis) maps[axis] = {x[axis], node.out().shape[axis]};
    const bool has_sizes = node.has(3) && node.in(3).count() > 0;
    const std::vector<double> given = to_vector<double>(node.in(has_sizes ? 3 : 2));
    const bool crops = settings_.coordinates == Coordinates::CropAndResize;
    const std::vector<double> roi = crops ? to_vector<double>(node.in(1)) : std::vector<double>();
    for (size_t i = 0; i < axes.size(); ++i) {
      AxisMap& map = maps[axes[i]];
      map.scale = has_sizes ? given[i] / static_cast<double>(map.in) : given[i];
      if (has_sizes && settings_.aspect_ratio != AspectRatio::Stretch)
        map.scale = common_scale(x, axes, to_vector<int64_t>(node.in(3)));
      if (crops) map.roi_start = roi[i], map.roi_end = roi[axes.size() + i];
    }
    return maps;
  }

  Settings settings_;
};

void finish_resize(Lowering& node, const Settings& settings, std::vector<Value*> inputs) {
  const auto resize = [&](Value* x) {
    inputs[0] = x;
    return node.add(std::make_shared<Resize>(settings), inputs);
  };
  node.finish({settings.mode == Mode::Nearest ? resize(node.input(0)) : interpolate(node, node.input(0), resize)});
}

// Upsample, and Resize in opset 10.
void lower_upsample(Lowering& node) {
  Value* scales = node.input(1);
  if (const auto* listed = node.find<std::vector<float>>("scales")) scales = node.graph.constant(float_tensor(*listed));
  if (const auto* height = node.find<float>("height_scale"))
    scales = node.graph.constant(float_tensor(std::array{1.0F, 1.0F, *height, node.get<float>("width_scale")}));
  const Mode mode = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Mode::Nearest : Mode::Linear;
  finish_resize(node, {mode, Coordinates::Asymmetric, Rounding::Floor}, {node.input(0), nullptr, scales});
}

void lower_resize(Lowering& node) {
  if (node.opset() < 11) return lower_upsample(node);
  finish_resize(
      node,
      {static_cast<Mode>(node.choice("mode", {"nearest", "linear", "cubic"})),
       static_cast<Coordinates>(
           node.choice("coordinate_transformation_mode",
                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                        "tf_crop_and_resize", "tf_half_pixel_for_nn"})),
       static_cast<Rounding>(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
       static_cast<AspectRatio>(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
       node.flag("antialias"), node.flag("exclude_outside"), node.number("cubic_coeff_a", -0.75F),
       node.number("extrapolation_value", 0), node.list("axes")},
      node.inputs());
}

constexpr OperatorEntry kEntries[] = {{"Resize", 1, 4, lower_resize}, {"Upsample", 1, 2, lower_upsample}};

}  // namespace

OperatorEntries resize_operators() { return kEntries; }

}  // namespace ortolan::engine
