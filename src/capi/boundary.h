#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "handles/status.h"

// A slot is written as a function that throws, with references for the arguments that must not be null. `Slot` turns it
// into one that checks those arguments and returns a status.
namespace ortolan::engine {

// A string argument that must not be null.
struct Text {
  const char* text;

  operator std::string() const { return text; }
};

template <size_t N>
struct SlotName {
  constexpr SlotName(const char (&name)[N]) { std::copy_n(name, N, text); }

  char text[N]{};
};

template <class Wanted, class Given>
Wanted convert_argument(Given given, const char* slot, size_t position) {
  if constexpr (std::is_reference_v<Wanted> || std::is_same_v<Wanted, Text>) {
    check(given != nullptr, "{}: argument {} must not be null", slot, position + 1);
  }
  if constexpr (std::is_reference_v<Wanted>) {
    return *given;
  } else {
    return Wanted{given};
  }
}

template <SlotName kName, auto kFunction, class Signature, class Written = decltype(+kFunction)>
struct Slot;

template <SlotName kName, auto kFunction, class... Given, class... Wanted>
struct Slot<kName, kFunction, OrtStatus* (*)(Given...), void (*)(Wanted...)> {
  static OrtStatus* call(Given... given) noexcept {
    try {
      [&]<size_t... kPosition>(std::index_sequence<kPosition...>) {
        kFunction(convert_argument<Wanted>(given, kName.text, kPosition)...);
      }(std::index_sequence_for<Given...>());
      return nullptr;
    } catch (...) {
      return status_of_current_exception();
    }
  }
};

#define ORTOLAN_BIND(name, ...)                                  \
  do {                                                           \
    constexpr auto kFunction = __VA_ARGS__;                      \
    api.name = Slot<#name, kFunction, decltype(api.name)>::call; \
  } while (false)

template <class T>
void release(T* handle) noexcept {
  delete handle;
}

template <class T>
std::span<T> array_argument(T* items, size_t count, std::string_view what) {
  check(items != nullptr || count == 0, "{} must not be null", what);
  return {items, count};
}

inline std::string text_at(std::span<const char* const> texts, size_t index, std::string_view what) {
  check(texts[index] != nullptr, "{} {} is null", what, index);
  return texts[index];
}

// Each fills its share of the table.
using Binder = void(OrtApi& api);
Binder bind_allocators, bind_attributes, bind_bindings, bind_compatibility, bind_containers, bind_custom_operators,
    bind_devices, bind_environment, bind_graphs, bind_kernels, bind_key_values, bind_memory_info, bind_model_parts,
    bind_options, bind_run_options, bind_runs, bind_sessions, bind_sparse_tensors, bind_strings, bind_threads,
    bind_type_info, bind_values, bind_vendors;
void bind_model_editor(OrtModelEditorApi& api);
void bind_type_editor(OrtModelEditorApi& api);
void bind_compile(OrtCompileApi& api);
void bind_interop(OrtInteropApi& api);
void bind_plugin_devices(OrtEpApi& api);
void bind_plugin_kernels(OrtEpApi& api);

// The one slot that the oldest clients expect to behave differently.
void bind_old_string_attribute(OrtApi& api);

}  // namespace ortolan::engine
