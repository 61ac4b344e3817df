#include "handles/key_values.h"

#include "capi/boundary.h"

// These slots have no status, so running out of memory can only show as a null list or a missing entry.
namespace ortolan::engine {

void bind_key_values(OrtApi& api) {
  api.CreateKeyValuePairs = [](OrtKeyValuePairs** out) { *out = new (std::nothrow) OrtKeyValuePairs(); };
  api.ReleaseKeyValuePairs = release;
  api.AddKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
    try {
      if (key != nullptr && *key != '\0' && value != nullptr) pairs->set(key, value);
    } catch (const std::bad_alloc&) {
      return;
    }
  };
  api.RemoveKeyValuePair = [](OrtKeyValuePairs* pairs, const char* key) { pairs->remove(key ? key : ""); };
  api.GetKeyValue = [](const OrtKeyValuePairs* pairs, const char* key) { return pairs->find(key ? key : ""); };
  api.GetKeyValuePairs = [](const OrtKeyValuePairs* pairs, const char* const** keys, const char* const** values,
                            size_t* count) {
    *keys = pairs->keys().data();
    *values = pairs->values().data();
    *count = pairs->keys().size();
  };
}

}  // namespace ortolan::engine
