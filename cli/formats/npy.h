#pragma once

#include <ortolan/ortolan.hpp>

namespace ortolan::cli {

inline bool is_npy(std::string_view bytes) { return bytes.starts_with("\x93NUMPY"); }

// NumPy's .npy format, versions 1 to 3, in either byte order and either axis order. It stores the types of ml_dtypes as
// bare bytes, which are taken for `wanted` if their size fits.
Tensor parse_npy(std::string_view bytes, Type wanted);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace ortolan::cli
