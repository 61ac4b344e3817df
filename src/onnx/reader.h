#pragma once

#include <string>
#include <string_view>

#include "onnx/tensor_reader.h"

namespace ortolan::engine {

struct ReadOptions {
  ExternalData external = {};
  bool wants_inner_values = false;
  bool wants_only_metadata = false;  // then no external data is needed
};

// These read ONNX and the .ort format. Large tensors are not copied. They keep the file mapped, or refer to `bytes`,
// which must then outlive them.
Model read_model_file(const std::string& path, const ReadOptions& options = {});
Model read_model_bytes(std::string_view bytes, const ReadOptions& options = {});

}  // namespace ortolan::engine
