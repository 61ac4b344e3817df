#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <ortolan/ortolan.hpp>

#include "lock.h"

// The Python package reaches the engine through its C API, like any other program.
namespace ortolan::python {

namespace nb = nanobind;

using detail::Owner;
using Pairs = std::map<std::string, std::string>;

const Api& api();
// It is made on first need, and lasts.
OrtEnv* environment();
const OrtMemoryInfo* cpu_memory();
// Of the device with that address, or of the processor for 0.
const OrtMemoryInfo* device_memory(uintptr_t device);

void call(auto slot, auto... arguments) { api().check((api().operator->()->*slot)(arguments...)); }

template <class Result>
Result get(auto slot, auto... arguments) {
  return api().get<Result>(slot, arguments...);
}

// Calls a slot that makes a handle.
template <class T>
Owner<T> make(auto slot, auto release, auto... arguments) {
  return {get<T*>(slot, arguments...), api().operator->()->*release};
}

// Bytes that are not UTF-8 survive as surrogates.
nb::str decode(std::string_view text);

inline const char* c_string(const std::string& text) { return detail::c_string(text, "the text"); }

// Calls a function of ortolan._bridge.
nb::object bridge(const char* name, auto&&... arguments) {
  return surviving_exit([&] {
    return nb::module_::import_("ortolan._bridge").attr(name)(std::forward<decltype(arguments)>(arguments)...);
  });
}

using Binder = void(nb::module_& module);
Binder bind_library, bind_options, bind_providers, bind_sessions, bind_values;

}  // namespace ortolan::python
