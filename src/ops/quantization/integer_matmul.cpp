#include "ops/linear/matmul.h"
#include "ops/quantization/integer_contraction.h"

namespace ortolan::engine {
namespace {

// The right operand as a stack of matrices, each packed after the other.
struct RightStack {
  explicit RightStack(const Shape& shape)
      : batch_rank(std::max<size_t>(shape.size(), 2) - 2),
        count(element_count(shape, 0, batch_rank)),
        panels(shape[batch_rank], element_count(shape, batch_rank + 1)) {}

  void pack(const Tensor& b, Range matrices, std::byte* packed) const {
    std::vector<int64_t> offsets(panels.depth);
    for (int64_t matrix = matrices.begin; matrix < matrices.end; ++matrix) {
      const int64_t start = offset_of(matrix, b.shape, b.strides, batch_rank);
      for (int64_t k = 0; k < panels.depth; ++k) offsets[k] = start + k * b.strides[batch_rank];
      panels.pack(b, offsets, b.rank() > 1 ? b.strides.back() : 0, packed + matrix * panels.bytes);
    }
  }

  size_t batch_rank;
  int64_t count;
  IntegerPanels panels;
};

class IntegerMatMul final : public IntegerContraction {
 public:
  IntegerMatMul() : IntegerContraction("IntegerMatMul") {}

  size_t column_axis(size_t rank) const override { return rank - 1; }

  void infer_shapes(Inference& node) const override {
    node.out().shape = matmul_shape(node.shape(kLeft), node.shape(kRight), node.assumptions);
    check_stages(node, node.in(kRight).rank() > 1 ? node.shape(kRight).back() : 1);
  }

  void arrange(Arrangement& node) const override {
    node.require_dense(kLeft);
    arrange_stages(node);
  }

  std::optional<Packing> packing(const Inference& node) const override {
    const Tensor* b = node.in(kRight).data;
    if (b == nullptr || b->rank() == 0) return std::nullopt;
    const RightStack right(b->shape);
    return Packing{kRight, "integer panels", checked_mul(right.count, right.panels.bytes),
                   [right](const Tensor& source, std::byte* packed) { right.pack(source, {0, right.count}, packed); }};
  }

  void run(Execution& node) const override {
    const Tensor& b = node.in(kRight);
    const RightStack right(b.shape);
    const IntegerPanels& panels = right.panels;
    std::byte* packed = b.packed ? b.data : node.scratch.take<std::byte>(checked_mul(right.count, panels.bytes));
    if (!b.packed)
      node.team.for_ranges(right.count, panels.bytes, [&](Range matrices, int) { right.pack(b, matrices, packed); });
    const MatrixStacks stacks(node);
    IntegerRun(*this, node, stacks.columns)
        .multiply(
            panels, stacks.count, stacks.rows,
            [&](int64_t matrix) {
              return IntegerRun::Part{packed + stacks.b_matrix(matrix) * panels.bytes, matrix * stacks.rows, 0};
            },
            false,
            [&](int64_t matrix, Range rows, uint8_t* /*room*/) {
              return IntegerRun::Rows{
                  node.in(kLeft).as<uint8_t>() + (stacks.a_matrix(matrix) * stacks.rows + rows.begin) * stacks.depth,
                  stacks.depth};
            });
  }

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<IntegerMatMul>(*this); }
};

}  // namespace

OperatorPtr integer_matmul() { return std::make_shared<IntegerMatMul>(); }

}  // namespace ortolan::engine
