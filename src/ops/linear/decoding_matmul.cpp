#include "ops/linear/decoding_matmul.h"

#include <numeric>

#include "base/cpu.h"
#include "kernels/dispatch.h"
#include "ops/linear/blocking.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {

void DecodingMatMul::infer_types(Inference& node) const {
  node.expect_type(0, kFloat32);
  node.expect_type(1, kIndexTypes);
  Operator::infer_types(node);
}

void DecodingMatMul::infer_shapes(Inference& node) const {
  node.expect_rank(0, 1, SIZE_MAX);
  Dims shape = node.shape(0);
  node.expect_shape(1, {shape.begin(), shape.end() - 1});
  shape.back() = column_count(node, shape.back());
  node.out().shape = std::move(shape);
}

// The kernel's roles are swapped: the decoded columns are its rows, and so need no packing.
void DecodingMatMul::run(Execution& node) const {
  constexpr int64_t kColumns = 4 * int64_t{kTileRows};
  const Kernels& k = kernels();
  const int64_t depth = node.in(0).shape.back();
  const int64_t columns = node.out().shape.back();
  const int64_t rows = node.out().count() / columns;
  const std::vector<int64_t> group_of = node.has(1) ? to_vector<int64_t>(node.in(1)) : std::vector<int64_t>(rows);
  const int64_t groups = node.has(1) ? node.in(kWeights).shape[0] : 1;
  std::vector<int64_t> order(rows);
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](int64_t row) { return group_of[row]; });
  auto* gathered = node.scratch.take<float>(node.has(1) ? rows * depth : 0);
  auto* packed = node.scratch.take<float>(packed_floats(depth, rows));
  const PerMember<float> decoded = node.scratch.take_for_each<float>(node.team.size(), kColumns * depth);
  const PerMember<float> products = node.scratch.take_for_each<float>(node.team.size(), kColumns * rows);

  for (int64_t first = 0, count = 0; first < rows; first += count) {
    const int64_t group = group_of[order[first]];
    check(group >= 0 && group < groups, "the index {} is out of range for {} groups", group, groups);
    for (count = 0; first + count < rows && group_of[order[first + count]] == group; ++count) {
      if (node.has(1))
        std::copy_n(node.in(0).as<float>() + order[first + count] * depth, depth, gathered + count * depth);
    }
    k.pack(node.has(1) ? gathered : node.in(0).as<float>(), depth, count, 1, depth, packed);
    node.team.for_ranges(
        ceil_div(columns, kColumns), kColumns * depth * (16 + count) / 16, [&](Range blocks, int member) {
          const FloatMode mode(FloatMode::kFlush);
          for (int64_t block = blocks.begin; block < blocks.end; ++block) {
            const int64_t column = block * kColumns;
            const int64_t width = std::min(kColumns, columns - column);
            const float* weights =
                decode(node, {group * columns + column, group * columns + column + width}, decoded[member]);
            k.multiply({.rows = width,
                        .columns = count,
                        .depth = depth,
                        .a = weights,
                        .a_stride = depth,
                        .b = packed,
                        .b_is_cached = true,
                        .c = products[member],
                        .c_stride = count});
            for (int64_t i = 0; i < count; ++i) {
              float* y = node.out().as<float>() + order[first + i] * columns + column;
              for (int64_t j = 0; j < width; ++j) y[j] = products[member][j * count + i];
            }
          }
        });
  }
  node.operations = 2.0 * static_cast<double>(node.out().count()) * static_cast<double>(depth);
}

namespace {

class GroupedMatMul final : public DecodingMatMul {
 public:
  GroupedMatMul() : DecodingMatMul("GroupedMatMul") {}

  void infer_types(Inference& node) const override {
    node.expect_type(kWeights, kFloat32);
    DecodingMatMul::infer_types(node);
  }

 private:
  Dim column_count(Inference& node, const Dim& depth) const override {
    node.expect_shape(kWeights, {Dim::unknown(), Dim::unknown(), depth});
    return node.shape(kWeights)[1];
  }

  const float* decode(const Execution& node, Range columns, float* /*buffer*/) const override {
    return node.in(kWeights).as<float>() + columns.begin * node.in(0).shape.back();
  }
};

void lower_grouped_matmul(Lowering& node) {
  Value* groups = node.input(2);
  Value* weights = node.flag("transB") ? node.input(1) : move_axis(node, node.input(1), 1, 2);
  Value* rows = node.emit("Expand", {node.emit("Unsqueeze", {node.input(0), Shape{1}}),
                                     node.emit("Concat", {node.emit("Shape", {groups}), Shape{1}}, {{"axis", 0}})});
  Value* y = node.type() == ElementType::Float
                 ? grouped_product(node, rows, groups, weights)
                 : node.emit("Einsum", {rows, node.emit("Gather", {weights, groups})}, {{"equation", "msk,msnk->msn"}});
  node.finish({node.input(3) ? node.emit("Add", {y, node.emit("Gather", {node.input(3), groups})}) : y});
}

constexpr OperatorEntry kEntries[] = {{"GroupedMatMul", 3, 4, lower_grouped_matmul}};

}  // namespace

Value* grouped_product(Builder& builder, Value* rows, Value* groups, Value* weights) {
  return builder.add(std::make_shared<GroupedMatMul>(), {rows, groups, weights});
}

OperatorEntries grouped_matmul_operators() { return kEntries; }

}  // namespace ortolan::engine
