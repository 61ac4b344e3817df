#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

// A model as its file states it: standard ONNX, with its own opsets, names and shape inputs.
namespace ortolan::engine {

struct DeclaredDim {
  int64_t size = -1;
  std::string name = {};
};

struct ValueInfo {
  // Numbered as the C API's ONNXType.
  enum Kind { kUnknown, kTensor, kSequence, kMap, kOpaque, kSparseTensor, kOptional };

  std::string name;
  Kind kind = kUnknown;
  ElementType type = ElementType::Undefined;
  std::optional<std::vector<DeclaredDim>> shape;
};

// A tensor that we cannot hold is kept as the reason, so that a model's unsupported operators are reported first.
struct Unreadable {
  std::string reason;
};

struct ModelGraph;

using Attribute = std::variant<Unreadable, int64_t, float, std::string, Tensor, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, std::shared_ptr<const ModelGraph>>;

struct ModelNode {
  std::string name;
  std::string domain;  // empty for ai.onnx
  std::string op_type;
  std::vector<std::string> inputs;  // an empty name is an omitted input
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

struct Initializer {
  std::string name;
  std::variant<Unreadable, Tensor> value;
};

struct ModelGraph {
  std::string name;
  std::string description;
  std::vector<ModelNode> nodes;
  std::vector<Initializer> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

struct Metadata {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  int64_t version = INT64_MAX;  // what ONNX Runtime reports when the file has none
  std::map<std::string, std::string> custom;
};

struct Model {
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;
  Metadata metadata;
  ModelGraph graph;
};

inline std::string to_text(const DeclaredDim& dim) {
  return dim.size >= 0 ? std::to_string(dim.size) : dim.name.empty() ? "?" : dim.name;
}

}  // namespace ortolan::engine
