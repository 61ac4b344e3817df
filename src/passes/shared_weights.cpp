#include "passes/shared_weights.h"

#include "base/text.h"

namespace ortolan::engine {

SharedWeights::Key SharedWeights::key_of(const Tensor& weight, std::string_view form, int64_t bytes) {
  return {format("{}{}{}", weight.type, weight.shape, form),
          std::hash<std::string_view>()({weight.as<const char>(), static_cast<size_t>(bytes)})};
}

bool SharedWeights::has_any_like(const Tensor& weight, std::string_view form) const {
  const std::string kind = key_of(weight, form, 0).first;
  const std::scoped_lock lock(mutex_);
  const auto first = weights_.lower_bound({kind, 0});
  return first != weights_.end() && first->first.first == kind;
}

std::optional<Tensor> SharedWeights::find(const Tensor& weight, std::string_view form, int64_t bytes) const {
  const Key key = key_of(weight, form, bytes);
  std::unique_lock lock(mutex_);
  const auto found = weights_.find(key);
  if (found == weights_.end()) return std::nullopt;
  lock.unlock();
  return std::equal(weight.data, weight.data + bytes, found->second.data) ? std::optional(found->second) : std::nullopt;
}

void SharedWeights::add(const Tensor& weight, std::string_view form, int64_t bytes) {
  Key key = key_of(weight, form, bytes);
  const std::scoped_lock lock(mutex_);
  weights_.emplace(std::move(key), weight);
}

}  // namespace ortolan::engine
