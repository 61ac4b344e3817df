#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "tensor/tensor.h"

namespace ortolan::engine {

// Settled weights that sessions have in common. They are told apart by their bytes, whatever their names and files.
class SharedWeights {
 public:
  // Whether there is one of that type, shape and form.
  bool has_any_like(const Tensor& weight, std::string_view form) const;
  std::optional<Tensor> find(const Tensor& weight, std::string_view form, int64_t bytes) const;
  void add(const Tensor& weight, std::string_view form, int64_t bytes);

 private:
  using Key = std::pair<std::string, size_t>;

  static Key key_of(const Tensor& weight, std::string_view form, int64_t bytes);

  mutable std::mutex mutex_;
  std::map<Key, Tensor> weights_;
};

}  // namespace ortolan::engine
