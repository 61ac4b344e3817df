#include "tensor/widen.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace ortolan::engine {
namespace {

// An IEEE-style float of 16 bits.
template <int kFractionBits>
struct Half {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kDropped = 52 - kFractionBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  static constexpr uint16_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  static constexpr double kSmallestNormal = std::bit_cast<double>(kRebias + (uint64_t{1} << 52));
  static constexpr double kSubnormalStep = kSmallestNormal / (1 << kFractionBits);

  uint16_t bits;

  static Half from(double value) {
    const double size = std::abs(value);
    uint64_t magnitude = kInfinity | 1 << (kFractionBits - 1);
    if (size < kSmallestNormal) {
      magnitude = static_cast<uint64_t>(std::nearbyint(size / kSubnormalStep));
    } else if (!std::isnan(size)) {
      const uint64_t wide = std::bit_cast<uint64_t>(size) - kRebias;
      const uint64_t ties_to_even = (uint64_t{1} << (kDropped - 1)) - 1 + (wide >> kDropped & 1);
      magnitude = std::min<uint64_t>((wide + ties_to_even) >> kDropped, kInfinity);
    }
    return {static_cast<uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0))};
  }

  double value() const {
    const uint64_t magnitude = bits & 0x7fff;
    auto size = std::bit_cast<double>((magnitude << kDropped) + kRebias);
    if (magnitude >> kFractionBits == 0) size = static_cast<double>(magnitude) * kSubnormalStep;
    if (magnitude == kInfinity) size = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) size = std::numeric_limits<double>::quiet_NaN();
    return (bits & 0x8000) != 0 ? -size : size;
  }
};

// A caller's byte may hold any value, which a C++ bool may not.
struct Truth {
  uint8_t byte;

  static Truth from(auto value) { return {value != 0}; }
  int value() const { return byte != 0 ? 1 : 0; }
};

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(x.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<double>(x));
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
    default: fail(ErrorCode::NotImplemented, "values of type {} cannot be converted", type);
  }
}

}  // namespace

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
    } else {
      for (int64_t i = 0, n = count, step = stride; i < n; ++i) to[i] = at(i * step);
    }
  });
}

template <class Wide>
void narrow(const Wide* from, int64_t count, ElementType type, std::byte* to) {
  with_storage_type(type, [=]<class T>(T) {
    std::transform(from, from + count, reinterpret_cast<T*>(to), [](Wide x) { return convert<T>(x); });
  });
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

template void widen(ElementType, const std::byte*, int64_t, int64_t, double*);
template void widen(ElementType, const std::byte*, int64_t, int64_t, int64_t*);
template void widen(ElementType, const std::byte*, int64_t, int64_t, uint64_t*);
template void narrow(const double*, int64_t, ElementType, std::byte*);
template void narrow(const int64_t*, int64_t, ElementType, std::byte*);
template void narrow(const uint64_t*, int64_t, ElementType, std::byte*);
template std::vector<double> to_vector(const Tensor&);
template std::vector<int64_t> to_vector(const Tensor&);

}  // namespace ortolan::engine
