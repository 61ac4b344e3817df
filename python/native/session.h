#pragma once

#include "options.h"

namespace ortolan::python {

// What Python's InferenceSession derives from, so that `run` passes through no Python code.
class Session {
 public:
  // A run holds on to this, since the Python object may load its model again meanwhile.
  struct Loaded {
    ~Loaded();

    nb::object options;
    OrtSession* handle = nullptr;
    nb::tuple output_names;
  };

  // From a path, or from bytes.
  void load(const nb::bytes& source, bool is_path, const LoadOptions& options);
  const std::shared_ptr<Loaded>& loaded() const;
  OrtSession* raw() const { return loaded()->handle; }

 private:
  std::shared_ptr<Loaded> loaded_;
};

void bind_runs(nb::module_& module, nb::class_<Session>& session);

}  // namespace ortolan::python
