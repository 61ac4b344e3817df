#include "onnx/writer.h"

#include <list>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/file.h"
#include "tensor/bit_packing.h"
#include "tensor/strings.h"

// The numbers in this file are the field numbers of the ONNX file format.
namespace ortolan::engine {
namespace {

// A message is built in a string of its own, because protozero drops one that stays empty, such as a scalar's shape.
template <class Fill>
std::string message(const Fill& fill) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

using Writer = protozero::pbf_writer;

void add_text(Writer& writer, uint32_t field, const std::string& text) {
  if (!text.empty()) writer.add_string(field, text);
}

void add_entry(Writer& writer, uint32_t field, const std::string& key, const std::string& value) {
  writer.add_message(field, message([&](Writer& entry) {
                       entry.add_string(1, key);
                       entry.add_string(2, value);
                     }));
}

void add_opsets(Writer& writer, uint32_t field, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    Writer opset(writer, field);
    opset.add_string(1, domain);
    opset.add_int64(2, version);
  }
}

void refer_to(Writer& tensor, const ExternalPlace& place) {
  add_entry(tensor, 13, "location", place.file);
  add_entry(tensor, 13, "offset", to_text(place.offset));
  add_entry(tensor, 13, "length", to_text(place.bytes));
  tensor.add_int32(14, 1);
}

std::string shape_bytes(const std::vector<DeclaredDim>& dims) {
  return message([&](Writer& shape) {
    for (const DeclaredDim& dim : dims) {
      shape.add_message(1, message([&](Writer& fields) {
                          dim.size >= 0 ? fields.add_int64(1, dim.size) : add_text(fields, 2, dim.name);
                          add_text(fields, 3, dim.denotation);
                        }));
    }
  });
}

std::string type_bytes(const ValueInfo& info) {
  constexpr uint32_t kFieldOfKind[] = {0, 1, 4, 5, 7, 8, 9};
  return message([&](Writer& type) {
    type.add_message(kFieldOfKind[info.kind], message([&](Writer& fields) {
                       if (info.type != ElementType::Undefined) fields.add_int32(1, static_cast<int>(info.type));
                       if (info.shape) fields.add_message(2, shape_bytes(*info.shape));
                       if (info.inner && info.inner->kind != ValueInfo::kUnknown)
                         fields.add_message(info.kind == ValueInfo::kMap ? 2 : 1, type_bytes(*info.inner));
                     }));
    add_text(type, 6, info.denotation);
  });
}

void add_value_infos(Writer& graph, uint32_t field, const std::vector<ValueInfo>& infos) {
  for (const ValueInfo& info : infos) {
    Writer value(graph, field);
    value.add_string(1, info.name);
    if (info.kind != ValueInfo::kUnknown) value.add_message(2, type_bytes(info));
  }
}

class ModelWriter {
 public:
  explicit ModelWriter(const WriteOptions& options) : options_(options) {}

  std::string write(const Model& model) {
    return message([&](Writer& writer) {
      const Metadata& metadata = model.metadata;
      writer.add_int64(1, model.ir_version);
      add_text(writer, 2, metadata.producer);
      add_text(writer, 3, metadata.producer_version);
      add_text(writer, 4, metadata.domain);
      if (metadata.version != Metadata().version) writer.add_int64(5, metadata.version);
      add_text(writer, 6, metadata.description);
      write_graph(Writer(writer, 7), model.graph);
      add_opsets(writer, 8, model.opsets);
      for (const auto& [key, value] : metadata.custom) add_entry(writer, 14, key, value);
      for (const auto& [key, function] : model.functions) write_function(Writer(writer, 25), key, function);
    });
  }

  std::vector<std::string_view> external_pieces;

 private:
  void write_function(Writer writer, const ModelFunction::Key& key, const ModelFunction& function) {
    const auto& [domain, name, overload] = key;
    writer.add_string(1, name);
    for (const ValueInfo& input : function.body.inputs) writer.add_string(4, input.name);
    for (const ValueInfo& output : function.body.outputs) writer.add_string(5, output.name);
    for (const std::string& attribute : function.attributes_without_default) writer.add_string(6, attribute);
    for (const ModelNode& node : function.body.nodes) write_node(Writer(writer, 7), node);
    add_opsets(writer, 9, function.opsets);
    writer.add_string(10, domain);
    for (const auto& [attribute, value] : function.defaults) write_attribute(Writer(writer, 11), attribute, value);
    add_text(writer, 13, overload);
  }

  void write_graph(Writer writer, const ModelGraph& graph) {
    for (const ModelNode& node : graph.nodes) write_node(Writer(writer, 1), node);
    writer.add_string(2, graph.name.empty() ? "graph" : graph.name);
    for (const auto& [name, value] : graph.initializers) write_tensor(Writer(writer, 5), value, name);
    add_text(writer, 10, graph.description);
    add_value_infos(writer, 11, graph.inputs);
    add_value_infos(writer, 12, graph.outputs);
    add_value_infos(writer, 13, graph.inner_values);
  }

  void write_node(Writer writer, const ModelNode& node) {
    for (const std::string& input : node.inputs) writer.add_string(1, input);
    for (const std::string& output : node.outputs) writer.add_string(2, output);
    add_text(writer, 3, node.name);
    writer.add_string(4, node.op_type);
    for (const auto& [name, value] : node.attributes) {
      const bool was_sparse = node.op_type == "Constant" && name == "sparse_value";
      write_attribute(Writer(writer, 5), was_sparse ? "value" : name, value);
    }
    add_text(writer, 7, node.domain);
    add_text(writer, 8, node.overload);
  }

  void write_attribute(Writer writer, const std::string& name, const Attribute& value) {
    constexpr int64_t kKindOfAlternative[] = {0, 2, 1, 3, 4, 7, 6, 8, 5, 13};
    writer.add_string(1, name);
    if (const auto* reference = std::get_if<AttributeReference>(&value)) {
      writer.add_int64(20, reference->kind);
      return writer.add_string(21, reference->name);
    }
    check(!std::holds_alternative<Unreadable>(value), ErrorCode::NotImplemented,
          "the attribute {} is of a kind that cannot be saved", quote(name));
    writer.add_int64(20, kKindOfAlternative[value.index()]);
    if (const auto* number = std::get_if<float>(&value)) writer.add_float(2, *number);
    if (const auto* integer = std::get_if<int64_t>(&value)) writer.add_int64(3, *integer);
    if (const auto* text = std::get_if<std::string>(&value)) writer.add_string(4, *text);
    if (const auto* tensor = std::get_if<Tensor>(&value)) write_tensor(Writer(writer, 5), *tensor, {});
    if (const auto* graph = std::get_if<std::shared_ptr<const ModelGraph>>(&value))
      write_graph(Writer(writer, 6), **graph);
    if (const auto* list = std::get_if<std::vector<float>>(&value))
      writer.add_packed_float(7, list->begin(), list->end());
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value))
      writer.add_packed_int64(8, list->begin(), list->end());
    if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
      for (const std::string& text : *list) writer.add_string(9, text);
    }
    if (const auto* type = std::get_if<ValueInfo>(&value); type && type->kind != ValueInfo::kUnknown)
      writer.add_message(14, type_bytes(*type));
  }

  void write_tensor(Writer writer, const Tensor& tensor, const std::string& name) {
    for (const int64_t size : tensor.shape) writer.add_int64(1, size);
    writer.add_int32(2, static_cast<int>(tensor.type));
    add_text(writer, 8, name);
    if (tensor.type == ElementType::String) {
      for (const String& text : tensor.elements<String>()) writer.add_string(6, std::string(text.view()));
      return;
    }
    if (const auto place = options_.locate && !name.empty() ? options_.locate(name, tensor) : std::nullopt)
      return refer_to(writer, *place);
    const Tensor& stored = is_bit_packed(tensor.type) ? packed_.emplace_back(pack_bits(tensor)) : tensor;
    const std::string_view bytes(stored.as<const char>(), stored_bytes(stored));
    if (options_.data_file.empty() || name.empty() || std::ssize(bytes) < options_.least_external_bytes) {
      check((inner_bytes_ += std::ssize(bytes)) < INT32_MAX, ErrorCode::InvalidProtobuf,
            "a file holds at most 2 GiB; set session.optimized_model_external_initializers_file_name");
      return writer.add_bytes(9, bytes.empty() ? "" : bytes.data(), bytes.size());
    }
    refer_to(writer, {options_.data_file, static_cast<size_t>(external_bytes_), bytes.size()});
    // Others use the elements where they lie in the file.
    static constexpr char kZeros[kAlignment] = {};
    external_pieces.push_back(bytes);
    external_pieces.emplace_back(kZeros, -bytes.size() % kAlignment);
    external_bytes_ += round_up(std::ssize(bytes), kAlignment);
  }

  const WriteOptions& options_;
  std::list<Tensor> packed_;
  int64_t inner_bytes_ = 0;
  int64_t external_bytes_ = 0;
};

std::string serialize(const Model& model, const std::filesystem::path& path, const WriteOptions& options,
                      std::optional<PendingFile>& data) {
  const std::filesystem::path data_file = std::filesystem::path(options.data_file).lexically_normal();
  check(data_file.empty() || (data_file.is_relative() && *data_file.begin() != ".." && data_file != path.filename()),
        "the file {} for its data must be another one inside the model's folder", quote(options.data_file));
  ModelWriter writer(options);
  std::string bytes = writer.write(model);
  if (!writer.external_pieces.empty()) data.emplace(path.parent_path() / data_file, writer.external_pieces);
  return bytes;
}

}  // namespace

std::string model_bytes(const Model& model, const std::filesystem::path& path, const WriteOptions& options) {
  std::optional<PendingFile> data;
  std::string bytes = serialize(model, path, options, data);
  if (data) data->commit();
  return bytes;
}

void write_model(const Model& model, const std::filesystem::path& path, const WriteOptions& options) {
  // Both are written before either replaces an older one, so that a full disk leaves a pair that fits.
  std::optional<PendingFile> data;
  PendingFile file(path, std::array<std::string_view, 1>{serialize(model, path, options, data)});
  if (data) data->commit();
  file.commit();
}

}  // namespace ortolan::engine
