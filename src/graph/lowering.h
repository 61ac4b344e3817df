#pragma once

#include "graph/graph.h"
#include "graph/model.h"

namespace ortolan::engine {

// Turns one node of a file, in whatever opset, into operators of ours.
class Lowering : public Builder {
 public:
  Lowering(Graph& graph, const ModelNode& source, int64_t opset, std::shared_ptr<const Origin> origin,
           std::vector<Value*> inputs);

  std::string_view op_type() const { return source_.op_type; }
  int64_t opset() const { return opset_; }
  size_t output_count() const { return source_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !source_.outputs[output].empty(); }

  const std::vector<Value*>& inputs() const { return inputs_; }
  // Null if the input is omitted.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  ElementType type() const { return inputs_[0]->fact.type; }
  // A list of integers that older opsets have as an attribute and newer ones as an input. Null if there is neither.
  Value* integers_from(std::string_view attribute, size_t index) const;

  template <class T>
  const T* find(std::string_view attribute) const {
    const Attribute* found = find_any(attribute);
    if (found != nullptr && !std::holds_alternative<T>(*found))
      wrong_kind(attribute, *found, Attribute(std::in_place_type<T>));
    return std::get_if<T>(found);
  }

  template <class T>
  const T& get(std::string_view attribute) const {
    const T* found = find<T>(attribute);
    check(found != nullptr, ErrorCode::InvalidGraph, "the attribute {} is missing", attribute);
    return *found;
  }

  int64_t integer(std::string_view attribute, int64_t fallback) const;
  bool flag(std::string_view attribute, bool fallback = false) const {
    return integer(attribute, fallback ? 1 : 0) != 0;
  }
  float number(std::string_view attribute, float fallback) const;
  Shape list(std::string_view attribute) const;
  // The position of a string attribute among `choices`, the first of which is the default.
  size_t choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const;

  Node& add_node(OperatorPtr op, std::vector<Value*> inputs, size_t output_count) override;

  // Each lowering ends by naming its results, or an operator that gives them all.
  void finish(std::vector<Value*> values) { results = std::move(values); }
  void finish(OperatorPtr op, std::vector<Value*> inputs) {
    finish(add_node(std::move(op), std::move(inputs), output_count()).outputs);
  }
  void finish(OperatorPtr op) { finish(std::move(op), inputs_); }

  std::vector<Value*> results;
  // Errors from inside an added node already name it.
  bool is_adding = false;

 private:
  const Attribute* find_any(std::string_view attribute) const;
  [[noreturn]] static void wrong_kind(std::string_view attribute, const Attribute& found, const Attribute& wanted);

  const ModelNode& source_;
  int64_t opset_;
  std::vector<Value*> inputs_;
  std::string key_;
  int added_ = 0;
};

// An ONNX operator that we run. Its first `required_inputs` inputs are present by the time `lower` is called.
struct OperatorEntry {
  static constexpr size_t kAny = SIZE_MAX;

  std::string_view op_type;
  size_t required_inputs;
  size_t most_inputs;  // with kAny, none may be omitted
  void (*lower)(Lowering&);
  size_t most_outputs = 1;
  std::string_view domain = {};
};

}  // namespace ortolan::engine
