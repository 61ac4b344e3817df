#include "kernels/simd/halves.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

template <class T>
HWY_INLINE V widened(hn::Vec<hn::Rebind<T, Floats>> x) {
  if constexpr (hwy::IsSpecialFloat<T>()) {
    return widened_half<T>(x);
  } else if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(kF, x);
  } else {
    return hn::ConvertTo(kF, hn::PromoteTo(kI, x));
  }
}

template <class T>
HWY_INLINE auto narrowed(V x) {
  const hn::Rebind<T, Floats> d;
  if constexpr (hwy::IsSpecialFloat<T>()) {
    return hn::DemoteTo(d, x);
  } else {
    const auto in_range = hn::RebindMask(kI, hn::Lt(hn::Abs(x), splat(0x1p31F)));
    const auto whole = hn::IfThenElse(in_range, hn::ConvertInRangeTo(kI, x), hn::Set(kI, INT32_MIN));
    if constexpr (sizeof(T) == 4) {
      return whole;
    } else {
      return hn::BitCast(
          d, hn::TruncateTo(hn::RebindToUnsigned<decltype(d)>(), hn::BitCast(hn::RebindToUnsigned<Floats>(), whole)));
    }
  }
}

template <class F>
HWY_INLINE void with_type(Storage storage, const F& function) {
  switch (storage) {
    case Storage::Float16: return function(hwy::float16_t{});
    case Storage::BFloat16: return function(hwy::bfloat16_t{});
    case Storage::Int8: return function(int8_t{});
    case Storage::Uint8: return function(uint8_t{});
    case Storage::Int16: return function(int16_t{});
    case Storage::Int32: return function(int32_t{});
  }
}

}  // namespace

void to_floats(Storage storage, const void* source, int64_t count, float* out) {
  with_type(storage, [&]<class T>(T) ORTOLAN_INLINE_LAMBDA {
    const hn::Rebind<T, Floats> d;
    const T* from = static_cast<const T*>(source);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(widened<T>(hn::LoadU(d, from + i)), out + i);
    if (i < count) store_first(widened<T>(hn::LoadN(d, from + i, count - i)), out + i, count - i);
  });
}

void from_floats(Storage storage, const float* source, int64_t count, void* out) {
  with_type(storage, [&]<class T>(T) ORTOLAN_INLINE_LAMBDA {
    const hn::Rebind<T, Floats> d;
    T* to = static_cast<T*>(out);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) hn::StoreU(narrowed<T>(load(source + i)), d, to + i);
    if (i < count) hn::StoreN(narrowed<T>(load_first(source + i, count - i, splat(0))), d, to + i, count - i);
  });
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
