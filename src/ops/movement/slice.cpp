#include "ops/movement/slice.h"

#include "base/limits.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// The inputs are the data, starts, ends, and optionally axes and steps.
class Slice final : public ViewOperator {
 public:
  Slice() : ViewOperator("Slice") {}

  void infer_types(Inference& node) const override {
    for (size_t input = 1; input < node.inputs.size(); ++input) node.expect_type(input, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const std::optional<std::vector<Cut>> cuts = cuts_of(node);
    Dims& shape = node.out().shape.emplace(cuts ? node.shape(0) : Dims(node.in(0).rank(), Dim::unknown()));
    if (!cuts) return;
    for (const Cut& cut : *cuts) shape[cut.axis] = cut.size;
    if (!node.in(0).elements || shape.size() != 1 || cuts->size() != 1) return;
    const Cut& cut = cuts->front();
    if (!cut.start.is_constant() || !cut.size.is_constant()) return;
    node.out().elements.emplace();
    for (int64_t i = 0; i < cut.size.value(); ++i)
      node.out().elements->push_back((*node.in(0).elements)[cut.start.value() + i * cut.step]);
  }

  void arrange(Arrangement& node) const override {
    Strides strides = node.in(0).strides;
    int64_t offset = 0;
    const std::vector<Cut> cuts = *cuts_of(node.facts);
    for (const Cut& cut : cuts) {
      offset += cut.start.value() * strides[cut.axis];
      if (cut.size.value() > 1) strides[cut.axis] *= cut.step;
    }
    node.view(strides, offset);
  }

 private:
  struct Cut {
    size_t axis;
    Dim start;
    Dim size;
    int64_t step;
  };

  // Counts a negative index from the end, and clamps to [low, high].
  static Dim position(const Dim& index, const Dim& size, const Dim& low, const Dim& high, Assumptions& assumptions) {
    if (index.lowest() >= limits::kElements) return high;
    if (index.highest() <= -limits::kElements) return min(low, high);
    if (index.highest() > 0 || index == 0) return assumptions.at_least(index, 0) ? min(index, high) : Dim::unknown();
    return assumptions.at_least(index * -1, 1) ? min(max(index + size, low), high) : Dim::unknown();
  }

  static std::optional<std::vector<Cut>> cuts_of(const Inference& node) {
    const Dims& x = node.shape(0);
    const std::optional<Dims> starts = elements_or_unknowns(node, 1);
    const std::optional<Dims> ends = elements_or_unknowns(node, 2);
    if (!starts || !ends) return std::nullopt;
    const size_t count = starts->size();
    const std::optional<Shape> axes = node.has(3) ? node.integers(3) : row_major(count);
    const std::optional<Shape> steps = node.has(4) ? node.integers(4) : Shape(count, 1);
    if (!axes || !steps) return std::nullopt;
    check(ends->size() == count && axes->size() == count && steps->size() == count,
          "starts {}, ends {}, axes {} and steps {} must have the same length", *starts, *ends, *axes, *steps);
    axis_set(*axes, x.size());
    std::vector<Cut> cuts;
    for (size_t i = 0; i < count; ++i) {
      const size_t axis = checked_axis((*axes)[i], x.size());
      const Dim& size = x[axis];
      const int64_t step = std::clamp((*steps)[i], -limits::kElements, limits::kElements);
      check(step != 0, "steps is {}, but none may be zero", *steps);
      const Dim high = step > 0 ? size : size - 1;
      const Dim start = (*starts)[i] == 0 && step > 0 ? 0 : position((*starts)[i], size, 0, high, node.assumptions);
      const Dim end = position((*ends)[i], size, step > 0 ? 0 : -1, high, node.assumptions);
      // Whatever its expression, a whole axis keeps its size.
      const Dim span = start == 0 && end == size ? size : max(step > 0 ? end - start : start - end, 0);
      cuts.push_back({axis, start, ceil_div(span, std::abs(step)), step});
    }
    return cuts;
  }
};

class Split final : public ViewOperator {
 public:
  explicit Split(int64_t axis) : ViewOperator("Split"), axis_(axis) {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const size_t axis = checked_axis(axis_, x.size());
    const int64_t parts = std::ssize(node.outputs);
    Dims sizes(parts, ceil_div(x[axis], parts));
    sizes.back() = x[axis] - sizes[0] * (parts - 1);
    if (node.has(1)) sizes = node.elements(1).value_or(Dims(parts, Dim::unknown()));
    Dim total = 0;
    for (const Dim& size : sizes) total += size;
    check(std::ssize(sizes) == parts && !differ(total, x[axis]) &&
              std::ranges::all_of(sizes, [](const Dim& size) { return size.highest() >= 0; }),
          "axis {} of the shape {} cannot be split into {} parts of the sizes {}", axis, x, parts, sizes);
    const bool has_elements = node.in(0).elements && x.size() == 1 && to_constants(sizes);
    for (int64_t part = 0, first = 0; part < parts; ++part) {
      node.out(part).shape.emplace(x)[axis] = sizes[part];
      if (!has_elements) continue;
      const auto begin = node.in(0).elements->begin() + std::exchange(first, first + sizes[part].value());
      node.out(part).elements.emplace(begin, begin + sizes[part].value());
    }
  }

  void arrange(Arrangement& node) const override {
    const Tensor& x = node.in(0);
    const size_t axis = checked_axis(axis_, x.rank());
    int64_t first = 0;
    for (const Tensor* part : node.outputs)
      node.view(x.strides, std::exchange(first, first + part->shape[axis]) * x.strides[axis]);
  }

 private:
  int64_t axis_;
};

class SlidingWindows final : public ViewOperator {
 public:
  SlidingWindows(int64_t axis, int64_t dilation) : ViewOperator("SlidingWindows"), axis_(axis), dilation_(dilation) {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const auto positive = [&](size_t input) {
      node.expect_scalar(input);
      const Dim value = node.elements(input).value_or(Dims{Dim::unknown()})[0];
      check(value.highest() >= 1, "the size and the step of a window must be positive, but one is {}", value);
      return value;
    };
    const Dim size = positive(1);
    Dims& shape = node.out().shape.emplace(node.shape(0));
    Dim& length = shape[checked_axis(axis_, shape.size())];
    length = max(floor_div(length - (size - 1) * dilation_ - 1, positive(2)) + 1, 0);
    shape.push_back(size);
  }

  void arrange(Arrangement& node) const override {
    Strides strides = node.in(0).strides;
    const size_t axis = checked_axis(axis_, strides.size());
    strides.push_back(strides[axis] * (node.out().shape.back() > 1 ? dilation_ : 0));
    if (node.out().shape[axis] > 1) strides[axis] *= node.facts.integers(2)->back();
    node.view(strides);
  }

 private:
  int64_t axis_;
  int64_t dilation_;
};

void lower_slice(Lowering& node) {
  Value* starts = node.integers_from("starts", 1);
  Value* ends = node.integers_from("ends", 2);
  check(starts != nullptr && ends != nullptr, ErrorCode::InvalidGraph, "starts and ends must be given");
  node.finish(std::make_shared<Slice>(), {node.input(0), starts, ends, node.integers_from("axes", 3), node.input(4)});
}

void lower_split(Lowering& node) {
  Value* sizes = node.integers_from("split", 1);
  // The first version gives them in the data's type.
  if (sizes && node.opset() < 2) sizes = cast(node, sizes, ElementType::Int64);
  node.finish(split(node.integer("axis", 0)), {node.input(0), sizes});
}

constexpr OperatorEntry kEntries[] = {
    {"Slice", 1, 5, lower_slice, kMoves},
    {"Split", 1, 2, lower_split, kMoves, kAny},
};

}  // namespace

OperatorPtr split(int64_t axis) { return std::make_shared<Split>(axis); }

Value* sliding_windows(Builder& builder, Value* x, int64_t axis, Value* size, Value* step, int64_t dilation) {
  return builder.add(std::make_shared<SlidingWindows>(axis, dilation), {x, size, step});
}

Value* size_of(Lowering& node, Value* x, int64_t axis) {
  return node.emit("Gather", {node.emit("Shape", {x}), node.scalar(ElementType::Int64, static_cast<double>(axis))});
}

Value* slice(Lowering& node, Value* x, int64_t axis, const std::variant<int64_t, Value*>& start,
             const std::variant<int64_t, Value*>& end, int64_t step) {
  const auto list = [&](const std::variant<int64_t, Value*>& bound) {
    const auto* number = std::get_if<int64_t>(&bound);
    return number ? node.integers({*number}) : reshape(node, std::get<Value*>(bound), {1});
  };
  return node.emit("Slice", {x, list(start), list(end), Shape{axis}, Shape{step}});
}

OperatorEntries slice_operators() { return kEntries; }

}  // namespace ortolan::engine
