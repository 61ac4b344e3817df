#pragma once

#include <ortolan/ortolan.hpp>

namespace ortolan::cli {

// NumPy's .npy format, versions 1 to 3, in either byte order and either axis order.
Tensor read_npy(const std::filesystem::path& path, const Api& api);

// The file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace ortolan::cli
