// An audit library for the dynamic linker (see rtld-audit(7)). Wherever a process asks for ONNX Runtime's library, it
// gets the one in this library's folder.
#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstring>

namespace {

char replacement[PATH_MAX];
bool has_replaced = false;

// libonnxruntime.so with any version, and with the hash that the tools for Python wheels add after a hyphen.
bool is_onnxruntime(const char* file) {
  constexpr char kStem[] = "libonnxruntime";
  if (std::strncmp(file, kStem, sizeof kStem - 1) != 0) return false;
  const char* rest = file + sizeof kStem - 1;
  if (*rest == '-') rest += 1 + std::strspn(rest + 1, "0123456789abcdef");
  return std::strncmp(rest, ".so", 3) == 0 && rest[3 + std::strspn(rest + 3, ".0123456789")] == '\0';
}

}  // namespace

extern "C" [[gnu::visibility("default")]] unsigned la_version(unsigned version) {
  Dl_info own{};
  dladdr(static_cast<void*>(replacement), &own);
  const char* slash = std::strrchr(own.dli_fname, '/');
  const int folder_length = slash ? static_cast<int>(slash + 1 - own.dli_fname) : 0;
  std::snprintf(replacement, sizeof replacement, "%.*slibonnxruntime.so.1", folder_length, own.dli_fname);
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

extern "C" [[gnu::visibility("default")]] char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned stage) {
  const char* slash = std::strrchr(name, '/');
  // The linker checks symbol versions by the name that was asked for. It gives a library that is already loaded that
  // name too only if the search has begun under it.
  const bool must_search = has_replaced && stage == LA_SER_ORIG && slash == nullptr;
  if (must_search || !is_onnxruntime(slash ? slash + 1 : name)) return const_cast<char*>(name);
  has_replaced = true;
  return replacement;
}
