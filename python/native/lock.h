#pragma once

#include <Python.h>
#include <unistd.h>

#include <exception>

// The interpreter's lock.
namespace ortolan::python {

// For whatever may take the lock. Python ends a daemon thread that does so during its exit by unwinding it, which
// nanobind answers with an abort. Such a thread sleeps here until the process is gone.
auto surviving_exit(const auto& action) {
  try {
    return action();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    while (true) pause();
  }
}

class WithoutLock {
 public:
  WithoutLock() = default;
  ~WithoutLock() {
    surviving_exit([this] { PyEval_RestoreThread(thread_); });
  }
  WithoutLock(const WithoutLock&) = delete;
  WithoutLock& operator=(const WithoutLock&) = delete;

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace ortolan::python
