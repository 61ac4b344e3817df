#pragma once

#include "kernels/kernels.h"

// The arguments of the kernels for 8-bit operands and for narrow weights.
namespace ortolan::engine {

// The left operand of an integer product, as a model has it.
struct LeftRows {
  int64_t rows;
  int64_t depth;
  const uint8_t* from;
  int64_t stride;
  uint8_t flip;   // is xored into each byte, which is then taken as signed if the kernels' left operand is
  int zero;       // in those terms. Most bytes should lie near it.
  void* room;     // left_room(rows, depth) bytes, aligned
  int32_t* sums;  // of each row after the flip, unless it is null
};

constexpr int64_t left_room(int64_t rows, int64_t depth) { return rows * (2 * depth + 256); }

// Four numbers along the depth that were taken out of their row.
struct Outlier {
  int32_t word;
  int16_t numbers[4];
};

// Those rows less `shift`, as the kernels read them. This may refer to the bytes that it was made from.
struct PreparedRows {
  const uint8_t* data;
  int64_t stride;
  int shift = 0;
  bool are_wide = false;
  const Outlier* outliers = nullptr;
  const int64_t* first_outliers = nullptr;  // of each row, and one more
};

// c = a * b, exactly but for wrapping around.
struct IntegerProduct {
  PreparedRows a;
  int64_t first_row;
  int64_t rows;
  int64_t columns;  // whole vectors
  int64_t words;    // of four numbers along the depth
  const int8_t* b;  // panels as wide as those of floats, each [words][columns][4], padded with zeros
  int32_t* c;
  int64_t c_stride;
};

// How bytes stand for numbers: (byte - zero) * scale.
struct ByteCode {
  float scale = 1;
  int zero = 0;
  bool is_signed = false;

  int lowest_step() const { return (is_signed ? -128 : 0) - zero; }
  int highest_step() const { return (is_signed ? 127 : 255) - zero; }
};

// From sums to a result. The lists for columns are padded to whole vectors, and so are the rows of sums.
struct Rescaling {
  enum Result { kIntegers, kFloats, kBytes };

  int64_t rows = 0;
  int64_t columns = 0;
  const void* sums = nullptr;
  bool are_sums_floats = false;
  int64_t sums_stride = 0;

  // x = sum + offsets[column] - column_zeros[column] * row_sums[row]. The last two may be null.
  const int32_t* offsets = nullptr;
  const int32_t* column_zeros = nullptr;
  const int32_t* row_sums = nullptr;

  // Unless the result is integers, x = x * scales[column] + biases[column].
  const float* scales = nullptr;
  const float* biases = nullptr;

  // With a residual, the result is bytes. Then first x = round(clamp(x, inner_low, inner_high)) * inner_scale if that
  // scale is not 0, and then x += the residual's number.
  const uint8_t* residual = nullptr;
  int64_t residual_stride = 0;
  ByteCode residual_code = {};
  float inner_low = 0;
  float inner_high = 0;
  float inner_scale = 0;

  // Only floats have an addend, and nothing has its bias. Bytes are round(x) + zero, and the bounds must keep them in
  // range.
  Finish finish = {};
  Result result = kIntegers;
  int zero = 0;
  void* out = nullptr;
  int64_t out_stride = 0;
};

// Weights of under 32 bits, in strips of `lanes` columns.
struct NarrowWeights {
  // 2, 4 or 8 for codes in blocks, and 16 for floats.
  int bits;
  bool is_bfloat;
  int64_t depth;  // whole blocks
  int64_t block;  // 16, or a multiple of 32

  // [strips][depth][lanes] floats, or [strips][words][lanes] words of four bytes, with the first code in the lowest
  // bits.
  const uint8_t* codes;
  const float* scales;   // [strips][blocks][lanes]
  const uint8_t* zeros;  // [strips][bytes][lanes], packed like codes. Null means the middle of the range.
};

// A row of activations in 8 bits, with a scale for each block.
struct RoundedRows {
  int8_t* codes;  // [rows][depth], in the order that suits the weights' bits
  float* scales;  // [rows][blocks][2]: the scale, and the sum of the codes
};

// c = finish(a * weights), for the columns from the start of one strip on.
struct NarrowProduct {
  static constexpr int kMostFloatRows = 4;

  NarrowWeights weights;
  int64_t first_strip;
  int64_t rows;
  int64_t columns;
  const float* a;
  int64_t a_stride;
  RoundedRows rounded;  // in place of a
  float* c;
  int64_t c_stride;
  Finish finish;
};

}  // namespace ortolan::engine
