#include "options.h"

#include "values.h"

namespace ortolan::python {
namespace {

template <class T>
auto plain(const T& argument) {
  if constexpr (std::is_same_v<T, std::string>) {
    return c_string(argument);
  } else {
    return argument;
  }
}

// A method that passes its arguments on to a slot.
template <class Self, class... Arguments>
auto method(auto slot) {
  return [slot](Self& self, const Arguments&... arguments) { call(slot, self.handle.get(), plain(arguments)...); };
}

void forward_log(void* function, OrtLoggingLevel level, const char* category, const char* id, const char* location,
                 const char* message) noexcept {
  surviving_exit([&] {
    const PyGILState_STATE before = PyGILState_Ensure();
    try {
      nb::handle(static_cast<PyObject*>(function))(static_cast<int>(level), category, decode(id), location,
                                                   decode(message));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("the log function");
    }
    PyGILState_Release(before);
  });
}

void add_initializer(LoadOptions& options, const std::string& name, const HeldValue& value, bool is_external) {
  options.kept.append(nb::find(value));
  const char* text = c_string(name);
  const OrtValue* handle = value.handle.get();
  is_external ? call(&OrtApi::AddExternalInitializers, options.handle.get(), &text, &handle, size_t{1})
              : call(&OrtApi::AddInitializer, options.handle.get(), text, handle);
}

void add_file(LoadOptions& options, const std::string& name, const nb::bytes& content) {
  options.kept.append(content);
  const char* text = c_string(name);
  auto* bytes = const_cast<char*>(content.c_str());
  const size_t size = content.size();
  call(&OrtApi::AddExternalInitializersFromFilesInMemory, options.handle.get(), &text, &bytes, &size, size_t{1});
}

struct Adapter {
  Owner<OrtLoraAdapter> handle{nullptr, api()->ReleaseLoraAdapter};
};

void bind_run_options(nb::module_& module) {
  using Self = RunControl;
  using Text = std::string;
  nb::class_<Adapter>(module, "LoraAdapter").def(nb::init<>()).def("Load", [](Adapter& adapter, const Text& path) {
    adapter.handle.reset(get<OrtLoraAdapter*>(&OrtApi::CreateLoraAdapter, c_string(path), nullptr));
  });
  const auto number = [](auto slot) { return [slot](const Self& self) { return get<int>(slot, self.handle.get()); }; };
  nb::class_<Self>(module, "RunOptions", nb::dynamic_attr())
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const Self& self) { return self.is_terminated; }, &Self::set_terminate)
      .def_prop_rw("log_severity_level", number(&OrtApi::RunOptionsGetRunLogSeverityLevel),
                   method<Self, int>(&OrtApi::RunOptionsSetRunLogSeverityLevel))
      .def_prop_rw("log_verbosity_level", number(&OrtApi::RunOptionsGetRunLogVerbosityLevel),
                   method<Self, int>(&OrtApi::RunOptionsSetRunLogVerbosityLevel))
      .def_prop_rw(
          "logid", [](const Self& self) { return get<const char*>(&OrtApi::RunOptionsGetRunTag, self.handle.get()); },
          method<Self, Text>(&OrtApi::RunOptionsSetRunTag))
      .def("add_run_config_entry", method<Self, Text, Text>(&OrtApi::AddRunConfigEntry))
      .def("get_run_config_entry",
           [](const Self& self, const Text& key) {
             const char* value = api()->GetRunConfigEntry(self.handle.get(), c_string(key));
             return value ? value : throw std::runtime_error("the run options have no entry " + detail::quoted(key));
           })
      .def("add_active_adapter",
           [](Self& self, const Adapter& adapter) {
             call(&OrtApi::RunOptionsAddActiveLoraAdapter, self.handle.get(), adapter.handle.get());
           })
      .attr("only_execute_path_to_fetches") = false;
}

}  // namespace

void bind_options(nb::module_& module) {
  using Self = LoadOptions;
  using Text = std::string;
  nb::class_<Self>(module, "LoadOptions", nb::is_weak_referenceable())
      .def(nb::init<>())
      .def("set_threads", method<Self, int>(&OrtApi::SetIntraOpNumThreads))
      .def("use_shared_threads", method<Self>(&OrtApi::DisablePerSessionThreads))
      .def("set_optimization",
           [](Self& self, int level) {
             call(&OrtApi::SetSessionGraphOptimizationLevel, self.handle.get(),
                  static_cast<GraphOptimizationLevel>(level));
           })
      .def("profile", method<Self, Text>(&OrtApi::EnableProfiling))
      .def("save_model", method<Self, Text>(&OrtApi::SetOptimizedModelFilePath))
      .def("set_log_id", method<Self, Text>(&OrtApi::SetSessionLogId))
      .def("set_log_level", method<Self, int>(&OrtApi::SetSessionLogSeverityLevel))
      .def("set_log_function",
           [](Self& self, const nb::callable& function) {
             self.kept.append(function);
             call(&OrtApi::SetUserLoggingFunction, self.handle.get(), forward_log, static_cast<void*>(function.ptr()));
           })
      .def("set_config", method<Self, Text, Text>(&OrtApi::AddSessionConfigEntry))
      .def("fix_named_dimension", method<Self, Text, int64_t>(&OrtApi::AddFreeDimensionOverrideByName))
      .def("fix_denoted_dimension", method<Self, Text, int64_t>(&OrtApi::AddFreeDimensionOverride))
      .def("add_operator_library", method<Self, Text>(&OrtApi::RegisterCustomOpsLibrary_V2))
      .def("set_policy",
           [](Self& self, int policy) {
             call(&OrtApi::SessionOptionsSetEpSelectionPolicy, self.handle.get(),
                  static_cast<OrtExecutionProviderDevicePolicy>(policy));
           })
      .def("add_initializer", add_initializer)
      .def("add_file", add_file)
      .def("cancel", method<Self, bool>(&OrtApi::SessionOptionsSetLoadCancellationFlag));
  bind_run_options(module);
}

}  // namespace ortolan::python
