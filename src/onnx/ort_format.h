#pragma once

#include "graph/model.h"

// ONNX Runtime's FlatBuffers files: models (.ort) and LoRA adapters (.onnx_adapter).
namespace ortolan::engine {

inline bool is_ort_format(std::string_view bytes) { return bytes.size() > 8 && bytes.substr(4, 4) == "ORTM"; }

// Large tensors refer to `bytes`, and share their owner if there is one.
Model read_ort_model(std::string_view bytes, Memory owner);

// The tensors own their elements.
std::vector<Initializer> read_adapter(std::string_view bytes);

}  // namespace ortolan::engine
