#pragma once

#include <string>
#include <string_view>

#include "graph/model.h"

namespace ortolan::engine {

// Large tensors are not copied. They keep the file mapped, or refer to `bytes`, which must then outlive them.
Model read_model_file(const std::string& path);
Model read_model_bytes(std::string_view bytes);

}  // namespace ortolan::engine
