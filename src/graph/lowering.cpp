#include "graph/lowering.h"

#include <array>
#include <bit>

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

std::string key_of(const ModelNode& node) {
  std::string key = format("{}.{}>{}", node.domain, node.op_type, node.outputs.size());
  for (const std::string& input : node.inputs) key += input.empty() ? '-' : '+';
  for (const std::string& output : node.outputs) key += output.empty() ? '-' : '=';
  for (const auto& [name, value] : node.attributes) {
    const auto text = std::visit(AttributeKey(), value);
    if (!text) return {};
    key += format("{}:{}={};", name.size(), name, *text);
  }
  return key;
}

}  // namespace

Lowering::Lowering(Graph& graph, const ModelNode& source, int64_t opset, std::shared_ptr<const Origin> origin,
                   std::vector<Value*> inputs)
    : Builder(graph, nullptr, {std::move(origin)}),
      source_(source),
      opset_(opset),
      inputs_(std::move(inputs)),
      key_(key_of(source)) {}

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
  if (!key_.empty()) node.key = format("{}{}/{}", key_, added_++, node.op->name());
  return node;
}

const Attribute* Lowering::find_any(std::string_view attribute) const {
  const auto found = source_.attributes.find(attribute);
  return found == source_.attributes.end() ? nullptr : &found->second;
}

void Lowering::wrong_kind(std::string_view attribute, const Attribute& found, const Attribute& wanted) {
  if (const auto* unreadable = std::get_if<Unreadable>(&found))
    fail(ErrorCode::NotImplemented, "the attribute {}: {}", attribute, unreadable->reason);
  constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kKinds = {
      "",         "an integer",         "a float",          "a string",
      "a tensor", "a list of integers", "a list of floats", "a list of strings",
      "a graph"};
  fail(ErrorCode::InvalidGraph, "the attribute {} is {}, but must be {}", attribute, kKinds[found.index()],
       kKinds[wanted.index()]);
}

}  // namespace ortolan::engine
