#include "tensor/element_type.h"

#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ortolan::engine {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"undefined",      "float32",    "uint8",          "int8",       "uint16",     "int16",
     "int32",          "int64",      "string",         "bool",       "float16",    "float64",
     "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",   "float8e4m3fn",
     "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",       "float4e2m1",
     "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2", "a sequence, map or optional"});

constexpr std::array<uint8_t, kNames.size()> kBits = {8,   32, 8, 8, 16, 16, 32, 64, 64, 8, 16, 64, 32, 64, 64,
                                                      128, 16, 8, 8, 8,  8,  4,  4,  4,  8, 2,  2,  6,  6,  8};

}  // namespace

ElementType element_type_from(int64_t number) {
  check(number > 0 && number < static_cast<int64_t>(ElementType::Container), "{} is not an element type", number);
  return static_cast<ElementType>(number);
}

std::string to_text(ElementType type) { return std::string(kNames[static_cast<size_t>(type)]); }

std::string to_text(TypeSet types) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (types.contains(static_cast<ElementType>(i))) names.push_back(kNames[i]);
  }
  return names.size() == 1 ? join(names) : "one of " + join(names);
}

int64_t element_size(ElementType type) { return (element_bits(type) + 7) / 8; }
int element_bits(ElementType type) { return kBits[static_cast<size_t>(type)]; }

ValueRange value_range(ElementType type) {
  switch (type) {
    case ElementType::Float8E4M3FN: return {-448, 448};
    case ElementType::Float8E4M3FNUZ: return {-240, 240};
    case ElementType::Float8E5M2:
    case ElementType::Float8E5M2FNUZ: return {-57344, 57344};
    case ElementType::Float8E8M0: return {0x1p-127, 0x1p127};
    case ElementType::Float6E2M3: return {-7.5, 7.5};
    case ElementType::Float6E3M2: return {-28, 28};
    case ElementType::Float4E2M1: return {-6, 6};
    default: break;
  }
  const double count = std::ldexp(1, element_bits(type));
  const bool is_signed = (kSignedIntegers | TypeSet{ElementType::Int4, ElementType::Int2}).contains(type);
  return is_signed ? ValueRange{-count / 2, count / 2 - 1} : ValueRange{0, count - 1};
}

}  // namespace ortolan::engine
