#include "handles/key_values.h"

#include <algorithm>

OrtKeyValuePairs::OrtKeyValuePairs(const std::map<std::string, std::string>& entries) {
  for (const auto& [key, value] : entries) set(key, value);
}

void OrtKeyValuePairs::set(std::string key, std::string value) {
  decltype(entries_) added;
  added.emplace_back(std::move(key), std::move(value));
  keys_.reserve(keys_.size() + 1);
  values_.reserve(keys_.size() + 1);
  remove(added.back().first);
  keys_.push_back(added.back().first.c_str());
  values_.push_back(added.back().second.c_str());
  entries_.splice(entries_.end(), added);
}

void OrtKeyValuePairs::remove(std::string_view key) noexcept {
  const auto position = std::find(keys_.begin(), keys_.end(), key) - keys_.begin();
  if (position == std::ssize(keys_)) return;
  keys_.erase(keys_.begin() + position);
  values_.erase(values_.begin() + position);
  entries_.erase(std::next(entries_.begin(), position));
}

const char* OrtKeyValuePairs::find(std::string_view key) const noexcept {
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found == keys_.end() ? nullptr : values_[found - keys_.begin()];
}
