#include <cmath>
#include <numeric>

#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/strings.h"
#include "tensor/widen.h"

// Operators that pick elements by their values, so that only running them tells how many there are.
namespace ortolan::engine {
namespace {

// Each element as numbers or text that order as it does. A complex one gives its two parts.
template <class F>
void with_comparable_elements(const Tensor& x, const F& function) {
  if (x.type == ElementType::String) {
    std::vector<std::string_view> texts(x.count());
    std::ranges::transform(x.elements<String>(), texts.begin(), &String::view);
    return function(texts);
  }
  const Tensor real = kComplex.contains(x.type) ? Tensor::borrow(part_type(x.type), {2 * x.count()}, x.data) : x;
  with_wide_type(real.type, [&]<class Wide>(Wide) { function(to_vector<Wide>(real)); });
}

class NonZero final : public AllocatingOperator {
 public:
  NonZero() : AllocatingOperator("NonZero") {}

  void infer_types(Inference& node) const override { node.out().type = ElementType::Int64; }
  void infer_shapes(Inference& node) const override {
    node.out().shape = Dims{std::ssize(node.shape(0)), Dim::unknown()};
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const std::span<uint8_t> truths(
        x.type == ElementType::Bool ? x.as<uint8_t>() : node.scratch.take<uint8_t>(x.count()), x.count());
    if (x.type != ElementType::Bool) {
      with_comparable_elements(x, [&]<class T>(const std::vector<T>& parts) {
        const size_t width = kComplex.contains(x.type) ? 2 : 1;
        for (size_t i = 0; i < truths.size(); ++i)
          truths[i] = parts[i * width] != T() || parts[(i + 1) * width - 1] != T();
      });
    }
    const int64_t found = x.count() - std::ranges::count(truths, 0);
    auto* places = node.allocate_output(0, {std::ssize(x.shape), found}).as<int64_t>();
    if (x.rank() == 0) return;
    const int64_t last = std::ssize(x.shape) - 1;
    const int64_t length = x.shape[last];
    for (int64_t row = 0, next = 0; next < found; ++row) {
      const int64_t first = next;
      // Each column is written, and stays if it counts. A branch on that would be mispredicted.
      for (int64_t column = 0; column < length && next < found; ++column) {
        places[last * found + next] = column;
        next += truths[row * length + column] != 0 ? 1 : 0;
      }
      for (int64_t axis = last - 1, rest = row; axis >= 0 && next > first; rest /= x.shape[axis--])
        std::fill(places + axis * found + first, places + axis * found + next, rest % x.shape[axis]);
    }
  }
};

// Over the slices along the first axis. It gives the first place of each distinct one, which of them each slice is, and
// their counts. NaNs come last, and equal each other.
class Unique final : public AllocatingOperator {
 public:
  explicit Unique(bool is_sorted) : AllocatingOperator("Unique"), is_sorted_(is_sorted) {}

  void infer_types(Inference& node) const override {
    for (Fact* output : node.outputs) output->type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    for (Fact* output : node.outputs) output->shape = Dims{Dim::unknown()};
  }

  void run(Execution& node) const override {
    const int64_t count = node.in(0).shape[0];
    std::vector<int64_t> order(count);
    std::ranges::iota(order, 0);
    std::vector<Range> groups;
    with_comparable_elements(node.in(0), [&]<class T>(const std::vector<T>& parts) {
      const size_t width = parts.size() / std::max<int64_t>(count, 1);
      const auto slice = [&](int64_t i) { return std::span(parts).subspan(i * width, width); };
      const auto is_less = [](const T& a, const T& b) {
        if constexpr (std::is_floating_point_v<T>) return a < b || (std::isnan(b) && !std::isnan(a));
        return a < b;
      };
      const auto is_before = [&](int64_t i, int64_t j) {
        return std::ranges::lexicographical_compare(slice(i), slice(j), is_less);
      };
      if (width == 1) {
        // Values that move with their places are sorted much sooner.
        std::vector<std::pair<T, int64_t>> pairs(count);
        for (int64_t i = 0; i < count; ++i) pairs[i] = {parts[i], i};
        std::ranges::stable_sort(pairs, [&](const auto& a, const auto& b) { return is_less(a.first, b.first); });
        for (int64_t i = 0; i < count; ++i) order[i] = pairs[i].second;
      } else {
        std::ranges::stable_sort(order, is_before);
      }
      for (int64_t i = 0; i < count; ++i) {
        if (i == 0 || is_before(order[i - 1], order[i])) groups.push_back({i, i});
        ++groups.back().end;
      }
    });
    if (!is_sorted_) std::ranges::sort(groups, {}, [&](Range group) { return order[group.begin]; });
    auto* firsts = node.allocate_output(0, {std::ssize(groups)}).as<int64_t>();
    auto* inverse = node.allocate_output(1, {count}).as<int64_t>();
    auto* counts = node.allocate_output(2, {std::ssize(groups)}).as<int64_t>();
    for (int64_t g = 0; g < std::ssize(groups); ++g) {
      firsts[g] = order[groups[g].begin];
      counts[g] = groups[g].size();
      for (int64_t i = groups[g].begin; i < groups[g].end; ++i) inverse[order[i]] = g;
    }
  }

 private:
  bool is_sorted_;
};

// Without an axis, the data counts as a list.
Value* data_of(Lowering& node) {
  if (node.find<int64_t>("axis")) return node.input(0);
  return reshape_by(node, "List", {node.input(0)}, [](Inference& shapes) { return Dims{product(shapes.shape(0))}; });
}

void lower_unique(Lowering& node) {
  Value* x = data_of(node);
  const int64_t axis = node.integer("axis", 0);
  std::vector<Value*> results =
      node.add_node(std::make_shared<Unique>(node.flag("sorted", true)), {move_axis(node, x, axis, 0)}, 3).outputs;
  results.insert(results.begin(), node.emit("Gather", {x, results[0]}, {{"axis", axis}}));
  node.finish(results);
}

void lower_compress(Lowering& node) {
  Value* places = node.emit("Squeeze", {node.emit("NonZero", {node.input(1)}), Shape{0}});
  node.finish({node.emit("Gather", {data_of(node), places}, {{"axis", node.integer("axis", 0)}})});
}

void lower_non_zero(Lowering& node) {
  node.finish(std::make_shared<NonZero>(),
              {kReals.contains(node.type()) ? cast(node, node.input(0), ElementType::Bool) : node.input(0)});
}

constexpr OperatorEntry kEntries[] = {
    {"NonZero", 1, 1, lower_non_zero, kExact},
    {"Compress", 2, 2, lower_compress, kMoves},
    {"Unique", 1, 1, lower_unique, kExact, 4},
};

}  // namespace

OperatorEntries selection_operators() { return kEntries; }

}  // namespace ortolan::engine
