#include "kernels/simd/narrow.h"

// Between floats or sums, and bytes.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// Adding this to a float of under 2^22 rounds it to an integer, which is then in the lowest bits.
constexpr float kRounder = 0x1.8p23F;

// The lowest byte of each rounded value plus `zero`. Ties go to even before the zero point is added.
HWY_INLINE Ints rounded_bytes(V x, Ints zero) {
  return hn::And(hn::Add(hn::BitCast(kI, x + splat(kRounder)), zero), hn::Set(kI, 255));
}

HWY_INLINE void store_bytes(Ints bytes, uint8_t* to, int64_t count) {
  const auto narrowed = hn::DemoteTo(kByteLanes, bytes);
  count == kLanes ? hn::StoreU(narrowed, kByteLanes, to) : hn::StoreN(narrowed, kByteLanes, to, count);
}

// Calls compute(first, count) for a vector at a time, and stores the bytes.
template <class Compute>
HWY_INLINE void write_bytes(int64_t count, uint8_t* to, const Compute& compute) {
  const hn::Repartition<int16_t, Floats> shorts;
  const hn::Repartition<uint8_t, Floats> bytes;
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const auto pair = [&](int64_t at) ORTOLAN_INLINE_LAMBDA {
      return hn::OrderedDemote2To(shorts, compute(at, kLanes), compute(at + kLanes, kLanes));
    };
    hn::StoreU(hn::OrderedDemote2To(bytes, pair(i), pair(i + 2 * kLanes)), bytes, to + i);
  }
  for (; i + kLanes <= count; i += kLanes) store_bytes(compute(i, kLanes), to + i, kLanes);
  if (i < count) store_bytes(compute(i, count - i), to + i, count - i);
}

class Decoder {
 public:
  HWY_INLINE explicit Decoder(const ByteCode& code)
      : flip_(hn::Set(kI, code.is_signed ? 128 : 0)), zero_(hn::Set(kI, code.zero + (code.is_signed ? 128 : 0))) {}

  HWY_INLINE V steps(const uint8_t* from, int64_t count) const {
    const Ints bytes =
        hn::PromoteTo(kI, count == kLanes ? hn::LoadU(kByteLanes, from) : hn::LoadN(kByteLanes, from, count));
    return hn::ConvertTo(kF, hn::Sub(hn::Xor(bytes, flip_), zero_));
  }

 private:
  Ints flip_;
  Ints zero_;
};

template <class Compute>
HWY_INLINE void write_floats(int64_t count, float* to, const Compute& compute) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(compute(i, kLanes), to + i);
  if (i < count) store_first(compute(i, count - i), to + i, count - i);
}

template <bool kAreFloats, bool kHasColumnZeros>
HWY_NOINLINE void rescale_rows(const Rescaling& given) {
  const Rescaling job = given;
  const V low = splat(job.finish.low);
  const V high = splat(job.finish.high);
  const Ints zero = hn::Set(kI, job.zero);
  const Decoder decoder(job.residual_code);
  for (int64_t row = 0; row < job.rows; ++row) {
    const int32_t* sums = static_cast<const int32_t*>(job.sums) + row * job.sums_stride;
    const auto whole = [&](int64_t i) ORTOLAN_INLINE_LAMBDA {
      const Ints sum = hn::LoadU(kI, sums + i);
      const Ints x =
          hn::Add(kAreFloats ? hn::ConvertInRangeTo(kI, hn::BitCast(kF, sum)) : sum, hn::LoadU(kI, job.offsets + i));
      return kHasColumnZeros ? hn::Sub(x, hn::Mul(hn::LoadU(kI, job.column_zeros + i), hn::Set(kI, job.row_sums[row])))
                             : x;
    };
    const auto scaled = [&](int64_t i) ORTOLAN_INLINE_LAMBDA {
      return hn::MulAdd(hn::ConvertTo(kF, whole(i)), load(job.scales + i), load(job.biases + i));
    };
    if (job.result != Rescaling::kBytes) {
      float* out = static_cast<float*>(job.out) + row * job.out_stride;
      if (job.result == Rescaling::kIntegers) {
        write_floats(job.columns, out,
                     [&](int64_t i, int64_t) ORTOLAN_INLINE_LAMBDA { return hn::BitCast(kF, whole(i)); });
      } else if (job.finish.addend == nullptr) {
        write_floats(job.columns, out,
                     [&](int64_t i, int64_t) ORTOLAN_INLINE_LAMBDA { return clamp(scaled(i), low, high); });
      } else {
        const float* addend = job.finish.addend + row * job.finish.addend_stride;
        write_floats(job.columns, out, [&](int64_t i, int64_t count) ORTOLAN_INLINE_LAMBDA {
          return clamp(scaled(i) + load_some(addend + i, count), low, high);
        });
      }
      continue;
    }
    const auto write = [&](const auto& value) ORTOLAN_INLINE_LAMBDA {
      write_bytes(job.columns, static_cast<uint8_t*>(job.out) + row * job.out_stride,
                  [&](int64_t i, int64_t count)
                      ORTOLAN_INLINE_LAMBDA { return rounded_bytes(clamp(value(i, count), low, high), zero); });
    };
    const auto plus_residual = [&](V x, int64_t i, int64_t count) ORTOLAN_INLINE_LAMBDA {
      return hn::MulAdd(decoder.steps(job.residual + row * job.residual_stride + i, count),
                        splat(job.residual_code.scale), x);
    };
    if (job.residual == nullptr) {
      write([&](int64_t i, int64_t) ORTOLAN_INLINE_LAMBDA { return scaled(i); });
    } else if (job.inner_scale == 0) {
      write([&](int64_t i, int64_t count) ORTOLAN_INLINE_LAMBDA { return plus_residual(scaled(i), i, count); });
    } else {
      write([&](int64_t i, int64_t count) ORTOLAN_INLINE_LAMBDA {
        return plus_residual(
            hn::Round(clamp(scaled(i), splat(job.inner_low), splat(job.inner_high))) * splat(job.inner_scale), i,
            count);
      });
    }
  }
}

}  // namespace

void rescale(const Rescaling& job) {
  if (job.are_sums_floats) return rescale_rows<true, false>(job);
  job.column_zeros ? rescale_rows<false, true>(job) : rescale_rows<false, false>(job);
}

void quantize(const float* x, int64_t count, const ByteCode& code, uint8_t* out) {
  const V scale = splat(code.scale);
  const V low = splat(static_cast<float>((code.is_signed ? -128 : 0) - code.zero));
  const V high = low + splat(255);
  const Ints zero = hn::Set(kI, code.zero);
  write_bytes(count, out, [&](int64_t i, int64_t part) ORTOLAN_INLINE_LAMBDA {
    return rounded_bytes(clamp(load_some(x + i, part) / scale, low, high), zero);
  });
}

void dequantize(const uint8_t* x, int64_t count, const ByteCode& code, float* out) {
  const Decoder decoder(code);
  const V scale = splat(code.scale);
  write_floats(count, out,
               [&](int64_t i, int64_t part) ORTOLAN_INLINE_LAMBDA { return decoder.steps(x + i, part) * scale; });
}

void widen_range(const float* x, int64_t count, float* range) {
  V low[2] = {splat(range[0]), splat(range[0])};
  V high[2] = {splat(range[1]), splat(range[1])};
  auto is_nan = hn::IsNaN(low[0]);
  const auto take = [&](int side, V a, V b) ORTOLAN_INLINE_LAMBDA {
    low[side] = hn::Min(low[side], hn::Min(a, b));
    high[side] = hn::Max(high[side], hn::Max(a, b));
    is_nan = hn::Or(is_nan, hn::IsEitherNaN(a, b));
  };
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    take(0, load(x + i), load(x + i + kLanes));
    take(1, load(x + i + 2 * kLanes), load(x + i + 3 * kLanes));
  }
  for (; i < count; i += kLanes)
    take(0, i + kLanes <= count ? load(x + i) : load_first(x + i, count - i, splat(x[i])), splat(x[i]));
  const bool has_nan = !hn::AllFalse(kF, is_nan);
  range[0] = has_nan ? __builtin_nanf("") : hn::ReduceMin(kF, hn::Min(low[0], low[1]));
  range[1] = has_nan ? __builtin_nanf("") : hn::ReduceMax(kF, hn::Max(high[0], high[1]));
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
