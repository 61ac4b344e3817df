#include "peer.h"

#include <dlfcn.h>

#include "formats/onnx.h"
#include "output.h"

namespace ortolan::cli {

Api load_library(const std::string& path) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  // By an absolute path, since a bare name would find our own library, which is already loaded under the same one.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(std::format("cannot load the library '{}': {}", path, dlerror()));
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (entry == nullptr) throw Error(std::format("'{}' does not export OrtGetApiBase", path));
  return Api(*entry());
}

double tolerance_for(const Arguments& arguments) {
  if (arguments.tolerance) return *arguments.tolerance;
  const std::optional<Outline> outline = outline_of(read_file(arguments.model));
  return outline && (outline->parameters.contains(Type::Float16) || outline->parameters.contains(Type::BFloat16))
             ? 1e-2
             : 1e-4;
}

}  // namespace ortolan::cli
