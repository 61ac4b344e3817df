#pragma once

#include <filesystem>
#include <functional>

#include "onnx/tensor_reader.h"

namespace ortolan::engine {

struct WriteOptions {
  // If set, initializers of at least that many bytes go to a file of this name beside the model.
  std::string data_file = {};
  int64_t least_external_bytes = 1024;
  // If set, the caller stores each initializer for which this gives a place.
  std::function<std::optional<ExternalPlace>(const std::string& name, const Tensor&)> locate = {};
};

// Writes ONNX. Sparse initializers come out dense, and the descriptions of nodes and values are left out.
void write_model(const Model& model, const std::filesystem::path& path, const WriteOptions& options);
// The same, but only the data file is written, beside `path`.
std::string model_bytes(const Model& model, const std::filesystem::path& path, const WriteOptions& options);

}  // namespace ortolan::engine
