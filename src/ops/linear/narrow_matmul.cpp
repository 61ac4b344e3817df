#include "ops/linear/narrow_matmul.h"

#include "base/cpu.h"
#include "kernels/dispatch.h"
#include "kernels/quantized.h"
#include "ops/linear/blocking.h"
#include "ops/linear/epilogue.h"
#include "ops/movement/reshape.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

class NarrowMatMul final : public Contraction {
 public:
  // The scales and zero points are in strips already.
  enum Input { kRows, kCodes, kScales, kZeros, kInputCount };

  // With 16 bits, the codes are a matrix [depth, columns] of floats.
  explicit NarrowMatMul(const CodedColumns& form)
      : Contraction(form.bits == 16 ? "HalfMatMul" : "CodedMatMul", kInputCount),
        form_(form),
        padded_depth_(round_up(form.depth, form.block)) {}

  const CodedColumns& form() const { return form_; }

  void infer_types(Inference& node) const override {
    for (size_t input = 0; input < node.inputs.size(); ++input)
      node.expect_type(input, input == kCodes && form_.bits == 16  ? kHalfFloats
                              : input == kCodes || input == kZeros ? TypeSet{ElementType::Uint8}
                                                                   : kFloat32);
    node.out().type = ElementType::Float;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(kRows, 1, SIZE_MAX);
    Dims& shape = node.out().shape.emplace(node.shape(kRows));
    check(!differ(shape.back(), form_.depth), "the input has the shape {}, but the weights have a depth of {}", shape,
          form_.depth);
    shape.back() = form_.columns;
    check_epilogue(node);
  }

  std::optional<Fusion> fusion(const Ports<Fact>& node) const override {
    return Fusion{node.out().rank() - 1, true, true};
  }

  void arrange(Arrangement& node) const override {
    node.require_rows(kRows, node.in(kRows).rank() - 1);
    node.require_dense(kScales);
    node.require_dense(kZeros);
    arrange_epilogue(node, node.out().rank() - 1);
  }

  std::optional<Packing> packing(const Inference& node) const override {
    if (node.in(kCodes).data == nullptr) return std::nullopt;
    return Packing{kCodes, "strips", packed_bytes(),
                   [this](const Tensor& source, std::byte* packed) { pack(source, packed); }};
  }

  void run(Execution& node) const override {
    const Kernels& k = kernels();
    const Tensor& codes = node.in(kCodes);
    std::byte* packed = codes.data;
    if (!codes.packed) pack(codes, packed = node.scratch.take<std::byte>(packed_bytes()));
    const Tensor& a = node.in(kRows);
    NarrowProduct whole = {.weights = {static_cast<int>(form_.bits), codes.type == ElementType::BFloat16, padded_depth_,
                                       form_.block, reinterpret_cast<const uint8_t*>(packed),
                                       node.has(kScales) ? node.in(kScales).as<float>() : nullptr,
                                       node.has(kZeros) ? node.in(kZeros).as<uint8_t>() : nullptr},
                           .first_strip = 0,
                           .rows = node.out().count() / form_.columns,
                           .columns = form_.columns,
                           .a = a.as<float>(),
                           .a_stride = *row_stride(a.shape, a.strides, a.rank() - 1),
                           .rounded = {},
                           .c = node.out().as<float>(),
                           .c_stride = form_.columns,
                           .finish = {}};
    const bool is_few = whole.rows <= NarrowProduct::kMostFloatRows;
    if (padded_depth_ > form_.depth && (is_few || form_.rounds_rows)) pad_rows(whole, node);
    if (form_.rounds_rows) round_rows(whole, node);

    const BoundEpilogue epilogue(*this, node, node.out().rank() - 1);
    const bool widens = !is_few && !form_.rounds_rows;
    const PerMember<float> panels =
        widens ? node.scratch.take_for_each<float>(node.team.size(), padded_depth_ * k.panel_width)
               : PerMember<float>();
    const auto compute = [&](Range rows, Range columns, int member) {
      const NarrowProduct part = part_of(whole, rows, columns, epilogue);
      widens              ? multiply_widened(part, panels[member])
      : form_.rounds_rows ? k.dots->multiply_rounded(part)
                          : k.multiply_narrow(part);
      epilogue.run_program(part.c, part.c_stride, rows.begin, rows.size(), columns);
    };
    if (is_few) {
      // About as long as it takes to read a strip from memory.
      const int64_t cycles = padded_depth_ * k.lanes * (form_.bits + 1) / 48 + 20;
      node.team.for_ranges(ceil_div(form_.columns, k.lanes), cycles, [&](Range strips, int member) {
        const FloatMode mode(FloatMode::kFlush);
        compute({0, whole.rows}, {strips.begin * k.lanes, std::min(strips.end * k.lanes, form_.columns)}, member);
      });
    } else {
      Blocking(1, whole.rows, form_.columns, form_.rounds_rows ? padded_depth_ / 3 : padded_depth_, node.team)
          .run(node.team,
               [&](const Blocking::Block& block, int member) { compute(block.rows, block.columns, member); });
    }
    node.method = form_.rounds_rows ? "8-bit rows" : "";
    node.operations = 2.0 * static_cast<double>(node.out().count()) * static_cast<double>(form_.depth);
  }

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<NarrowMatMul>(*this); }

  int64_t column_bytes() const { return padded_depth_ * form_.bits / 8; }
  int64_t packed_bytes() const { return checked_mul(column_bytes(), round_up(form_.columns, kernels().lanes)); }

  void pack(const Tensor& codes, std::byte* packed) const {
    const int64_t lanes = kernels().lanes;
    const Tensor source = form_.bits == 16 || codes.is_dense() ? codes : dense_copy(codes);
    Team alone(1);
    for (int64_t column = 0; column < form_.columns; column += lanes) {
      const int64_t count = std::min(lanes, form_.columns - column);
      std::byte* strip = packed + column * column_bytes();
      if (count < lanes) std::fill_n(strip, lanes * column_bytes(), std::byte{0});
      if (form_.bits == 16) {
        engine::copy(source.slice(1, column, count), {source.type, {form_.depth, count}, {lanes, 1}, strip}, alone);
      } else {
        kernels().transpose(source.data + column * column_bytes(), column_bytes() / 4, strip, lanes, column_bytes() / 4,
                            count);
      }
    }
  }

  void pad_rows(NarrowProduct& product, Execution& node) const {
    auto* padded = node.scratch.take<float>(checked_mul(product.rows, padded_depth_));
    for (int64_t row = 0; row < product.rows; ++row) {
      float* end = std::copy_n(product.a + row * product.a_stride, form_.depth, padded + row * padded_depth_);
      std::fill_n(end, padded_depth_ - form_.depth, 0.0F);
    }
    product.a = padded;
    product.a_stride = padded_depth_;
  }

  RoundedRows from_row(const RoundedRows& rows, int64_t row) const {
    return {rows.codes + row * padded_depth_, rows.scales + row * (padded_depth_ / form_.block) * 2};
  }

  void round_rows(NarrowProduct& product, Execution& node) const {
    product.rounded = {node.scratch.take<int8_t>(checked_mul(product.rows, padded_depth_)),
                       node.scratch.take<float>(product.rows * (padded_depth_ / form_.block) * 2)};
    node.team.for_ranges(product.rows, padded_depth_, [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; ++row)
        kernels().round_row(product.weights, product.a + row * product.a_stride, from_row(product.rounded, row));
    });
  }

  NarrowProduct part_of(NarrowProduct part, Range rows, Range columns, const BoundEpilogue& epilogue) const {
    part.first_strip = columns.begin / kernels().lanes;
    part.rows = rows.size();
    part.columns = columns.size();
    part.a += rows.begin * part.a_stride;
    if (form_.rounds_rows) part.rounded = from_row(part.rounded, rows.begin);
    part.c += rows.begin * part.c_stride + columns.begin;
    part.finish = epilogue.finish(rows.begin, columns.begin);
    return part;
  }

  // Many rows go through the kernel for floats, with a panel at a time widened in the cache.
  void multiply_widened(const NarrowProduct& part, float* panel) const {
    const Kernels& k = kernels();
    for (int64_t column = 0; column < part.columns; column += k.panel_width) {
      const int64_t count = std::min<int64_t>(k.panel_width, part.columns - column);
      for (int64_t i = 0; i < count; i += k.lanes)
        k.widen_strip(part.weights, part.first_strip + (column + i) / k.lanes, panel + i, round_up(count, k.lanes));
      Finish finish = part.finish;
      if (finish.bias) finish.bias += column;
      if (finish.addend) finish.addend += column;
      k.multiply({.rows = part.rows,
                  .columns = count,
                  .depth = form_.depth,
                  .a = part.a,
                  .a_stride = part.a_stride,
                  .b = panel,
                  .b_is_cached = true,
                  .c = part.c + column,
                  .c_stride = part.c_stride,
                  .finish = finish});
    }
  }

  CodedColumns form_;
  int64_t padded_depth_;
};

Value* as_matrix(Lowering& node, Value* x, std::string_view what, int64_t rows, int64_t columns) {
  return reshape_by(node, what, {x}, [=](Inference& shapes) {
    check(!differ(product(shapes.shape(0)), Dim(rows) * columns), "{} have the shape {}, but must be {} in all", what,
          shapes.shape(0), Dim(rows) * columns);
    return Dims{rows, columns};
  });
}

// From `length` entries for each column to [strips, length, lanes]. For a constant, this is a view that gets settled.
Value* in_strips(Lowering& node, Value* x, std::string_view what, int64_t columns, int64_t length) {
  const int64_t lanes = kernels().lanes;
  x = as_matrix(node, x, what, columns, length);
  if (columns % lanes != 0) x = node.emit("Pad", {x, Shape{0, 0, lanes - columns % lanes, 0}});
  return node.add(transpose({0, 2, 1}), {reshape(node, x, {-1, lanes, length})});
}

}  // namespace

const CodedColumns* narrow_form(const Node& node) {
  const auto* op = node.as<NarrowMatMul>();
  return op ? &op->form() : nullptr;
}

OperatorPtr narrow_matmul(const CodedColumns& form) { return std::make_shared<NarrowMatMul>(form); }

Value* half_product(Builder& builder, Value* rows, Value* weights) {
  const Shape& shape = weights->constant->shape;
  return builder.add(std::make_shared<NarrowMatMul>(CodedColumns{16, 1, shape[0], shape[1], false}),
                     {rows, weights, nullptr, nullptr});
}

Value* coded_product(Lowering& node, const CodedColumns& form, Value* rows, Value* codes, Value* scales,
                     Value* zero_points) {
  const int64_t blocks = ceil_div(form.depth, form.block);
  return node.add(
      std::make_shared<NarrowMatMul>(form),
      {rows, as_matrix(node, codes, "the weights' bytes", form.columns, blocks * form.block * form.bits / 8),
       in_strips(node, scales, "the scales", form.columns, blocks),
       zero_points ? in_strips(node, zero_points, "the zero points", form.columns, ceil_div(blocks * form.bits, 8))
                   : nullptr});
}

}  // namespace ortolan::engine
