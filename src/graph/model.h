#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

// A model as its file states it: standard ONNX, with its own opsets, names and shape inputs.
namespace ortolan::engine {

struct DeclaredDim {
  int64_t size = -1;
  std::string name = {};
  std::string denotation = {};
};

struct ValueInfo {
  // Numbered as the C API's ONNXType.
  enum Kind { kUnknown, kTensor, kSequence, kMap, kOpaque, kSparseTensor, kOptional };

  std::string name = {};
  Kind kind = kUnknown;
  ElementType type = ElementType::Undefined;
  std::optional<std::vector<DeclaredDim>> shape = {};
  // What a sequence, a map or an optional holds. A map's `type` is that of its keys.
  std::shared_ptr<const ValueInfo> inner = {};
  std::string denotation = {};
};

// An attribute of a kind that no operator takes.
struct Unreadable {};

// In a function's body, stands for an attribute of the call.
struct AttributeReference {
  std::string name;
  int64_t kind = 0;  // as the file numbers it
};

struct ModelGraph;

using Attribute =
    std::variant<Unreadable, int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, std::shared_ptr<const ModelGraph>, ValueInfo, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct ModelNode {
  std::string name;
  std::string domain;  // empty for ai.onnx
  std::string op_type;
  std::vector<std::string> inputs;  // an empty name is an omitted input
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string overload = {};
};

struct Initializer {
  std::string name;
  Tensor value;
};

struct ModelGraph {
  std::string name;
  std::string description;
  std::vector<ModelNode> nodes;
  std::vector<Initializer> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> inner_values = {};  // read only on request
};

struct ModelFunction {
  // The domain, the name and the overload.
  using Key = std::tuple<std::string, std::string, std::string>;

  ModelGraph body;
  Opsets opsets;
  Attributes defaults;
  std::vector<std::string> attributes_without_default;
};

struct Metadata {
  std::string producer;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = INT64_MAX;  // what ONNX Runtime reports when the file has none
  std::map<std::string, std::string> custom;
};

struct Model {
  int64_t ir_version = 0;
  Opsets opsets;
  Metadata metadata;
  ModelGraph graph;
  std::map<ModelFunction::Key, ModelFunction> functions;
};

inline std::string canonical_domain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

inline std::string to_text(const DeclaredDim& dim) {
  return dim.size >= 0 ? std::to_string(dim.size) : dim.name.empty() ? "?" : dim.name;
}

}  // namespace ortolan::engine
