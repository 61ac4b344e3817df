#include "session/compiled_graph.h"

#include <numeric>

#include "base/cpu.h"

namespace ortolan::engine {
namespace {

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
    if (symbol.input >= inputs.size()) break;
    const std::string& name = (*inputs[symbol.input].shape)[symbol.axis].name;
    Dim& dim = (*graph.inputs()[symbol.input]->fact.shape)[symbol.axis];
    // Converters write "?" or "None" for any dimension that they do not know.
    if (name.empty() || name == "?" || name == "None") continue;
    const Dim& first = by_name.try_emplace(name, dim).first->second;
    if (graph.assumptions.equal(first, dim)) dim = first;
  }
}

}  // namespace

void CompiledGraph::settle(Graph& graph, const CompileContext& context, SettledWeights& settled) {
  rewrite_log_softmax(graph);  // for accuracy, so at every level
  if (context.optimize) {
    allow_folding(graph, context.folding);
    simplify(graph, context.team, context.folding, true);
    const bool has_narrow_weights = std::ranges::any_of(graph.all_nodes(), widens_a_weight);
    keep_weights_narrow(graph);
    if (has_narrow_weights) simplify(graph, context.team, context.folding);
    fold_into_convolutions(graph, context.team);
  }
  settle_constants(graph, context.team, settled, context.shared_weights, [&] { context.poll(); });
}

CompiledGraph::CompiledGraph(Graph graph, const CompileContext& context, const std::vector<ValueInfo>& inputs,
                             const std::vector<ValueInfo>& outputs)
    : context_(context), names_{names_of(inputs), names_of(outputs)}, all_outputs_(graph.outputs().size()) {
  std::ranges::iota(all_outputs_, 0);
  if (context.optimize && !graph.symbols.empty()) {
    Graph hopeful = graph.clone();
    allow_assumptions(hopeful, inputs);
    try {
      specialized_ = finish(std::move(hopeful));
    } catch (const Error& error) {
      context.logger.log(Severity::Info,
                         format("the declared shapes contradict each other ({}), so none is relied on", error.what()));
    }
  }
  if (specialized_ == nullptr) {
    general_ = finish(std::move(graph));
  } else if (specialized_->program().assumptions.has_guards()) {
    general_graph_ = graph.clone();  // without what the passes have erased
  }
}

std::unique_ptr<Executor> CompiledGraph::finish(Graph graph) const {
  context_.poll();
  Team& team = context_.team;
  if (context_.optimize) {
    simplify(graph, team, context_.folding);
    fuse_quantized(graph);
    rewrite_norms(graph);
    rewrite_activations(graph);
    rewrite_attention(graph);
    simplify(graph, team, context_.folding);
    SettledWeights none;
    settle_constants(graph, team, none, context_.shared_weights, [&] { context_.poll(); });
    merge_projections(graph);
    fuse_elementwise(graph);
    chain_layers(graph);
  }
  return std::make_unique<Executor>(graph, names_, team, context_.allocator);
}

Executor& CompiledGraph::general() const {
  if (specialized_ == nullptr) return *general_;
  const std::scoped_lock lock(general_mutex_);
  if (general_ == nullptr) {
    context_.logger.log(Severity::Info, "these input shapes need the general program, which is compiled now");
    const FloatMode mode(FloatMode::kKeep);
    const Bounds::Scope to_the_end({Bounds::current_budget()});
    general_ = finish(general_graph_->clone());
    general_graph_.reset();
  }
  return *general_;
}

void CompiledGraph::run(const RunRequest& request) const {
  if (specialized_ == nullptr || !specialized_->run(request)) general().run(request);
}

void CompiledGraph::run(std::span<const Tensor* const> inputs, std::span<Tensor* const> outputs,
                        const Execution& caller) const {
  run({.inputs = inputs, .wanted = all_outputs_, .outputs = outputs, .logger = caller.logger, .is_nested = true});
}

}  // namespace ortolan::engine
