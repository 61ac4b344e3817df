#include "tensor/widen.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "kernels/vectorized.h"
#include "tensor/common_types.h"
#include "tensor/small_numbers.h"

namespace ortolan::engine {
namespace {

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(x.value());
  } else if constexpr (std::is_same_v<To, Truth>) {
    return To::from(x);
  } else if constexpr (std::is_class_v<To>) {
    return To::from(convert<decltype(To().value() + int64_t{})>(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // Out of range, C++ leaves the result undefined. This is what x86 gives.
    if (std::is_same_v<To, uint64_t> && x >= 0x1p63 && x < 0x1p64) return static_cast<To>(x);
    if (std::is_same_v<To, int32_t> && !(std::abs(x) < 0x1p31)) return std::numeric_limits<To>::min();
    return static_cast<To>(std::abs(x) < 0x1p63 ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(x);
  }
}

template <class F>
void with_storage_type(ElementType type, const F& function) {
  switch (type) {
    case ElementType::Float: return function(float{});
    case ElementType::Double: return function(double{});
    case ElementType::Float16: return function(Half<10>{});
    case ElementType::BFloat16: return function(Half<7>{});
    case ElementType::Bool: return function(Truth{});
    case ElementType::Int8: return function(int8_t{});
    case ElementType::Int16: return function(int16_t{});
    case ElementType::Int32: return function(int32_t{});
    case ElementType::Int64: return function(int64_t{});
    case ElementType::Uint8: return function(uint8_t{});
    case ElementType::Uint16: return function(uint16_t{});
    case ElementType::Uint32: return function(uint32_t{});
    case ElementType::Uint64: return function(uint64_t{});
    case ElementType::Float8E4M3FN: return function(SmallFloat<4, 3, Specials::Finite>{});
    case ElementType::Float8E4M3FNUZ: return function(SmallFloat<4, 3, Specials::UnsignedZero>{});
    case ElementType::Float8E5M2: return function(SmallFloat<5, 2, Specials::Ieee>{});
    case ElementType::Float8E5M2FNUZ: return function(SmallFloat<5, 2, Specials::UnsignedZero>{});
    case ElementType::Float8E8M0: return function(PowerOfTwo{});
    case ElementType::Float6E2M3: return function(SmallFloat<2, 3, Specials::None>{});
    case ElementType::Float6E3M2: return function(SmallFloat<3, 2, Specials::None>{});
    case ElementType::Float4E2M1: return function(SmallFloat<2, 1, Specials::None>{});
    case ElementType::Int4: return function(SmallInteger<4, true>{});
    case ElementType::Uint4: return function(SmallInteger<4, false>{});
    case ElementType::Int2: return function(SmallInteger<2, true>{});
    case ElementType::Uint2: return function(SmallInteger<2, false>{});
    default: fail(ErrorCode::InvalidGraph, "values of type {} cannot be converted", type);
  }
}

template <class T>
constexpr bool kIsCommon = std::is_floating_point_v<T> || std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t> ||
                           std::is_same_v<T, uint8_t> || std::is_same_v<T, uint32_t> || std::is_same_v<T, Truth>;

template <class From, class To>
void convert_run(const std::byte* from, int64_t count, std::byte* to) {
  const auto loop = [=] {
    for (int64_t i = 0; i < count; ++i) {
      From value;
      std::memcpy(&value, from + i * static_cast<int64_t>(sizeof(From)), sizeof(From));
      reinterpret_cast<To*>(to)[i] = convert<To>(value);
    }
  };
  if constexpr (kIsCommon<From> && kIsCommon<To>) {
    if (count >= 16) return vectorized(loop);
  }
  loop();
}

}  // namespace

DirectConversion direct_conversion(ElementType from, ElementType to) {
  DirectConversion found = nullptr;
  with_storage_type(from, [&]<class From>(From) {
    if constexpr (kIsCommon<From>) {
      with_storage_type(to, [&]<class To>(To) {
        if constexpr (kIsCommon<To>) found = convert_run<From, To>;
      });
    }
  });
  return found;
}

template <class Wide>
void widen(ElementType type, const std::byte* from, int64_t stride, int64_t count, Wide* to) {
  with_storage_type(type, [&]<class T>(T) {
    const auto at = [from](int64_t index) {
      T value;
      std::memcpy(&value, from + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
      return convert<Wide>(value);
    };
    if (stride == 0 && count > 0) {
      std::fill_n(to, count, at(0));
    } else if (stride == 1) {
      convert_run<T, Wide>(from, count, reinterpret_cast<std::byte*>(to));
    } else {
      for (int64_t i = 0, n = count, step = stride; i < n; ++i) to[i] = at(i * step);
    }
  });
}

template <class Wide>
void narrow(const Wide* from, int64_t count, ElementType type, std::byte* to) {
  with_storage_type(type,
                    [=]<class T>(T) { convert_run<Wide, T>(reinterpret_cast<const std::byte*>(from), count, to); });
}

template <class Wide>
std::vector<Wide> to_vector(const Tensor& tensor) {
  std::vector<Wide> values(tensor.count());
  const size_t outer = std::max<size_t>(tensor.rank(), 1) - 1;
  const int64_t length = element_count(tensor.shape, outer);
  for (int64_t row = 0; row * length < std::ssize(values); ++row) {
    const int64_t offset = offset_of(row, tensor.shape, tensor.strides, outer) * element_size(tensor.type);
    widen(tensor.type, tensor.data + offset, length > 1 ? tensor.strides.back() : 1, length, &values[row * length]);
  }
  return values;
}

Tensor scalar_tensor(ElementType type, double value) {
  return value != 0 || kReals.contains(type) ? make_tensor<double>(type, {}, {&value, 1}) : Tensor::zeros(type, {});
}

template void widen(ElementType, const std::byte*, int64_t, int64_t, float*);
template void widen(ElementType, const std::byte*, int64_t, int64_t, double*);
template void widen(ElementType, const std::byte*, int64_t, int64_t, int64_t*);
template void widen(ElementType, const std::byte*, int64_t, int64_t, uint64_t*);
template void narrow(const double*, int64_t, ElementType, std::byte*);
template void narrow(const int64_t*, int64_t, ElementType, std::byte*);
template void narrow(const uint64_t*, int64_t, ElementType, std::byte*);
template std::vector<float> to_vector(const Tensor&);
template std::vector<double> to_vector(const Tensor&);
template std::vector<uint64_t> to_vector(const Tensor&);
template std::vector<int64_t> to_vector(const Tensor&);

}  // namespace ortolan::engine
