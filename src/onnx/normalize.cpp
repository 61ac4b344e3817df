#include "onnx/normalize.h"

#include <unordered_set>

#include "base/limits.h"
#include "graph/declared_types.h"
#include "onnx/survey.h"
#include "ops/elementwise/cast.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// What all scopes of a model share.
struct Load {
  const Model& model;
  const LoweringHooks& hooks;
  // A loop's body may be lowered more than once, so the file's own count is no bound.
  int64_t lowered_nodes = 0;
};

// The names of one graph or one call of a function.
class Normalizer final : public Scope {
 public:
  Normalizer(Load& load, Graph& graph) : load_(load), graph_(graph), opsets_(&load.model.opsets) {}

  // The arguments stand for the named inputs. A null one is omitted.
  std::vector<Value*> run(const ModelGraph& body, const std::vector<ValueInfo>& inputs, std::vector<Value*> arguments) {
    check(arguments.size() == inputs.size(), ErrorCode::InvalidGraph, "the graph {} has {} inputs, but must have {}",
          quote(body.name), inputs.size(), arguments.size());
    body_ = &body;
    for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i].name, arguments[i]);
    for (const Initializer& initializer : body.initializers) initializers_[initializer.name] = &initializer.value;
    for (const size_t position : execution_order(body.nodes)) add_node(body.nodes[position], position);
    std::vector<Value*> outputs;
    for (const ValueInfo& output : body.outputs) {
      outputs.push_back(lookup(output.name));
      check(outputs.back() != nullptr, ErrorCode::InvalidGraph, "the output {} is an omitted input",
            quote(output.name));
    }
    return outputs;
  }

  std::vector<Value*> emit(Lowering& whole, const ModelNode& part, std::vector<Value*> inputs) override {
    return lower_operator(part, kDomains[0].newest_opset, whole.origins(), std::move(inputs), whole.is_adding);
  }

  std::vector<Value*> expand(const ModelGraph& body, std::vector<Value*> arguments) override {
    return inner(graph_).run(body, fed_inputs(body), std::move(arguments));
  }

  Subgraph lower(const ModelGraph& body, std::span<const Fact> parameters) override {
    Subgraph subgraph;
    std::vector<Value*> arguments;
    for (const Fact& parameter : parameters) arguments.push_back(subgraph.graph.add_input(parameter));
    Normalizer scope = inner(subgraph.graph);
    const std::vector<ValueInfo> inputs = arguments.size() == body.inputs.size() ? body.inputs : fed_inputs(body);
    for (Value* output : scope.run(body, inputs, arguments)) subgraph.graph.add_output(output);
    subgraph.graph.erase_unused();
    subgraph.captures = std::move(scope.captures_);
    return subgraph;
  }

  BodyPtr compile(Graph graph) override { return load_.hooks.compile_body(std::move(graph)); }

  const ValueInfo* declaration(const std::string& name) override {
    if (declarations_.empty()) {
      for (const auto* infos : {&body_->inputs, &body_->outputs, &body_->inner_values}) {
        for (const ValueInfo& info : *infos) declarations_.emplace(info.name, &info);
      }
    }
    const auto found = declarations_.find(name);
    return found == declarations_.end() ? nullptr : found->second;
  }

 private:
  Normalizer inner(Graph& graph) {
    check(depth_ < limits::kNesting, ErrorCode::InvalidGraph, "graphs and calls are nested past the limit of {}",
          limits::kNesting);
    Normalizer scope(load_, graph);
    scope.outer_ = this;
    scope.depth_ = depth_ + 1;
    scope.opsets_ = opsets_;
    scope.call_attributes_ = call_attributes_;
    return scope;
  }

  void define(const std::string& name, Value* value) {
    check(!initializers_.contains(name) && values_.emplace(name, value).second, ErrorCode::InvalidGraph,
          "the value {} is defined twice", quote(name));
  }

  Value* lookup(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = initializers_.find(name); found != initializers_.end())
      return values_[name] = graph_.constant(*found->second);
    check(outer_ != nullptr, ErrorCode::InvalidGraph, "the value {} is used, but nothing defines it", quote(name));
    Value* value = outer_->lookup(name);
    if (value == nullptr || &outer_->graph_ == &graph_) return value;
    Value*& own = captured_[value];
    return own ? own : own = capture(value);
  }

  Value* capture(Value* outer) {
    if (outer->constant) return graph_.constant(*outer->constant);
    if (const std::optional<Tensor> known = known_elements(outer->fact)) return graph_.constant(*known);
    captures_.push_back(outer);
    return graph_.add_input(outer->fact);
  }

  void add_node(const ModelNode& node, size_t position) {
    load_.hooks.poll();
    const Origins origins = {std::make_shared<const Origin>(Origin{node.op_type, node.name, position})};
    bool is_named = false;
    try {
      check(++load_.lowered_nodes <= limits::kNodes, ErrorCode::InvalidGraph,
            "the model expands past the limit of {} nodes", limits::kNodes);
      std::vector<Value*> inputs;
      inputs.reserve(node.inputs.size());
      for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : lookup(name));
      std::optional<ModelNode> resolved;
      const ModelNode& source = call_attributes_ ? resolved.emplace(with_references_resolved(node)) : node;
      std::vector<Value*> results;
      if (const auto* lower = custom_lowering(node, load_.hooks.custom_operators)) {
        Lowering lowering(graph_, *this, source, imported_opset(node.domain).value_or(1), origins, std::move(inputs));
        (*lower)(lowering);
        results = std::move(lowering.results);
      } else if (const ModelFunction* function = function_called_by(node, load_.model)) {
        results = call(*function, source, std::move(inputs));
      } else {
        results = lower_operator(source, opset_of(node.domain), origins, std::move(inputs), is_named);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        check(i < results.size() && results[i], ErrorCode::InvalidGraph, "it has no output {}", i);
        define(node.outputs[i], results[i]);
      }
    } catch (const Error& error) {
      if (is_named) throw;
      throw error.within(to_text(*origins[0]));
    }
  }

  std::optional<int64_t> imported_opset(const std::string& domain) const {
    for (const Opsets* opsets : {opsets_, &load_.model.opsets}) {
      if (const auto found = opsets->find(domain); found != opsets->end()) return found->second;
    }
    return std::nullopt;
  }

  int64_t opset_of(const std::string& domain) const {
    if (const std::optional<int64_t> opset = imported_opset(domain)) return *opset;
    // Tools add operators of other domains without importing them.
    const auto* known = std::ranges::find(kDomains, domain, &Domain::name);
    check(!domain.empty() && known != std::end(kDomains), ErrorCode::InvalidGraph,
          "the model imports no opset for the domain {}", quote(domain));
    return known->newest_opset;
  }

  ModelNode with_references_resolved(ModelNode node) const {
    for (auto entry = node.attributes.begin(); entry != node.attributes.end();) {
      const auto* reference = std::get_if<AttributeReference>(&entry->second);
      const auto given = reference ? call_attributes_->find(reference->name) : call_attributes_->end();
      const bool is_absent = reference && given == call_attributes_->end();
      if (reference && !is_absent) entry->second = given->second;
      entry = is_absent ? node.attributes.erase(entry) : std::next(entry);
    }
    return node;
  }

  std::vector<Value*> call(const ModelFunction& function, const ModelNode& node, std::vector<Value*> arguments) {
    Attributes attributes = node.attributes;
    attributes.insert(function.defaults.begin(), function.defaults.end());
    Normalizer scope = inner(graph_);
    scope.opsets_ = &function.opsets;
    scope.call_attributes_ = &attributes;
    arguments.resize(std::max(arguments.size(), function.body.inputs.size()));
    return scope.run(function.body, function.body.inputs, std::move(arguments));
  }

  static void check_inputs(const OperatorEntry& entry, const std::vector<Value*>& inputs) {
    check(inputs.size() <= entry.most_inputs, ErrorCode::InvalidGraph, "it has {} inputs, but takes at most {}",
          inputs.size(), entry.most_inputs);
    const bool needs_all = entry.most_inputs == kAny && entry.required_inputs > 0;
    for (size_t i = 0; i < std::max(entry.required_inputs, inputs.size()); ++i) {
      const Value* input = i < inputs.size() ? inputs[i] : nullptr;
      check(input != nullptr || (i >= entry.required_inputs && !needs_all), ErrorCode::InvalidGraph,
            "input {} is missing", i);
      if (input && input->fact.type == ElementType::Container && entry.treatment != kAnyValue)
        fail(ErrorCode::InvalidGraph, "input {} is {}, but must be a tensor", i, input->fact.container);
    }
  }

  // `is_named` tells whether an error that comes out already names the node.
  std::vector<Value*> lower_operator(const ModelNode& node, int64_t opset, const Origins& origins,
                                     std::vector<Value*> inputs, bool& is_named) {
    const OperatorEntry* entry = find_operator(node.domain, node.op_type);
    check(entry != nullptr, ErrorCode::NotImplemented, "the operator {} is not supported", quote(node.op_type));
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    check_inputs(*entry, inputs);
    check(!node.outputs.empty() && node.outputs.size() <= entry->most_outputs, ErrorCode::InvalidGraph,
          "it cannot have {} outputs", node.outputs.size());
    Lowering lowering(graph_, *this, node, opset, origins, std::move(inputs));
    try {
      widen_half_floats(lowering, entry->treatment);
      entry->lower(lowering);
      convert_results(lowering);
    } catch (const Error&) {
      is_named = lowering.is_adding;
      throw;
    }
    return std::move(lowering.results);
  }

  Load& load_;
  Graph& graph_;
  Normalizer* outer_ = nullptr;
  const ModelGraph* body_ = nullptr;
  int depth_ = 0;
  const Opsets* opsets_;
  const Attributes* call_attributes_ = nullptr;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<std::string_view, const Tensor*> initializers_;
  std::unordered_map<std::string_view, const ValueInfo*> declarations_;
  std::unordered_map<const Value*, Value*> captured_;
  std::vector<Value*> captures_;
};

std::vector<ValueInfo> inputs_where(const ModelGraph& graph, bool has_initializer) {
  std::unordered_set<std::string_view> initialized;
  for (const Initializer& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<ValueInfo> inputs;
  std::ranges::copy_if(graph.inputs, std::back_inserter(inputs),
                       [&](const ValueInfo& input) { return initialized.contains(input.name) == has_initializer; });
  return inputs;
}

void check_output(const ValueInfo& output, const Fact& computed) {
  const ValueInfo* leaf = &output;
  while (leaf->inner) leaf = leaf->inner.get();
  if (leaf->kind != ValueInfo::kTensor || leaf->type == ElementType::Undefined) return;
  const Fact declared = fact_of(output);
  check(declared.type == computed.type && declared.container.holds_the_same_as(computed.container),
        ErrorCode::InvalidGraph, "the output {} is declared as {}, but is computed as {}", quote(output.name),
        describe_type(declared), describe_type(computed));
}

}  // namespace

std::vector<ValueInfo> fed_inputs(const ModelGraph& graph) { return inputs_where(graph, false); }

std::vector<ValueInfo> overridable_inputs(const Model& model) {
  return model.ir_version < 4 ? std::vector<ValueInfo>() : inputs_where(model.graph, true);
}

Graph normalize(const Model& model, const std::vector<ValueInfo>& inputs, const LoweringHooks& hooks) {
  Graph graph;
  for (const ValueInfo& input : inputs) {
    try {
      graph.add_input(fact_of(input));
    } catch (const Error& error) {
      throw error.within(format("the input {}", quote(input.name)));
    }
  }
  Load load = {model, hooks};
  const std::vector<Value*> outputs = Normalizer(load, graph).run(model.graph, inputs, graph.inputs());
  for (size_t i = 0; i < outputs.size(); ++i) {
    check_output(model.graph.outputs[i], outputs[i]->fact);
    graph.add_output(outputs[i]);
  }
  graph.erase_unused();
  return graph;
}

}  // namespace ortolan::engine
