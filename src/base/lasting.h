#pragma once

#include <cstddef>
#include <new>

namespace ortolan::engine {

// The one T of the process. It is never destroyed, because sessions and values may be released at any point of an exit.
template <class T>
T& lasting() {
  alignas(T) static std::byte room[sizeof(T)];
  static T* const object = new (room) T;
  return *object;
}

}  // namespace ortolan::engine
