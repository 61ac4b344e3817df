// The engine's parsers: ONNX, the .ort format, LoRA adapters and lists of affinities.
#include "base/bounds.h"
#include "base/thread.h"
#include "onnx/ort_format.h"
#include "onnx/reader.h"
#include "onnx/writer.h"

using namespace ortolan::engine;

namespace {

bool is_accepted(FunctionRef<void()> read) try {
  read();
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes(data, size);
  const auto budget = std::make_shared<MemoryBudget>(size_t{4} << 20);
  const Bounds::Scope scope({budget.get()});
  is_accepted([&] { parse_affinities(bytes); });
  is_accepted([&] { read_adapter(bytes); });
  std::string saved;
  if (!is_accepted(
          [&] { saved = model_bytes(read_model_bytes(bytes, {.wants_inner_values = true}), "model.onnx", {}); }))
    return 0;
  is_accepted([&] { read_model_bytes(saved); });
  return 0;
}
