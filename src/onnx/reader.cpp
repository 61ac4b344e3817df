#include "onnx/reader.h"

#include "base/error.h"
#include "base/limits.h"
#include "onnx/ort_format.h"
#include "onnx/wire.h"

// The numbers in this file are the field numbers of the ONNX file format.
namespace ortolan::engine {
namespace {

void read_tensor_type(std::string_view bytes, ValueInfo& info) {
  int64_t type = 0;
  std::string_view part;
  for (Message m(bytes); m.next();) {
    if (m.read(1, type) && type != 0) info.type = element_type_from(type);
    if (!m.read(2, part)) continue;
    info.shape.emplace();
    for (Message dims(part); dims.next();) {
      if (!dims.read(1, part)) continue;
      DeclaredDim& dim = info.shape->emplace_back();
      for (Message fields(part); fields.next();)
        fields.read(1, dim.size) || fields.read(2, dim.name) || fields.read(3, dim.denotation);
      dim.size = std::max<int64_t>(dim.size, -1);
    }
  }
}

ValueInfo read_type(std::string_view bytes, int depth = 0) {
  check(depth <= limits::kNesting, ErrorCode::InvalidGraph, "types are nested past the limit of {}", limits::kNesting);
  constexpr std::pair<uint32_t, ValueInfo::Kind> kKinds[] = {{1, ValueInfo::kTensor},       {4, ValueInfo::kSequence},
                                                             {5, ValueInfo::kMap},          {7, ValueInfo::kOpaque},
                                                             {8, ValueInfo::kSparseTensor}, {9, ValueInfo::kOptional}};
  ValueInfo info;
  std::string_view part;
  for (Message m(bytes); m.next();) {
    m.read(6, info.denotation);
    for (const auto& [field, kind] : kKinds) {
      if (m.read(field, part)) info.kind = kind;
    }
  }
  if (info.kind == ValueInfo::kTensor || info.kind == ValueInfo::kSparseTensor) {
    read_tensor_type(part, info);
  } else if (info.kind != ValueInfo::kUnknown && info.kind != ValueInfo::kOpaque) {
    std::string_view inner;
    int64_t key = 0;
    for (Message m(part); m.next();) m.read(1, key) || m.read(info.kind == ValueInfo::kMap ? 2 : 1, inner);
    if (key != 0) info.type = element_type_from(key);
    info.inner = std::make_shared<const ValueInfo>(read_type(inner, depth + 1));
  }
  return info;
}

ValueInfo read_value_info(std::string_view bytes) {
  std::string name;
  std::string_view type;
  for (Message m(bytes); m.next();) m.read(1, name) || m.read(2, type);
  ValueInfo info = read_type(type);
  info.name = std::move(name);
  return info;
}

class ModelReader {
 public:
  ModelReader(TensorReader tensors, bool wants_inner_values)
      : tensors_(std::move(tensors)), wants_inner_values_(wants_inner_values) {}

  Model read(std::string_view bytes, bool wants_only_metadata) {
    Model model;
    Metadata& metadata = model.metadata;
    std::optional<std::string_view> graph;
    std::string_view part;
    for (Message m(bytes); m.next();) {
      if (m.read(7, part)) graph = part;
      if (m.read(8, part)) read_opset(part, model.opsets);
      if (!wants_only_metadata && m.read(25, part)) model.functions.insert(read_function(part));
      if (m.read(14, part)) metadata.custom.insert(read_entry(part));
      m.read(1, model.ir_version) || m.read(2, metadata.producer) || m.read(3, metadata.producer_version) ||
          m.read(4, metadata.domain) || m.read(5, metadata.version) || m.read(6, metadata.description);
    }
    check(graph.has_value(), ErrorCode::InvalidProtobuf, "it is not an ONNX model, or is truncated: it has no graph");
    check(!model.opsets.empty() || model.ir_version < 3, ErrorCode::InvalidProtobuf,
          "it is truncated or damaged: it names no opset");
    if (model.opsets.empty()) model.opsets[""] = 1;
    if (!wants_only_metadata) model.graph = read_graph(*graph, 0);
    metadata.graph_name = model.graph.name;
    metadata.graph_description = model.graph.description;
    return model;
  }

 private:
  static void read_opset(std::string_view bytes, Opsets& opsets) {
    std::string domain;
    int64_t version = 0;
    for (Message m(bytes); m.next();) m.read(1, domain) || m.read(2, version);
    opsets[canonical_domain(domain)] = version;
  }

  std::pair<ModelFunction::Key, ModelFunction> read_function(std::string_view bytes) {
    ModelFunction function;
    ModelGraph& body = function.body;
    std::string domain;
    std::string overload;
    std::string_view part;
    for (Message m(bytes); m.next();) {
      if (m.read(4, part)) body.inputs.push_back({.name = std::string(part)});
      if (m.read(5, part)) body.outputs.push_back({.name = std::string(part)});
      if (m.read(7, part)) body.nodes.push_back(read_node(part, 0));
      if (m.read(9, part)) read_opset(part, function.opsets);
      if (m.read(11, part)) read_attribute(part, 0, function.defaults);
      m.read(1, body.name) || m.read(6, function.attributes_without_default) || m.read(10, domain) ||
          m.read(13, overload);
    }
    ModelFunction::Key key = {canonical_domain(domain), body.name, overload};
    return {std::move(key), std::move(function)};
  }

  ModelGraph read_graph(std::string_view bytes, int depth) {
    check(depth <= limits::kNesting, ErrorCode::InvalidGraph, "graphs are nested past the limit of {}",
          limits::kNesting);
    ModelGraph graph;
    std::string_view part;
    for (Message m(bytes); m.next();) {
      if (m.read(1, part)) graph.nodes.push_back(read_node(part, depth));
      if (m.read(5, part)) graph.initializers.push_back(tensors_.read(part));
      if (m.read(11, part)) graph.inputs.push_back(read_value_info(part));
      if (m.read(12, part)) graph.outputs.push_back(read_value_info(part));
      if (wants_inner_values_ && m.read(13, part)) graph.inner_values.push_back(read_value_info(part));
      if (m.read(15, part)) graph.initializers.push_back(tensors_.read_sparse(part));
      m.read(2, graph.name) || m.read(10, graph.description);
    }
    return graph;
  }

  ModelNode read_node(std::string_view bytes, int depth) {
    ModelNode node;
    std::string_view part;
    for (Message m(bytes); m.next();) {
      if (m.read(5, part)) read_attribute(part, depth, node.attributes);
      m.read(1, node.inputs) || m.read(2, node.outputs) || m.read(3, node.name) || m.read(4, node.op_type) ||
          m.read(7, node.domain) || m.read(8, node.overload);
    }
    node.domain = canonical_domain(std::move(node.domain));
    return node;
  }

  void read_attribute(std::string_view bytes, int depth, Attributes& attributes) {
    std::string name;
    std::string reference;
    int64_t stated_kind = 0;
    // The oldest files state no kind, and only the field that is there tells it.
    int64_t seen_kind = 0;
    float number = 0;
    int64_t integer = 0;
    std::string_view part;
    std::vector<float> numbers;
    std::vector<int64_t> integers;
    std::vector<std::string> texts;
    for (Message m(bytes); m.next();) {
      const bool kinds[] = {m.read(2, number), m.read(3, integer), m.read(4, part),     m.read(5, part),
                            m.read(6, part),   m.read(7, numbers), m.read(8, integers), m.read(9, texts)};
      if (const bool* seen = std::ranges::find(kinds, true); seen != std::end(kinds)) seen_kind = seen - kinds + 1;
      m.read(1, name) || m.read(14, part) || m.read(20, stated_kind) || m.read(21, reference) || m.read(22, part);
    }
    Attribute& value = attributes[name];
    if (!reference.empty()) {
      value = AttributeReference{reference, stated_kind};
      return;
    }
    switch (stated_kind != 0 ? stated_kind : seen_kind) {
      case 1: value = number; break;
      case 2: value = integer; break;
      case 3: value = std::string(part); break;
      case 4: value = tensors_.read(part).value; break;
      case 5: value = std::make_shared<const ModelGraph>(read_graph(part, depth + 1)); break;
      case 6: value = std::move(numbers); break;
      case 7: value = std::move(integers); break;
      case 8: value = std::move(texts); break;
      case 11: value = tensors_.read_sparse(part).value; break;
      case 13: value = read_type(part); break;
      default: value = Unreadable{};
    }
  }

  TensorReader tensors_;
  bool wants_inner_values_;
};

// What people get in place of a model, by its first bytes.
std::string_view other_format(std::string_view bytes) {
  const std::string_view text = bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf"), bytes.size()));
  if (bytes.empty()) return "empty";
  if (is_git_lfs_pointer(text)) return "a Git LFS pointer (fetch the real file with `git lfs pull`)";
  if (bytes.starts_with("PK\x03\x04")) return "a zip archive, perhaps a PyTorch checkpoint";
  if (bytes.starts_with("\x1f\x8b")) return "compressed with gzip";
  if (bytes.starts_with("GGUF")) return "a GGUF file";
  if (bytes.starts_with("\x93NUMPY")) return "a NumPy array";
  if (bytes.size() > 8 && bytes.substr(4, 4) == "TORT") return "a LoRA adapter";
  if (bytes.size() > 8 && bytes.substr(4, 4) == "TFL3") return "a TensorFlow Lite model";
  if (bytes.size() > 10 && bytes.substr(5, 5) == std::string_view("\0\0\0{\"", 5)) return "a safetensors file";
  if (text.starts_with("<!") || text.starts_with("<html")) return "a web page (did the download fail?)";
  if (text.starts_with('{')) return "JSON text";
  return {};
}

Model read_model(std::string_view bytes, const Memory& owner, std::optional<std::filesystem::path> path,
                 const ReadOptions& options) {
  if (is_ort_format(bytes)) return read_ort_model(bytes, owner);
  // Every ONNX writer starts with the IR version. Anything else gets a closer look first.
  if (!bytes.starts_with('\x08')) {
    const std::string_view other = other_format(bytes);
    check(other.empty(), ErrorCode::InvalidProtobuf, "it is {}, not an ONNX model", other);
  }
  try {
    return ModelReader(TensorReader(owner, std::move(path), options.external), options.wants_inner_values)
        .read(bytes, options.wants_only_metadata);
  } catch (const protozero::exception& error) {
    const bool ends_early = dynamic_cast<const protozero::end_of_buffer_exception*>(&error) != nullptr;
    if (ends_early && bytes.starts_with('\x08'))
      fail(ErrorCode::InvalidProtobuf, "it is truncated: its {} bytes end in the middle of a field", bytes.size());
    fail(ErrorCode::InvalidProtobuf, "it is not an ONNX model, or is damaged: its bytes are not valid protobuf");
  }
}

}  // namespace

Model read_model_file(const std::string& path, const ReadOptions& options) {
  const MappedFile file = map_file(path);
  try {
    return read_model(file.text(), file.memory, path, options);
  } catch (const Error& error) {
    throw error.within(format("cannot load {}", quote(path)));
  }
}

Model read_model_bytes(std::string_view bytes, const ReadOptions& options) {
  try {
    return read_model(bytes, nullptr, std::nullopt, options);
  } catch (const Error& error) {
    throw error.within("cannot load the model");
  }
}

}  // namespace ortolan::engine
