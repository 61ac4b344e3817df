#include "ops/quantization/integer_contraction.h"

#include "kernels/dispatch.h"
#include "ops/linear/blocking.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

using Op = IntegerContraction;

// A list with an entry for each column, and a vector of padding.
template <class T>
T* per_column(Execution& node, size_t input, int64_t columns, T fallback) {
  const int64_t length = columns + kernels().lanes;
  T* list = node.scratch.take<T>(length);
  const int64_t count = node.has(input) ? node.in(input).count() : 0;
  const ElementType type = count > 0 ? node.in(input).type : ElementType::Undefined;
  if (type == ElementType::Int8) std::copy_n(node.in(input).as<int8_t>(), count, list);
  if (type == ElementType::Uint8) std::copy_n(node.in(input).as<uint8_t>(), count, list);
  if (type == ElementType::Int32 || type == ElementType::Float) std::copy_n(node.in(input).as<T>(), count, list);
  std::fill(list + count, list + length, count > 0 ? list[0] : fallback);
  return list;
}

// Bounds in steps of a code that keep to its range, with the effect of clamping before quantizing.
std::pair<float, float> bounds_in(const ByteCode& code, float low, float high) {
  const auto steps = [&](float x) {
    return std::clamp(x / code.scale, static_cast<float>(code.lowest_step()), static_cast<float>(code.highest_step()));
  };
  return {steps(low), steps(high)};
}

// Puts up to four rows of a matrix side by side in words.
void pack_words(const uint8_t* from, std::span<const int64_t> offsets, int64_t stride, int64_t count, uint8_t flip,
                int8_t* words) {
  for (size_t k = 0; k < offsets.size(); ++k) {
    const uint8_t* row = from + offsets[k];
#pragma GCC unroll 8
    for (int64_t column = 0; column < count; ++column)
      words[4 * column + k] = static_cast<int8_t>(row[column * stride] ^ flip);
  }
}

}  // namespace

void Op::infer_types(Inference& node) const {
  for (const Input input : {kLeft, kRight, kResidual}) node.expect_type(input, kBytes);
  node.expect_same_type(kLeftZero, kLeft);
  node.expect_same_type(kRightZero, kRight);
  node.expect_type(kIntegerBias, {ElementType::Int32});
  for (size_t input = kScale; input < node.inputs.size(); ++input) {
    if (input != kResidual) node.expect_type(input, kFloat32);
  }
  node.out().type = !stages_.is_scaled             ? ElementType::Int32
                    : !stages_.quantized           ? ElementType::Float
                    : stages_.quantized->is_signed ? ElementType::Int8
                                                   : ElementType::Uint8;
}

std::optional<Contraction::Fusion> Op::fusion(const Ports<Fact>& node) const {
  return Fusion{column_axis(node.out().rank()), false, true};
}

OperatorPtr Op::with_stages(const Stages& stages) const {
  const auto changed = std::static_pointer_cast<Op>(copy());
  changed->stages_ = stages;
  return changed;
}

void Op::check_stages(const Inference& node, const Dim& columns) const {
  node.expect_scalar(kLeftZero);
  for (const Input input : {kRightZero, kIntegerBias, kScale, kBias}) {
    if (node.has(input)) check_broadcasts_to({product(node.shape(input))}, {columns}, "a zero point, scale or bias");
  }
  node.expect_shape(kResidual, *node.out().shape);
  check_epilogue(node);
}

void Op::arrange_stages(Arrangement& node) const {
  for (const Input input : {kRightZero, kIntegerBias, kScale, kBias}) node.require_dense(input);
  if (node.has(kResidual)) {
    if (!same_layout(node.out().shape, node.in(kResidual).strides, node.out().strides))
      node.require_like_output(kResidual);
    node.overwritable.push_back(kResidual);
  }
  arrange_epilogue(node, column_axis(node.out().rank()));
}

IntegerPanels::IntegerPanels(int64_t depth, int64_t columns)
    : depth(depth),
      columns(columns),
      padded_columns(round_up(columns, kernels().lanes)),
      words(ceil_div(depth, 4)),
      bytes(round_up(checked_mul(4 * words + 4, padded_columns), kAlignment)) {}

void IntegerPanels::pack(const Tensor& source, std::span<const int64_t> offsets, int64_t column_stride,
                         std::byte* packed) const {
  const Kernels& k = kernels();
  const uint8_t flip = source.type == ElementType::Uint8 ? 0x80 : 0;
  // The sums are a row of ones times the panels.
  const std::vector<uint8_t> ones(depth, 1);
  const Memory room = allocate(left_room(1, depth));
  const PreparedRows left = k.dots->prepare_rows({1, depth, ones.data(), depth, 0, 0, room.get(), nullptr});
  for (int64_t column = 0; column < columns; column += k.panel_width) {
    const int64_t width = std::min<int64_t>(k.panel_width, padded_columns - column);
    int8_t* panel = reinterpret_cast<int8_t*>(packed) + 4 * column * words;
    std::fill_n(panel, 4 * width * words, 0);
    for (int64_t first = 0; first < depth; first += 4) {
      pack_words(source.as<uint8_t>() + column * column_stride,
                 offsets.subspan(first, std::min<int64_t>(depth - first, 4)), column_stride,
                 std::min(width, columns - column), flip, panel + first * width);
    }
    k.dots->multiply_integers({left, 0, 1, width, words, panel, const_cast<int32_t*>(column_sums(packed)) + column, 0});
  }
}

IntegerRun::IntegerRun(const Op& op, Execution& node, int64_t columns)
    : node_(node),
      columns_(columns),
      epilogue_(op, node, op.column_axis(node.out().rank())),
      left_{1, node.has(Op::kLeftZero) ? static_cast<int>(node.integer(Op::kLeftZero)) : 0,
            node.in(Op::kLeft).type == ElementType::Int8},
      right_zeros_(per_column<int32_t>(node, Op::kRightZero, columns, 0)) {
  const Op::Stages& stages = op.stages();
  whole_.offsets = per_column<int32_t>(node, Op::kIntegerBias, columns, 0);
  whole_.out = node.out().data;
  whole_.out_stride = whole_.residual_stride = columns;
  if (!stages.is_scaled) return;
  auto* scales = per_column<float>(node, Op::kScale, columns, 1);
  auto* biases = per_column<float>(node, Op::kBias, columns, 0);
  whole_.scales = scales;
  whole_.biases = biases;
  whole_.result = stages.quantized ? Rescaling::kBytes : Rescaling::kFloats;
  if (!stages.quantized) return;

  // From here on, numbers count steps of the next code.
  const float step = stages.quantized->scale;
  const Instruction divide = {.opcode = Opcode::Div, .a = 0, .b = 1};
  for (float* list : {scales, biases}) {
    const Operand operands[] = {{list, 0, 1}, {stages.inner ? &stages.inner->scale : &step, 0, 0}};
    kernels().run_program(&divide, 1, operands, 1, columns, list, 0);
  }
  std::tie(whole_.finish.low, whole_.finish.high) = bounds_in(*stages.quantized, stages.low, stages.high);
  whole_.zero = stages.quantized->zero;
  if (stages.inner) {
    std::tie(whole_.inner_low, whole_.inner_high) = bounds_in(*stages.inner, stages.inner_low, stages.inner_high);
    whole_.inner_scale = stages.inner->scale / step;
  }
  if (node.has(Op::kResidual)) whole_.residual = node.in(Op::kResidual).as<uint8_t>();
  whole_.residual_code = stages.residual;
  whole_.residual_code.scale /= step;
}

// `job` is `whole_` with the sums of one block, and with offsets that start at its first column.
void IntegerRun::finish(Rescaling job, int64_t row, int64_t column) const {
  const int64_t first = row * columns_ + column;
  job.out = node_.out().data + first * (job.result == Rescaling::kBytes ? 1 : 4);
  if (job.scales) job.scales += column;
  if (job.biases) job.biases += column;
  if (job.residual) job.residual += first;
  if (job.result == Rescaling::kFloats) job.finish = epilogue_.finish(row, column);
  kernels().rescale(job);
  epilogue_.run_program(static_cast<float*>(job.out), columns_, row, job.rows, {column, column + job.columns});
}

void IntegerRun::finish_floats(const float* sums, int64_t stride, Range rows) const {
  Rescaling job = whole_;
  job.rows = rows.size();
  job.columns = columns_;
  job.sums = sums;
  job.are_sums_floats = true;
  job.sums_stride = stride;
  finish(job, rows.begin, 0);
}

// With a and b as the kernels take them, and za and zb their zero points in those terms, the sum of (a - za) * (b - zb)
// is
//   sum(a * b) - za * (sum(b) - zb * depth) - zb * sum(a).
void IntegerRun::multiply(const IntegerPanels& panels, int64_t parts, int64_t rows, FunctionRef<Part(int64_t)> part_at,
                          bool gathers, FunctionRef<Rows(int64_t, Range, uint8_t*)> left) const {
  const Kernels& k = kernels();
  const DotKernels& dots = *k.dots;
  const uint8_t flip = left_.is_signed == dots.is_left_signed ? 0 : 0x80;
  const int left_zero = left_.zero + (flip == 0 ? 0 : left_.is_signed ? 128 : -128);
  const int32_t shift = node_.in(Op::kRight).type == ElementType::Uint8 ? 128 : 0;
  auto* zeros = node_.scratch.take<int32_t>(columns_ + k.lanes);
  std::transform(right_zeros_, right_zeros_ + columns_ + k.lanes, zeros, [&](int32_t zero) { return zero - shift; });
  const bool needs_row_sums = std::any_of(zeros, zeros + columns_, std::identity());

  // A piece's sums stay in the first-level cache, and its weights in the second.
  constexpr int64_t kPieceSums = 4096;
  const int64_t piece_columns =
      std::clamp<int64_t>((64 << 10) / std::max<int64_t>(panels.depth, 1) / k.panel_width, 1, 128 / k.panel_width) *
      k.panel_width;
  const int64_t piece_rows = kPieceSums / std::min(piece_columns, panels.padded_columns) / kTileRows * kTileRows;
  const Blocking blocking(parts, rows, panels.columns, 2 * panels.words, node_.team);

  // What a member has prepared. Neighbouring blocks often differ only in their columns.
  struct Prepared {
    int64_t part;
    int64_t first_row;
    PreparedRows rows;
  };
  const int members = node_.team.size();
  const auto prepared = node_.scratch.take_for_each<Prepared>(members, 1);
  const auto gathered = node_.scratch.take_for_each<uint8_t>(
      members, gathers ? checked_mul(blocking.most_rows(), panels.depth) + kAlignment : 0);
  const auto rooms = node_.scratch.take_for_each<std::byte>(members, left_room(blocking.most_rows(), panels.depth));
  const auto row_sums = node_.scratch.take_for_each<int32_t>(members, blocking.most_rows());
  const auto offsets = node_.scratch.take_for_each<int32_t>(members, piece_columns);
  const auto sums = node_.scratch.take_for_each<int32_t>(members, kPieceSums + kTileRows * piece_columns);
  for (int member = 0; member < members; ++member) prepared[member]->part = -1;

  blocking.run(node_.team, [&](const Blocking::Block& block, int member) {
    Prepared& own = *prepared[member];
    if (own.part != block.batch || own.first_row != block.rows.begin) {
      const Rows bytes = left(block.batch, block.rows, gathered[member]);
      int32_t* const totals = needs_row_sums ? row_sums[member] : nullptr;
      own = {block.batch, block.rows.begin,
             dots.prepare_rows(
                 {block.rows.size(), panels.depth, bytes.data, bytes.stride, flip, left_zero, rooms[member], totals})};
      for (int64_t row = 0; totals && row < block.rows.size(); ++row)
        totals[row] = static_cast<int32_t>(totals[row] - own.rows.shift * panels.depth);
    }
    const Part part = part_at(block.batch);
    Rescaling job = whole_;
    job.sums = sums[member];
    job.offsets = offsets[member];
    for (int64_t column = block.columns.begin; column < block.columns.end; column += piece_columns) {
      const int64_t place = part.first_column + column;
      job.columns = std::min(piece_columns, block.columns.end - column);
      job.sums_stride = round_up(job.columns, k.lanes);
      job.column_zeros = needs_row_sums ? zeros + place : nullptr;
      for (int64_t i = 0; i < job.columns; ++i) {
        const auto centred =
            static_cast<uint32_t>(panels.column_sums(part.right)[column + i] - zeros[place + i] * panels.depth);
        offsets[member][i] = static_cast<int32_t>(whole_.offsets[place + i] -
                                                  static_cast<uint32_t>(left_zero - own.rows.shift) * centred);
      }
      for (int64_t row = 0; row < block.rows.size(); row += job.rows) {
        job.rows = block.rows.size() - row < piece_rows + kTileRows ? block.rows.size() - row : piece_rows;
        job.row_sums = row_sums[member] + row;
        dots.multiply_integers({own.rows, row, job.rows, job.sums_stride, panels.words,
                                reinterpret_cast<const int8_t*>(part.right) + 4 * column * panels.words, sums[member],
                                job.sums_stride});
        finish(job, part.first_row + block.rows.begin + row, place);
      }
    }
  });
  node_.operations = 2 * blocking.operations();
}

}  // namespace ortolan::engine
