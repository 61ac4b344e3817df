#include <cstring>

#include "kernels/dispatch.h"
#include "ops/linear/matmul.h"
#include "tensor/widen.h"

// Matrix products for the types other than float32.
namespace ortolan::engine {
namespace {

// The operands as stacks of matrices over the output's batch. Against a single matrix, all leading axes are rows.
struct Stacks {
  explicit Stacks(const Ports<Tensor>& node) : depth(node.in(0).shape.back()) {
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

  int64_t a_matrix(int64_t index) const { return offset_of(index, batch, a_strides, batch.size()); }
  int64_t b_matrix(int64_t index) const { return offset_of(index, batch, b_strides, batch.size()); }

  int64_t depth;
  int64_t columns;
  int64_t rows;
  int64_t count;
  Shape batch;
  Strides a_strides;
  Strides b_strides;
};

class PlainMatMul : public Operator {
 public:
  using Operator::Operator;

  void infer_shapes(Inference& node) const final {
    node.out().shape = matmul_shape(node.shape(0), node.shape(1), node.assumptions);
  }
};

class WideMatMul final : public PlainMatMul {
 public:
  WideMatMul() : PlainMatMul("WideMatMul") {}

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
    const Stacks s(node);
    const ElementType type = node.out().type;
    const int64_t size = element_size(type);
    const int64_t blocks = ceil_div(s.rows, kBlockRows);
    const PerMember<Wide> lefts =
        node.scratch.take_for_each<Wide>(node.team.size(), std::min(round_up(s.rows, kTile), kBlockRows) * s.depth);
    const PerMember<Wide> panels = node.scratch.take_for_each<Wide>(node.team.size(), kTile * s.depth);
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
              for (int64_t j = 0; j < kTile; ++j)
                widen(type, b + (column + std::min(j, width - 1)) * size, s.columns, s.depth,
                      panels[member] + j * s.depth);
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
        sums[i / kTile][i % kTile] += a[i / kTile * depth + k] * b[i % kTile * depth + k];
    }
  }
};

// The right operand in the panels of IntegerProduct.
struct IntegerPanels {
  explicit IntegerPanels(const Shape& shape)
      : batch_rank(std::max<size_t>(shape.size(), 2) - 2),
        depth(shape[batch_rank]),
        columns(element_count(shape, batch_rank + 1)),
        per_matrix(ceil_div(columns, width)),
        count(element_count(shape, 0, batch_rank) * per_matrix),
        size(round_up(depth, 2) * width) {}

  void pack(const Tensor& b, int64_t panel, int16_t* all) const {
    const int64_t first = panel % per_matrix * width;
    const int64_t step = b.rank() > 1 ? b.strides.back() : 0;
    const int64_t start = offset_of(panel / per_matrix, b.shape, b.strides, batch_rank) + first * step;
    int16_t* to = all + panel * size;
    std::fill_n(to, size, 0);
    for (int64_t k = 0, used = std::min(width, columns - first); k < depth; ++k) {
      const std::byte* row = b.data + (start + k * b.strides[batch_rank]) * 2;
      for (int64_t j = 0; j < used; ++j) std::memcpy(to + (k / 2 * width + j) * 2 + k % 2, row + j * step * 2, 2);
    }
  }

  int64_t width = 2 * kernels().lanes;
  size_t batch_rank;
  int64_t depth;
  int64_t columns;
  int64_t per_matrix;
  int64_t count;
  int64_t size;
};

class Int16MatMul final : public PlainMatMul {
 public:
  Int16MatMul() : PlainMatMul("IntegerMatMul") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, {ElementType::Int16});
    node.expect_same_type(1, 0);
    node.out().type = ElementType::Int32;
  }

  void arrange(Arrangement& node) const override { node.require_dense(0); }

  std::optional<Packing> packing(const Inference& node) const override {
    const Tensor* b = node.in(1).data;
    if (b == nullptr || b->rank() == 0) return std::nullopt;
    const IntegerPanels panels(b->shape);
    return Packing{1, "integer panels", 2 * checked_mul(panels.count, panels.size),
                   [panels](const Tensor& source, std::byte* packed) {
                     for (int64_t i = 0; i < panels.count; ++i)
                       panels.pack(source, i, reinterpret_cast<int16_t*>(packed));
                   }};
  }

  void run(Execution& node) const override {
    constexpr int64_t kBlockRows = 128;
    const Stacks s(node);
    const Tensor& b = node.in(1);
    const IntegerPanels panels(b.shape);
    int16_t* packed = b.packed ? b.as<int16_t>() : node.scratch.take<int16_t>(checked_mul(panels.count, panels.size));
    node.team.for_ranges(b.packed ? 0 : panels.count, panels.size, [&](Range range, int) {
      for (int64_t i = range.begin; i < range.end; ++i) panels.pack(b, i, packed);
    });
    const int64_t blocks = ceil_div(s.rows, kBlockRows);
    node.team.for_ranges(
        s.count * blocks * panels.per_matrix, std::min(s.rows, kBlockRows) * s.depth / 2 + 30, [&](Range range, int) {
          for (int64_t i = range.begin; i < range.end; ++i) {
            const int64_t panel = i % panels.per_matrix;
            const int64_t row = i / panels.per_matrix % blocks * kBlockRows;
            const int64_t matrix = i / panels.per_matrix / blocks;
            kernels().multiply_integers(
                {.rows = std::min(kBlockRows, s.rows - row),
                 .columns = std::min(panels.width, s.columns - panel * panels.width),
                 .depth = s.depth,
                 .a = node.in(0).as<int16_t>() + (s.a_matrix(matrix) * s.rows + row) * s.depth,
                 .a_stride = s.depth,
                 .b = packed + (s.b_matrix(matrix) * panels.per_matrix + panel) * panels.size,
                 .c = node.out().as<int32_t>() + (matrix * s.rows + row) * s.columns + panel * panels.width,
                 .c_stride = s.columns});
          }
        });
    node.operations = 2.0 * static_cast<double>(node.out().count()) * static_cast<double>(s.depth);
  }
};

}  // namespace

OperatorPtr wide_matmul() { return std::make_shared<WideMatMul>(); }
OperatorPtr int16_matmul() { return std::make_shared<Int16MatMul>(); }

}  // namespace ortolan::engine
