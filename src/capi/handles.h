#pragma once

#include "base/task_queue.h"
#include "capi/boundary.h"
#include "handles/key_values.h"
#include "plugins/session_providers.h"
#include "providers/custom_operator.h"
#include "session/session.h"

// The handles that only the C tables look into.

struct OrtEnv : ortolan::engine::Environment {
  using Environment::Environment;

  int references = 0;
};

// The three parts are given one by one.
struct ThreadHooks {
  OrtCustomCreateThreadFn create = nullptr;
  OrtCustomJoinThreadFn join = nullptr;
  void* state = nullptr;

  ortolan::engine::ThreadFactory factory() const;
};

struct OrtThreadingOptions {
  ortolan::engine::TeamOptions team;
  ThreadHooks hooks;
};

struct OrtSessionOptions : ortolan::engine::SessionOptions {
  ThreadHooks thread_hooks;
  std::vector<const OrtCustomOpDomain*> domains;

  std::vector<ortolan::engine::ProviderChoice> providers;
  std::span<const std::byte> weightless_source;
  // If set, the load ends with this. It gets the compiled model, and the number of its compiled parts.
  std::function<void(const ortolan::engine::Model&, size_t)> write_context;

  std::optional<OrtExecutionProviderDevicePolicy> policy;
  EpSelectionDelegate select_devices = nullptr;
  void* selection_state = nullptr;

  // Kept only to be read back.
  bool has_memory_pattern = true;
  ExecutionMode execution_mode = ORT_SEQUENTIAL;
};

struct OrtLoraAdapter {
  std::shared_ptr<const std::vector<ortolan::engine::Initializer>> parameters;
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  std::string tag;
  int severity = -1;  // the session's
  int verbosity = 0;
  std::optional<std::string> profile_prefix;
  ortolan::engine::Config config;
  std::vector<OrtLoraAdapter> adapters;
  OrtSyncStream* stream = nullptr;
};

struct OrtPrepackedWeightsContainer {
  std::shared_ptr<ortolan::engine::SharedWeights> weights = std::make_shared<ortolan::engine::SharedWeights>();
};

// A session, or the draft of one that the model editor has yet to finish.
struct OrtSession {
 public:
  struct Draft {
    const ortolan::engine::Environment env;
    std::string bytes;  // what the model was read from, unless that is a file
    ortolan::engine::Model model = {};
    std::unique_ptr<ortolan::engine::Signature> signature = {};
  };

  // `read` gives the model. `path` is empty unless it comes from a file.
  void load(const ortolan::engine::Environment& env, const OrtSessionOptions* options,
            const OrtPrepackedWeightsContainer* shared, const std::string& path,
            ortolan::engine::FunctionRef<ortolan::engine::Model(const ortolan::engine::ReadOptions&)> read);

  const ortolan::engine::Signature& signature() const;
  // Fails for a draft.
  ortolan::engine::Session& loaded() const;

  std::unique_ptr<Draft> draft;
  std::shared_ptr<ortolan::engine::Heap> heap;
  std::shared_ptr<ortolan::engine::SessionProviders> providers;  // null without plugins
  std::optional<ortolan::engine::Assignment> assignment;

 private:
  void share_out(ortolan::engine::Model& model, const ortolan::engine::ModelSource& source, OrtSessionOptions& options,
                 const ortolan::engine::KernelHost& host);

  std::unique_ptr<ortolan::engine::Session> session_;

 public:
  // Comes last, so that its runs end before the session does.
  std::optional<ortolan::engine::TaskQueue> background;
};

struct OrtModelMetadata : ortolan::engine::Metadata {};

namespace ortolan::engine {

// OrtGetApiBase may be that of another library in the process.
const OrtApiBase& api_base() noexcept;

Severity severity_from(OrtLoggingLevel level);
// Null for a null function.
Logger::Sink sink_from(OrtLoggingFunction function, void* state);

Attributes attributes_from(const OrtOpAttr* const* attributes, size_t count);
Shape shape_argument(const int64_t* dims, size_t rank);
// A tensor of that type and shape over a caller's buffer.
Tensor borrow_tensor(void* data, size_t bytes, const Shape& shape, ONNXTensorElementDataType type);

// The caller frees each string and the list, which is null if it is empty.
char** copies_for_caller(OrtAllocator& allocator, const std::vector<std::string_view>& texts);
// Writes the text and a NUL. With a null buffer, it only reports the size.
void write_text(std::string_view text, char* buffer, size_t& size);

Config config_from(const char* const* keys, const char* const* values, size_t count);
// Fails unless the devices are registered, and of one provider.
ProviderChoice choice_of(std::span<const OrtEpDevice* const> devices);
// Applies a policy or a delegate, and leaves only plugins among the providers.
void select_providers(OrtSessionOptions& options, const Metadata& metadata);

// Where and how a model with EPContext nodes is written.
std::string context_path(const SessionOptions& options, const std::string& model_path);
WriteOptions context_write_options(const SessionOptions& options);

Model edited_model(const OrtModel& model);

void run(OrtSession& session, const OrtRunOptions* options, std::span<const char* const> input_names,
         std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
         std::span<OrtValue*> outputs, bool applies_adapters = true);

}  // namespace ortolan::engine
