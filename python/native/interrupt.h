#pragma once

#include "options.h"

namespace ortolan::python {

// Lets go of the interpreter's lock for the length of a run. On the main thread, Ctrl-C ends that run.
class Unlocked {
 public:
  explicit Unlocked(RunControl* given);
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  OrtRunOptions* options() const { return control_ ? control_->handle.get() : nullptr; }

 private:
  RunControl* control_;
  bool is_watched_;
  std::optional<WithoutLock> released_;
};

// `run` takes the options, and returns a status.
void run_unlocked(RunControl* control, const auto& run) {
  OrtStatus* status = run(Unlocked(control).options());
  if (status != nullptr && PyErr_CheckSignals() != 0) {
    api()->ReleaseStatus(status);
    throw nb::python_error();
  }
  api().check(status);
}

}  // namespace ortolan::python
