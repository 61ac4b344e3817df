#include "tensor/element_type.h"

#include <array>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ortolan::engine {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0",   "uint2",          "int2"});

constexpr std::array<uint8_t, kNames.size()> kSizes = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};

}  // namespace

ElementType element_type_from(int64_t number) {
  check(number > 0 && number < std::ssize(kNames), "{} is not an element type", number);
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

int64_t element_size(ElementType type) {
  const int64_t size = kSizes[static_cast<size_t>(type)];
  check(size != 0, ErrorCode::NotImplemented, "tensors of type {} are not supported", type);
  return size;
}

}  // namespace ortolan::engine
