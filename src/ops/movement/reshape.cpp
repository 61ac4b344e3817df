#include "ops/movement/reshape.h"

#include "base/limits.h"
#include "ops/registry.h"

namespace ortolan::engine {

SmallVector<bool, 8> axis_set(const Shape& axes, size_t rank) {
  SmallVector<bool, 8> chosen(rank, false);
  for (const int64_t axis : axes)
    check(!std::exchange(chosen[checked_axis(axis, rank)], true), "the axes {} name one axis twice", axes);
  return chosen;
}

std::optional<Dims> elements_or_unknowns(const Inference& node, size_t input) {
  node.expect_rank(input, 0, 1);
  const Dim length = product(node.shape(input));
  check(length.lowest() <= 2 * limits::kRank, "input {} has {} entries, which is past the limit for a rank of {}",
        input, length, limits::kRank);
  if (std::optional<Dims> elements = node.elements(input)) return elements;
  return length.is_constant() ? std::optional(Dims(length.value(), Dim::unknown())) : std::nullopt;
}

void Reshaping::infer_types(Inference& node) const {
  node.expect_type(1, kIndexTypes);
  Operator::infer_types(node);
}

void Reshaping::infer_shapes(Inference& node) const {
  node.out().shape = new_shape(node);
  node.out().elements = node.in(0).elements;
}

void Reshaping::arrange(Arrangement& node) const {
  const std::optional<Strides> strides = reshaped_strides(node.in(0).shape, node.in(0).strides, node.out().shape);
  if (!strides) node.require_dense(0);
  node.view(strides ? *strides : node.out().strides);
}

Axes Transpose::permutation(size_t rank) const {
  Axes axes = permutation_.value_or(row_major(rank));
  if (!permutation_) std::ranges::reverse(axes);
  for (int64_t& axis : axes) axis = static_cast<int64_t>(checked_axis(axis, rank));
  return axes;
}

void Transpose::infer_shapes(Inference& node) const {
  const Dims& x = node.shape(0);
  check(!permutation_ || permutation_->size() == x.size(), "expected a tensor of rank {}, but got the shape {}",
        permutation_ ? permutation_->size() : 0, x);
  const Axes axes = permutation(x.size());
  axis_set(axes, x.size());
  Dims& shape = node.out().shape.emplace();
  shape.reserve(x.size());
  for (const int64_t axis : axes) shape.push_back(x[axis]);
}

void Transpose::arrange(Arrangement& node) const {
  Strides strides;
  for (const int64_t axis : permutation(node.in(0).rank())) strides.push_back(node.in(0).strides[axis]);
  node.view(strides);
}

namespace {

class Reshape final : public Reshaping {
 public:
  explicit Reshape(bool allow_zero) : Reshaping("Reshape"), allow_zero_(allow_zero) {}

 private:
  std::optional<Dims> new_shape(Inference& node) const override {
    const std::optional<Dims> asked = elements_or_unknowns(node, 1);
    if (!asked) return std::nullopt;
    const Dims& x = node.shape(0);
    const auto expect = [&](bool holds) { check(holds, "the shape {} cannot be reshaped to {}", x, *asked); };
    Dims shape = *asked;
    std::optional<size_t> open;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& dim = shape[axis];
      if (dim == -1) {
        expect(!open);
        open = axis;
      } else if (dim == 0 && !allow_zero_) {
        expect(axis < x.size());
        dim = x[axis];
      } else if (dim.is_constant()) {
        expect(dim.value() >= 0);
      } else if (!(axis < x.size() && dim == x[axis]) && !node.assumptions.at_least(dim, allow_zero_ ? 0 : 1)) {
        dim = Dim::unknown();  // it might turn out to be one of the two special values
      }
    }
    if (open) {
      // Equal expressions cancel first, because a product of sums would not divide.
      Dims factors = x;
      Dim divisor = 1;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const auto same = shape[axis].is_constant() ? factors.end() : std::ranges::find(factors, shape[axis]);
        if (same != factors.end()) *same = 1;
        if (same == factors.end() && axis != *open) divisor *= shape[axis];
      }
      expect(divisor != 0);
      shape[*open] = floor_div(product(factors), divisor);
    }
    expect(!differ(product(x), product(shape)));
    return shape;
  }

  bool allow_zero_;
};

class Flatten final : public Reshaping {
 public:
  explicit Flatten(int64_t axis) : Reshaping("Flatten"), axis_(axis) {}

 private:
  std::optional<Dims> new_shape(Inference& node) const override {
    const Dims& x = node.shape(0);
    const size_t axis = axis_ == std::ssize(x) ? x.size() : checked_axis(axis_, x.size());
    return Dims{product(x, 0, axis), product(x, axis)};
  }

  int64_t axis_;
};

class Squeeze final : public Reshaping {
 public:
  Squeeze() : Reshaping("Squeeze") {}

 private:
  std::optional<Dims> new_shape(Inference& node) const override {
    const Dims& x = node.shape(0);
    const std::optional<Shape> axes = node.has(1) ? node.integers(1) : Shape();
    if (!axes) return std::nullopt;
    const auto named = axis_set(*axes, x.size());
    Dims shape;
    for (size_t axis = 0; axis < x.size(); ++axis) {
      check(!named[axis] || !differ(x[axis], 1), "axis {} of the shape {} cannot be squeezed, as its size is not 1",
            axis, x);
      if (axes->empty() && x[axis] != 1 && !differ(x[axis], 1)) return std::nullopt;
      if (axes->empty() ? x[axis] != 1 : !named[axis]) shape.push_back(x[axis]);
    }
    return shape;
  }
};

class Unsqueeze final : public Reshaping {
 public:
  Unsqueeze() : Reshaping("Unsqueeze") {}

 private:
  std::optional<Dims> new_shape(Inference& node) const override {
    const std::optional<Shape> axes = node.integers(1);
    if (!axes) return std::nullopt;
    Dims shape;
    auto next = node.shape(0).begin();
    for (const bool is_new : axis_set(*axes, node.in(0).rank() + axes->size())) shape.push_back(is_new ? 1 : *next++);
    return shape;
  }
};

class RuledReshape final : public Reshaping {
 public:
  RuledReshape(std::string_view name, ShapeRule rule) : Reshaping(name), rule_(std::move(rule)) {}

  void infer_types(Inference& node) const override { node.out().type = node.in(0).type; }

 private:
  std::optional<Dims> new_shape(Inference& node) const override {
    Dims shape = rule_(node);
    check(!differ(product(shape), product(node.shape(0))), "expected a tensor of the shape {}, but got {}", shape,
          node.shape(0));
    return shape;
  }

  ShapeRule rule_;
};

class RuledTranspose final : public ViewOperator {
 public:
  RuledTranspose(std::string_view name, std::function<Axes(size_t)> rule)
      : ViewOperator(name), rule_(std::move(rule)) {}

  void infer_shapes(Inference& node) const override { Transpose(rule_(node.in(0).rank())).infer_shapes(node); }
  void arrange(Arrangement& node) const override { Transpose(rule_(node.in(0).rank())).arrange(node); }

 private:
  std::function<Axes(size_t)> rule_;
};

class Expand final : public ViewOperator {
 public:
  Expand() : ViewOperator("Expand") {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const std::optional<Dims> target = elements_or_unknowns(node, 1);
    if (!target) return;
    Fact& result = node.out();
    result.shape = broadcast(node.shape(0), *target, node.assumptions);
    const std::optional<Dims>& elements = node.in(0).elements;
    if (elements && elements->size() == 1 && result.can_have_elements())
      result.elements.emplace(product(*result.shape).value(), elements->front());
  }

  void arrange(Arrangement& node) const override {
    node.view(broadcast_strides(node.in(0).shape, node.in(0).strides, node.out().shape));
  }
};

void finish_with_list(Lowering& node, OperatorPtr op, std::string_view attribute) {
  Value* list = node.integers_from(attribute, 1);
  check(list != nullptr, ErrorCode::InvalidGraph, "the {} must be given", attribute);
  node.finish(std::move(op), {node.input(0), list});
}

void lower_transpose(Lowering& node) {
  node.finish(std::make_shared<Transpose>(node.find<std::vector<int64_t>>("perm") ? std::optional(node.list("perm"))
                                                                                  : std::nullopt));
}

void lower_constant_of_shape(Lowering& node) {
  const auto* value = node.find<Tensor>("value");
  check(value == nullptr || value->count() == 1, ErrorCode::InvalidGraph, "the attribute value must have one element");
  Value* fill = value ? reshape(node, node.graph.constant(*value), {}) : node.scalar(ElementType::Float, 0);
  node.finish(std::make_shared<Expand>(), {fill, node.input(0)});
}

constexpr OperatorEntry kEntries[] = {
    {"Identity", 1, 1, [](Lowering& node) { node.finish(node.inputs()); }, kAnyValue},
    {"Reshape", 1, 2,
     [](Lowering& node) { finish_with_list(node, std::make_shared<Reshape>(node.flag("allowzero")), "shape"); },
     kMoves},
    {"Flatten", 1, 1, [](Lowering& node) { node.finish(std::make_shared<Flatten>(node.integer("axis", 1))); }, kMoves},
    {"Squeeze", 1, 2,
     [](Lowering& node) { node.finish(std::make_shared<Squeeze>(), {node.input(0), node.integers_from("axes", 1)}); },
     kMoves},
    {"Unsqueeze", 1, 2, [](Lowering& node) { finish_with_list(node, unsqueeze(), "axes"); }, kMoves},
    {"Transpose", 1, 1, lower_transpose, kMoves},
    {"Expand", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Expand>()); }, kMoves},
    {"ConstantOfShape", 1, 1, lower_constant_of_shape, kExact},
};

}  // namespace

OperatorPtr transpose(Axes permutation) { return std::make_shared<Transpose>(std::move(permutation)); }
OperatorPtr unsqueeze() { return std::make_shared<Unsqueeze>(); }
OperatorPtr reshape_exactly() { return std::make_shared<Reshape>(true); }

Value* reshape(Builder& builder, Value* x, const Shape& shape) {
  return builder.add(std::make_shared<Reshape>(false), {x, builder.integers(shape)});
}

Value* align_with_axis(Builder& builder, Value* x, Value* other, int64_t axis) {
  const auto aligned_rank = [axis](size_t rank, size_t other_rank) {
    return std::max(rank, other_rank - checked_axis(axis, other_rank));
  };
  if (x->fact.shape && other->fact.shape) {
    // Without the other value among its inputs, this folds for a constant.
    Shape shape(x->fact.rank(), 0);
    shape.resize(aligned_rank(shape.size(), other->fact.rank()), 1);
    return reshape(builder, x, shape);
  }
  return reshape_by(builder, "AlignWithAxis", {x, other}, [=](Inference& node) {
    Dims shape = node.shape(0);
    shape.resize(aligned_rank(shape.size(), node.in(1).rank()), 1);
    return shape;
  });
}

Value* reshape_by(Builder& builder, std::string_view name, std::vector<Value*> inputs, ShapeRule rule) {
  return builder.add(std::make_shared<RuledReshape>(name, std::move(rule)), std::move(inputs));
}

Value* transpose_by(Builder& builder, std::string_view name, Value* x, std::function<Axes(size_t)> permutation) {
  // The passes see through a plain Transpose.
  if (x->fact.shape) return builder.add(transpose(permutation(x->fact.rank())), {x});
  return builder.add(std::make_shared<RuledTranspose>(name, std::move(permutation)), {x});
}

Value* swap_last_axes(Builder& builder, Value* x) {
  return transpose_by(builder, "SwapLastAxes", x,
                      [](size_t rank) { return rank < 2 ? row_major(rank) : with_innermost(rank, rank - 2); });
}

Value* move_axis(Builder& builder, Value* x, int64_t from, int64_t to) {
  return transpose_by(builder, "MoveAxis", x, [from, to](size_t rank) {
    Axes axes = row_major(rank);
    const size_t axis = checked_axis(from, rank);
    axes.erase(axis);
    axes.insert(checked_axis(to, rank), static_cast<int64_t>(axis));
    return axes;
  });
}

Value* reshape_like(Builder& builder, Value* x, Value* other) {
  return reshape_by(builder, "ReshapeLike", {x, other}, [](Inference& node) { return node.shape(1); });
}

Value* flatten_pixels(Builder& builder, Value* x) {
  return reshape_by(builder, "FlattenPixels", {x}, [](Inference& node) {
    node.expect_rank(0, 2, limits::kRank);
    return Dims{node.shape(0)[0], node.shape(0)[1], product(node.shape(0), 2)};
  });
}

Value* with_shape_of(Builder& builder, Value* x, Value* other) {
  return reshape_by(builder, "SameShape", {x, other}, [](Inference& node) {
    check(std::ranges::equal(node.shape(0), node.shape(1), std::not_fn(differ)), "the shapes {} and {} must be equal",
          node.shape(1), node.shape(0));
    return node.shape(0);
  });
}

Value* split_axis(Builder& builder, Value* x, int64_t axis, int64_t first_size) {
  return reshape_by(builder, "SplitAxis", {x}, [axis, first_size](Inference& node) {
    Dims shape = node.shape(0);
    const auto whole = shape.begin() + checked_axis(axis, shape.size());
    const Dim rest = floor_div(*whole, first_size);
    check(!differ(rest * first_size, *whole), "axis {} of the shape {} does not divide into {} parts", axis, shape,
          first_size);
    *whole = rest;
    shape.insert(whole, first_size);
    return shape;
  });
}

Value* merge_axes(Builder& builder, Value* x, int64_t axis) {
  return reshape_by(builder, "MergeAxes", {x}, [axis](Inference& node) {
    Dims shape = node.shape(0);
    const size_t first = checked_axis(axis, shape.size());
    shape[first] *= shape[checked_axis(static_cast<int64_t>(first) + 1, shape.size())];
    shape.erase(shape.begin() + first + 1);
    return shape;
  });
}

OperatorEntries reshape_operators() { return kEntries; }

}  // namespace ortolan::engine
