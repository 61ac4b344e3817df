#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace ortolan::engine {

// Numbered as in model files.
enum class ElementType : uint8_t {
  Undefined,
  Float,
  Uint8,
  Int8,
  Uint16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Double,
  Uint32,
  Uint64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Uint4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  Uint2,
  Int2,
  Float6E2M3,
  Float6E3M2,
  // Not in files: a sequence, a map or an optional. See container.h.
  Container,
};

// Fails for a number that names no type.
ElementType element_type_from(int64_t number);

std::string to_text(ElementType type);

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<ElementType> types) {
    for (const ElementType type : types) bits_ |= uint64_t{1} << static_cast<int>(type);
  }

  constexpr bool contains(ElementType type) const { return (bits_ >> static_cast<int>(type) & 1) != 0; }

  friend constexpr TypeSet operator|(TypeSet a, TypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  uint64_t bits_ = 0;
};

std::string to_text(TypeSet types);

inline constexpr TypeSet kFloat32 = {ElementType::Float};
inline constexpr TypeSet kNativeFloats = {ElementType::Float, ElementType::Double};
inline constexpr TypeSet kBool = {ElementType::Bool};
inline constexpr TypeSet kIndexTypes = {ElementType::Int32, ElementType::Int64};
inline constexpr TypeSet kFloats = {ElementType::Float, ElementType::Double, ElementType::Float16,
                                    ElementType::BFloat16};
inline constexpr TypeSet kSignedIntegers = kIndexTypes | TypeSet{ElementType::Int8, ElementType::Int16};
inline constexpr TypeSet kUnsignedIntegers = {ElementType::Uint8, ElementType::Uint16, ElementType::Uint32,
                                              ElementType::Uint64};
inline constexpr TypeSet kIntegers = kSignedIntegers | kUnsignedIntegers;
inline constexpr TypeSet kNumbers = kFloats | kIntegers;
inline constexpr TypeSet kBytes = {ElementType::Int8, ElementType::Uint8};
inline constexpr TypeSet kStrings = {ElementType::String};
inline constexpr TypeSet kComplex = {ElementType::Complex64, ElementType::Complex128};
inline constexpr TypeSet kHalfFloats = {ElementType::Float16, ElementType::BFloat16};
inline constexpr TypeSet kSmallFloats = {
    ElementType::Float8E4M3FN, ElementType::Float8E4M3FNUZ, ElementType::Float8E5M2, ElementType::Float8E5M2FNUZ,
    ElementType::Float8E8M0,   ElementType::Float6E2M3,     ElementType::Float6E3M2, ElementType::Float4E2M1};
inline constexpr TypeSet kSmallIntegers = {ElementType::Int4, ElementType::Uint4, ElementType::Int2,
                                           ElementType::Uint2};
// The types that convert into each other.
inline constexpr TypeSet kReals = kNumbers | kBool | kSmallFloats | kSmallIntegers;

inline ElementType part_type(ElementType complex) {
  return complex == ElementType::Complex64 ? ElementType::Float : ElementType::Double;
}

// In the engine, where an element of fewer than 8 bits has a byte to itself.
int64_t element_size(ElementType type);
// In files and at the C API.
int element_bits(ElementType type);

// The finite range of an integer or small float type.
struct ValueRange {
  double lowest;
  double highest;
};
ValueRange value_range(ElementType type);

}  // namespace ortolan::engine
