#include "tensor/bit_packing.h"

namespace ortolan::engine {

Tensor unpack_bits(const Tensor& stored) {
  Tensor tensor = Tensor::allocate(stored.type, stored.shape);
  const int bits = element_bits(stored.type);
  int64_t index = 0;
  for (uint8_t& element : tensor.elements<uint8_t>()) element = bit_field(stored.as<uint8_t>(), index++, bits);
  return tensor;
}

Tensor pack_bits(const Tensor& tensor) {
  Tensor stored = Tensor::zeros(tensor.type, tensor.shape);
  const int bits = element_bits(tensor.type);
  auto* bytes = stored.as<uint8_t>();
  int64_t first = 0;
  for (const uint8_t element : tensor.elements<uint8_t>()) {
    const int window = element << first % 8;
    bytes[first / 8] |= window;
    if (first % 8 + bits > 8) bytes[first / 8 + 1] |= window >> 8;
    first += bits;
  }
  return stored;
}

}  // namespace ortolan::engine
