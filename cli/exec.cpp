#include <dlfcn.h>
#include <unistd.h>

#include <system_error>

#include "commands.h"

namespace ortolan::cli {

ExitCode exec(const Arguments& arguments) {
  Dl_info library{};
  dladdr(OrtGetApiBase(), &library);
  std::string audit = std::filesystem::canonical(library.dli_fname).replace_filename("libortolan_redirect.so");
  // The dynamic linker would only warn, and let the program run on ONNX Runtime.
  if (!std::filesystem::exists(audit)) throw Error("cannot find " + audit);
  if (audit.contains(':')) throw Error("LD_AUDIT cannot hold the path " + audit + ", which has a colon");
  if (const char* others = std::getenv("LD_AUDIT"); others && *others) audit += std::string(":") + others;
  setenv("LD_AUDIT", audit.c_str(), 1);

  std::vector<std::string> words = arguments.program;
  std::vector<char*> pointers(words.size() + 1, nullptr);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  execvp(pointers[0], pointers.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + detail::quoted(words[0]));
}

}  // namespace ortolan::cli
