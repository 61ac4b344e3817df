#include "graph/graph.h"

#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

constexpr int64_t kLargestSharedConstant = 64;

void add_use(Node& user, size_t input, Value* value) {
  user.inputs[input] = value;
  if (value == nullptr) return;
  user.use_places[input] = value->users.size();
  value->users.push_back(&user);
  value->user_inputs.push_back(input);
}

}  // namespace

std::vector<const Fact*> Node::input_facts() const {
  std::vector<const Fact*> facts;
  facts.reserve(inputs.size());
  for (const Value* input : inputs) facts.push_back(input ? &input->fact : nullptr);
  return facts;
}

std::optional<double> Value::scalar() const {
  if (!constant || constant->packed || constant->count() != 1 || !kReals.contains(fact.type)) return std::nullopt;
  return to_vector<double>(*constant)[0];
}

std::string to_text(const Origin& origin) {
  return format("{} node {}", origin.op_type,
                origin.name.empty() ? format("#{}", origin.position) : quote(origin.name));
}

std::string describe(const Origins& origins, const Operator& op) {
  if (origins.empty()) return std::string(op.name());
  std::vector<std::string> labels;
  for (const auto& origin : origins) labels.push_back(to_text(*origin));
  return labels.size() == 1 ? labels[0] : format("{} (fused with {})", labels[0], join(std::span(labels).subspan(1)));
}

Graph Graph::clone() const {
  Graph twin;
  twin.symbols = symbols;
  twin.assumptions = assumptions;
  twin.late_symbols_ = late_symbols_;
  std::unordered_map<const Value*, Value*> twins = {{nullptr, nullptr}};
  const auto twin_of = [&](const Value* value) {
    const auto [entry, is_new] = twins.try_emplace(value);
    if (is_new) entry->second = twin.constant(*value->constant);
    return entry->second;
  };
  for (const Value* input : inputs_) twins[input] = twin.add_input_as_is(input->fact);
  for (const Node& node : nodes_) {
    Node& copy = twin.nodes_.emplace_back(node);
    copy.position = std::prev(twin.nodes_.end());
    for (size_t i = 0; i < copy.inputs.size(); ++i) add_use(copy, i, twin_of(node.inputs[i]));
    for (Value*& output : copy.outputs) {
      Value& value = twin.values_.emplace_back();
      value.fact = output->fact;
      value.producer = &copy;
      twins[output] = &value;
      output = &value;
    }
  }
  for (const Value* output : outputs_) twin.add_output(twin_of(output));
  return twin;
}

Value* Graph::add_input(Fact fact) {
  for (size_t axis = 0; fact.shape && axis < fact.rank(); ++axis) {
    if ((*fact.shape)[axis].is_constant()) continue;
    (*fact.shape)[axis] = Dim::input_symbol(static_cast<int>(symbols.size()));
    symbols.push_back({inputs_.size(), axis});
  }
  return add_input_as_is({.type = fact.type, .shape = std::move(fact.shape), .container = fact.container});
}

Value* Graph::add_input_as_is(Fact fact) {
  inputs_.push_back(&values_.emplace_back());
  inputs_.back()->fact = std::move(fact);
  return inputs_.back();
}

void Graph::add_output(Value* value) {
  output_places_[value].push_back(outputs_.size());
  outputs_.push_back(value);
  ++value->output_uses;
}

Value* Graph::constant(Tensor tensor) {
  Value** shared = nullptr;
  if (tensor.count() <= kLargestSharedConstant && !tensor.packed && tensor.type != ElementType::String) {
    tensor = dense_copy(tensor);  // it stays in the table after the file is gone
    std::string key = format("{}{}", tensor.type, tensor.shape);
    if (tensor.count() > 0) key.append(tensor.as<char>(), tensor.bytes());
    shared = &small_constants_[key];
    if (*shared != nullptr) return *shared;
  }
  Value& value = values_.emplace_back();
  value.fact = Fact::of(value.constant.emplace(std::move(tensor)));
  if (shared != nullptr) *shared = &value;
  return &value;
}

Node& Graph::insert(Node* before, OperatorPtr op, std::vector<Value*> inputs, Origins origins, size_t output_count) {
  const auto position = nodes_.emplace(before ? before->position : nodes_.end());
  Node& node = *position;
  node = {std::move(op), std::move(inputs), {}, std::move(origins), {}, position};
  node.use_places.resize(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) add_use(node, i, node.inputs[i]);
  while (node.outputs.size() < output_count) {
    node.outputs.push_back(&values_.emplace_back());
    node.outputs.back()->producer = &node;
  }
  infer(node);
  return node;
}

void Graph::infer(Node& node) {
  const std::vector<const Fact*> inputs = node.input_facts();
  std::vector<Fact*> outputs;
  outputs.reserve(node.outputs.size());
  for (Value* output : node.outputs) outputs.push_back(&output->fact);
  Inference inference{{inputs, outputs}, assumptions};
  try {
    node.op->infer_types(inference);
    apply_shape_rule(*node.op, inference);
  } catch (const Error& error) {
    throw error.within(describe(node.origins, *node.op));
  }
  for (Fact* output : outputs) {
    if (!output->shape) continue;
    for (Dim& dim : *output->shape) {
      if (dim.is_unknown()) dim = Dim::late_symbol(late_symbols_++);
    }
  }
}

std::optional<Packing> Graph::packing_of(const Node& node) {
  const std::vector<const Fact*> inputs = node.input_facts();
  return node.op->packing({{inputs, {}}, assumptions});
}

void Graph::set_input(Node& node, size_t input, Value* value) {
  std::vector<Node*> orphans;
  Value* old = node.inputs[input];
  const size_t place = node.use_places[input];
  if (old == value) return;
  add_use(node, input, value);
  drop_use(old, place, orphans);
  erase_orphans(std::move(orphans));
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  for (size_t i = 0; i < old->users.size(); ++i) add_use(*old->users[i], old->user_inputs[i], replacement);
  old->users.clear();
  old->user_inputs.clear();
  if (old->output_uses > 0) {
    for (const size_t place : std::exchange(output_places_[old], {})) {
      outputs_[place] = replacement;
      output_places_[replacement].push_back(place);
    }
  }
  replacement->output_uses += std::exchange(old->output_uses, 0);
  if (old->producer) erase_if_unused(*old->producer);
}

void Graph::drop_use(Value* value, size_t place, std::vector<Node*>& orphans) {
  if (value == nullptr) return;
  if (place + 1 < value->users.size()) {
    value->users[place] = value->users.back();
    value->user_inputs[place] = value->user_inputs.back();
    value->users[place]->use_places[value->user_inputs[place]] = place;
  }
  value->users.pop_back();
  value->user_inputs.pop_back();
  if (value->use_count() > 0) return;
  if (value->producer) orphans.push_back(value->producer);
  if (value->constant && value->constant->count() > kLargestSharedConstant) {
    value->fact.data = nullptr;
    value->constant.reset();
  }
}

void Graph::erase_orphans(std::vector<Node*> orphans) {
  while (!orphans.empty()) {
    Node& node = *orphans.back();
    orphans.pop_back();
    if (node.is_erased() || std::ranges::any_of(node.outputs, [](const Value* v) { return v->use_count() > 0; }))
      continue;
    for (size_t i = 0; i < node.inputs.size(); ++i) drop_use(node.inputs[i], node.use_places[i], orphans);
    node.op = nullptr;
    erased_.splice(erased_.end(), nodes_, node.position);
  }
}

void Graph::erase_if_unused(Node& node) { erase_orphans({&node}); }
void Graph::erase_unused() { erase_orphans(nodes()); }

std::vector<Node*> Graph::nodes() {
  std::vector<Node*> snapshot;
  for (Node& node : nodes_) snapshot.push_back(&node);
  return snapshot;
}

Node& Builder::add_node(OperatorPtr op, std::vector<Value*> inputs, size_t output_count) {
  return graph.insert(before_, std::move(op), std::move(inputs), origins_, output_count);
}

Value* Builder::scalar(ElementType type, double value) const { return graph.constant(scalar_tensor(type, value)); }
Value* Builder::integers(const Shape& values) const { return graph.constant(integer_tensor(values)); }

}  // namespace ortolan::engine
