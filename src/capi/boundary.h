#pragma once

#include <ortolan/abi.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"

// A slot is written as a function that throws, with references for the arguments that must not be null. `Slot` turns it
// into one that checks those arguments and returns a status.
namespace ortolan::engine {

// Never fails: without memory for the message, it gives a status that says so.
OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept;
OrtStatus* status_of_current_exception() noexcept;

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

// Each fills its share of the table.
void bind_containers(OrtApi& api);
void bind_environment(OrtApi& api);
void bind_key_values(OrtApi& api);
void bind_memory(OrtApi& api);
void bind_options(OrtApi& api);
void bind_sessions(OrtApi& api);
void bind_status(OrtApi& api);
void bind_strings(OrtApi& api);
void bind_type_info(OrtApi& api);
void bind_values(OrtApi& api);

}  // namespace ortolan::engine
