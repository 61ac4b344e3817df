#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {

static_assert(kLanes == ORTOLAN_TARGET_LANES, "the compiler flags did not select the intended Highway target");

V load_first(const float* from, int64_t count, V rest) { return hn::LoadNOr(rest, kF, from, count); }

namespace {

template <class D>
HWY_INLINE void store_by_halves(D /*whole*/, hn::Vec<D> value, float* to, int64_t count) {
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    if (count < kHalf) return store_by_halves(half, hn::LowerHalf(half, value), to, count);
    hn::StoreU(hn::LowerHalf(half, value), half, to);
    store_by_halves(half, hn::UpperHalf(half, value), to + kHalf, count - kHalf);
  }
}

}  // namespace

// AVX2's masked store takes dozens of cycles on AMD's cores.
void store_first(V value, float* to, int64_t count) {
  kLanes == 8 ? store_by_halves(kF, value, to, count) : hn::StoreN(value, kF, to, count);
}

extern const DotKernels kDots;
extern const Kernels kTable;
constinit const Kernels kTable = {
    .name = ORTOLAN_TARGET_NAME,
    .lanes = kLanes,
    .panel_width = kPanelWidth,
    .multiply = multiply,
    .multiply_row = multiply_row,
    .dot_rows = dot_rows,
    .weigh_rows = weigh_rows,
    .dots = &kDots,
    .rescale = rescale,
    .quantize = quantize,
    .dequantize = dequantize,
    .widen_range = widen_range,
    .multiply_narrow = multiply_narrow,
    .widen_strip = widen_strip,
    .round_row = round_row,
    .rank_keys = rank_keys,
    .scan_tree = scan_tree,
    .to_floats = to_floats,
    .from_floats = from_floats,
    .pack = pack,
    .transpose = transpose,
    .depthwise = depthwise,
    .max_pool = max_pool,
    .sum_pool = sum_pool,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .combine = combine,
    .run_program = run_program,
    .reduce_row = reduce_row,
    .reduce_columns = reduce_columns,
    .scale_and_max = scale_and_max,
    .length_above = length_above,
    .exp_and_sum = exp_and_sum,
    .affine = affine,
    .moments = moments,
    .normalize = normalize,
    .saturate = saturate,
};

}  // namespace ortolan::engine::ORTOLAN_TARGET
