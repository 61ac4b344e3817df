#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "graph/operator.h"

namespace ortolan::engine {

struct Node;

struct Value {
  Fact fact;
  std::optional<Tensor> constant;
  Node* producer = nullptr;
  std::vector<Node*> users;         // once for each use
  int output_uses = 0;              // as an output of the graph
  std::vector<size_t> user_inputs;  // which input of each user it is

  size_t use_count() const { return users.size() + output_uses; }
  // The node with the only use of this value, or null.
  Node* sole_user() const { return users.size() == 1 && output_uses == 0 ? users[0] : nullptr; }
  // The value of a floating-point or integer constant with one element.
  std::optional<double> scalar() const;
};

// A node of the model's file, for errors and profiles.
struct Origin {
  std::string op_type;
  std::string name;
  size_t position;
};

using Origins = std::vector<std::shared_ptr<const Origin>>;

std::string to_text(const Origin& origin);
std::string describe(const Origins& origins, const Operator& op);

struct Node {
  OperatorPtr op;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  Origins origins;
  // Nodes with the same non-empty key and the same inputs compute the same.
  std::string key;
  std::list<Node>::iterator position;
  std::vector<size_t> use_places = {};  // where it is among the users of each input

  bool is_erased() const { return op == nullptr; }
  std::vector<const Fact*> input_facts() const;

  template <class Op>
  const Op* as() const {
    return dynamic_cast<const Op*>(op.get());
  }
};

// The operator that computes `value`, if it is an Op.
template <class Op>
const Op* produced_by(const Value* value) {
  return value->producer ? value->producer->as<Op>() : nullptr;
}

// The CPU's share of a model, with one meaning per operator. Nodes are in a valid order of execution, and a node that
// loses its last user is erased at once.
class Graph {
 public:
  // The axis of an input that an input symbol stands for.
  struct Symbol {
    size_t input;
    size_t axis;
  };

  Graph() = default;
  Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor): a deque allocates when it is moved
  Graph& operator=(Graph&&) = default;
  ~Graph() = default;
  // The copy shares operators and the constants' memory.
  Graph clone() const;

  // Each dimension that is not a constant gets a symbol of its own.
  Value* add_input(Fact fact);
  void add_output(Value* value);
  // Small constants with equal contents become one value.
  Value* constant(Tensor tensor);
  // Adds a node before another, or at the end, and infers its outputs.
  Node& insert(Node* before, OperatorPtr op, std::vector<Value*> inputs, Origins origins, size_t output_count = 1);

  void infer(Node& node);
  std::optional<Packing> packing_of(const Node& node);
  void set_input(Node& node, size_t input, Value* value);
  void replace(Value* old, Value* replacement);
  // Also erases whatever only this node needed.
  void erase_if_unused(Node& node);
  void erase_unused();

  // A snapshot. Nodes that are erased later stay readable, and say so.
  std::vector<Node*> nodes();
  const std::list<Node>& all_nodes() const { return nodes_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }

  std::vector<Symbol> symbols;
  Assumptions assumptions;

 private:
  Value* add_input_as_is(Fact fact);
  void drop_use(Value* value, size_t place, std::vector<Node*>& orphans);
  void erase_orphans(std::vector<Node*> orphans);

  std::list<Node> nodes_;
  std::list<Node> erased_;
  std::deque<Value> values_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::unordered_map<const Value*, std::vector<size_t>> output_places_;
  std::unordered_map<std::string, Value*> small_constants_;
  int late_symbols_ = 0;
};

// Adds nodes at one place in a graph.
class Builder {
 public:
  Builder(Graph& graph, Node* before, Origins origins) : graph(graph), before_(before), origins_(std::move(origins)) {}
  virtual ~Builder() = default;

  virtual Node& add_node(OperatorPtr op, std::vector<Value*> inputs, size_t output_count);
  Value* add(OperatorPtr op, std::vector<Value*> inputs) {
    return add_node(std::move(op), std::move(inputs), 1).outputs[0];
  }

  Value* scalar(ElementType type, double value) const;
  Value* integers(const Shape& values) const;

  Graph& graph;

 protected:
  Node* before_;
  Origins origins_;
};

}  // namespace ortolan::engine
