#pragma once

#include <array>

#include "tensor/element_type.h"

// The types that models mostly compute with. Simple loops are compiled for each, where other types are widened first.
namespace ortolan::engine {

inline constexpr std::array kCommonTypes = {ElementType::Float, ElementType::Double, ElementType::Int32,
                                            ElementType::Int64, ElementType::Uint8,  ElementType::Uint32,
                                            ElementType::Bool};

// Converts as `widen` and `narrow` would. Null unless both types are common.
using DirectConversion = void (*)(const std::byte* from, int64_t count, std::byte* to);
DirectConversion direct_conversion(ElementType from, ElementType to);

}  // namespace ortolan::engine
