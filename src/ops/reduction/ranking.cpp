#include "ops/reduction/ranking.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/vectorized.h"
#include "ops/reduction/lines.h"
#include "ops/registry.h"
#include "tensor/copy.h"

// Operators that find the largest or the smallest values along an axis.
namespace ortolan::engine {
namespace {

// A float32 and its place as one number. Of two such numbers the higher has the higher float, and of equal floats the
// earlier place. Comparing them needs no branch.
struct Ranked {
  static constexpr int64_t kLongest = UINT32_MAX;

  // NaN is the highest.
  static int32_t order_of(float x) {
    const auto bits = std::bit_cast<int32_t>(x + 0.0F);
    return std::isnan(x) ? INT32_MAX : bits ^ (bits >> 31 & INT32_MAX);
  }
  static int64_t of(int32_t order, int64_t place) { return int64_t{order} << 32 | (kLongest - place); }
  static int64_t place_of(int64_t ranked) { return ~ranked & kLongest; }
};

// The second input is k. NaN counts as the largest value, and of equal values the first wins.
class TopK final : public Operator {
 public:
  explicit TopK(const Lowering& node)
      : Operator("TopK"), axis_(node.integer("axis", -1)), wants_largest_(node.flag("largest", true)) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.expect_type(1, kIndexTypes);
    node.out(0).type = node.in(0).type;
    node.out(1).type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    Dims shape = node.shape(0);
    Dim& length = shape[checked_axis(axis_, shape.size())];
    const std::optional<Dims> given = node.elements(1);
    const Dim k = given ? given->front() : Dim::unknown();
    check(k.highest() >= 0 && (length - k).highest() >= 0, "k is {}, but the axis has {} elements", k, length);
    length = k;
    node.out(0).shape = node.out(1).shape = shape;
  }

  void run(Execution& node) const override {
    const size_t axis = checked_axis(axis_, node.out().rank());
    const int64_t k = node.out().shape[axis];
    const PerMember<int64_t> orders = node.scratch.take_for_each<int64_t>(node.team.size(), node.in(0).shape[axis]);
    const int64_t length = node.in(0).shape[axis];
    const bool has_float_rows = node.out().type == ElementType::Float && element_count(node.out().shape, axis + 1) == 1;
    if (has_float_rows && length <= std::min(64 * k, Ranked::kLongest)) return in_float_rows(node, length, k, orders);
    with_wide_type(node.out().type, [&]<class Wide>(Wide) {
      const PerMember<Wide> chosen = node.scratch.take_for_each<Wide>(node.team.size(), k);
      for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values, int member) {
        const auto comes_first = [&](int64_t i, int64_t j) {
          const Wide a = values[wants_largest_ ? i : j];
          const Wide b = values[wants_largest_ ? j : i];
          return a > b || (!(a < b) && (std::isnan(a) == std::isnan(b) ? i < j : std::isnan(a)));
        };
        const std::span order(orders[member], values.size());
        // A small heap turns most values away with one comparison. A large one would cost more than selecting.
        if (const std::span best = order.first(k); 64 * k < std::ssize(order) || k <= 4) {
          std::ranges::iota(best, 0);
          std::ranges::make_heap(best, comes_first);
          Wide worst = values[best[0]];
          for (int64_t i = k; i < std::ssize(values); ++i) {
            if (i % kBlock == 0) i = first_promising_block<Wide>(values, i, worst);
            if ((wants_largest_ ? values[i] <= worst : values[i] >= worst) || !comes_first(i, best[0])) continue;
            std::ranges::pop_heap(best, comes_first);
            best.back() = i;
            std::ranges::push_heap(best, comes_first);
            worst = values[best[0]];
          }
          std::ranges::sort_heap(best, comes_first);
        } else {
          std::ranges::iota(order, 0);
          std::ranges::nth_element(order, order.begin() + k - 1, comes_first);
          std::ranges::sort(order.first(k), comes_first);
        }
        for (int64_t i = 0; i < k; ++i) chosen[member][i] = values[order[i]];
        store_line<Wide>({chosen[member], static_cast<size_t>(k)}, node.out(0), axis, line);
        store_line<int64_t>(order.first(k), node.out(1), axis, line);
      });
    });
  }

 private:
  static constexpr int64_t kBlock = 32;

  // Passes over whole blocks of values that do not beat `worst`, but never over the last.
  template <class Wide>
  int64_t first_promising_block(std::span<const Wide> values, int64_t first, Wide worst) const {
    vectorized([=, &first, wants_largest = wants_largest_] {
      for (; first + kBlock < std::ssize(values); first += kBlock) {
        int64_t losers = 0;
        for (const Wide value : values.subspan(first, kBlock))
          losers += (wants_largest ? value <= worst : value >= worst) ? 1 : 0;
        if (losers < kBlock) return;
      }
    });
    return first;
  }

  void in_float_rows(Execution& node, int64_t length, int64_t k, PerMember<int64_t> rooms) const {
    node.team.for_ranges(node.out().count() / k, 10 * length, [&, length, k](Range rows, int member) {
      int64_t* ranks = rooms[member];
      const int32_t flip = wants_largest_ ? 0 : -1;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const float* x = node.in(0).as<float>() + row * length;
        for (int64_t i = 0; i < length; ++i) ranks[i] = Ranked::of(Ranked::order_of(x[i]) ^ flip, i);
        if (k <= 8) {
          // Each round carries the highest that is left to the front.
          for (int64_t front = 0; front < k; ++front) {
            int64_t highest = ranks[front];
            for (int64_t i = front + 1; i < length; ++i) {
              const int64_t rank = ranks[i];
              ranks[i] = std::min(rank, highest);
              highest = std::max(rank, highest);
            }
            ranks[front] = highest;
          }
        } else {
          std::nth_element(ranks, ranks + k - 1, ranks + length, std::greater());
          std::sort(ranks, ranks + k, std::greater());
        }
        for (int64_t i = 0; i < k; ++i) {
          const int64_t place = node.out(1).as<int64_t>()[row * k + i] = Ranked::place_of(ranks[i]);
          node.out().as<float>()[row * k + i] = x[place];
        }
      }
    });
  }

  int64_t axis_;
  bool wants_largest_;
};

// Finds the place of the extreme in each line. A NaN wins, as it does in Max and Min.
struct Extreme {
  bool is_largest;
  bool prefers_last;

  void find(Execution& node, size_t axis, int64_t* places) const {
    const Tensor& x = node.in(0);
    const int64_t inner = element_count(x.shape, axis + 1);
    if (x.type == ElementType::Float && inner == 1) return in_float_rows(node, x.shape[axis], places);
    if (x.type == ElementType::Float && inner >= kFewestColumns && x.shape[axis] <= INT32_MAX)
      return in_float_bands(node, axis, places);
    with_wide_type(x.type, [&]<class Wide>(Wide) {
      if (inner >= kFewestColumns) return in_bands<Wide>(node, axis, places);
      for_lines<Wide>(node, axis,
                      [&](int64_t line, std::span<Wide> values, int) { places[line] = in_line<Wide>(values); });
    });
  }

 private:
  template <class T>
  bool beats(T value, T best) const {
    return !std::isnan(best) && !(is_largest ? value <= best : value >= best);
  }

  int64_t place_of(int64_t step, int64_t length) const { return prefers_last ? length - 1 - step : step; }

  template <class T>
  int64_t in_line(std::span<const T> values) const {
    int64_t found = place_of(0, std::ssize(values));
    T best = values[found];
    for (int64_t step = 1; step < std::ssize(values); ++step) {
      const int64_t place = place_of(step, std::ssize(values));
      const bool wins = beats(values[place], best);
      best = wins ? values[place] : best;
      found = wins ? place : found;
    }
    return found;
  }

  // One step along a line of floats, without a branch. A tie goes to the later place if that gains one.
  auto float_step() const {
    return
        [sign = is_largest ? 1.0F : -1.0F, gain = prefers_last](float x, int32_t place, int32_t& best, int32_t& found) {
          const int32_t order = Ranked::order_of(sign * x);
          found = order > best - (gain && place > 0 ? 1 : 0) ? place : found;
          best = std::max(best, order);
        };
  }

  void in_float_bands(Execution& node, size_t axis, int64_t* places) const {
    for_bands(node, axis, [&](const Band& band) {
      vectorized([=, x = node.in(0).as<float>(), length = node.in(0).shape[axis], step = float_step()] {
        int32_t best[kMostColumns];
        int32_t found[kMostColumns];
        std::fill_n(best, band.columns, INT32_MIN);
        std::fill_n(found, band.columns, 0);
        for (int32_t place = 0; place < length; ++place) {
          for (int64_t i = 0; i < band.columns; ++i) step(x[band.offset(place) + i], place, best[i], found[i]);
        }
        std::copy_n(found, band.columns, places + band.first_line);
      });
    });
  }

  void in_short_rows(const float* x, int64_t row_length, Range rows, int64_t* places) const {
    with_row_length(row_length, [&](auto length) {
      vectorized([=, step = float_step()] {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          int32_t best = INT32_MIN;
          int32_t found = 0;
          for (int32_t i = 0; i < length; ++i) step(x[row * length + i], i, best, found);
          places[row] = found;
        }
      });
    });
  }

  void in_float_rows(Execution& node, int64_t length, int64_t* places) const {
    const auto reduce = kernels().reduce_row;
    node.team.for_ranges(node.in(0).count() / length, length / 2 + 20, [&](Range rows, int) {
      if (length < 16) return in_short_rows(node.in(0).as<float>(), length, rows, places);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        const std::span<const float> row(node.in(0).as<float>() + i * length, length);
        const float best =
            prefers_last ? NAN : reduce(is_largest ? Reduction::Max : Reduction::Min, row.data(), length);
        places[i] = std::isnan(best) ? in_line(row) : place_of_value(row, best);
      }
    });
  }

  static int64_t place_of_value(std::span<const float> row, float value) {
    // Counting vectorizes, and searching does not.
    constexpr size_t kBlock = 32;
    size_t first = 0;
    for (int found = 0; first + kBlock < row.size(); first += kBlock) {
      for (const float x : row.subspan(first).first<kBlock>()) found += x == value ? 1 : 0;
      if (found > 0) break;
    }
    return std::find(row.begin() + first, row.end() - 1, value) - row.begin();
  }

  template <class Wide>
  void in_bands(Execution& node, size_t axis, int64_t* places) const {
    const Tensor& x = node.in(0);
    for_bands(node, axis, [&](const Band& band) {
      Wide best[kMostColumns];
      Wide values[kMostColumns];
      int64_t* found = places + band.first_line;
      for (int64_t step = 0; step < x.shape[axis]; ++step) {
        const int64_t place = place_of(step, x.shape[axis]);
        widen(x.type, x.data + band.offset(place) * element_size(x.type), 1, band.columns, values);
        for (int64_t i = 0, columns = band.columns; i < columns; ++i) {
          if (step == 0 || beats(values[i], best[i])) best[i] = values[i], found[i] = place;
        }
      }
    });
  }
};

class Hardmax final : public Operator {
 public:
  explicit Hardmax(int64_t axis) : Operator("Hardmax"), axis_(axis) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kFloats);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    checked_axis(axis_, node.in(0).rank());
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const size_t axis = checked_axis(axis_, y.rank());
    const int64_t inner = element_count(y.shape, axis + 1);
    auto* places = node.scratch.take<int64_t>(y.count() / y.shape[axis]);
    Extreme{true, false}.find(node, axis, places);
    y.clear();
    with_element_size(element_size(y.type), [&, one = scalar_tensor(y.type, 1)]<class T>(T) {
      for (int64_t start = 0, count = y.count(); start < count; start += y.shape[axis] * inner) {
        for (int64_t i = 0; i < inner; ++i) y.as<T>()[start + *places++ * inner + i] = *one.as<T>();
      }
    });
  }

 private:
  int64_t axis_;
};

class ArgExtreme final : public Operator {
 public:
  ArgExtreme(const Lowering& node, bool wants_largest)
      : Operator(wants_largest ? "ArgMax" : "ArgMin"),
        axis_(node.integer("axis", 0)),
        keeps_axis_(node.flag("keepdims", true)),
        extreme_{wants_largest, node.flag("select_last_index")} {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.out().type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    Dims& shape = node.out().shape.emplace(node.shape(0));
    const size_t axis = checked_axis(axis_, shape.size());
    const bool is_empty = std::exchange(shape[axis], 1) == 0;
    check(!is_empty || !differ(product(shape), 0), "axis {} of the shape {} is empty, so it has no extreme", axis,
          node.shape(0));
    if (!keeps_axis_) shape.erase(shape.begin() + axis);
  }

  void run(Execution& node) const override {
    extreme_.find(node, checked_axis(axis_, node.in(0).rank()), node.out().as<int64_t>());
  }

 private:
  int64_t axis_;
  bool keeps_axis_;
  Extreme extreme_;
};

void lower_top_k(Lowering& node) {
  Value* k = node.input(1) ? node.input(1) : node.integers({node.get<int64_t>("k")});
  node.finish(node.add_node(std::make_shared<TopK>(node), {node.input(0), k}, 2).outputs);
}

constexpr OperatorEntry kEntries[] = {
    {"TopK", 1, 2, lower_top_k, kExact, 2},
    {"ArgMax", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, true)); }, kExact},
    {"ArgMin", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, false)); }, kExact},
};

}  // namespace

OperatorPtr hardmax(int64_t axis) { return std::make_shared<Hardmax>(axis); }
OperatorEntries ranking_operators() { return kEntries; }

}  // namespace ortolan::engine
