#include "graph/lowering.h"

#include <array>
#include <bit>

#include "base/limits.h"

namespace ortolan::engine {
namespace {

// Text that is equal only for equal attributes, or nothing where that would be long.
struct AttributeKey {
  using Key = std::optional<std::string>;

  Key operator()(int64_t value) const { return to_text(value); }
  Key operator()(float value) const { return to_text(std::bit_cast<uint32_t>(value)); }
  Key operator()(const std::string& value) const { return format("{}:{}", value.size(), value); }
  Key operator()(const std::vector<int64_t>& values) const { return to_text(values); }
  Key operator()(const auto& /*other*/) const { return std::nullopt; }
};

// What a lowering adds may depend on the types and ranks of all its inputs.
std::string key_of(const ModelNode& node, int64_t opset, const std::vector<Value*>& inputs) {
  std::string key = format("{}.{}{}>{}", node.domain, node.op_type, opset, node.outputs.size());
  for (const Value* input : inputs) {
    key += input ? static_cast<char>('A' + static_cast<int>(input->fact.type)) : '-';
    key += input && input->fact.shape ? static_cast<char>('0' + input->fact.rank()) : '-';
  }
  for (const std::string& output : node.outputs) key += output.empty() ? '-' : '=';
  for (const auto& [name, value] : node.attributes) {
    const auto text = std::visit(AttributeKey(), value);
    if (!text) return {};
    key += format("{}:{}={};", name.size(), name, *text);
  }
  return key;
}

}  // namespace

Lowering::Lowering(Graph& graph, Scope& scope, const ModelNode& source, int64_t opset, Origins origins,
                   std::vector<Value*> inputs)
    : Builder(graph, nullptr, std::move(origins)),
      scope(scope),
      source_(source),
      opset_(opset),
      inputs_(std::move(inputs)),
      key_(key_of(source, opset, inputs_)) {
  for (const Value* input : inputs_) stated_types_.push_back(input ? input->fact.type : ElementType::Undefined);
}

void Lowering::widen_inputs(FunctionRef<Value*(Value*)> widen) {
  for (Value*& input : inputs_) {
    if (input && kHalfFloats.contains(input->fact.type)) input = widen(input);
  }
}

ElementType Lowering::result_type(size_t output) const {
  if (const auto found = result_types_.find(output); found != result_types_.end()) return found->second;
  const ElementType type = results[output]->fact.type;
  const bool was_widened = !inputs_.empty() && inputs_[0] && inputs_[0]->fact.type != stated_types_[0];
  return was_widened && type == ElementType::Float ? stated_types_[0] : type;
}

std::vector<Value*> Lowering::emit_all(std::string_view op_type, const Arguments& inputs, size_t outputs,
                                       Attributes attributes) {
  std::vector<Value*> values;
  ElementType type = ElementType::Float;
  for (const Argument& input : inputs) {
    if (const auto* number = std::get_if<double>(&input.content)) {
      values.push_back(scalar(type, *number));
    } else if (const auto* list = std::get_if<Shape>(&input.content)) {
      values.push_back(integers(*list));
    } else if (values.emplace_back(std::get<Value*>(input.content)) != nullptr) {
      type = values.back()->fact.type;
    }
  }
  const ModelNode part = {
      {}, {}, std::string(op_type), {}, std::vector<std::string>(outputs, "y"), std::move(attributes)};
  return scope.emit(*this, part, std::move(values));
}

Value* Lowering::integers_from(std::string_view attribute, size_t index) const {
  return find_any(attribute) != nullptr ? integers(list(attribute)) : input(index);
}

int64_t Lowering::integer(std::string_view attribute, int64_t fallback) const {
  const auto* found = find<int64_t>(attribute);
  return found ? *found : fallback;
}

float Lowering::number(std::string_view attribute, float fallback) const {
  const auto* found = find<float>(attribute);
  return found ? *found : fallback;
}

Shape Lowering::list(std::string_view attribute) const {
  const auto* found = find<std::vector<int64_t>>(attribute);
  return found ? Shape(found->begin(), found->end()) : Shape();
}

int64_t Lowering::count(std::string_view attribute, std::optional<int64_t> fallback) const {
  const int64_t value = fallback ? integer(attribute, *fallback) : get<int64_t>(attribute);
  check(value >= 1 && value <= limits::kWindowAttribute, ErrorCode::InvalidGraph, "{} is {}, but must be from 1 to {}",
        attribute, value, limits::kWindowAttribute);
  return value;
}

ElementType Lowering::element_type(std::string_view attribute, ElementType fallback) const {
  const int64_t number = integer(attribute, 0);
  return number == 0 ? fallback : element_type_from(number);
}

size_t Lowering::choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const {
  const auto* found = find<std::string>(attribute);
  if (found == nullptr || found->empty()) return 0;
  const size_t position = std::ranges::find(choices, *found) - choices.begin();
  check(position < choices.size(), ErrorCode::InvalidGraph, "the attribute {} is {}, but must be one of {}", attribute,
        quote(*found), join(choices));
  return position;
}

Node& Lowering::add_node(OperatorPtr op, std::vector<Value*> inputs, size_t output_count) {
  is_adding = true;
  Node& node = Builder::add_node(std::move(op), std::move(inputs), output_count);
  is_adding = false;
  if (!key_.empty() && node.op->is_repeatable()) node.key = format("{}{}/{}", key_, added_++, node.op->name());
  return node;
}

const Attribute* Lowering::find_any(std::string_view attribute) const {
  const auto found = source_.attributes.find(attribute);
  return found == source_.attributes.end() ? nullptr : &found->second;
}

void Lowering::wrong_kind(std::string_view attribute, const Attribute& found, const Attribute& wanted) {
  constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kKinds = {"of an unknown kind",
                                                                                   "an integer",
                                                                                   "a float",
                                                                                   "a string",
                                                                                   "a tensor",
                                                                                   "a list of integers",
                                                                                   "a list of floats",
                                                                                   "a list of strings",
                                                                                   "a graph",
                                                                                   "a type",
                                                                                   "a reference outside a function"};
  fail(ErrorCode::InvalidGraph, "the attribute {} is {}, but must be {}", attribute, kKinds[found.index()],
       kKinds[wanted.index()]);
}

}  // namespace ortolan::engine
