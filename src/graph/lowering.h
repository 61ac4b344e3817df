#pragma once

#include "graph/body.h"
#include "graph/model.h"

namespace ortolan::engine {

class Lowering;

// Where a node stands in its model.
class Scope {
 public:
  virtual ~Scope() = default;

  // Lowers a made-up node as a part of `whole`.
  virtual std::vector<Value*> emit(Lowering& whole, const ModelNode& part, std::vector<Value*> inputs) = 0;
  // Lowers a subgraph right into the graph around it, and gives its outputs.
  virtual std::vector<Value*> expand(const ModelGraph& body, std::vector<Value*> arguments) = 0;
  virtual Subgraph lower(const ModelGraph& body, std::span<const Fact> parameters) = 0;
  virtual BodyPtr compile(Graph graph) = 0;
  // What the file says about a value of this graph, or null.
  virtual const ValueInfo* declaration(const std::string& name) = 0;
};

// An input of a made-up node: a value, a number of the type of the value before it, or a list of integers.
struct Argument {
  Argument(Value* value) : content(value) {}
  Argument(std::nullptr_t) : content(static_cast<Value*>(nullptr)) {}
  Argument(double number) : content(number) {}
  Argument(Shape list) : content(std::move(list)) {}

  std::variant<Value*, double, Shape> content;
};

using Arguments = std::vector<Argument>;
using Integers = std::vector<int64_t>;

// Turns one node of a file, in whatever opset, into operators of ours.
class Lowering : public Builder {
 public:
  Lowering(Graph& graph, Scope& scope, const ModelNode& source, int64_t opset, Origins origins,
           std::vector<Value*> inputs);

  const Origins& origins() const { return origins_; }
  const ModelNode& source() const { return source_; }
  const Attributes& attributes() const { return source_.attributes; }

  std::string_view op_type() const { return source_.op_type; }
  int64_t opset() const { return opset_; }
  size_t output_count() const { return source_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && !source_.outputs[output].empty(); }

  const std::vector<Value*>& inputs() const { return inputs_; }
  // Null if the input is omitted.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  ElementType type() const { return inputs_[0]->fact.type; }
  // The type that an input has in the file, before any widening.
  ElementType stated_type(size_t index) const { return stated_types_[index]; }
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
  // An integer from 1 to limits::kWindowAttribute, such as a number of heads. Without a fallback it must be there.
  int64_t count(std::string_view attribute, std::optional<int64_t> fallback = {}) const;
  // An attribute that names an element type. Zero stands for the fallback too.
  ElementType element_type(std::string_view attribute, ElementType fallback) const;
  const ModelGraph& subgraph(std::string_view attribute) const {
    return *get<std::shared_ptr<const ModelGraph>>(attribute);
  }

  template <class T>
  T get_or(std::string_view attribute, const T& fallback = {}) const {
    const T* found = find<T>(attribute);
    return found ? *found : fallback;
  }

  // The position of a string attribute among `choices`, the first of which is the default.
  size_t choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const;

  Node& add_node(OperatorPtr op, std::vector<Value*> inputs, size_t output_count) override;

  // Adds an operator of the default domain, with its meaning in the newest opset.
  Value* emit(std::string_view op_type, const Arguments& inputs, Attributes attributes = {}) {
    return emit_all(op_type, inputs, 1, std::move(attributes))[0];
  }
  std::vector<Value*> emit_all(std::string_view op_type, const Arguments& inputs, size_t outputs,
                               Attributes attributes = {});

  // Replaces the inputs that are 16-bit floats.
  void widen_inputs(FunctionRef<Value*(Value*)> widen);
  // A float32 result goes back to the stated type of the first input, unless it is given another type here.
  void set_result_type(size_t output, ElementType type) { result_types_[output] = type; }
  ElementType result_type(size_t output) const;

  // Each lowering ends by naming its results, or an operator that gives them all.
  void finish(std::vector<Value*> values) { results = std::move(values); }
  void finish(OperatorPtr op, std::vector<Value*> inputs) {
    finish(add_node(std::move(op), std::move(inputs), output_count()).outputs);
  }
  void finish(OperatorPtr op) { finish(std::move(op), inputs_); }

  Scope& scope;
  std::vector<Value*> results;
  // Errors from inside an added node already name it.
  bool is_adding = false;

 private:
  const Attribute* find_any(std::string_view attribute) const;
  [[noreturn]] static void wrong_kind(std::string_view attribute, const Attribute& found, const Attribute& wanted);

  const ModelNode& source_;
  int64_t opset_;
  std::vector<Value*> inputs_;
  SmallVector<ElementType, 8> stated_types_;
  std::map<size_t, ElementType> result_types_;
  std::string key_;
  int added_ = 0;
};

// How an operator meets 16-bit floats and containers.
enum Treatment {
  // 16-bit floats are computed as float32, and a run of such operators rounds only at its end.
  kComputes,
  // It joins such a run, but does not start one.
  kMoves,
  // It gets its tensors as the file states them.
  kExact,
  // Likewise, and it also takes sequences, maps and optionals.
  kAnyValue,
};

inline constexpr size_t kAny = SIZE_MAX;

// An ONNX operator that we run. Its first `required_inputs` inputs are present by the time `lower` is called.
struct OperatorEntry {
  std::string_view op_type;
  size_t required_inputs;
  size_t most_inputs;  // with kAny and some required ones, none may be omitted
  void (*lower)(Lowering&);
  Treatment treatment = kComputes;
  size_t most_outputs = 1;
};

// The lowerings of an application's own operators, by domain and name. They come before ours and the model's functions,
// and get their inputs as the file states them.
using CustomOperators = std::map<std::pair<std::string, std::string>, std::function<void(Lowering&)>>;

}  // namespace ortolan::engine
