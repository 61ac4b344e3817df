#include <list>
#include <vector>

#include "capi/boundary.h"

struct OrtKeyValuePairs {
  std::list<std::pair<std::string, std::string>> entries;
  // The same, as the arrays that callers read.
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

// These slots have no status, so running out of memory can only show as a null list or a missing entry.
namespace ortolan::engine {
namespace {

size_t position_of(const OrtKeyValuePairs& pairs, const char* key) {
  return std::ranges::find_if(pairs.keys, [&](std::string_view other) { return key != nullptr && other == key; }) -
         pairs.keys.begin();
}

void remove_pair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  const size_t position = position_of(*pairs, key);
  if (position == pairs->keys.size()) return;
  pairs->keys.erase(pairs->keys.begin() + position);
  pairs->values.erase(pairs->values.begin() + position);
  pairs->entries.erase(std::next(pairs->entries.begin(), position));
}

void add_pair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  if (key == nullptr || *key == '\0' || value == nullptr) return;
  decltype(pairs->entries) added;
  try {
    added.emplace_back(key, value);
    pairs->keys.reserve(pairs->keys.size() + 1);
    pairs->values.reserve(pairs->keys.size() + 1);
  } catch (const std::bad_alloc&) {
    return;
  }
  remove_pair(pairs, key);
  pairs->keys.push_back(added.back().first.c_str());
  pairs->values.push_back(added.back().second.c_str());
  pairs->entries.splice(pairs->entries.end(), added);
}

}  // namespace

void bind_key_values(OrtApi& api) {
  api.CreateKeyValuePairs = [](OrtKeyValuePairs** out) { *out = new (std::nothrow) OrtKeyValuePairs(); };
  api.ReleaseKeyValuePairs = release;
  api.AddKeyValuePair = add_pair;
  api.RemoveKeyValuePair = remove_pair;
  api.GetKeyValue = [](const OrtKeyValuePairs* pairs, const char* key) {
    const size_t position = position_of(*pairs, key);
    return position < pairs->values.size() ? pairs->values[position] : nullptr;
  };
  api.GetKeyValuePairs = [](const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                            size_t* count) {
    *keys = pairs->keys.data();
    *values = pairs->values.data();
    *count = pairs->keys.size();
  };
}

}  // namespace ortolan::engine
