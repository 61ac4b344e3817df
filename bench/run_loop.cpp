#include <ortolan/abi.h>

// The loop that race.py times, so that Python's own cost stays out of the figures.
extern "C" {

struct Call {
  const char* const* input_names;
  const OrtValue* const* inputs;
  size_t input_count;
  const char* const* output_names;
  size_t output_count;
  OrtValue** outputs;
};

[[gnu::visibility("default")]] OrtStatus* run_loop(const OrtApi* api, OrtSession* session, const Call* calls, int count,
                                                   int passes) {
  for (int i = 0; i < count * passes; ++i) {
    const Call& call = calls[i % count];
    OrtStatus* status = api->Run(session, nullptr, call.input_names, call.inputs, call.input_count, call.output_names,
                                 call.output_count, call.outputs);
    if (status != nullptr) return status;
    for (size_t output = 0; output < call.output_count; ++output) {
      api->ReleaseValue(call.outputs[output]);
      call.outputs[output] = nullptr;
    }
  }
  return nullptr;
}
}
