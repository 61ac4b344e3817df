#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

struct OrtKeyValuePairs {
 public:
  OrtKeyValuePairs() = default;
  explicit OrtKeyValuePairs(const std::map<std::string, std::string>& entries);
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;
  ~OrtKeyValuePairs() = default;

  void set(std::string key, std::string value);
  void remove(std::string_view key) noexcept;
  // Null if the key is not there.
  const char* find(std::string_view key) const noexcept;

  std::map<std::string, std::string> entries() const { return {entries_.begin(), entries_.end()}; }

  // The arrays that callers read.
  const std::vector<const char*>& keys() const { return keys_; }
  const std::vector<const char*>& values() const { return values_; }

 private:
  std::list<std::pair<std::string, std::string>> entries_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
};
