#pragma once

#include <ortolan/ortolan.hpp>
#include <protozero/pbf_writer.hpp>

namespace ortolan {

struct TestNode {
  std::string op_type;
  std::vector<std::string> inputs;
  std::string output;
  std::string body = {};  // a graph, for the attribute of that name
};

// `types` are the serialized TypeProtos of the inputs.
inline std::string graph_bytes(const std::vector<std::string>& inputs, const std::vector<std::string>& types,
                               const std::vector<TestNode>& nodes, const std::vector<std::string>& outputs) {
  using protozero::pbf_writer;
  std::string bytes;
  pbf_writer graph(bytes);
  for (const TestNode& described : nodes) {
    pbf_writer node(graph, 1);
    for (const std::string& input : described.inputs) node.add_string(1, input);
    node.add_string(2, described.output);
    node.add_string(4, described.op_type);
    if (described.body.empty()) continue;
    pbf_writer attribute(node, 5);
    attribute.add_string(1, "body");
    attribute.add_message(6, described.body);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    pbf_writer input(graph, 11);
    input.add_string(1, inputs[i]);
    if (i < types.size()) input.add_message(2, types[i]);
  }
  for (const std::string& name : outputs) pbf_writer(graph, 12).add_string(1, name);
  return bytes;
}

// A tensor [n, 2], or one of any shape.
inline std::string tensor_type(ONNXTensorElementDataType element, bool has_shape = false) {
  using protozero::pbf_writer;
  std::string bytes;
  pbf_writer type(bytes);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, element);
  if (has_shape) {
    pbf_writer shape(tensor, 2);
    pbf_writer(shape, 1).add_string(2, "n");
    pbf_writer(shape, 1).add_int64(1, 2);
  }
  tensor.commit();
  return bytes;
}

inline std::string model_bytes(const std::string& graph, int64_t opset = 17) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 9);
  protozero::pbf_writer(model, 8).add_int64(2, opset);
  model.add_message(7, graph);
  return bytes;
}

// A model whose inputs are float32 [n, 2].
inline std::string model_bytes(const std::vector<std::string>& inputs, const std::vector<TestNode>& nodes,
                               const std::vector<std::string>& outputs) {
  const std::vector types(inputs.size(), tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, true));
  return model_bytes(graph_bytes(inputs, types, nodes, outputs));
}

inline Model make_model(const std::vector<std::string>& inputs, const std::vector<TestNode>& nodes,
                        const std::vector<std::string>& outputs, const ModelOptions& options = {}) {
  const std::string bytes = model_bytes(inputs, nodes, outputs);
  return Model::from_bytes(std::as_bytes(std::span(bytes)), options);
}

// sum = a + b, and negated = -a.
inline Model two_branches(const ModelOptions& options = {}) {
  return make_model({"a", "b"}, {{"Add", {"a", "b"}, "sum"}, {"Neg", {"a"}, "negated"}}, {"sum", "negated"}, options);
}

inline Tensor matrix(const std::vector<float>& values) { return Tensor::copy(values, {std::ssize(values) / 2, 2}); }

template <class T = float>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.data<T>().begin(), tensor.data<T>().end()};
}

// The message of the exception, or "nothing" if there is none of that type.
template <class Exception>
std::string thrown(const auto& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "nothing";
}

}  // namespace ortolan
