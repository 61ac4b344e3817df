#include "ops/linear/matmul.h"

#include <cmath>

#include "kernels/dispatch.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/linear/blocking.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// The right operand as a batch of matrices, each packed after the other.
struct RightOperand {
  explicit RightOperand(const Shape& shape)
      : batch_rank(std::max<size_t>(shape.size(), 2) - 2),
        matrices(element_count(shape, 0, batch_rank)),
        depth(shape[batch_rank]),
        columns(element_count(shape, batch_rank + 1)),
        matrix_floats(packed_floats(depth, columns)) {}

  void pack(const Tensor& b, int64_t matrix, Range part, float* packed) const {
    const int64_t column_stride = b.rank() > 1 ? b.strides.back() : 0;
    const int64_t offset = offset_of(matrix, b.shape, b.strides, batch_rank) + part.begin * column_stride;
    kernels().pack(b.data + offset * static_cast<int64_t>(sizeof(float)), depth, part.size(), b.strides[batch_rank],
                   column_stride, packed + matrix * matrix_floats + part.begin * depth);
  }

  const float* pack_now(const Tensor& b, Execution& node) const {
    auto* packed = node.scratch.take<float>(checked_mul(matrices, matrix_floats));
    const int64_t width = 4 * static_cast<int64_t>(kernels().panel_width);
    const int64_t parts = ceil_div(columns, width);
    node.team.for_ranges(
        depth == 0 ? 0 : matrices * parts, depth * std::min(width, columns) / 2, [&](Range range, int) {
          for (int64_t i = range.begin; i < range.end; ++i)
            pack(b, i / parts, {i % parts * width, std::min((i % parts + 1) * width, columns)}, packed);
        });
    return packed;
  }

  size_t batch_rank;
  int64_t matrices;
  int64_t depth;
  int64_t columns;
  int64_t matrix_floats;
};

// The time goes into reading the weights, and for a small model into getting here.
struct RowProduct {
  int64_t depth;
  int64_t columns;

  void run(const MatMul& op, Execution& node) const {
    const Kernels& k = kernels();
    const BoundEpilogue epilogue(op, node, node.out().rank() - 1);
    const bool is_small = 8 * depth * columns <= core_cache_bytes();
    const auto compute = [&](Range part) {
      float* c = node.out().as<float>() + part.begin;
      k.multiply_row({.columns = part.size(),
                      .depth = depth,
                      .a = node.in(0).as<float>(),
                      .b = node.in(1).as<float>() + part.begin * depth,
                      .b_is_cached = is_small,
                      .c = c,
                      .finish = epilogue.finish(0, part.begin)});
      epilogue.run_program(c, columns, 0, 1, part);
    };
    node.operations = 2.0 * static_cast<double>(depth * columns);
    // Even denormals could not slow so few products by much.
    if (depth * columns <= 16 << 10) return compute({0, columns});
    node.team.for_ranges(ceil_div(columns, k.panel_width), depth * k.panel_width / 3, [&](Range panels, int) {
      const FloatMode mode(FloatMode::kFlush);
      compute({panels.begin * k.panel_width, std::min(panels.end * k.panel_width, columns)});
    });
  }
};

void matrix_times_vector(Execution& node, int64_t depth) {
  constexpr int64_t kPiece = 64;
  const int64_t count = node.out().count();
  node.team.for_ranges(ceil_div(count, kPiece), depth * kPiece / 3, [&](Range pieces, int) {
    const FloatMode mode(FloatMode::kFlush);
    const Range part = {pieces.begin * kPiece, std::min(pieces.end * kPiece, count)};
    kernels().dot_rows(node.in(1).as<float>(), node.in(0).as<float>() + part.begin * depth, depth, part.size(), depth,
                       node.out().as<float>() + part.begin);
  });
}

// Threads share bands of rows, since narrow strips of columns would be slow to read.
void vector_times_matrix(Execution& node, int64_t depth) {
  const Kernels& k = kernels();
  const int64_t columns = node.out().count();
  const int64_t pieces = ceil_div(columns, 2048);
  const int64_t bands = std::clamp<int64_t>(std::min(depth / 32, depth * columns >> 15), 1, ceil_div(64, pieces));
  float* sums = bands == 1 ? node.out().as<float>() : node.scratch.take<float>(bands * columns);
  node.team.for_ranges(bands * pieces, depth * columns / (3 * bands * pieces), [&](Range range, int) {
    const FloatMode mode(FloatMode::kFlush);
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Range rows = part_of(depth, bands, i / pieces);
      const Range part = part_of(columns, pieces, i % pieces);
      k.weigh_rows(node.in(0).as<float>() + rows.begin, node.in(1).as<float>() + rows.begin * columns + part.begin,
                   columns, rows.size(), part.size(), sums + i / pieces * columns + part.begin);
    }
  });
  if (bands > 1) k.reduce_columns(Reduction::Sum, sums, columns, bands, columns, node.out().as<float>());
}

// A vector and a matrix that is read only once, so that packing it would take longer than the product.
bool multiply_vector(Execution& node) {
  const Tensor& a = node.in(0);
  const Tensor& b = node.in(1);
  if (b.rank() > 2 || b.count() == 0 || !b.is_dense() || !a.is_dense()) return false;
  const int64_t depth = b.shape[0];
  const int64_t columns = b.count() / depth;
  const int64_t count = node.out().count();
  if (columns > 1 && count > columns) return false;
  columns == 1 ? matrix_times_vector(node, depth) : vector_times_matrix(node, depth);
  node.operations = 2.0 * static_cast<double>(depth * count);
  return true;
}

// A packed column would use one lane of each vector.
void multiply_by_column(Execution& node, int64_t a_stride, const float* packed, int64_t depth,
                        const BoundEpilogue& epilogue) {
  const Kernels& k = kernels();
  auto* column = node.scratch.take<float>(depth);
  for (int64_t i = 0; i < depth; ++i) column[i] = packed[i * k.lanes];
  constexpr int64_t kPiece = 64;
  const int64_t rows = node.out().count();
  node.team.for_ranges(ceil_div(rows, kPiece), (depth + 16) * kPiece / 4, [&](Range pieces, int) {
    const FloatMode mode(FloatMode::kFlush);
    for (int64_t first = pieces.begin * kPiece; first < pieces.end * kPiece; first += kPiece) {
      const int64_t count = std::min(kPiece, rows - first);
      float sums[kPiece];
      k.dot_rows(column, node.in(0).as<float>() + first * a_stride, a_stride, count, depth, sums);
      const Finish finish = epilogue.finish(first, 0);
      float* y = node.out().as<float>() + first;
      for (int64_t i = 0; i < count; ++i) {
        const float added =
            (finish.bias ? *finish.bias : 0) + (finish.addend ? finish.addend[i * finish.addend_stride] : 0);
        y[i] = std::min(std::max(sums[i] + added, finish.low), finish.high);
      }
      epilogue.run_program(y, 1, first, count, {0, 1});
    }
  });
  node.operations = 2.0 * static_cast<double>(depth * rows);
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b, Assumptions& assumptions) {
  check(!a.empty() && !b.empty() && !differ(a.back(), b[std::max<size_t>(b.size(), 2) - 2]),
        "the shapes {} and {} cannot be multiplied", a, b);
  const auto batch = [](const Dims& shape) {
    return Dims(shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2));
  };
  Dims shape = b.size() > 2 ? broadcast(batch(a), batch(b), assumptions) : batch(a);
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void MatMul::infer_shapes(Inference& node) const {
  node.out().shape = matmul_shape(node.shape(0), node.shape(1), node.assumptions);
  check_epilogue(node);
}

std::optional<Contraction::Fusion> MatMul::fusion(const Ports<Fact>& node) const {
  if (node.in(1).rank() < 2) return std::nullopt;
  return Fusion{node.out().rank() - 1, true, true};
}

void MatMul::arrange(Arrangement& node) const {
  const Tensor& a = node.in(0);
  if (element_count(node.in(1).shape, 0, RightOperand(node.in(1).shape).batch_rank) == 1) {
    node.require_rows(0, a.rank() - 1);
  } else if (a.shape.back() > 1 && a.strides.back() != 1) {
    node.require_dense(0);
  }
  arrange_epilogue(node, node.out().rank() - 1);
}

std::optional<Packing> MatMul::packing(const Inference& node) const {
  const Tensor* b = node.in(1).data;
  if (b == nullptr || b->rank() == 0) return std::nullopt;
  const RightOperand right(b->shape);
  return Packing{1, "panels", checked_mul(right.matrices, right.matrix_floats) * 4,
                 [right](const Tensor& source, std::byte* packed) {
                   for (int64_t i = 0; i < right.matrices; ++i)
                     right.pack(source, i, {0, right.columns}, reinterpret_cast<float*>(packed));
                 }};
}

void MatMul::run(Execution& node) const {
  const Tensor& a = node.in(0);
  const Tensor& b = node.in(1);
  if (b.packed && b.rank() == 2 && node.out().count() == b.shape[1])
    return RowProduct{b.shape[0], b.shape[1]}.run(*this, node);
  if (!b.packed && !has_epilogue() && multiply_vector(node)) return;
  const RightOperand right(b.shape);
  const float* packed = b.packed ? b.as<float>() : right.pack_now(b, node);

  // Against a single matrix, all leading axes of a are rows.
  Shape batch;
  Strides a_strides;
  Strides b_strides;
  int64_t a_stride = 0;
  if (right.matrices == 1) {
    a_stride = *row_stride(a.shape, a.strides, a.rank() - 1);
  } else {
    const size_t a_batch_rank = std::max<size_t>(a.rank(), 2) - 2;
    const auto leading = [](const Shape& shape, size_t count) { return Shape(shape.begin(), shape.begin() + count); };
    batch = leading(node.out().shape, std::max(a_batch_rank, right.batch_rank));
    a_strides = broadcast_strides(leading(a.shape, a_batch_rank), a.strides, batch);
    b_strides =
        broadcast_strides(leading(b.shape, right.batch_rank), dense_strides(leading(b.shape, right.batch_rank)), batch);
    a_stride = a.strides[a_batch_rank];
  }
  const int64_t batches = element_count(batch);
  const int64_t rows = node.out().count() / batches / right.columns;

  const BoundEpilogue epilogue(*this, node, node.out().rank() - 1);
  if (right.columns == 1 && right.matrices == 1 && rows >= 64 && right.depth >= kernels().lanes)
    return multiply_by_column(node, a_stride, packed, right.depth, epilogue);
  const Blocking blocking(batches, rows, right.columns, right.depth, node.team);
  blocking.run(node.team, [&](const Blocking::Block& block, int) {
    const int64_t row = block.batch * rows + block.rows.begin;
    const int64_t column = block.columns.begin;
    const Product product = {
        .rows = block.rows.size(),
        .columns = block.columns.size(),
        .depth = right.depth,
        .a = a.as<float>() + offset_of(block.batch, batch, a_strides, batch.size()) + block.rows.begin * a_stride,
        .a_stride = a_stride,
        .b = packed + offset_of(block.batch, batch, b_strides, batch.size()) * right.matrix_floats +
             column * right.depth,
        .c = node.out().as<float>() + row * right.columns + column,
        .c_stride = right.columns,
        .finish = epilogue.finish(row, column),
    };
    kernels().multiply(product);
    epilogue.run_program(product.c, product.c_stride, row, product.rows, block.columns);
  });
  node.operations = blocking.operations();
}

namespace {

void lower_matmul(Lowering& node) {
  node.finish(node.type() == ElementType::Float ? std::make_shared<MatMul>() : wide_matmul());
}

// Fusion puts the pieces back together.
void lower_gemm(Lowering& node) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    // From opset 29 on, the first operand has any rank.
    if (input == 0 && node.opset() >= 29)
      return node.flag(transposed) ? swap_last_axes(node, node.input(0)) : node.input(0);
    return node.add(transpose(node.flag(transposed) ? Axes{1, 0} : Axes{0, 1}), {node.input(input)});
  };
  // Fractions of integers are truncated only at the end.
  const bool has_fractions = std::fmod(node.number("alpha", 1), 1) != 0 || std::fmod(node.number("beta", 1), 1) != 0;
  const ElementType type = has_fractions && kIntegers.contains(node.type()) ? ElementType::Double : node.type();
  const auto scaled = [&](Value* x, std::string_view attribute) {
    const float factor = node.number(attribute, 1);
    if (type != node.type()) x = cast(node, x, type);
    return factor == 1 ? x : apply(node, "Mul", {x, node.scalar(type, factor)});
  };
  Value* y = scaled(node.emit("MatMul", {matrix(0, "transA"), matrix(1, "transB")}), "alpha");
  if (node.input(2) && node.number("beta", 1) != 0) y = apply(node, "Add", {y, scaled(node.input(2), "beta")});
  node.finish({cast(node, y, node.type())});
}

constexpr OperatorEntry kEntries[] = {
    {"MatMul", 2, 2, lower_matmul},
    {"Gemm", 2, 3, lower_gemm},
};

}  // namespace

OperatorEntries matmul_operators() { return kEntries; }

}  // namespace ortolan::engine
