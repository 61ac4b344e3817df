#include "ops/reduction/reduce.h"

#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "kernels/vectorized.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"};
constexpr std::array<std::string_view, 5> kFunctions = {"Add", "Add", "Mul", "Max", "Min"};

// A dense tensor as [outer, length, inner], to be reduced along the middle.
struct Extents {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Calls work(outer, columns) for pieces of at most `width` columns.
void for_pieces(const Extents& e, int64_t width, double cycles_per_element, Team& team,
                FunctionRef<void(int64_t, Range)> work) {
  const int64_t pieces = ceil_div(e.inner, width);
  const auto cycles =
      static_cast<int64_t>(static_cast<double>(e.length * std::min(width, e.inner)) * cycles_per_element) + 10;
  team.for_ranges(e.outer * pieces, cycles, [&](Range range, int) {
    for (int64_t i = range.begin; i < range.end; ++i)
      work(i / pieces, {i % pieces * width, std::min((i % pieces + 1) * width, e.inner)});
  });
}

template <class T, class Merge>
T reduce_line(const T* x, int64_t length, Merge merge) {
  // The compiler may not reorder floats, so they are dealt out here.
  constexpr int64_t kWays = 16;
  if (std::is_integral_v<T> || length < kWays) return std::accumulate(x + 1, x + length, *x, merge);
  T parts[kWays];
  std::copy_n(x, kWays, parts);
  int64_t done = kWays;
  for (; done + kWays <= length; done += kWays) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kWays; ++i) parts[i] = merge(parts[i], x[done + i]);
  }
  for (int64_t half = kWays / 2; half > 0; half /= 2) {
    for (int64_t i = 0; i < half; ++i) parts[i] = merge(parts[i], parts[half + i]);
  }
  return std::accumulate(x + done, x + length, parts[0], merge);
}

// For contiguous rows that are not empty. Only floats have a mean here.
template <class T>
void reduce_rows(Reduce::Kind kind, const Extents& e, Execution& node) {
  const auto reduce_with = [&](auto merge) {
    node.team.for_ranges(e.outer, 4 + e.length / 2, [&](Range rows, int) {
      const T* x = node.in(0).as<T>() + rows.begin * e.length;
      T* y = node.out().as<T>() + rows.begin;
      const auto reduce_all = [=](auto length) {
        vectorized([=] {
          for (int64_t i = 0; i < rows.size(); ++i) y[i] = reduce_line(x + i * length, length, merge);
        });
      };
      if constexpr (std::is_same_v<T, float>) {
        with_row_length(e.length, reduce_all);
      } else {
        reduce_all(e.length);
      }
      for (int64_t i = 0; kind == Reduce::kMean && i < rows.size(); ++i) y[i] /= static_cast<T>(e.length);
    });
  };
  if (kind == Reduce::kMax) return reduce_with([](T a, T b) { return b > a || std::isnan(b) ? b : a; });
  if (kind == Reduce::kMin) return reduce_with([](T a, T b) { return b < a || std::isnan(b) ? b : a; });
  reduce_with([](T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + static_cast<std::make_unsigned_t<T>>(b));
    } else {
      return a + b;
    }
  });
}

// A few contiguous columns fill the vectors when several rows count as one.
void reduce_dense_columns(Reduction reduction, const float* x, int64_t rows, int64_t columns, float* out) {
  constexpr int64_t kJoined = 32;
  constexpr int64_t kFewColumns = 16;
  const auto reduce = kernels().reduce_columns;
  if (columns > kFewColumns || rows < 4 * kJoined) return reduce(reduction, x, columns, rows, columns, out);
  float partial[2 * kJoined * kFewColumns];
  const int64_t width = kJoined * columns;
  reduce(reduction, x, width, rows / kJoined, width, partial);
  std::copy(x + rows / kJoined * width, x + rows * columns, partial + width);
  reduce(reduction, partial, columns, kJoined + rows % kJoined, columns, out);
}

void reduce_floats(Reduce::Kind kind, Extents e, Execution& node) {
  // A call of the kernel would cost more than such a row.
  if (e.inner == 1 && e.length > 0 && e.length <= 8) return reduce_rows<float>(kind, e, node);
  const Kernels& k = kernels();
  const Reduction reduction = kind == Reduce::kMax   ? Reduction::Max
                              : kind == Reduce::kMin ? Reduction::Min
                                                     : Reduction::Sum;
  const float* x = node.in(0).as<float>();
  auto* y = node.out().as<float>();
  const int64_t length = e.length;
  // A few long columns, as in pooling a whole image, are first reduced in bands that threads can share.
  constexpr int64_t kBandFloats = 16 << 10;
  const int64_t bands = std::min(e.length * e.inner / kBandFloats, e.length / 32);
  if (bands > 1 && e.outer < 16) {
    auto* partial = node.scratch.take<float>(e.outer * bands * e.inner);
    node.team.for_ranges(e.outer * bands, kBandFloats / 4, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const Range rows = part_of(e.length, bands, i % bands);
        const float* band = x + (i / bands * e.length + rows.begin) * e.inner;
        if (e.inner == 1) partial[i] = k.reduce_row(reduction, band, rows.size());
        if (e.inner > 1) reduce_dense_columns(reduction, band, rows.size(), e.inner, partial + i * e.inner);
      }
    });
    x = partial;
    e.length = bands;
  }
  // Wide pieces are read faster, but with few of them the threads would have little to share.
  for_pieces(e, e.outer < 8 ? 256 : 1024, 0.2, node.team, [&](int64_t outer, Range columns) {
    const float* from = x + outer * e.length * e.inner + columns.begin;
    float* to = y + outer * e.inner + columns.begin;
    if (e.inner == 1) *to = k.reduce_row(reduction, from, e.length);
    if (e.inner > 1) k.reduce_columns(reduction, from, e.inner, e.length, columns.size(), to);
    for (int64_t i = 0; kind == Reduce::kMean && i < columns.size(); ++i) to[i] /= static_cast<float>(length);
  });
}

template <class Wide>
Wide neutral(Reduce::Kind kind, ElementType type) {
  if (kind != Reduce::kMax && kind != Reduce::kMin) return kind == Reduce::kProduct ? 1 : 0;
  if (kFloats.contains(type)) return static_cast<Wide>(kind == Reduce::kMax ? -kInfinity : kInfinity);
  const uint64_t ones = type == ElementType::Bool ? 1 : UINT64_MAX >> (64 - 8 * element_size(type));
  const uint64_t highest = kSignedIntegers.contains(type) ? ones >> 1 : ones;
  return static_cast<Wide>(kind == Reduce::kMin ? highest : kSignedIntegers.contains(type) ? ~highest : 0);
}

template <class Wide>
void reduce_widened(Reduce::Kind kind, const Extents& e, Execution& node) {
  constexpr int64_t kRun = 128;
  const ElementType type = node.out().type;
  const int64_t size = element_size(type);
  const auto merge = std::get<Function::Loop<Wide>>(function_named(kFunctions[kind]).loops);
  for_pieces(e, kRun, 2, node.team, [&](int64_t outer, Range columns) {
    Wide results[kRun];
    Wide values[kRun];
    // A lone column is dealt out over the whole run, and merged at the end.
    const int64_t width = e.inner == 1 ? std::clamp<int64_t>(e.length, 1, kRun) : columns.size();
    const int64_t step = e.inner == 1 ? kRun : e.inner;
    std::fill_n(results, width, neutral<Wide>(kind, type));
    for (int64_t at = columns.begin; at < e.length * e.inner; at += step) {
      const int64_t count = std::min(width, e.length * e.inner - at);
      widen(type, node.in(0).data + (outer * e.length * e.inner + at) * size, 1, count, values);
      merge(results, values, count, {}, results);
    }
    for (int64_t left = width; left > columns.size(); left -= left / 2)
      merge(results, results + (left - left / 2), left / 2, {}, results);
    for (int64_t i = 0; kind == Reduce::kMean && (e.length > 0 || kFloats.contains(type)) && i < columns.size(); ++i)
      results[i] /= static_cast<Wide>(e.length);
    narrow(results, columns.size(), type, node.out().data + (outer * e.inner + columns.begin) * size);
  });
}

}  // namespace

Reduce::Reduce(Kind kind, bool keeps_axes, Default without_axes)
    : Operator(kNames[kind]), kind(kind), keeps_axes(keeps_axes), without_axes_(without_axes) {}

SmallVector<bool, 8> Reduce::reduced_axes(const Shape& listed, size_t rank) const {
  SmallVector<bool, 8> reduced(rank, false);
  for (const int64_t axis : listed) reduced[checked_axis(axis, rank)] = true;
  for (size_t axis = without_axes_ == kSpatialAxes ? 2 : 0; listed.empty() && without_axes_ != kNoAxes && axis < rank;
       ++axis)
    reduced[axis] = true;
  return reduced;
}

void Reduce::infer_types(Inference& node) const {
  node.expect_type(0, kind == kMax || kind == kMin ? kNumbers | kBool : kNumbers);
  node.expect_type(1, kIndexTypes);
  Operator::infer_types(node);
}

void Reduce::infer_shapes(Inference& node) const {
  const Dims& x = node.shape(0);
  const std::optional<Shape> listed = node.has(1) && product(node.shape(1)) != 0 ? node.integers(1) : Shape();
  if (!listed) return;
  const auto reduced = reduced_axes(*listed, x.size());
  Dims& shape = node.out().shape.emplace();
  for (size_t axis = 0; axis < x.size(); ++axis) {
    if (!reduced[axis] || keeps_axes) shape.push_back(reduced[axis] ? 1 : x[axis]);
  }
}

void Reduce::arrange(Arrangement& node) const {
  const Tensor& x = node.in(0);
  const auto reduced =
      reduced_axes(node.has(1) && node.in(1).count() > 0 ? *node.facts.integers(1) : Shape(), x.rank());
  // The reduced axes must be neighbours in memory. If they are not, they all move inward.
  Axes order = memory_order(x.shape, x.strides);
  int runs = 0;
  bool within_run = false;
  for (const int64_t axis : order) {
    if (x.shape[axis] != 1 && !std::exchange(within_run, reduced[axis]) && reduced[axis]) ++runs;
  }
  if (runs > 1) std::ranges::stable_partition(order, [&](int64_t axis) { return !reduced[axis]; });
  node.require_order(0, order);

  Shape kept = x.shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) kept[axis] = reduced[axis] ? 1 : kept[axis];
  Strides strides = dense_strides(kept, order);
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (reduced[axis] && !keeps_axes) strides.erase(axis);
  }
  node.out().strides = strides;
}

void Reduce::run(Execution& node) const {
  const Tensor& x = node.in(0);
  const std::vector<int64_t> listed = node.has(1) ? to_vector<int64_t>(node.in(1)) : std::vector<int64_t>();
  const auto reduced = reduced_axes(Shape(listed.begin(), listed.end()), x.rank());
  const int64_t results = node.out().count();
  Extents extents = {1, x.count() / results, results};
  for (size_t axis = 0; axis < x.rank() && extents.length > 0; ++axis) {
    if (reduced[axis] && x.shape[axis] > 1) extents.inner = std::min(extents.inner, x.strides[axis]);
  }
  extents.outer = results / extents.inner;
  if (x.type == ElementType::Float && kind != kProduct) return reduce_floats(kind, extents, node);
  if (extents.inner == 1 && extents.length > 0 && kind != kProduct) {
    if (x.type == ElementType::Double) return reduce_rows<double>(kind, extents, node);
    if (x.type == ElementType::Int32 && kind != kMean) return reduce_rows<int32_t>(kind, extents, node);
    if (x.type == ElementType::Int64 && kind != kMean) return reduce_rows<int64_t>(kind, extents, node);
  }
  with_wide_type(x.type, [&]<class Wide>(Wide) { reduce_widened<Wide>(kind, extents, node); });
}

namespace {

// The last neighbours among the axes, if others lie apart from them. Reducing those first saves a copy of the input.
Shape inner_axes(const Fact& x, const Value* axes) {
  if (!x.shape || !axes || !axes->constant || axes->fact.type != ElementType::Int64) return {};
  std::set<int64_t> rest;
  const int64_t rank = std::ssize(*x.shape);
  for (const int64_t axis : to_vector<int64_t>(*axes->constant)) {
    if (axis < -rank || axis >= rank) return {};
    rest.insert((axis + rank) % rank);
  }
  Shape inner;
  while (!rest.empty() && (inner.empty() || *rest.rbegin() == inner.back() - 1))
    inner.push_back(rest.extract(*rest.rbegin()).value());
  return rest.empty() ? Shape() : inner;
}

Value* reduce(Lowering& node, Reduce::Kind kind, Value* x, bool keeps_axes = false) {
  const auto without_axes = node.flag("noop_with_empty_axes") ? Reduce::kNoAxes : Reduce::kAllAxes;
  Value* axes = node.integers_from("axes", 1);
  // A mean of integers is truncated, and a product of floats is computed with a wider range. Neither may be split.
  const bool may_split = kind == Reduce::kMean ? kFloats.contains(x->fact.type) : kind != Reduce::kProduct;
  if (const Shape inner = may_split ? inner_axes(x->fact, axes) : Shape(); !inner.empty())
    x = node.add(std::make_shared<Reduce>(kind, true, without_axes), {x, node.integers(inner)});
  return node.add(std::make_shared<Reduce>(kind, keeps_axes || node.flag("keepdims", true), without_axes), {x, axes});
}

template <Reduce::Kind kKind>
void lower_reduce(Lowering& node) {
  node.finish({reduce(node, kKind, node.input(0))});
}

template <Reduce::Kind kKind>
void lower_global_pool(Lowering& node) {
  node.finish(std::make_shared<Reduce>(kKind, true, Reduce::kSpatialAxes));
}

Value* sum_of_squares(Lowering& node, Value* x) { return reduce(node, Reduce::kSum, apply(node, "Mul", {x, x})); }

// For reductions that need a root or a logarithm. Old opsets allow them on integers, where the result is truncated.
Value* as_floats(Lowering& node) {
  if (kFloats.contains(node.type())) return node.input(0);
  node.set_result_type(0, node.type());
  return cast(node, node.input(0), ElementType::Double);
}

void lower_log_sum_exp(Lowering& node) {
  Value* x = as_floats(node);
  // An infinite peak is left out of the shift, which would turn it into NaN.
  Value* peak = reduce(node, Reduce::kMax, x, true);
  peak = node.emit("Where", {node.emit("IsInf", {peak}), node.scalar(x->fact.type, 0), peak});
  Value* sum = reduce(node, Reduce::kSum, node.emit("Exp", {node.emit("Sub", {x, peak})}));
  node.finish({node.emit("Add", {node.emit("Log", {sum}), reduce(node, Reduce::kMax, peak)})});
}

void lower_global_lp_pool(Lowering& node) {
  const double p = node.opset() < 2 ? node.number("p", 2) : static_cast<double>(node.count("p", 2));
  Value* powers = node.emit("Pow", {node.emit("Abs", {node.input(0)}), p});
  Value* sum = node.add(std::make_shared<Reduce>(Reduce::kSum, true, Reduce::kSpatialAxes), {powers});
  node.finish({node.emit("Pow", {sum, 1 / p})});
}

constexpr OperatorEntry kEntries[] = {
    {"ReduceLogSum", 1, 2,
     [](Lowering& node) { node.finish({apply(node, "Log", {reduce(node, Reduce::kSum, as_floats(node))})}); }},
    {"ReduceLogSumExp", 1, 2, lower_log_sum_exp},
    {"GlobalLpPool", 1, 1, lower_global_lp_pool},
    {"ReduceSum", 1, 2, lower_reduce<Reduce::kSum>},
    {"ReduceMean", 1, 2, lower_reduce<Reduce::kMean>},
    {"ReduceProd", 1, 2, lower_reduce<Reduce::kProduct>},
    {"ReduceMax", 1, 2, lower_reduce<Reduce::kMax>},
    {"ReduceMin", 1, 2, lower_reduce<Reduce::kMin>},
    {"ReduceL1", 1, 2,
     [](Lowering& node) { node.finish({reduce(node, Reduce::kSum, apply(node, "Abs", {node.input(0)}))}); }},
    {"ReduceL2", 1, 2,
     [](Lowering& node) { node.finish({apply(node, "Sqrt", {sum_of_squares(node, as_floats(node))})}); }},
    {"ReduceSumSquare", 1, 2, [](Lowering& node) { node.finish({sum_of_squares(node, node.input(0))}); }},
    {"GlobalAveragePool", 1, 1, lower_global_pool<Reduce::kMean>},
    {"GlobalMaxPool", 1, 1, lower_global_pool<Reduce::kMax>},
};

}  // namespace

OperatorEntries reduce_operators() { return kEntries; }

}  // namespace ortolan::engine
