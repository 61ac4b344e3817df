#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "error.hpp"

namespace ortolan {

// The function table of one library: by default the one that the program is linked to.
class Api {
 public:
  Api() : Api(linked()) {}

  explicit Api(const OrtApiBase& base) {
    const std::string_view release = base.GetVersionString();
    const auto newest = static_cast<uint32_t>(std::strtoul(release.data() + release.find('.') + 1, nullptr, 10));
    version_ = std::min<uint32_t>(newest, ORT_API_VERSION);
    table_ = base.GetApi(version_);
    if (table_ == nullptr)
      throw Error("the library, version " + std::string(release) + ", offers no API that can be used", ORT_FAIL);
  }

  const OrtApi* operator->() const noexcept { return table_; }
  uint32_t version() const noexcept { return version_; }

  // Turns the status of a raw call into an exception.
  void check(OrtStatus* status) const {
    if (status == nullptr) return;
    const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, table_->ReleaseStatus);
    throw Error(table_->GetErrorMessage(status), table_->GetErrorCode(status));
  }

  // Calls a slot whose last parameter receives the result.
  template <class Result, class Slot, class... Args>
  Result get(Slot slot, Args... arguments) const {
    Result result{};
    check((table_->*slot)(arguments..., &result));
    return result;
  }

  OrtAllocator* allocator() const { return get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions); }

  // Takes over memory from that allocator.
  template <class T>
  auto owned(T* memory) const {
    const auto free = [from = allocator()](T* block) { from->Free(from, static_cast<void*>(block)); };
    return std::unique_ptr<T, decltype(free)>(memory, free);
  }

  // Calls a slot whose last two parameters are an allocator and the string that it allocates.
  std::string text(auto slot, auto... arguments) const {
    return owned(get<char*>(slot, arguments..., allocator())).get();
  }

 private:
  static const Api& linked() {
    static const Api api(*OrtGetApiBase());
    return api;
  }

  const OrtApi* table_;
  uint32_t version_;
};

namespace detail {

template <class T>
using Owner = std::unique_ptr<T, void (*)(T*)>;

inline std::string quoted(std::string_view name) {
  std::string text = "'";
  for (const char c : name) text += c == '\0' ? std::string("\\0") : std::string(1, c);
  return text + "'";
}

// The C ABI would silently cut the text at a NUL.
inline const char* c_string(const std::string& text, std::string_view what) {
  if (text.find('\0') != std::string::npos)  // NOLINT(readability-container-contains): C++20 has none
    throw NameError(std::string(what) + " " + detail::quoted(text) + " holds a NUL character");
  return text.c_str();
}

}  // namespace detail
}  // namespace ortolan
