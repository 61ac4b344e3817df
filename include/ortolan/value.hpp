#pragma once

#include <algorithm>
#include <iterator>
#include <ranges>
#include <vector>

#include "api.hpp"

namespace ortolan {

// Numbered as in the C ABI. An optional that has a value is that value.
enum class Kind { None, Tensor, Sequence, Map, Opaque, SparseTensor, Optional };

// A tensor, a sequence, a map, or an optional without a value. It can be moved but not copied.
class Value {
 public:
  // Holds copies of the items, which are tensors of one type, or maps.
  template <std::ranges::range Range>
  static Value sequence(const Range& items, const Api& api = {}) {
    std::vector<const OrtValue*> handles;
    std::ranges::transform(items, std::back_inserter(handles), [](const Value& item) { return item.raw(); });
    return Value(api.get<OrtValue*>(&OrtApi::CreateValue, handles.data(), handles.size(), ONNX_TYPE_SEQUENCE), api);
  }

  // Holds copies of two tensors of one size.
  static Value map(const Value& keys, const Value& values) {
    const OrtValue* handles[] = {keys.raw(), values.raw()};
    return Value(keys.api_.get<OrtValue*>(&OrtApi::CreateValue, handles, size_t{2}, ONNX_TYPE_MAP), keys.api_);
  }

  // Takes over a raw value.
  explicit Value(OrtValue* value, const Api& api = {}) : api_(api), handle_(value, api->ReleaseValue) {}
  Value(Value&&) = default;
  Value& operator=(Value&&) = default;
  ~Value() = default;

  Kind kind() const {
    return raw() && api_.get<int>(&OrtApi::HasValue, raw())
               ? static_cast<Kind>(api_.get<ONNXType>(&OrtApi::GetValueType, raw()))
               : Kind::None;
  }

  // Copies of a sequence's items, or of a map's keys and values. T is Tensor, or Value for a sequence of maps.
  template <std::derived_from<Value> T>
  std::vector<T> items() const {
    if (const Kind own = kind(); own != Kind::Sequence && own != Kind::Map)
      throw TypeError("the value is neither a sequence nor a map");
    auto* allocator = api_.allocator();
    const auto count = static_cast<int>(api_.get<size_t>(&OrtApi::GetValueCount, raw()));
    std::vector<T> found;
    found.reserve(static_cast<size_t>(count));
    for (int i = 0; i < count; ++i)
      found.emplace_back(api_.get<OrtValue*>(&OrtApi::GetValue, raw(), i, allocator), api_);
    return found;
  }

  OrtValue* raw() const noexcept { return handle_.get(); }
  // For what must keep the value alive.
  std::shared_ptr<OrtValue> share() const noexcept { return handle_; }

 protected:
  Value(std::shared_ptr<OrtValue> handle, const Api& api) : api_(api), handle_(std::move(handle)) {}

  Api api_;

 private:
  std::shared_ptr<OrtValue> handle_;
};

}  // namespace ortolan
