#pragma once

#include <list>

#include "handles/memory.h"
#include "tensor/container.h"

// A tensor, a boxed container, or the values of a sparse tensor. Elements of under 8 bits lie packed here, but not
// inside containers.
struct OrtValue {
  struct Sparse {
    ortolan::engine::Shape dense_shape;
    OrtAllocator* allocator;  // null if the caller owns the memory
    OrtSparseFormat format = ORT_SPARSE_UNDEFINED;
    std::array<ortolan::engine::Tensor, 4> indices = {};  // by OrtSparseIndicesFormat
  };

  ortolan::engine::Tensor tensor;
  // Null for the processor's ordinary memory.
  std::shared_ptr<const OrtMemoryInfo> memory = {};
  std::shared_ptr<Sparse> sparse = {};

  bool is_tensor() const { return tensor.type != ortolan::engine::ElementType::Container && sparse == nullptr; }
};

namespace ortolan::engine {

std::shared_ptr<const OrtMemoryInfo> memory_of_value(const OrtMemoryInfo& info);

// Fails for any other kind of value.
const Tensor& tensor_of(const OrtValue& value);
// A tensor or a container whose elements the engine can reach.
const Tensor& reachable(const OrtValue& value);

// The engine's form of a value. Where that differs, `converted` keeps it.
const Tensor& engine_form(const OrtValue& value, std::list<Tensor>& converted);
// Copies that own their elements, from the caller's form to the engine's and back.
Tensor copy_in(const OrtValue& value);
Tensor copy_out(const Tensor& value);

// A dense tensor in the caller's form. Strings start empty.
Tensor allocate_value(ElementType type, const Shape& shape, OrtAllocator& allocator);
// Between tensors in the caller's form, of one type and shape.
void copy_value(const Tensor& from, const Tensor& to);

// The outputs of a run, for which a caller may bring values to be filled.
class Results {
 public:
  explicit Results(std::span<OrtValue*> values);
  ~Results();
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;

  std::span<Tensor* const> ports() const { return ports_; }

  // Fills the values that were brought, and makes the others. On failure, it makes none.
  void deliver(std::span<const char* const> names);

 private:
  Results() = default;

  std::span<OrtValue*> values_;
  SmallVector<OrtValue*, 4> own_;  // one for each output, until it is handed over
  SmallVector<Tensor*, 4> ports_;
};

}  // namespace ortolan::engine
