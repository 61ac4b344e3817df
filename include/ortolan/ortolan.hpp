// Ortolan's C++ API. It is header-only over the C ABI, and its objects may be destroyed in any order.
//
//   ortolan::Model model("model.onnx");
//   const auto outputs = model.run({{"x", ortolan::Tensor::copy(values, {1, 4})}});
//   std::span<const float> y = outputs[0].data<float>();
#pragma once

#include "api.hpp"
#include "binding.hpp"
#include "custom_operator.hpp"
#include "environment.hpp"
#include "error.hpp"
#include "model.hpp"
#include "tensor.hpp"
#include "value.hpp"
