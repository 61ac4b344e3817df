#pragma once

// This folder is compiled once per instruction set, into the namespace ORTOLAN_TARGET. It calls nothing from the
// standard library that could be emitted out of line: the linker might hand that copy to code that runs on any
// processor.

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "kernels/kernels.h"

#define ORTOLAN_UNROLL _Pragma("GCC unroll 64")
#define ORTOLAN_INLINE_LAMBDA __attribute__((always_inline))

namespace ortolan::engine::ORTOLAN_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
inline constexpr Floats kF;
inline constexpr hn::RebindToSigned<Floats> kI;
inline constexpr int kLanes = hn::MaxLanes(kF);
inline constexpr int kPanelVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
inline constexpr int kPanelWidth = kPanelVectors * kLanes;

HWY_INLINE constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
HWY_INLINE constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
HWY_INLINE constexpr int64_t parts_of(int64_t total, int64_t part) { return (total + part - 1) / part; }

HWY_INLINE V splat(float value) { return hn::Set(kF, value); }
HWY_INLINE V load(const float* from) { return hn::LoadU(kF, from); }
HWY_INLINE void store(V value, float* to) { hn::StoreU(value, kF, to); }

// sum += a * b. Left to choose among x86's three forms of this, GCC shuffles a full tile's sums and spills some: a
// tenth slower.
template <class Vector>
HWY_INLINE void add_product(Vector& sum, Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_NATIVE_FMA
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Emits nothing. It keeps a running pointer from being turned into a table of offsets on the stack.
template <class T>
HWY_INLINE void hide(T& value) {
  asm("" : "+r"(value));
}

// Likewise. It keeps a chain of sums from being regrouped into a tree that needs more registers than there are.
template <class Vector>
HWY_INLINE void keep_order([[maybe_unused]] Vector& sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
}

// For the last `count` < kLanes elements. Out of line, because without mask registers they are long.
V load_first(const float* from, int64_t count, V rest);
void store_first(V value, float* to, int64_t count);

HWY_INLINE V load_some(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : load_first(from, count, hn::Zero(kF));
}

// These return x if it is NaN. On x86 that is what the instructions do with their second operand.
template <class Vector>
HWY_INLINE Vector at_least(Vector x, Vector bound) {
  return HWY_ARCH_X86 ? hn::Max(bound, x) : hn::IfThenElse(hn::Lt(x, bound), bound, x);
}

template <class Vector>
HWY_INLINE Vector at_most(Vector x, Vector bound) {
  return HWY_ARCH_X86 ? hn::Min(bound, x) : hn::IfThenElse(hn::Gt(x, bound), bound, x);
}

template <class Vector>
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  return at_most(at_least(x, low), high);
}

HWY_INLINE V max_or_nan(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE V min_or_nan(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

// Visits whole vectors over `channels` >= lanes. The last one overlaps the one before, so the body must be repeatable.
template <int kStep = kLanes, class Body>
HWY_INLINE void for_each_vector(int64_t channels, const Body& body) {
  for (int64_t next = 0; next < channels; next += kStep) body(smaller(next, channels - kStep));
}

void multiply(const Product& product);
void multiply_row(const Product& product);
void dot_rows(const float* x, const float* rows, int64_t stride, int64_t count, int64_t depth, float* out);
void weigh_rows(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t width, float* out);
void rescale(const Rescaling& job);
void quantize(const float* x, int64_t count, const ByteCode& code, uint8_t* out);
void dequantize(const uint8_t* x, int64_t count, const ByteCode& code, float* out);
void widen_range(const float* x, int64_t count, float* range);
void multiply_narrow(const NarrowProduct& product);
void widen_strip(const NarrowWeights& weights, int64_t strip, float* out, int64_t stride);
void round_row(const NarrowWeights& weights, const float* x, const RoundedRows& out);
void rank_keys(const int32_t* keys, int64_t stride, int64_t count, const int32_t* table, int8_t* ranks);
void scan_tree(const TreeStep* steps, int64_t count, const int8_t* ranks, int64_t rows, uint8_t* states);
void to_floats(Storage storage, const void* source, int64_t count, float* out);
void from_floats(Storage storage, const float* source, int64_t count, void* out);
int64_t saturate(int64_t rounds);
void pack(const void* source, int64_t depth, int64_t columns, int64_t depth_stride, int64_t column_stride, float* out);
void transpose(const void* source, int64_t source_stride, void* out, int64_t out_stride, int64_t rows, int64_t columns);
void depthwise(const Sliding& sliding);
void max_pool(const Sliding& sliding);
void sum_pool(const Sliding& sliding);
bool winograd_input(WinogradForm form, const float* const* pixels, int64_t channels, float* points,
                    int64_t point_stride);
void winograd_output(WinogradForm form, const float* points, int64_t point_stride, int64_t channels,
                     const WinogradTile& tile);
void combine(const float* const* sources, const float* factors, int terms, int64_t count, float* out);
void run_program(const Instruction* program, int length, const Operand* inputs, int64_t rows, int64_t columns,
                 float* out, int64_t out_stride);
float reduce_row(Reduction reduction, const float* x, int64_t count);
void reduce_columns(Reduction reduction, const float* x, int64_t stride, int64_t rows, int64_t columns, float* out);
float scale_and_max(const float* x, float scale, const float* bias, int64_t count, float* out);
int64_t length_above(const float* x, float bound, int64_t count);
float exp_and_sum(const float* x, float largest, int64_t count, float* out);
void affine(const float* x, float scale, float offset, int64_t count, float* out);
Moments moments(const float* x, int64_t count, bool centred);
void normalize(const float* x, const Moments& moments, float factor, const float* scale, const float* bias,
               int64_t count, float* out);

// An address to prefetch, which may lie outside the array.
HWY_INLINE const void* beyond(const void* address, int bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes);  // NOLINT(*-no-int-to-ptr)
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
