#include "capi/handles.h"

namespace ortolan::engine {
namespace {

std::string_view name_at(std::span<const char* const> names, size_t index, std::string_view side) {
  check(names[index] != nullptr, "the name of {} {} is null", side, index);
  return names[index];
}

void run_now(OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
             const OrtValue* const* inputs, size_t input_count, const char* const* output_names, size_t output_count,
             OrtValue** outputs) {
  run(session, options, array_argument(input_names, input_count, "the list of input names"),
      array_argument(inputs, input_count, "the list of inputs"),
      array_argument(output_names, output_count, "the list of output names"),
      array_argument(outputs, output_count, "the list of outputs"));
}

// The caller's lists of names and inputs need not outlive the call.
void run_later(OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names, size_t output_count,
               OrtValue** outputs, RunAsyncCallbackFn callback, void* state) {
  struct Job {
    std::deque<std::string> texts;
    std::deque<OrtValue> values;
    std::vector<const char*> input_names;
    std::vector<const OrtValue*> inputs;
    std::vector<const char*> output_names;
  };
  check(callback != nullptr, "the callback must not be null");
  session.loaded();
  const auto job = std::make_shared<Job>();
  const auto kept = [&](const char* name) { return name ? job->texts.emplace_back(name).c_str() : nullptr; };
  std::ranges::transform(array_argument(input_names, input_count, "the list of input names"),
                         std::back_inserter(job->input_names), kept);
  std::ranges::transform(array_argument(output_names, output_count, "the list of output names"),
                         std::back_inserter(job->output_names), kept);
  for (const OrtValue* input : array_argument(inputs, input_count, "the list of inputs"))
    job->inputs.push_back(input ? &job->values.emplace_back(*input) : nullptr);
  session.background->post([=, &session, results = array_argument(outputs, output_count, "the list of outputs")] {
    OrtStatus* status = nullptr;
    try {
      run(session, options, job->input_names, job->inputs, job->output_names, results);
    } catch (...) {
      status = status_of_current_exception();
    }
    callback(state, outputs, status ? 0 : output_count, status);
  });
}

void run_with_options(Session& session, RunRequest request, const OrtRunOptions& options) {
  const auto run = [&] { session.run(request, &options.terminate, time_limit_in(options.config)); };
  std::optional<Logger> logger;
  if (options.severity >= 0 || !options.tag.empty()) {
    request.logger = &logger.emplace(session.logger());
    if (options.severity >= 0) logger->threshold = severity_from(static_cast<OrtLoggingLevel>(options.severity));
    if (!options.tag.empty()) logger->id += (logger->id.empty() ? "" : ":") + options.tag;
  }
  if (!options.profile_prefix) return run();
  Profile profile;
  request.profile = &profile;
  run();
  session.write_profile(profile, *options.profile_prefix);
}

void run_on_host(OrtSession& session, const OrtRunOptions* options, std::span<const char* const> input_names,
                 std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
                 std::span<OrtValue*> outputs, bool applies_adapters) {
  Session& loaded = session.loaded();
  check(!outputs.empty(), "at least one output must be asked for");
  SmallVector<const Tensor*, 8> given(loaded.all_inputs().size(), nullptr);
  const auto place_of = [&](std::string_view name, size_t guess) -> const Tensor*& {
    const Tensor*& place = given[loaded.input_index(name, guess)];
    if (place != nullptr) fail(ErrorCode::InvalidArgument, "the input {} is given twice", quote(name));
    return place;
  };
  std::list<Tensor> converted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string_view name = name_at(input_names, i, "input");
    if (inputs[i] == nullptr) fail(ErrorCode::InvalidArgument, "the input {} is null", quote(name));
    const Tensor*& place = place_of(name, i);
    try {
      place = &engine_form(*inputs[i], converted);
    } catch (const Error& error) {
      throw error.within(format("the input {}", quote(name)));
    }
  }
  for (size_t i = 0; options && applies_adapters && i < options->adapters.size(); ++i) {
    for (const auto& [name, value] : *options->adapters[i].parameters) place_of(name, 0) = &value;
  }
  SmallVector<size_t, 8> wanted;
  for (size_t i = 0; i < outputs.size(); ++i)
    wanted.push_back(loaded.output_index(name_at(output_names, i, "output"), i));

  Results results(outputs);
  const RunRequest request = {given, wanted, results.ports()};
  options ? run_with_options(loaded, request, *options) : loaded.run(request);
  results.deliver(output_names);
}

bool is_on_device(const OrtValue* value) { return value && value->is_tensor() && !memory_of(*value).is_reachable(); }

}  // namespace

void run(OrtSession& session, const OrtRunOptions* options, std::span<const char* const> input_names,
         std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
         std::span<OrtValue*> outputs, bool applies_adapters) {
  if (session.providers == nullptr)
    return run_on_host(session, options, input_names, inputs, output_names, outputs, applies_adapters);
  const SessionProviders& providers = *session.providers;
  const OrtRunOptions none;
  std::vector<OrtValue*> results(outputs.begin(), outputs.end());
  try {
    providers.around_run(options ? *options : none, options ? options->stream : nullptr, [&] {
      // A caller's values on a device pass through our memory.
      std::list<OrtValue> staged;
      std::vector<const OrtValue*> given(inputs.begin(), inputs.end());
      for (const OrtValue*& input : given)
        input = is_on_device(input) ? &staged.emplace_back(providers.to_host(*input)) : input;
      std::vector<OrtValue*> filled = results;
      for (OrtValue*& output : filled) {
        if (is_on_device(output))
          output = &staged.emplace_back(
              OrtValue{allocate_value(output->tensor.type, output->tensor.shape, default_allocator())});
      }
      run_on_host(session, options, input_names, given, output_names, filled, applies_adapters);
      std::ranges::transform(results, filled, results.begin(),
                             [](OrtValue* own, OrtValue* made) { return own ? own : made; });
      for (size_t i = 0; i < filled.size(); ++i) {
        if (filled[i] != results[i]) providers.from_host(*filled[i], *results[i]);
      }
    });
  } catch (...) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (outputs[i] == nullptr) delete results[i];
    }
    throw;
  }
  std::ranges::copy(results, outputs.begin());
}

void bind_runs(OrtApi& api) {
  ORTOLAN_BIND(Run, run_now);
  ORTOLAN_BIND(RunAsync, run_later);
}

}  // namespace ortolan::engine
