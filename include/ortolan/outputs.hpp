#pragma once

#include "ports.hpp"

namespace ortolan {

// The results of one run, in the order in which they were asked for. They do not depend on the model.
class Outputs {
 public:
  size_t size() const noexcept { return tensors_.size(); }
  std::string_view name(size_t index) const { return names_[checked(index)]; }

  // By position or by name. From a temporary, the tensor is moved out.
  const Tensor& operator[](const auto& key) const& { return tensors_[tensor_at(key)]; }
  Tensor& operator[](const auto& key) & { return tensors_[tensor_at(key)]; }
  Tensor operator[](const auto& key) && { return std::move(tensors_[tensor_at(key)]); }

  // Likewise, for an output of any kind.
  const Value& value(const auto& key) const& { return tensors_[checked(key)]; }
  Value value(const auto& key) && { return std::move(tensors_[checked(key)]); }

  auto begin() const noexcept { return tensors_.begin(); }
  auto end() const noexcept { return tensors_.end(); }

 private:
  friend class Binding;
  friend class Model;

  // Takes over the values, even if it fails.
  void adopt(std::span<OrtValue*> values, const Api& api) {
    try {
      tensors_.reserve(values.size());
      for (OrtValue*& value : values)
        tensors_.push_back(Tensor({std::exchange(value, nullptr), api->ReleaseValue}, api));
    } catch (...) {
      std::ranges::for_each(values, api->ReleaseValue);
      throw;
    }
  }

  size_t tensor_at(const auto& key) const {
    const size_t index = checked(key);
    if (tensors_[index].type() == Type::Undefined)
      throw TypeError("the output " + detail::quoted(names_[index]) + " is not a tensor; use value()");
    return index;
  }

  size_t checked(std::integral auto index) const {
    if (static_cast<size_t>(index) < size()) return static_cast<size_t>(index);
    throw NameError("there is no output " + std::to_string(index) + " among " + std::to_string(size()));
  }

  size_t checked(std::string_view name) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) throw NameError("this run has no output " + detail::quoted(name));
    return static_cast<size_t>(found - names_.begin());
  }

  std::shared_ptr<const detail::Ports> ports_;  // owns the names
  std::vector<const char*> names_;
  std::vector<Tensor> tensors_;
};

}  // namespace ortolan
