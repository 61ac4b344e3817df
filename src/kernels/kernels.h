#pragma once

#include <cstdint>
#include <limits>

#include "kernels/vector_program.h"
#include "kernels/winograd_scheme.h"

// The contracts of the SIMD kernels. Strides count floats. No kernel touches memory outside what its arguments
// describe.
namespace ortolan::engine {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Six rows by two vectors fill AVX2's 16 registers, and six by four fill 32.
inline constexpr int kTileRows = 6;

// What happens to a sum while it is still in a register: clamp(sum + bias[column] + addend[row, column]).
struct Finish {
  const float* bias = nullptr;
  const float* addend = nullptr;  // may be the output itself
  int64_t addend_stride = 0;
  float low = -kInfinity;
  float high = kInfinity;
};

// c[row, column] = finish(sum over tap and k of a(row, tap)[k] * b[tap * depth + k, column])
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t taps = 1;

  // a(row, tap) is a_table[row * taps + tap] if there is a table, and a + row * a_stride + tap * tap_stride if not.
  const float* a = nullptr;
  int64_t a_stride = 0;
  int64_t tap_stride = 0;
  const float* const* a_table = nullptr;

  const float* b = nullptr;  // as `pack` writes it
  bool b_is_cached = false;  // otherwise it is prefetched one panel ahead

  float* c = nullptr;
  int64_t c_stride = 0;
  Finish finish = {};

  // Independent products of one shape, without a table or an addend. Their b follow each other in memory.
  int64_t batches = 1;
  int64_t a_batch_stride = 0;
  int64_t c_batch_stride = 0;

  // The table's entry for padding. A tile passes over a tap at which all its rows have it.
  const float* zeros = nullptr;
};

enum class Storage { Float16, BFloat16, Int8, Uint8, Int16, Int32 };

// One row of a sliding window over channels-last pixels. Column j, counted from the first tap of the first output
// pixel, exists if first <= j < end, and lies at source + (j - first) * step.
struct WindowRow {
  const float* source;
  int64_t first;
  int64_t end;
  const float* weights;  // [width][channels]
};

// One row of output pixels, in which each channel depends only on the same channel of the input, or on a small group of
// them.
struct Sliding {
  const WindowRow* rows = nullptr;
  int64_t row_count = 0;
  int width = 1;   // taps per window row: 1, or with at least `lanes` channels also 3, 5 or 7
  int stride = 1;  // columns between output pixels: 1, or with a width above 1 also 2
  int64_t step = 0;
  int64_t pixels = 0;
  int64_t channels = 0;
  float* out = nullptr;
  int64_t out_step = 0;
  Finish finish = {};  // without an addend
  // Channels per group. Above 1, it must divide `lanes` or be a multiple of it, and the width must be 1 or 3. The
  // weights for input j of each group are j * group_step after a row's.
  int64_t group = 1;
  int64_t group_step = 0;
};

enum class Reduction { Sum, Max, Min };

// The tile of output pixels that one Winograd transform yields.
struct WinogradTile {
  float* out;
  int64_t row_stride;
  int64_t column_stride;
  int rows;  // fewer than the scheme's at the image's edges
  int columns;
  Finish finish;  // `addend_stride` goes from column to column
  int64_t addend_row_stride;
};

struct Moments {
  float mean;
  float mean_remainder;  // what a float cannot hold of a mean far from zero
  double variance;
};

// See quantized.h and trees.h.
struct ByteCode;
struct IntegerProduct;
struct LeftRows;
struct NarrowProduct;
struct NarrowWeights;
struct PreparedRows;
struct Rescaling;
struct RoundedRows;
struct TreeStep;

// Some processors of one instruction set have dot products of bytes, and others do not.
struct DotKernels {
  bool is_left_signed;

  PreparedRows (*prepare_rows)(const LeftRows&);
  void (*multiply_integers)(const IntegerProduct&);
  void (*multiply_rounded)(const NarrowProduct&);
};

struct Kernels {
  const char* name;
  int lanes;        // floats per vector
  int panel_width;  // columns per packed panel

  void (*multiply)(const Product&);
  // For one row and one tap. It adds in another order than `multiply`.
  void (*multiply_row)(const Product&);
  // out[i] = x . rows[i], and out = the sum of weights[i] * rows[i].
  void (*dot_rows)(const float* x, const float* rows, int64_t stride, int64_t count, int64_t depth, float* out);
  void (*weigh_rows)(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t width, float* out);

  const DotKernels* dots;
  void (*rescale)(const Rescaling&);
  // It divides by the scale, rounds to even and saturates.
  void (*quantize)(const float* x, int64_t count, const ByteCode&, uint8_t* out);
  void (*dequantize)(const uint8_t* x, int64_t count, const ByteCode&, float* out);
  // Widens range[0] to range[1] to take in x. A NaN makes both NaN.
  void (*widen_range)(const float* x, int64_t count, float* range);

  void (*multiply_narrow)(const NarrowProduct&);
  // Writes the floats of one strip, a row of `lanes` at a time.
  void (*widen_strip)(const NarrowWeights&, int64_t strip, float* out, int64_t stride);
  void (*round_row)(const NarrowWeights&, const float* x, const RoundedRows& out);

  // ranks[i] = the number of the table's thresholds below keys[i * stride], less 128.
  void (*rank_keys)(const int32_t* keys, int64_t stride, int64_t count, const int32_t* table, int8_t* ranks);
  // All rows start in state 0. Ranks and states have room for kScannedRows.
  void (*scan_tree)(const TreeStep* steps, int64_t count, const int8_t* ranks, int64_t rows, uint8_t* states);

  // Floats round to nearest. Integers truncate to int32, where anything out of range is the lowest value, and then
  // wrap.
  void (*to_floats)(Storage, const void* source, int64_t count, float* out);
  void (*from_floats)(Storage, const float* source, int64_t count, void* out);

  // Writes panels of `panel_width` columns, each row-major, the last one padded with zeros to whole vectors: in all,
  // depth * round_up(columns, lanes) floats. The source need not be aligned.
  void (*pack)(const void* source, int64_t depth, int64_t columns, int64_t depth_stride, int64_t column_stride,
               float* out);

  // out[row, column] = source[column, row], for any 4-byte elements. The source need not be aligned.
  void (*transpose)(const void* source, int64_t source_stride, void* out, int64_t out_stride, int64_t rows,
                    int64_t columns);

  void (*depthwise)(const Sliding&);
  void (*max_pool)(const Sliding&);  // ignores NaN
  void (*sum_pool)(const Sliding&);

  // Both work on `channels` >= `lanes`, with point p of the transformed tile at points + p * point_stride.
  // `winograd_input` returns false if it met a value that the transform would smear over the tile: NaN, infinite or
  // huge.
  bool (*winograd_input)(WinogradForm, const float* const* pixels, int64_t channels, float* points,
                         int64_t point_stride);
  void (*winograd_output)(WinogradForm, const float* points, int64_t point_stride, int64_t channels,
                          const WinogradTile&);

  // out[i] = sum over j of factors[j] * sources[j][i], for a `count` of whole vectors.
  void (*combine)(const float* const* sources, const float* factors, int terms, int64_t count, float* out);

  // `out` may be the very memory of an input that has the same strides.
  void (*run_program)(const Instruction* program, int length, const Operand* inputs, int64_t rows, int64_t columns,
                      float* out, int64_t out_stride);

  // Max and Min propagate NaN.
  float (*reduce_row)(Reduction, const float* x, int64_t count);
  void (*reduce_columns)(Reduction, const float* x, int64_t stride, int64_t rows, int64_t columns, float* out);

  // out = x * scale + bias, where bias may be null. Returns the largest result, ignoring NaN.
  float (*scale_and_max)(const float* x, float scale, const float* bias, int64_t count, float* out);
  // The length of x without the trailing values that are at most `bound`.
  int64_t (*length_above)(const float* x, float bound, int64_t count);
  // out = exp(x - largest). Returns the sum.
  float (*exp_and_sum)(const float* x, float largest, int64_t count, float* out);
  // out = x * scale + offset
  void (*affine)(const float* x, float scale, float offset, int64_t count, float* out);

  Moments (*moments)(const float* x, int64_t count, bool centred);
  // out = (x - mean) * factor * scale + bias, where scale and bias may be null.
  void (*normalize)(const float* x, const Moments&, float factor, const float* scale, const float* bias, int64_t count,
                    float* out);

  // Does nothing but multiply and add, as fast as a core can. Returns the number of operations.
  int64_t (*saturate)(int64_t rounds);
};

}  // namespace ortolan::engine
