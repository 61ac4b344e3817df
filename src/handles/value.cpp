#include "handles/value.h"

#include "base/error.h"
#include "tensor/bit_packing.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

namespace ortolan::engine {

std::shared_ptr<const OrtMemoryInfo> memory_of_value(const OrtMemoryInfo& info) {
  return info == cpu_memory_info() ? nullptr : std::make_shared<const OrtMemoryInfo>(info);
}

const Tensor& tensor_of(const OrtValue& value) {
  check(value.is_tensor(), ErrorCode::Failed, "the value must be a dense tensor, but is {}",
        value.sparse ? "sparse" : "a container");
  return value.tensor;
}

const Tensor& reachable(const OrtValue& value) {
  check(value.sparse == nullptr, "the value is a sparse tensor, which no operator takes");
  if (value.memory && !value.memory->is_reachable())
    fail(ErrorCode::Failed, "the value lies in {} memory, which the CPU cannot reach", quote(value.memory->name));
  return value.tensor;
}

const Tensor& engine_form(const OrtValue& value, std::list<Tensor>& converted) {
  const Tensor& tensor = reachable(value);
  return is_bit_packed(tensor.type) ? converted.emplace_back(unpack_bits(tensor)) : tensor;
}

Tensor copy_in(const OrtValue& value) {
  const Tensor& tensor = reachable(value);
  return is_bit_packed(tensor.type) ? unpack_bits(tensor) : dense_copy(tensor);
}

Tensor copy_out(const Tensor& value) { return is_bit_packed(value.type) ? pack_bits(value) : dense_copy(value); }

Tensor allocate_value(ElementType type, const Shape& shape, OrtAllocator& allocator) {
  Tensor tensor = Tensor::borrow(type, shape, nullptr);
  if (type == ElementType::String) return string_tensor(shape, std::vector<std::string>(tensor.count()));
  tensor.owner = allocate_from(allocator, stored_bytes(tensor));
  tensor.data = tensor.owner.get();
  return tensor;
}

void copy_value(const Tensor& from, const Tensor& to) {
  if (from.type == ElementType::String) {
    std::ranges::copy(owned_texts(from), owned_texts(to).begin());
  } else {
    std::copy_n(from.data, stored_bytes(from), to.data);
  }
}

// It delegates so that the destructor runs if it fails.
Results::Results(std::span<OrtValue*> values) : Results() {
  values_ = values;
  own_.resize(values.size(), nullptr);
  for (size_t i = 0; i < values.size(); ++i) {
    ports_.push_back(&(own_[i] = new OrtValue)->tensor);
    if (values[i] == nullptr) continue;
    // A run cannot write the other kinds in place.
    const Tensor& given = reachable(*values[i]);
    if (given.type != ElementType::String && given.type != ElementType::Container && !is_bit_packed(given.type))
      *ports_[i] = given;
  }
}

Results::~Results() {
  for (const OrtValue* value : own_) delete value;
}

void Results::deliver(std::span<const char* const> names) {
  for (size_t i = 0; i < values_.size(); ++i) {
    Tensor& result = *ports_[i];
    if (is_bit_packed(result.type)) result = pack_bits(result);
    if (values_[i] == nullptr || values_[i]->tensor.data == result.data) continue;
    Tensor& given = values_[i]->tensor;
    check(given.type == result.type && given.shape == result.shape,
          "the output {} is {} {}, but the value given for it is {} {}", quote(names[i]), result.type, result.shape,
          given.type, given.shape);
    if (given.type == ElementType::Container) {
      given = result;
    } else {
      copy_value(result, given);
    }
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i] == nullptr) std::swap(values_[i], own_[i]);
  }
}

}  // namespace ortolan::engine
