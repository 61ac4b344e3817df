#pragma once

#include <ortolan/ortolan.hpp>

#include "output.h"

namespace ortolan::cli {

// Calls `function` with an example of the type, if C++ has one for it.
template <class F>
void with_type(Type type, const F& function) {
  const auto among = [&]<class... T>(T... examples) { ((type == type_of<T>() ? function(examples) : void()), ...); };
  among(float{}, double{}, Float16{}, BFloat16{}, bool{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{},
        uint16_t{}, uint32_t{}, uint64_t{});
}

// A complex number gives two.
std::vector<double> to_doubles(const Tensor& tensor);

// A flat list.
Json elements_of(const Tensor& tensor, size_t most = SIZE_MAX);
// A sequence becomes a list, a map an object, and a tensor {"type", "shape", "values"}.
Json to_json(const Value& value);
Json to_json(const Tensor& tensor);

// Null unless the output is a tensor.
inline const Tensor* tensor_at(const Outputs& outputs, size_t index) {
  return outputs.value(index).kind() == Kind::Tensor ? &outputs[index] : nullptr;
}

// The relative L2 error of one output. It is infinite if the two differ in anything but their numbers.
double difference(const Outputs& ours, const Outputs& theirs, size_t index);

}  // namespace ortolan::cli
