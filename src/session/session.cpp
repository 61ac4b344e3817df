#include "session/session.h"

#include <ctime>

#include "base/cpu.h"
#include "base/file.h"
#include "base/limits.h"
#include "kernels/dispatch.h"
#include "onnx/normalize.h"
#include "passes/passes.h"

namespace ortolan::engine {
namespace {

int thread_count(const SessionOptions& options) {
  check(options.threads <= limits::kThreads, "{} threads are past the limit of {}", options.threads, limits::kThreads);
  return options.threads > 0 ? options.threads : usable_cores();
}

std::vector<std::string> names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  std::ranges::transform(values, std::back_inserter(names), &ValueInfo::name);
  return names;
}

// Lets the passes guess, starting with the guess that dimensions of one name are equal.
void allow_assumptions(Graph& graph, const std::vector<ValueInfo>& inputs) {
  graph.assumptions = Assumptions(true);
  std::map<std::string_view, Dim> by_name;
  for (const Graph::Symbol& symbol : graph.symbols) {
    const std::string& name = (*inputs[symbol.input].shape)[symbol.axis].name;
    Dim& dim = (*graph.inputs()[symbol.input]->fact.shape)[symbol.axis];
    // Converters write "?" or "None" for any dimension that they do not know.
    if (name.empty() || name == "?" || name == "None") continue;
    const Dim& first = by_name.try_emplace(name, dim).first->second;
    if (graph.assumptions.equal(first, dim)) dim = first;
  }
}

// Files often leave out an output's type or shape. What is declared is reported as it stands, as other engines do.
void complete_output(ValueInfo& info, const Fact& fact, const Graph& graph, const std::vector<ValueInfo>& inputs) {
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

Session::Session(std::shared_ptr<Environment> environment, Model model, SessionOptions options)
    : environment_(std::move(environment)),
      options_(std::move(options)),
      allocator_(options_.flag("session.use_env_allocators") ? environment_->allocator() : nullptr),
      metadata_(std::move(model.metadata)),
      inputs_(fed_inputs(model.graph)),
      outputs_(model.graph.outputs),
      input_names_(inputs_),
      output_names_(outputs_),
      team_(thread_count(options_), options_.flag("session.intra_op.allow_spinning", true)),
      is_profiling_(options_.profile_prefix.has_value()) {
  const size_t nodes = model.graph.nodes.size();
  const char* instruction_set = kernels().name;
  const FloatMode mode(FloatMode::kKeep);
  compile(std::move(model));
  log(Severity::Info, format("compiled {} nodes into {} steps, for {} and {} thread(s)", nodes,
                             preferred_program().steps.size(), instruction_set, team_.size()));
}

Session::~Session() {
  try {
    end_profiling();
  } catch (const std::exception& error) {
    log(Severity::Error, error.what());
  }
}

// The way of a model. Up to the first line it is standard ONNX, and that is where providers can take their share.
void Session::compile(Model model) {
  Graph graph = normalize(model);
  model = {};
  if (options_.optimize) {
    simplify(graph, team_);
    fold_into_convolutions(graph, team_);
  }
  settle_constants(graph, team_);
  for (size_t i = 0; i < outputs_.size(); ++i) complete_output(outputs_[i], graph.outputs()[i]->fact, graph, inputs_);

  if (options_.optimize && !graph.symbols.empty()) {
    Graph hopeful = graph.clone();
    allow_assumptions(hopeful, inputs_);
    try {
      specialized_ = finish(std::move(hopeful));
    } catch (const Error& error) {
      log(Severity::Info, format("the declared shapes contradict each other ({}), so none is relied on", error.what()));
    }
  }
  if (specialized_ == nullptr) {
    general_ = finish(std::move(graph));
  } else if (specialized_->program().assumptions.has_guards()) {
    general_graph_ = graph.clone();  // without what the passes have erased
  }
}

std::unique_ptr<Executor> Session::finish(Graph graph) {
  if (options_.optimize) {
    simplify(graph, team_);
    rewrite_norms(graph);
    rewrite_activations(graph);
    rewrite_attention(graph);
    simplify(graph, team_);
    settle_constants(graph, team_);
    merge_projections(graph);
    fuse_elementwise(graph);
    chain_layers(graph);
  }
  return std::make_unique<Executor>(graph, Executor::Names{names_of(inputs_), names_of(outputs_)}, team_, allocator_);
}

Executor& Session::general() {
  if (specialized_ == nullptr) return *general_;
  const std::scoped_lock lock(general_mutex_);
  if (general_ == nullptr) {
    log(Severity::Info, "these input shapes need the general program, which is compiled now");
    const FloatMode mode(FloatMode::kKeep);
    general_ = finish(general_graph_->clone());
    general_graph_.reset();
  }
  return *general_;
}

void Session::check_input(size_t index, const Tensor& tensor) const {
  const ValueInfo& declared = inputs_[index];
  if (tensor.type != declared.type)
    fail(ErrorCode::InvalidArgument, "the input {} must have the type {}, but has {}", quote(declared.name),
         declared.type, tensor.type);
  const auto fits = [](const DeclaredDim& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
  if (declared.shape && !std::ranges::equal(*declared.shape, tensor.shape, fits)) {
    fail(ErrorCode::InvalidArgument, "the input {} must have the shape {}, but has {}", quote(declared.name),
         *declared.shape, tensor.shape);
  }
}

void Session::run(RunRequest request) {
  // Programs feed the shape [1] where a scalar is declared.
  SmallVector<const Tensor*, 16> inputs(request.inputs.begin(), request.inputs.end());
  std::list<Tensor> scalars;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    if (inputs_[i].shape && inputs_[i].shape->empty() && inputs[i]->rank() > 0 && inputs[i]->count() == 1)
      inputs[i] = &scalars.emplace_back(inputs[i]->view({}, {}));
    check_input(i, *inputs[i]);
  }
  request.inputs = inputs;
  request.profile = is_profiling_.load(std::memory_order_relaxed) ? &profile_ : nullptr;
  if (specialized_ == nullptr || !specialized_->run(request)) general().run(request);
}

std::string Session::end_profiling() {
  if (!is_profiling_.exchange(false)) return {};
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::string stamp(32, '\0');
  stamp.resize(std::strftime(stamp.data(), stamp.size(), "%Y-%m-%d_%H-%M-%S", localtime_r(&now, &local)));
  const std::string text = profile_.to_json(options_.flag("ortolan.profile_hardware_limits") ? &team_ : nullptr);
  return write_new_file(format("{}_{}", *options_.profile_prefix, stamp), ".json", text);
}

Session::NameIndex::NameIndex(const std::vector<ValueInfo>& values) {
  for (size_t i = 0; i < values.size(); ++i) positions.emplace(values[i].name, i);
}

size_t Session::NameIndex::find(std::string_view name, size_t guess, std::string_view side,
                                const std::vector<ValueInfo>& values) const {
  if (guess < values.size() && values[guess].name == name) return guess;
  if (const auto found = positions.find(name); found != positions.end()) return found->second;
  std::vector<std::string> known;
  std::ranges::transform(values, std::back_inserter(known), [](const ValueInfo& value) { return quote(value.name); });
  fail(ErrorCode::InvalidArgument, "the model has no {} {}; its {}s are {}", side, quote(name), side,
       known.empty() ? "none" : join(known));
}

}  // namespace ortolan::engine
