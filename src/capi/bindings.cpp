#include "capi/handles.h"

// It shares the memory of the values that are bound, whose handles may be released.
struct OrtIoBinding {
  struct Bound {
    std::string name;
    std::optional<OrtValue> value;
    bool is_given;                                // if not, each run makes a new one
    ortolan::engine::Provider* device = nullptr;  // where that one goes
  };

  const ortolan::engine::Signature& signature;
  std::shared_ptr<ortolan::engine::SessionProviders> providers;
  std::vector<Bound> inputs = {};
  // The ABI passes the binding of a run as const.
  mutable std::vector<Bound> outputs = {};
};

namespace ortolan::engine {
namespace {

using Bound = OrtIoBinding::Bound;

// A name that is bound again keeps its place.
void set_bound(std::vector<Bound>& list, const std::string& name, const OrtValue* value, Provider* device = nullptr) {
  Bound bound = {name, value ? std::optional(*value) : std::nullopt, value != nullptr, device};
  const auto found = std::ranges::find(list, name, &Bound::name);
  (found == list.end() ? list.emplace_back() : *found) = std::move(bound);
}

void run_bound(OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  if (options && !options->adapters.empty())
    session.loaded().logger().log(Severity::Warning, "LoRA adapters have no effect on a run with a binding");
  SmallVector<const char*, 16> input_names;
  SmallVector<const OrtValue*, 16> inputs;
  for (const Bound& input : binding.inputs) {
    input_names.push_back(input.name.c_str());
    inputs.push_back(&*input.value);
  }
  SmallVector<const char*, 16> output_names;
  SmallVector<OrtValue*, 16> outputs;
  for (Bound& output : binding.outputs) {
    output_names.push_back(output.name.c_str());
    if (!output.is_given) output.value.reset();
    outputs.push_back(output.value ? &*output.value : nullptr);
  }
  run(session, options, input_names, inputs, output_names, outputs, false);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!binding.outputs[i].is_given) binding.outputs[i].value = std::move(*std::unique_ptr<OrtValue>(outputs[i]));
  }
  if (std::ranges::none_of(binding.outputs, &Bound::device)) return;
  const OrtRunOptions none;
  binding.providers->around_run(none, nullptr, [&] {
    for (Bound& output : binding.outputs) {
      if (output.device) output.value = output.device->upload(*output.value);
    }
  });
}

// A block from a caller's allocator that goes back there unless it is released.
template <class T>
auto block_for_caller(OrtAllocator& allocator, size_t count) {
  const auto free = [&allocator](T* block) { allocator.Free(&allocator, static_cast<void*>(block)); };
  return std::unique_ptr<T, decltype(free)>(
      count == 0 ? nullptr : static_cast<T*>(allocate_for_caller(allocator, count * sizeof(T))), free);
}

void output_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths, size_t& count) {
  std::string names;
  for (const Bound& output : binding.outputs) names += output.name;
  auto characters = block_for_caller<char>(allocator, names.size());
  lengths = block_for_caller<size_t>(allocator, binding.outputs.size()).release();
  std::ranges::copy(names, text = characters.release());
  std::ranges::transform(binding.outputs, lengths, [](const Bound& output) { return output.name.size(); });
  count = binding.outputs.size();
}

// An output that has not been computed yet is an optional without a value.
void output_values(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  std::vector<std::unique_ptr<OrtValue>> made;
  made.reserve(binding.outputs.size());
  for (const Bound& output : binding.outputs)
    made.push_back(std::make_unique<OrtValue>(output.value.value_or(OrtValue{Container::none()})));
  values = block_for_caller<OrtValue*>(allocator, made.size()).release();
  std::ranges::transform(made, values, [](auto& value) { return value.release(); });
  count = made.size();
}

}  // namespace

void bind_bindings(OrtApi& api) {
  ORTOLAN_BIND(CreateIoBinding, [](OrtSession& session, OrtIoBinding*& out) {
    out = new OrtIoBinding{session.loaded(), session.providers};
  });
  api.ReleaseIoBinding = release;
  ORTOLAN_BIND(BindInput, [](OrtIoBinding& binding, Text name, const OrtValue& value) {
    try {
      binding.signature.input_index(name.text, binding.inputs.size());
    } catch (const Error& error) {
      throw Error(ErrorCode::Failed, error.what());
    }
    set_bound(binding.inputs, name, &value);
  });
  ORTOLAN_BIND(BindOutput, [](OrtIoBinding& binding, Text name, const OrtValue& value) {
    set_bound(binding.outputs, name, &value);
  });
  ORTOLAN_BIND(BindOutputToDevice, [](OrtIoBinding& binding, Text name, const OrtMemoryInfo& memory) {
    Provider* device = binding.providers && !memory.is_reachable() ? binding.providers->owner_of(memory) : nullptr;
    check(device || memory.is_reachable(), ErrorCode::Failed, "no provider of the session has {} memory",
          quote(memory.name));
    set_bound(binding.outputs, name, nullptr, device);
  });
  api.ClearBoundInputs = [](OrtIoBinding* binding) { binding->inputs.clear(); };
  api.ClearBoundOutputs = [](OrtIoBinding* binding) { binding->outputs.clear(); };
  ORTOLAN_BIND(RunWithBinding, run_bound);
  ORTOLAN_BIND(GetBoundOutputNames, output_names);
  ORTOLAN_BIND(GetBoundOutputValues, output_values);

  // A run makes its own copies, and waits for them.
  ORTOLAN_BIND(SynchronizeBoundInputs, [](OrtIoBinding& /*binding*/) {});
  ORTOLAN_BIND(SynchronizeBoundOutputs, [](OrtIoBinding& /*binding*/) {});
}

}  // namespace ortolan::engine
