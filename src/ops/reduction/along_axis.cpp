#include "ops/reduction/along_axis.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/vectorized.h"
#include "ops/elementwise/functions.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

// Operators that walk along one axis in order, for any numeric type.
namespace ortolan::engine {
namespace {

// Calls `work` with a widened copy of each line of a dense input along `axis`.
template <class Wide>
void for_lines(Execution& node, size_t axis, FunctionRef<void(int64_t line, std::span<Wide> values, int member)> work) {
  const Tensor& x = node.in(0);
  const int64_t length = x.shape[axis];
  const int64_t inner = element_count(x.shape, axis + 1);
  const PerMember<Wide> values = node.scratch.take_for_each<Wide>(node.team.size(), length);
  node.team.for_ranges(x.count() / length, 3 * length + 20, [&](Range lines, int member) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      widen(x.type, x.data + (line / inner * length * inner + line % inner) * element_size(x.type), inner, length,
            values[member]);
      work(line, {values[member], static_cast<size_t>(length)}, member);
    }
  });
}

// Writes values as one line of a dense output.
template <class Wide>
void store_line(std::span<const Wide> values, const Tensor& y, size_t axis, int64_t line) {
  const int64_t length = y.shape[axis];
  const int64_t inner = element_count(y.shape, axis + 1);
  const int64_t size = element_size(y.type);
  std::byte* to = y.data + (line / inner * length * inner + line % inner) * size;
  const int64_t run = inner == 1 ? length : 1;
  for (int64_t i = 0; i < length; i += run) narrow(&values[i], run, y.type, to + i * inner * size);
}

// Neighbouring lines of a dense input, which are walked together because each step of theirs is contiguous.
struct Band {
  int64_t first_line;
  int64_t columns;
  int64_t start;
  int64_t stride;

  int64_t offset(int64_t step) const { return start + step * stride; }
};

constexpr int64_t kFewestColumns = 8;
constexpr int64_t kMostColumns = 512;

void for_bands(Execution& node, size_t axis, FunctionRef<void(const Band&)> work) {
  const Shape& shape = node.in(0).shape;
  const int64_t inner = element_count(shape, axis + 1);
  const int64_t bands = ceil_div(inner, kMostColumns);
  node.team.for_ranges(
      element_count(shape, 0, axis) * bands, shape[axis] * (20 + inner / bands), [&](Range range, int) {
        for (int64_t i = range.begin; i < range.end; ++i) {
          const Range part = part_of(inner, bands, i % bands);
          work({i / bands * inner + part.begin, part.size(), i / bands * shape[axis] * inner + part.begin, inner});
        }
      });
}

// Running sums, products or logarithms of sums. The second input is the axis.
class Cumulative final : public Operator {
 public:
  Cumulative(std::string_view name, std::string_view function, const Lowering& node)
      : Operator(name),
        function_(function_named(function)),
        is_exclusive_(node.flag("exclusive")),
        is_reversed_(node.flag("reverse")) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, function_.types);
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const size_t axis = checked_axis(node.integer(1), node.out().rank());
    const bool has_few_columns = element_count(node.out().shape, axis + 1) < kFewestColumns;
    if (!has_few_columns && !is_exclusive_ && function_.direct_loop(node.out().type)) return run_directly(node, axis);
    with_wide_type(node.out().type, [&]<class Wide>(Wide) {
      has_few_columns ? run_by_lines<Wide>(node, axis) : run_by_rows<Wide>(node, axis);
    });
  }

 private:
  int neutral() const { return function_.name == "Mul" ? 1 : 0; }

  template <class Wide>
  void run_by_lines(Execution& node, size_t axis) const {
    const auto merge = std::get<Function::Loop<Wide>>(function_.loops);
    const bool adds = function_.name == "Add";
    for_lines<Wide>(node, axis, [&](int64_t line, std::span<Wide> values, int) {
      if (is_reversed_) std::ranges::reverse(values);
      if (adds) {
        std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide> sum = values[0];
        for (Wide& value : values.subspan(1)) value = static_cast<Wide>(sum += value);
      } else {
        // The loop goes in order, so each result is there in time to be the next operand.
        merge(values.data(), values.data() + 1, std::ssize(values) - 1, {}, values.data() + 1);
      }
      if (is_exclusive_) {
        std::shift_right(values.begin(), values.end(), 1);
        values[0] = neutral();
      }
      if (is_reversed_) std::ranges::reverse(values);
      store_line<Wide>(values, node.out(), axis, line);
    });
  }

  template <class Wide>
  void run_by_rows(Execution& node, size_t axis) const {
    const auto merge = std::get<Function::Loop<Wide>>(function_.loops);
    const Tensor& y = node.out();
    for_bands(node, axis, [&](const Band& band) {
      Wide totals[kMostColumns];
      Wide values[kMostColumns];
      std::fill_n(totals, band.columns, neutral());
      for (int64_t i = 0; i < y.shape[axis]; ++i) {
        const int64_t offset = band.offset(is_reversed_ ? y.shape[axis] - 1 - i : i) * element_size(y.type);
        if (is_exclusive_) narrow(totals, band.columns, y.type, y.data + offset);
        widen(y.type, node.in(0).data + offset, 1, band.columns, i == 0 ? totals : values);
        if (i > 0) merge(totals, values, band.columns, {}, totals);
        if (!is_exclusive_) narrow(totals, band.columns, y.type, y.data + offset);
      }
    });
  }

  // Each row of the output is the total for the next.
  void run_directly(Execution& node, size_t axis) const {
    const Tensor& y = node.out();
    const Function::DirectLoop merge = function_.direct_loop(y.type);
    const int64_t size = element_size(y.type);
    for_bands(node, axis, [&](const Band& band) {
      const std::byte* totals = nullptr;
      for (int64_t i = 0; i < y.shape[axis]; ++i) {
        const int64_t offset = band.offset(is_reversed_ ? y.shape[axis] - 1 - i : i) * size;
        if (i == 0) std::copy_n(node.in(0).data + offset, band.columns * size, y.data + offset);
        if (i > 0) merge(totals, node.in(0).data + offset, band.columns, {}, y.data + offset);
        totals = y.data + offset;
      }
    });
  }

  const Function& function_;
  bool is_exclusive_;
  bool is_reversed_;
};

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
          std::iota(best.begin(), best.end(), 0);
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
          std::iota(order.begin(), order.end(), 0);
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

  void in_short_rows(const float* x, int64_t row_length, Range rows, int64_t* places) const {
    with_row_length(row_length, [&](auto length) {
      // A tie goes to the later place if that gains one.
      vectorized([=, sign = is_largest ? 1.0F : -1.0F, gain = prefers_last] {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          int32_t best = INT32_MIN;
          int32_t found = 0;
          for (int32_t i = 0; i < length; ++i) {
            const int32_t order = Ranked::order_of(sign * x[row * length + i]);
            found = order > best - (gain && i > 0 ? 1 : 0) ? i : found;
            best = std::max(best, order);
          }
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

void lower_log_cum_sum_exp(Lowering& node) {
  node.finish(std::make_shared<Cumulative>("LogCumSumExp", "LogAddExp", node),
              {node.input(0), node.integers({node.integer("axis", 0)})});
}

constexpr OperatorEntry kEntries[] = {
    {"CumSum", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumSum", "Add", node)); }},
    {"CumProd", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Cumulative>("CumProd", "Mul", node)); }},
    {"LogCumSumExp", 1, 1, lower_log_cum_sum_exp},
    {"TopK", 1, 2, lower_top_k, kExact, 2},
    {"ArgMax", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, true)); }, kExact},
    {"ArgMin", 1, 1, [](Lowering& node) { node.finish(std::make_shared<ArgExtreme>(node, false)); }, kExact},
};

}  // namespace

OperatorPtr hardmax(int64_t axis) { return std::make_shared<Hardmax>(axis); }
OperatorEntries along_axis_operators() { return kEntries; }

}  // namespace ortolan::engine
