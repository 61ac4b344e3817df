#include "ops/movement/pad.h"

#include "base/limits.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Fills the places [first, end) along an axis from the `size` places at `origin` that already hold the data.
void extend(const Tensor& y, size_t axis, Range gap, int64_t origin, int64_t size, Pad::Mode mode, Team& team) {
  // Each turn copies a run that goes one way through the data.
  for (int64_t at = gap.begin, length = 0; at < gap.end; at += length) {
    int64_t source = std::clamp<int64_t>(at - origin, 0, size - 1);
    int64_t direction = 0;
    length = gap.end - at;
    if (mode != Pad::kEdge && size > 1) {
      const int64_t period = mode == Pad::kWrap ? size : 2 * (size - 1);
      const int64_t phase = at - origin - floor_div(at - origin, period) * period;
      direction = phase < size ? 1 : -1;
      source = phase < size ? phase : period - phase;
      length = std::min(length, (phase < size ? size : period) - phase);
    }
    Tensor from = y.slice(axis, origin + source, length);
    from.strides[axis] *= direction;
    copy(from, y.slice(axis, at, length), team);
  }
}

}  // namespace

void Pad::infer_types(Inference& node) const {
  node.expect_type(1, kIndexTypes);
  node.expect_same_type(2, 0);
  node.expect_type(3, kIndexTypes);
  Operator::infer_types(node);
}

void Pad::infer_shapes(Inference& node) const {
  const Dims& x = node.shape(0);
  node.expect_scalar(2);
  const std::optional<Dims> pads = elements_or_unknowns(node, 1);
  const std::optional<Shape> axes = node.has(3) ? node.integers(3) : row_major(x.size());
  Dims& shape = node.out().shape.emplace(pads && axes ? x : Dims(x.size(), Dim::unknown()));
  if (!pads || !axes) return;
  check(pads->size() == 2 * axes->size(), "pads is {}, but must have {} entries", *pads, 2 * axes->size());
  axis_set(*axes, x.size());
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& size = shape[checked_axis((*axes)[i], x.size())];
    const Dim& before = (*pads)[i];
    const Dim& after = (*pads)[axes->size() + i];
    const bool keeps_data = (size + min(before, 0) + min(after, 0)).highest() > 0;
    size += before + after;
    check(mode == kConstant || keeps_data || size == 0, "pads of {} leave nothing of the shape {} to repeat", *pads, x);
  }
}

void Pad::arrange(Arrangement& node) const {
  node.out().strides = dense_strides(node.out().shape, memory_order(node.in(0).shape, node.in(0).strides));
}

void Pad::run(Execution& node) const {
  const Tensor& y = node.out();
  const std::vector<int64_t> pads = to_vector<int64_t>(node.in(1));
  const std::vector<int64_t> axes = node.has(3) ? to_vector<int64_t>(node.in(3)) : std::vector<int64_t>();
  Shape origin(y.rank(), 0);
  Tensor kept = node.in(0);
  Tensor done = y;
  for (size_t i = 0; i < pads.size() / 2; ++i) {
    const size_t axis = node.has(3) ? checked_axis(axes[i], y.rank()) : i;
    origin[axis] = std::clamp<int64_t>(pads[i], 0, y.shape[axis]);
    const int64_t cropped = -std::clamp<int64_t>(pads[i], -kept.shape[axis], 0);
    const int64_t size = std::min(kept.shape[axis] - cropped, y.shape[axis] - origin[axis]);
    kept = kept.slice(axis, cropped, size);
    done = done.slice(axis, origin[axis], size);
  }
  uint64_t zero[2] = {};
  const Tensor fill = Tensor::borrow(y.type, {}, node.has(2) ? node.in(2).data : static_cast<void*>(zero));
  if (kept.count() == 0) return copy(fill, y, node.team);
  copy(kept, done, node.team);
  // The finished region grows to the full size one axis at a time.
  for (size_t axis = y.rank(); axis-- > 0;) {
    const int64_t size = done.shape[axis];
    done = done.slice(axis, -origin[axis], y.shape[axis]);
    for (const Range gap : {Range{0, origin[axis]}, Range{origin[axis] + size, y.shape[axis]}}) {
      if (mode != kConstant) extend(done, axis, gap, origin[axis], size, mode, node.team);
      if (mode == kConstant && gap.size() > 0) copy(fill, done.slice(axis, gap.begin, gap.size()), node.team);
    }
  }
}

namespace {

// Keeps a triangle of each matrix, and fills the rest with zeros.
class Trilu final : public Operator {
 public:
  explicit Trilu(bool keeps_upper) : Operator("Trilu"), keeps_upper_(keeps_upper) {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 2, limits::kRank);
    node.expect_scalar(1);
    node.out().shape = node.shape(0);
  }

  void arrange(Arrangement& node) const override { node.overwritable = {0}; }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    if (y.data != node.in(0).data) copy(node.in(0), y, node.team);
    const int64_t rows = y.shape[y.rank() - 2];
    const int64_t columns = y.shape.back();
    const int64_t size = element_size(y.type);
    const int64_t diagonal = std::clamp<int64_t>(node.has(1) ? node.integer(1) : 0, -rows, columns);
    for (int64_t row = 0; row * columns < y.count(); ++row) {
      const int64_t border = std::clamp<int64_t>(row % rows + diagonal + (keeps_upper_ ? 0 : 1), 0, columns);
      const Range zeros = keeps_upper_ ? Range{0, border} : Range{border, columns};
      std::fill_n(y.data + (row * columns + zeros.begin) * size, zeros.size() * size, std::byte{0});
    }
  }

 private:
  bool keeps_upper_;
};

void lower_pad(Lowering& node) {
  Value* pads = node.integers_from(node.opset() < 2 ? "paddings" : "pads", 1);
  check(pads != nullptr, ErrorCode::InvalidGraph, "pads must be given");
  Value* fill = node.opset() < 11 ? node.scalar(node.type(), node.number("value", 0)) : node.input(2);
  const auto mode = static_cast<Pad::Mode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  node.finish(std::make_shared<Pad>(mode), {node.input(0), pads, fill, node.input(3)});
}

// Cropping is padding by a negative amount. Either way, the odd element is at the end.
void lower_center_crop_pad(Lowering& node) {
  Value* axes = node.find<Integers>("axes") ? node.integers(node.list("axes")) : nullptr;
  Value* sizes = node.emit("Shape", {node.input(0)});
  if (axes) sizes = node.emit("Gather", {sizes, axes});
  Value* growth = node.emit("Sub", {cast(node, node.input(1), ElementType::Int64), sizes});
  Value* before = node.emit("Div", {growth, 2.0});
  Value* pads = node.emit("Concat", {before, node.emit("Sub", {growth, before})}, {{"axis", 0}});
  node.finish({node.emit("Pad", {node.input(0), pads, nullptr, axes})});
}

constexpr OperatorEntry kEntries[] = {
    {"CenterCropPad", 2, 2, lower_center_crop_pad, kMoves},
    {"Pad", 1, 4, lower_pad, kMoves},
    {"Trilu", 1, 2, [](Lowering& node) { node.finish(std::make_shared<Trilu>(node.flag("upper", true))); }, kMoves},
};

}  // namespace

OperatorEntries pad_operators() { return kEntries; }

}  // namespace ortolan::engine
