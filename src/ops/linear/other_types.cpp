#include "ops/linear/matmul.h"
#include "tensor/widen.h"

// Matrix products for the types that have no kernel.
namespace ortolan::engine {
namespace {

class WideMatMul final : public Operator {
 public:
  WideMatMul() : Operator("WideMatMul") {}

  void infer_shapes(Inference& node) const override {
    node.out().shape = matmul_shape(node.shape(0), node.shape(1), node.assumptions);
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers);
    node.expect_same_type(1, 0);
    Operator::infer_types(node);
  }

  // Unsigned sums wrap around, where signed ones would be undefined.
  void run(Execution& node) const override {
    kFloats.contains(node.out().type) ? multiply<double>(node) : multiply<uint64_t>(node);
  }

 private:
  static constexpr int64_t kTile = 4;
  static constexpr int64_t kBlockRows = 64;

  template <class Wide>
  static void multiply(Execution& node) {
    const MatrixStacks s(node);
    const ElementType type = node.out().type;
    const int64_t size = element_size(type);
    const int64_t blocks = ceil_div(s.rows, kBlockRows);
    const PerMember<Wide> lefts =
        node.scratch.take_for_each<Wide>(node.team.size(), std::min(round_up(s.rows, kTile), kBlockRows) * s.depth);
    const PerMember<Wide> panels = node.scratch.take_for_each<Wide>(node.team.size(), (kTile + 1) * s.depth);
    node.team.for_ranges(
        s.count * blocks, std::min(s.rows, kBlockRows) * s.columns * s.depth, [&](Range range, int member) {
          for (int64_t i = range.begin; i < range.end; ++i) {
            const int64_t first = i % blocks * kBlockRows;
            const int64_t rows = std::min(kBlockRows, s.rows - first);
            std::fill(lefts[member] + rows * s.depth, lefts[member] + round_up(rows, kTile) * s.depth, 0);
            widen(type, node.in(0).data + (s.a_matrix(i / blocks) * s.rows + first) * s.depth * size, 1, rows * s.depth,
                  lefts[member]);
            const std::byte* b = node.in(1).data + s.b_matrix(i / blocks) * s.depth * s.columns * size;
            std::byte* c = node.out().data + (i / blocks * s.rows + first) * s.columns * size;
            for (int64_t column = 0; column < s.columns; column += kTile) {
              const int64_t width = std::min(kTile, s.columns - column);
              Wide* strip = panels[member] + kTile * s.depth;
              for (int64_t j = 0; j < kTile; ++j) {
                widen(type, b + (column + std::min(j, width - 1)) * size, s.columns, s.depth, strip);
                for (int64_t k = 0; k < s.depth; ++k) panels[member][k * kTile + j] = strip[k];
              }
              for (int64_t row = 0; row < rows; row += kTile) {
                Wide sums[kTile][kTile] = {};
                add_tile(lefts[member] + row * s.depth, panels[member], s.depth, sums);
                for (int64_t r = 0; r < std::min(kTile, rows - row); ++r)
                  narrow(sums[r], width, type, c + ((row + r) * s.columns + column) * size);
              }
            }
          }
        });
  }

  template <class Wide>
  static void add_tile(const Wide* __restrict a, const Wide* __restrict b, int64_t depth, Wide (&sums)[kTile][kTile]) {
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kTile * kTile; ++i)
        sums[i / kTile][i % kTile] += a[i / kTile * depth + k] * b[k * kTile + i % kTile];
    }
  }
};

}  // namespace

MatrixStacks::MatrixStacks(const Ports<Tensor>& node) : depth(node.in(0).shape.back()) {
  const Shape& a = node.in(0).shape;
  const Shape& b = node.in(1).shape;
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2));
  };
  columns = b.size() > 1 ? b.back() : 1;
  if (element_count(batch_of(b)) != 1) {
    batch =
        Shape(node.out().shape.begin(), node.out().shape.begin() + std::max(batch_of(a).size(), batch_of(b).size()));
    a_strides = broadcast_strides(batch_of(a), dense_strides(batch_of(a)), batch);
    b_strides = broadcast_strides(batch_of(b), dense_strides(batch_of(b)), batch);
  }
  count = element_count(batch);
  rows = node.out().count() / count / columns;
}

OperatorPtr wide_matmul() { return std::make_shared<WideMatMul>(); }

}  // namespace ortolan::engine
