#include "plugins/annotate.h"

#include <unordered_set>

#include "graph/declared_types.h"
#include "onnx/normalize.h"
#include "onnx/survey.h"
#include "ops/control/opaque.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

constexpr const char* kProbeDomain = "ortolan.probe";

void own_subgraphs(ModelNode& node) {
  for (auto& [name, attribute] : node.attributes) {
    if (auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute))
      *body = std::make_shared<ModelGraph>(**body);
  }
}

std::optional<Tensor> constant_of(const ModelNode& node) {
  if (!node.domain.empty() || node.op_type != "Constant" || node.outputs.size() != 1 || node.attributes.size() != 1)
    return std::nullopt;
  const Attribute& value = node.attributes.begin()->second;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* number = std::get_if<float>(&value)) return scalar_tensor(ElementType::Float, *number);
  if (const auto* integer = std::get_if<int64_t>(&value))
    return make_tensor<int64_t>(ElementType::Int64, {}, std::span(integer, 1));
  if (const auto* list = std::get_if<Integers>(&value))
    return make_tensor<int64_t>(ElementType::Int64, {std::ssize(*list)}, *list);
  return std::nullopt;
}

void tidy(ModelGraph& graph) {
  for (ModelNode& node : graph.nodes) {
    own_subgraphs(node);
    for_each_own_subgraph(node, [](const std::string&, ModelGraph& body) { tidy(body); });
  }
  std::erase_if(graph.nodes, [&](const ModelNode& node) {
    const std::optional<Tensor> value = constant_of(node);
    if (value) graph.initializers.push_back({node.outputs[0], *value});
    return value.has_value();
  });
  sort_nodes(graph);
  drop_unused_nodes(graph);
}

// For an operator that only a plugin knows, there is just the file's word, or else the type of the first input.
void lower_as_declared(Lowering& node) {
  class Unknown final : public Opaque {
   public:
    using Opaque::Opaque;
    void run(Execution& /*node*/) const override { fail(ErrorCode::NotImplemented, "no provider has taken it"); }
  };
  std::vector<Fact> results;
  for (const std::string& name : node.source().outputs) {
    const ValueInfo* declared = node.scope.declaration(name);
    results.push_back(declared && declared->kind != ValueInfo::kUnknown
                          ? fact_of(*declared)
                          : Fact{node.input(0) ? node.type() : ElementType::Float});
  }
  node.finish(std::make_shared<Unknown>("Unknown", results));
}

// Lowers a twin of the model, in which each graph ends with a node that reads all its values and notes their facts.
class Prober {
 public:
  Prober(Model& model, CustomOperators custom) : model_(model), twin_(model), lowerings_(std::move(custom)) {
    add_probes(model.graph, twin_.graph);
  }

  void run() {
    check_supported(twin_, lowerings_);
    const auto no_bodies = [](const Graph& /*body*/) { return BodyPtr(); };
    normalize(twin_, fed_inputs(twin_.graph), {lowerings_, no_bodies, [] {}});
  }

 private:
  void add_probes(ModelGraph& graph, ModelGraph& twin) {
    ModelNode probe = {{}, kProbeDomain, to_text(probes_++), {}, {}, {}};
    for (const ValueInfo& input : fed_inputs(graph)) probe.inputs.push_back(input.name);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      ModelNode& node = twin.nodes[i];
      std::ranges::copy_if(node.outputs, std::back_inserter(probe.inputs),
                           [](const std::string& name) { return !name.empty(); });
      if (!find_operator(node.domain, node.op_type) && !function_called_by(node, model_))
        lowerings_.try_emplace({node.domain, node.op_type}, lower_as_declared);
      own_subgraphs(node);
      for_each_own_subgraph(graph.nodes[i], [&](const std::string& attribute, ModelGraph& body) {
        add_probes(
            body, const_cast<ModelGraph&>(*std::get<std::shared_ptr<const ModelGraph>>(node.attributes.at(attribute))));
      });
    }
    // A loop's body is lowered again until its facts hold for every trip, so the last time counts.
    lowerings_[{kProbeDomain, probe.op_type}] = [this, &graph](Lowering& node) {
      graph.inner_values.clear();
      for (size_t i = 0; i < node.inputs().size(); ++i)
        graph.inner_values.push_back(describe(node, i, &graph == &model_.graph));
    };
    twin.nodes.push_back(std::move(probe));
  }

  ValueInfo describe(const Lowering& probe, size_t input, bool is_main) const {
    const Fact& fact = probe.input(input)->fact;
    ValueInfo info = declaration_of(fact);
    info.name = probe.source().inputs[input];
    if (info.kind != ValueInfo::kTensor || !fact.shape) return info;
    info.shape.emplace();
    for (const Dim& dim : *fact.shape) {
      DeclaredDim& declared = info.shape->emplace_back(DeclaredDim{dim.is_constant() ? dim.value() : -1});
      for (size_t i = 0; is_main && declared.size < 0 && declared.name.empty() && i < probe.graph.symbols.size(); ++i) {
        const auto [place, axis] = probe.graph.symbols[i];
        if (dim == (*probe.graph.inputs()[place]->fact.shape)[axis]) declared = (*inputs_[place].shape)[axis];
      }
    }
    return info;
  }

  Model& model_;
  Model twin_;
  CustomOperators lowerings_;
  std::vector<ValueInfo> inputs_ = fed_inputs(model_.graph);
  int probes_ = 0;
};

}  // namespace

void for_each_own_subgraph(ModelNode& node, FunctionRef<void(const std::string&, ModelGraph&)> visit) {
  for (auto& [name, attribute] : node.attributes) {
    if (auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute))
      visit(name, const_cast<ModelGraph&>(**body));
  }
}

void sort_nodes(ModelGraph& graph) {
  std::vector<ModelNode> sorted;
  for (const size_t position : execution_order(graph.nodes)) sorted.push_back(std::move(graph.nodes[position]));
  graph.nodes = std::move(sorted);
}

void drop_unused_nodes(ModelGraph& graph) {
  std::unordered_set<std::string> needed;
  for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
  std::vector<ModelNode> kept;
  for (ModelNode& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs,
                             [&](const std::string& name) { return !name.empty() && needed.contains(name); }))
      continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (const std::string& name : implicit_inputs(node)) needed.insert(name);
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void annotate(Model& model, const CustomOperators& custom) {
  tidy(model.graph);
  Prober(model, custom).run();
}

}  // namespace ortolan::engine
