#include <cstring>

#include "kernels/vectorized.h"
#include "ops/linear/matmul.h"
#include "tensor/copy.h"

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
    if (node.out().type == ElementType::Double) return multiply<double>(node);
    with_element_size(element_size(node.out().type), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) multiply<T>(node);
    });
  }

 private:
  static constexpr int64_t kRows = 6;
  static constexpr int64_t kBlockRows = 22 * kRows;
  template <class T>
  static constexpr int64_t kWidth = 64 / sizeof(T);

  // Each task is a block of rows times a panel of columns.
  template <class T>
  static void multiply(Execution& node) {
    const MatrixStacks s(node);
    const int64_t blocks = ceil_div(s.rows, kBlockRows);
    const int64_t strips = ceil_div(s.columns, kWidth<T>);
    const PerMember<T> panels = node.scratch.take_for_each<T>(node.team.size(), checked_mul(kWidth<T>, s.depth));
    const int64_t cycles = 20 + (kRows + std::min(s.rows, kBlockRows)) * s.depth;
    node.team.for_ranges(s.count * blocks * strips, cycles, [&](Range tasks, int member) {
      T* panel = panels[member];
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t matrix = task / strips / blocks;
        const int64_t first = task / strips % blocks * kBlockRows;
        const int64_t column = task % strips * kWidth<T>;
        const int64_t width = std::min(kWidth<T>, s.columns - column);
        const T* b = node.in(1).as<T>() + s.b_matrix(matrix) * s.depth * s.columns;
        for (int64_t k = 0; k < s.depth; ++k) copy_row(b + k * s.columns + column, width, panel + k * kWidth<T>);
        const T* a = node.in(0).as<T>() + (s.a_matrix(matrix) * s.rows + first) * s.depth;
        T* c = node.out().as<T>() + (matrix * s.rows + first) * s.columns + column;
        vectorized(
            [=, rows = std::min(kBlockRows, s.rows - first), depth = s.depth, stride = s.columns](auto multiply_add) {
              for (int64_t row = 0; row < rows; row += kRows)
                multiply_tile(a + row * depth, panel, depth, std::min(kRows, rows - row), width, c + row * stride,
                              stride, multiply_add);
            });
      }
    });
  }

  template <class T>
  static void copy_row(const T* from, int64_t width, T* to) {
    if (width == kWidth<T>) {
      std::memcpy(to, from, sizeof(T) * kWidth<T>);
    } else {
      std::fill(std::copy_n(from, width, to), to + kWidth<T>, T{});
    }
  }

  template <class T>
  static void multiply_tile(const T* a, const T* b, int64_t depth, int64_t rows, int64_t width, T* c, int64_t stride,
                            auto multiply_add) {
    T sums[kRows][kWidth<T>] = {};
    const T* lefts[kRows];
    for (int64_t r = 0; r < kRows; ++r) lefts[r] = a + std::min(r, rows - 1) * depth;
    for (int64_t k = 0; k < depth; ++k) {
      // With this and the partial unrolling, the compiler makes its vectors along the rows.
      asm("" : "+r"(b));
#pragma GCC unroll 6
      for (int64_t r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
        for (int64_t j = 0; j < kWidth<T>; ++j) sums[r][j] = multiply_add(lefts[r][k], b[j], sums[r][j]);
      }
      b += kWidth<T>;
    }
    T tile[kRows][kWidth<T>];
    for (int64_t r = 0; r < kRows; ++r) {
      for (int64_t j = 0; j < kWidth<T>; ++j) tile[r][j] = sums[r][j];
    }
    for (int64_t r = 0; r < rows; ++r) std::copy_n(tile[r], width, c + r * stride);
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
