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
inline constexpr TypeSet kBool = {ElementType::Bool};
inline constexpr TypeSet kIndexTypes = {ElementType::Int32, ElementType::Int64};
inline constexpr TypeSet kFloats = {ElementType::Float, ElementType::Double, ElementType::Float16,
                                    ElementType::BFloat16};
inline constexpr TypeSet kSignedIntegers = kIndexTypes | TypeSet{ElementType::Int8, ElementType::Int16};
inline constexpr TypeSet kUnsignedIntegers = {ElementType::Uint8, ElementType::Uint16, ElementType::Uint32,
                                              ElementType::Uint64};
inline constexpr TypeSet kIntegers = kSignedIntegers | kUnsignedIntegers;
inline constexpr TypeSet kNumbers = kFloats | kIntegers;
// The types that a tensor can hold.
inline constexpr TypeSet kTensorTypes = kNumbers | kBool;

// Fails for a type outside kTensorTypes.
int64_t element_size(ElementType type);

}  // namespace ortolan::engine
