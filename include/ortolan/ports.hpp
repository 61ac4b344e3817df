#pragma once

#include <optional>
#include <unordered_map>

#include "tensor.hpp"

namespace ortolan {

// A fixed size, or else -1 and perhaps a name.
struct Dimension {
  int64_t size;
  std::string name;
};

// An input or output as the model declares it.
struct Port {
  std::string name;
  Type type;                                    // of a tensor
  std::optional<std::vector<Dimension>> shape;  // empty if even the rank is open
  Kind kind = Kind::Tensor;
};

inline std::string to_string(const std::vector<Dimension>& shape) {
  std::string text;
  for (const auto& [size, name] : shape)
    text += (text.empty() ? "" : ", ") + (size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
  return "[" + text + "]";
}

// Refers to its name and value, for the length of one call.
struct Input {
  Input(std::string_view name, const Tensor& tensor) : name(name), value(tensor), tensor(&tensor) {}
  Input(std::string_view name, const Value& value) : name(name), value(value) {}

  std::string_view name;
  const Value& value;
  const Tensor* tensor = nullptr;
};

namespace detail {

class Ports {
 public:
  Ports(std::vector<Port> ports, std::string side) : list(std::move(ports)), side_(std::move(side)) {
    for (size_t i = 0; i < list.size(); ++i) positions_.emplace(list[i].name, i);
  }
  Ports(const Ports&) = delete;
  Ports& operator=(const Ports&) = delete;
  ~Ports() = default;

  size_t position(std::string_view name) const {
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      std::string known;
      for (const Port& port : list) known += (known.empty() ? "" : ", ") + detail::quoted(port.name);
      throw NameError("the model has no " + side_ + " " + detail::quoted(name) + "; its " + side_ + "s are " +
                      (known.empty() ? "none" : known));
    }
    return found->second;
  }

  // Marks the port in `seen`, where it must not be marked yet.
  const Port& take(std::string_view name, std::vector<bool>& seen) const {
    const size_t index = position(name);
    if (seen[index]) throw NameError("the " + side_ + " " + detail::quoted(name) + " is named twice");
    seen[index] = true;
    return list[index];
  }

  const std::vector<Port> list;

 private:
  std::string side_;
  std::unordered_map<std::string_view, size_t> positions_;
};

inline void check_input(const Port& port, const Input& given) {
  const auto input = [&] { return "the input " + detail::quoted(port.name); };
  if (given.value.raw() == nullptr) throw Error(input() + " is a tensor that has been moved from");
  if (given.tensor == nullptr || port.kind != Kind::Tensor) return;  // the library checks the rest
  const Tensor& tensor = *given.tensor;
  if (tensor.type() != port.type)
    throw TypeError(input() + " must have the type " + to_string(port.type) + ", but has " + to_string(tensor.type()));
  const auto fits = [](const Dimension& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
  if (!port.shape || std::ranges::equal(*port.shape, tensor.shape(), fits) ||
      (port.shape->empty() && tensor.size() == 1))
    return;
  throw ShapeError(input() + " must have the shape " + to_string(*port.shape) + ", but has " +
                   to_string(tensor.shape()));
}

}  // namespace detail

}  // namespace ortolan
