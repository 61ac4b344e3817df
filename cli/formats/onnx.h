#pragma once

#include <ortolan/ortolan.hpp>

// The little that the command line reads of ONNX's files by itself.
namespace ortolan::cli {

// Pipes work too.
std::string read_file(const std::filesystem::path& path);

struct NodeOutline {
  std::string name;
  std::string op_type;  // with its domain, unless that is the default one
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct Outline {
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;
  std::vector<NodeOutline> nodes;           // of the main graph
  std::map<std::string, size_t> operators;  // subgraphs and functions included
  std::map<Type, uint64_t> parameters;      // the elements of initializers and constants
};

// Nothing unless the bytes are an ONNX model.
std::optional<Outline> outline_of(std::string_view model);

// The model with these outputs in place of its own.
std::string with_outputs(std::string_view model, std::span<const std::string> names);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// A TensorProto that lies in this file.
NamedTensor parse_tensor_proto(std::string_view bytes, const std::filesystem::path& file);

// For a model from bytes that lies in this file.
inline std::map<std::string, std::string> config_for(const std::filesystem::path& file) {
  return {{"session.model_external_initializers_file_folder_path", std::filesystem::absolute(file).parent_path()}};
}

}  // namespace ortolan::cli
