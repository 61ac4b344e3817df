#include "base/companion.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"

namespace ortolan::engine {

void* companion_function(const char* library, const char* name) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&companion_function), &own);
  const std::filesystem::path path = std::filesystem::weakly_canonical(own.dli_fname).replace_filename(library);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = handle ? dlsym(handle, name) : nullptr;
  if (function == nullptr) fail(ErrorCode::NotImplemented, "it needs the library {}: {}", library, dlerror());
  return function;
}

}  // namespace ortolan::engine
