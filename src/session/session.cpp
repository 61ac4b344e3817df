#include "session/session.h"

#include <ctime>

#include "base/cpu.h"
#include "base/file.h"
#include "graph/declared_types.h"
#include "kernels/dispatch.h"
#include "onnx/normalize.h"
#include "onnx/survey.h"
#include "session/inputs.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// Files often leave out an output's type or shape. What is declared is reported as it stands, as other engines do.
void complete_output(ValueInfo& info, const Fact& fact, const Graph& graph, const std::vector<ValueInfo>& inputs) {
  if (fact.type == ElementType::Container) {
    ValueInfo computed = declaration_of(fact);
    computed.name = info.name;
    if (!info.inner || info.inner->kind == ValueInfo::kUnknown) info = std::move(computed);
    return;
  }
  info.kind = ValueInfo::kTensor;
  info.type = fact.type;
  if (!fact.shape || (info.shape && info.shape->size() != fact.rank())) return;
  if (!info.shape) info.shape.emplace(fact.rank());
  for (size_t axis = 0; axis < fact.rank(); ++axis) {
    DeclaredDim& declared = (*info.shape)[axis];
    const Dim& dim = (*fact.shape)[axis];
    if (declared.size < 0 && dim.is_constant()) declared = {dim.value()};
    for (size_t i = 0; declared.size < 0 && declared.name.empty() && i < graph.symbols.size(); ++i) {
      const auto [input, input_axis] = graph.symbols[i];
      if (dim == (*graph.inputs()[input]->fact.shape)[input_axis]) declared = (*inputs[input].shape)[input_axis];
    }
  }
}

}  // namespace

Session::Session(const Environment& environment, Model model, SessionOptions options)
    : Signature(apply_overrides(model, options)),
      options_(std::move(options)),
      logger_(environment.logger_for(options_)),
      team_(environment.team_for(options_)),
      budget_(Bounds::current_budget() ? Bounds::current_budget()->shared_from_this() : nullptr),
      time_limit_(time_limit_in(options_.config)),
      context_{*team_,  environment.allocator_for(options_), options_.optimize,
               logger_, options_.shared_weights.get(),       options_.cancel_load.get()},
      is_profiling_(options_.profile_prefix.has_value()) {
  const size_t nodes = model.graph.nodes.size();
  const char* instruction_set = kernels().name;
  const FloatMode mode(FloatMode::kKeep);
  compile(std::move(model));
  context_.cancel = nullptr;
  logger_.log(Severity::Info, format("compiled {} nodes into {} steps, for {} and {} thread(s)", nodes,
                                     main_->preferred_program().steps.size(), instruction_set, team_->size()));
}

Session::~Session() {
  try {
    end_profiling();
  } catch (const std::exception& error) {
    logger_.log(Severity::Error, error.what());
  }
}

// The way of a model. Up to `normalize` it is standard ONNX, and that is where providers can take their share.
void Session::compile(Model model) {
  context_.poll();
  check_supported(model, options_.custom_operators);
  if (const std::vector<std::string> newer = unknown_versions(model); !newer.empty()) {
    logger_.log(Severity::Warning,
                format("the model has {}, which is newer than this release; its operators run with the newest "
                       "meaning that is known",
                       join(newer, " and ")));
  }
  SettledWeights settled;
  const auto compile_body = [&](Graph graph) {
    CompiledGraph::settle(graph, context_, settled);
    return std::make_shared<const CompiledGraph>(std::move(graph), context_);
  };
  const auto poll = [&] { context_.poll(); };
  const LoweringHooks hooks = {options_.custom_operators, compile_body, poll};
  if (!overridable_.empty()) {
    Graph graph = normalize(model, all_inputs_, hooks);
    CompiledGraph::settle(graph, context_, settled);
    overriding_graph_ = graph.clone();
    defaults_.resize(overridable_.size());
    for (const Initializer& initializer : model.graph.initializers) {
      const auto input = input_names_.positions.find(initializer.name);
      if (input == input_names_.positions.end()) continue;
      defaults_[input->second - inputs_.size()] = dense_copy(initializer.value, *team_);
    }
  }
  Graph graph = normalize(model, inputs_, hooks);
  save_model(model, options_);
  model = {};
  CompiledGraph::settle(graph, context_, settled);
  for (size_t i = 0; i < outputs_.size(); ++i) complete_output(outputs_[i], graph.outputs()[i]->fact, graph, inputs_);
  main_.emplace(std::move(graph), context_, inputs_, outputs_);
}

const CompiledGraph& Session::overriding() {
  const std::scoped_lock lock(overriding_mutex_);
  if (!overriding_) {
    const FloatMode mode(FloatMode::kKeep);
    const Bounds::Scope to_the_end({budget_.get()});
    overriding_.emplace(overriding_graph_->clone(), context_, all_inputs_, outputs_);
    overriding_graph_.reset();
  }
  return *overriding_;
}

void Session::run(RunRequest request, const std::atomic<bool>* stop,
                  std::optional<std::chrono::milliseconds> time_limit) {
  if (!time_limit) time_limit = time_limit_;
  std::optional<Bounds::Scope> scope;
  if (budget_ || stop || time_limit)
    scope.emplace(
        Bounds{budget_.get(), stop, time_limit ? std::optional(Bounds::Clock::now() + *time_limit) : std::nullopt});
  SmallVector<const Tensor*, 8> inputs(request.inputs.begin(), request.inputs.end());
  const bool overrides = std::any_of(inputs.begin() + inputs_.size(), inputs.end(), std::identity());
  if (!overrides) inputs.resize(inputs_.size());
  std::list<Tensor> adapted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr && i >= inputs_.size()) inputs[i] = &defaults_[i - inputs_.size()];
    inputs[i] = admit_input(all_inputs_[i], inputs[i], adapted);
  }
  request.inputs = inputs;
  if (request.logger == nullptr) request.logger = &logger_;
  if (request.profile == nullptr && is_profiling_.load(std::memory_order_relaxed)) request.profile = &profile_;
  (overrides ? overriding() : *main_).run(request);
  for (size_t i = 0; i < request.wanted.size(); ++i) {
    // Callers see an optional tensor that is there as the tensor itself.
    Tensor& output = *request.outputs[i];
    if (output.type == ElementType::Container && output.data &&
        outputs_[request.wanted[i]].inner->kind == ValueInfo::kTensor &&
        outputs_[request.wanted[i]].kind == ValueInfo::kOptional)
      output = dense_copy(Container::of(output).items()[0]);
  }
}

std::optional<std::chrono::system_clock::time_point> Session::profiling_start() const {
  return options_.profile_prefix ? std::optional(profile_.start()) : std::nullopt;
}

std::string Session::end_profiling() {
  return is_profiling_.exchange(false) ? write_profile(profile_, *options_.profile_prefix) : std::string();
}

std::string Session::write_profile(const Profile& profile, const std::string& prefix) const {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::string stamp(32, '\0');
  stamp.resize(std::strftime(stamp.data(), stamp.size(), "%Y-%m-%d_%H-%M-%S", localtime_r(&now, &local)));
  const std::string more = &profile == &profile_ && options_.more_events ? options_.more_events() : "";
  const std::string text =
      profile.to_json(options_.flag("ortolan.profile_hardware_limits") ? team_.get() : nullptr, more);
  return write_new_file(format("{}_{}", prefix, stamp), ".json", text);
}

}  // namespace ortolan::engine
