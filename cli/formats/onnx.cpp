#include "formats/onnx.h"

#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <sstream>

namespace ortolan::cli {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

enum ModelField { kIrVersion = 1, kGraph = 7, kOpset = 8, kFunction = 25 };
enum GraphField { kNode = 1, kInitializer = 5, kOutput = 12 };
constexpr uint32_t kTensorName = 8;
constexpr int kDeepestGraph = 64;

// `bytes` gets the number and content of each field that has a length, and `integer` those of each varint.
void read_fields(std::string_view message, const auto& bytes, const auto& integer) {
  for (pbf_reader reader(message.data(), message.size()); reader.next();) {
    const uint32_t tag = reader.tag();
    if (reader.wire_type() == pbf_wire_type::length_delimited) {
      const auto view = reader.get_view();
      bytes(tag, std::string_view(view.data(), view.size()));
    } else if (reader.wire_type() == pbf_wire_type::varint) {
      integer(tag, reader.get_int64());
    } else {
      reader.skip();
    }
  }
}

void read_fields(std::string_view message, const auto& bytes) {
  read_fields(message, bytes, [](uint32_t, int64_t) {});
}

void count_tensor(std::string_view tensor, Outline& outline) {
  uint64_t count = 1;
  int64_t type = 0;
  const auto packed = [&](uint32_t tag, std::string_view dims) {
    for (const char* next = dims.data(); tag == 1 && next != dims.end();)
      count *= protozero::decode_varint(&next, dims.end());
  };
  read_fields(tensor, packed, [&](uint32_t tag, int64_t number) {
    if (tag == 1) count *= number;
    if (tag == 2) type = number;
  });
  // Files number three types differently from the C API.
  outline.parameters[type == 24 ? Type::Float8E8M0 : static_cast<Type>(type == 25 || type == 26 ? type - 1 : type)] +=
      count;
}

void read_graph(std::string_view graph, int depth, Outline& outline);

void read_node(std::string_view message, int depth, Outline& outline) {
  NodeOutline node;
  std::string domain;
  read_fields(message, [&](uint32_t tag, std::string_view field) {
    if (tag == 1 || tag == 2) (tag == 1 ? node.inputs : node.outputs).emplace_back(field);
    if (tag == 3 || tag == 4 || tag == 7) (tag == 3 ? node.name : tag == 4 ? node.op_type : domain) = field;
    if (tag != 5) return;
    read_fields(field, [&](uint32_t kind, std::string_view value) {
      if (kind == 5) count_tensor(value, outline);
      if (kind == 6 && depth < kDeepestGraph) read_graph(value, depth + 1, outline);
    });
  });
  if (!domain.empty() && domain != "ai.onnx") node.op_type.insert(0, domain + ".");
  ++outline.operators[node.op_type];
  if (depth == 0) outline.nodes.push_back(std::move(node));
}

void read_graph(std::string_view graph, int depth, Outline& outline) {
  read_fields(graph, [&](uint32_t tag, std::string_view field) {
    if (tag == kNode) read_node(field, depth, outline);
    if (tag == kInitializer) count_tensor(field, outline);
  });
}

void read_opset(std::string_view opset, Outline& outline) {
  std::string domain;
  int64_t version = 0;
  read_fields(
      opset, [&](uint32_t, std::string_view name) { domain = name; },
      [&](uint32_t, int64_t number) { version = number; });
  outline.opsets[domain.empty() ? "ai.onnx" : domain] = version;
}

std::string field(uint32_t tag, std::string_view content) {
  std::string message;
  pbf_writer(message).add_bytes(tag, content.data(), content.size());
  return message;
}

std::string without(std::string_view message, uint32_t unwanted) {
  std::string rest;
  pbf_reader reader(message.data(), message.size());
  for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
    const uint32_t tag = reader.tag();
    reader.skip();
    if (tag != unwanted) rest.append(start, reader.data().data());
  }
  return rest;
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    throw Error("cannot read '" + path.string() + "': " + std::generic_category().message(file ? EISDIR : errno));
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

std::optional<Outline> outline_of(std::string_view model) try {
  Outline outline;
  const auto read_part = [&](uint32_t tag, std::string_view part) {
    if (tag == kGraph) read_graph(part, 0, outline);
    if (tag == kOpset) read_opset(part, outline);
    if (tag == kFunction)
      read_fields(part, [&](uint32_t own, std::string_view node) { own == 7 ? read_node(node, 1, outline) : void(); });
  };
  read_fields(model, read_part, [&](uint32_t tag, int64_t number) {
    if (tag == kIrVersion) outline.ir_version = number;
  });
  return outline.opsets.empty() ? std::nullopt : std::optional(outline);
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string with_outputs(std::string_view model, std::span<const std::string> names) {
  std::string graph;
  read_fields(model,
              [&](uint32_t tag, std::string_view part) { graph += tag == kGraph ? without(part, kOutput) : ""; });
  for (const std::string& name : names) graph += field(kOutput, field(1, name));
  return without(model, kGraph) + field(kGraph, graph);
}

// The engine reads every encoding of a tensor, so this one becomes the constant output of a model.
NamedTensor parse_tensor_proto(std::string_view bytes, const std::filesystem::path& file) {
  std::string name;
  bool has_type = false;
  try {
    read_fields(
        bytes, [&](uint32_t tag, std::string_view text) { name = tag == kTensorName ? text : name; },
        [&](uint32_t tag, int64_t) { has_type |= tag == 2; });
  } catch (const protozero::exception&) {
    has_type = false;
  }
  if (!has_type) throw Error("it is neither a .npy file, a .npz file nor a whole TensorProto");
  std::string opset;
  pbf_writer(opset).add_int64(2, 21);
  std::string model =
      field(kGraph, field(kInitializer, std::string(bytes) + field(kTensorName, "x")) + field(kOutput, field(1, "x"))) +
      field(kOpset, opset);
  pbf_writer(model).add_int64(kIrVersion, 10);
  return {name,
          Model::from_bytes(std::as_bytes(std::span(model)), {.threads = 1, .config = config_for(file)}).run({})[0]};
}

}  // namespace ortolan::cli
