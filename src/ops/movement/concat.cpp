#include "ops/movement/concat.h"

#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/strided_loop.h"

// Operators that are nothing but strided copies.
namespace ortolan::engine {
namespace {

class Concat final : public Operator {
 public:
  explicit Concat(int64_t axis) : Operator("Concat"), axis_(axis) {}

  void infer_types(Inference& node) const override {
    for (size_t input = 1; input < node.inputs.size(); ++input) node.expect_same_type(input, 0);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    Dims& shape = node.out().shape.emplace(node.shape(0));
    const size_t axis = checked_axis(axis_, shape.size());
    for (size_t input = 1; input < node.inputs.size(); ++input) {
      const Dims& part = node.shape(input);
      bool fits = part.size() == shape.size();
      for (size_t a = 0; fits && a < shape.size(); ++a) {
        fits = a == axis || !differ(shape[a], part[a]);
        if (a == axis) shape[a] += part[a];
        if (a != axis && part[a].is_constant()) shape[a] = part[a];
      }
      check(fits, "input {} has the shape {}, which cannot be joined to {} along axis {}", input, part, node.shape(0),
            axis);
    }
    if (axis != 0 || !node.out().can_have_elements() ||
        std::ranges::none_of(node.inputs, [](const Fact* f) { return f->elements.has_value(); }))
      return;
    Dims elements;
    for (const Fact* part : node.inputs) {
      if (!part->can_have_elements()) return;
      const Dims known = part->elements.value_or(Dims(product(*part->shape).value(), Dim::unknown()));
      elements.insert(elements.end(), known.begin(), known.end());
    }
    node.out().elements = std::move(elements);
  }

  void arrange(Arrangement& node) const override {
    const Tensor* largest = *std::ranges::max_element(node.inputs, {}, &Tensor::distinct_count);
    node.out().strides = dense_strides(node.out().shape, memory_order(largest->shape, largest->strides));
  }

  void run(Execution& node) const override {
    const size_t axis = checked_axis(axis_, node.out().rank());
    int64_t first = 0;
    for (const Tensor* part : node.inputs) {
      if (part->count() > 0) copy(*part, node.out().slice(axis, first, part->shape[axis]), node.team);
      first += part->shape[axis];
    }
  }

 private:
  int64_t axis_;
};

class Tile final : public Operator {
 public:
  Tile() : Operator("Tile") {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    Dims& shape = node.out().shape.emplace(node.shape(0));
    const Dims repeats = elements_or_unknowns(node, 1).value_or(Dims(shape.size(), Dim::unknown()));
    check(repeats.size() == shape.size(), "repeats is {}, but the input has the shape {}", repeats, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= repeats[axis];
  }

  void arrange(Arrangement& /*node*/) const override {}

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Tensor& y = node.out();
    Shape shape;
    Strides from;
    Strides to;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      for (const int64_t size : {y.shape[axis] / x.shape[axis], x.shape[axis]}) shape.push_back(size);
      for (const int64_t stride : {int64_t{0}, x.strides[axis]}) from.push_back(stride);
      for (const int64_t stride : {y.strides[axis] * x.shape[axis], y.strides[axis]}) to.push_back(stride);
    }
    copy(x.view(shape, from), y.view(shape, to), node.team);
  }
};

// DepthToSpace, or its inverse.
class PixelShuffle final : public Operator {
 public:
  PixelShuffle(const Lowering& node, bool to_space)
      : Operator(to_space ? "DepthToSpace" : "SpaceToDepth"),
        to_space_(to_space),
        size_(node.get<int64_t>("blocksize")),
        channels_outermost_(node.choice("mode", {"DCR", "CRD"}) == 1) {
    check(size_ > 0, ErrorCode::InvalidGraph, "blocksize is {}, but must be positive", size_);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 4, 4);
    const Dims& x = node.shape(0);
    const auto divided = [&](const Dim& dim, const Dim& by) {
      Dim part = floor_div(dim, by);
      check(!differ(part * by, dim), "the shape {} does not divide into blocks of {}", x, size_);
      return part;
    };
    const Dim area = Dim(size_) * size_;
    const auto spatial = [&](const Dim& dim) { return to_space_ ? dim * size_ : divided(dim, size_); };
    node.out().shape = Dims{x[0], to_space_ ? divided(x[1], area) : x[1] * area, spatial(x[2]), spatial(x[3])};
  }

  void arrange(Arrangement& node) const override {
    node.out().strides = dense_strides(node.out().shape, memory_order(node.in(0).shape, node.in(0).strides));
  }

  void run(Execution& node) const override {
    const Tensor& deep = to_space_ ? node.in(0) : node.out();
    const Tensor& wide = to_space_ ? node.out() : node.in(0);
    const int64_t channels = wide.shape[1];
    const Shape shape = {deep.shape[0], channels, deep.shape[2], size_, deep.shape[3], size_};
    const Strides& d = deep.strides;
    const Strides& w = wide.strides;
    const int64_t within_block = channels_outermost_ ? d[1] : d[1] * channels;
    const Tensor as_deep = deep.view(shape, {d[0], channels_outermost_ ? d[1] * size_ * size_ : d[1], d[2],
                                             within_block * size_, d[3], within_block});
    const Tensor as_wide = wide.view(shape, {w[0], w[1], w[2] * size_, w[2], w[3] * size_, w[3]});
    copy(to_space_ ? as_deep : as_wide, to_space_ ? as_wide : as_deep, node.team);
  }

 private:
  bool to_space_;
  int64_t size_;
  bool channels_outermost_;
};

void lower_tile(Lowering& node) {
  if (node.opset() >= 6) return node.finish(std::make_shared<Tile>(), {node.input(0), node.input(1)});
  // The first version repeats one axis, and gives both numbers in the data's type.
  check(node.input(2) != nullptr, ErrorCode::InvalidGraph, "input 2 is missing");
  const auto as_list = [&](size_t input) {
    return reshape(node, cast(node, node.input(input), ElementType::Int64), {1});
  };
  Value* ones = node.emit("Expand", {Shape{1}, node.emit("Shape", {node.emit("Shape", {node.input(0)})})});
  node.finish({node.emit("Tile", {node.input(0), node.emit("ScatterElements", {ones, as_list(2), as_list(1)})})});
}

constexpr OperatorEntry kEntries[] = {
    {"Concat", 1, kAny,
     [](Lowering& node) {
       node.finish(concat(node.opset() < 4 ? node.integer("axis", 1) : node.get<int64_t>("axis")));
     },
     kMoves},
    {"Tile", 2, 3, lower_tile, kMoves},
    {"DepthToSpace", 1, 1, [](Lowering& node) { node.finish(std::make_shared<PixelShuffle>(node, true)); }, kMoves},
    {"SpaceToDepth", 1, 1, [](Lowering& node) { node.finish(std::make_shared<PixelShuffle>(node, false)); }, kMoves},
};

}  // namespace

OperatorPtr concat(int64_t axis) { return std::make_shared<Concat>(axis); }
OperatorEntries concat_operators() { return kEntries; }

}  // namespace ortolan::engine
