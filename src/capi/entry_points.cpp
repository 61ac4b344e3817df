#include "capi/handles.h"

// A program that was linked to ONNX Runtime asks for the two entry points with the version of that very release, so
// each is exported once for every release. The build writes the list of releases, and the matching version script.
#define ORTOLAN_EXPORT(release, separator)                                  \
  asm(".symver ortolan_api_base, OrtGetApiBase" separator "VERS_" release); \
  asm(".symver ortolan_append_cpu, OrtSessionOptionsAppendExecutionProvider_CPU" separator "VERS_" release);
#include "releases.def"

extern "C" [[gnu::visibility("default")]] const OrtApiBase* ortolan_api_base() { return &ortolan::engine::api_base(); }

extern "C" [[gnu::visibility("default")]] OrtStatus* ortolan_append_cpu(OrtSessionOptions* /*options*/,
                                                                        int /*use_arena*/) {
  return nullptr;
}
