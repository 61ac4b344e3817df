#pragma once

#include <filesystem>

#include "graph/model.h"

namespace ortolan::engine {

struct WriteOptions {
  // If set, initializers of at least that many bytes go to a file of this name beside the model.
  std::string data_file = {};
  int64_t least_external_bytes = 1024;
};

// Writes ONNX. Sparse initializers come out dense, and the descriptions of nodes and values are left out.
void write_model(const Model& model, const std::filesystem::path& path, const WriteOptions& options);

}  // namespace ortolan::engine
