#pragma once

#include "library.h"

namespace ortolan::python {

// The options of one load. The session keeps them, and with them all that they refer to.
struct LoadOptions {
  Owner<OrtSessionOptions> handle =
      make<OrtSessionOptions>(&OrtApi::CreateSessionOptions, &OrtApi::ReleaseSessionOptions);
  nb::list kept;
};

struct RunControl {
  Owner<OrtRunOptions> handle = make<OrtRunOptions>(&OrtApi::CreateRunOptions, &OrtApi::ReleaseRunOptions);
  bool is_terminated = false;

  void set_terminate(bool terminate) {
    call(terminate ? &OrtApi::RunOptionsSetTerminate : &OrtApi::RunOptionsUnsetTerminate, handle.get());
    is_terminated = terminate;
  }
};

}  // namespace ortolan::python
