#include "library.h"

#include <dlfcn.h>

namespace ortolan::python {
namespace {

OrtEnv* the_environment = nullptr;

// By its path: another package may have loaded ONNX Runtime under the same name.
const OrtApiBase& load_library() {
  Dl_info own{};
  dladdr(static_cast<void*>(&the_environment), &own);
  const auto path = std::filesystem::absolute(own.dli_fname).replace_filename("lib/libonnxruntime.so.1");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw nb::import_error(dlerror());
  return *reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
}

void share_threads(int count) {
  if (the_environment) throw Error("the shared threads must be set up before anything else is done", ORT_FAIL);
  const auto options = make<OrtThreadingOptions>(&OrtApi::CreateThreadingOptions, &OrtApi::ReleaseThreadingOptions);
  call(&OrtApi::SetGlobalIntraOpNumThreads, options.get(), count);
  the_environment =
      get<OrtEnv*>(&OrtApi::CreateEnvWithGlobalThreadPools, ORT_LOGGING_LEVEL_WARNING, "ortolan", options.get());
}

void register_arena(size_t most_bytes) {
  const auto settings = make<OrtArenaCfg>(&OrtApi::CreateArenaCfg, &OrtApi::ReleaseArenaCfg, most_bytes, -1, -1, -1);
  const auto memory = make<OrtMemoryInfo>(&OrtApi::CreateCpuMemoryInfo, &OrtApi::ReleaseMemoryInfo, OrtArenaAllocator,
                                          OrtMemTypeDefault);
  call(&OrtApi::CreateAndRegisterAllocator, environment(), memory.get(), settings.get());
}

void translate(const std::exception_ptr& thrown, void* /*state*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = bridge("exception", static_cast<int>(error.code()), decode(error.what()));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

const Api& api() {
  static const Api loaded(load_library());
  return loaded;
}

OrtEnv* environment() {
  if (the_environment == nullptr)
    the_environment = get<OrtEnv*>(&OrtApi::CreateEnv, ORT_LOGGING_LEVEL_WARNING, "ortolan");
  return the_environment;
}

const OrtMemoryInfo* cpu_memory() {
  static const auto* const memory = get<const OrtMemoryInfo*>(&OrtApi::AllocatorGetInfo, api().allocator());
  return memory;
}

nb::str decode(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void bind_library(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("release") = load_library().GetVersionString();
  module.attr("build_info") = api()->GetBuildInfoString();
  module.def("share_threads", share_threads);
  module.def("register_arena", register_arena);
  module.def("set_log_level", [](int level) {
    call(&OrtApi::UpdateEnvWithCustomLogLevel, environment(), static_cast<OrtLoggingLevel>(level));
  });
}

}  // namespace ortolan::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace ortolan::python;
  // Programs keep sessions in globals until the very end.
  nb::set_leak_warnings(false);
  for (Binder* bind : {bind_library, bind_values, bind_options, bind_sessions, bind_providers}) bind(module);
}
