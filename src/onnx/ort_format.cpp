#include "onnx/ort_format.h"

#include <unordered_map>

#include "base/limits.h"
#include "onnx/flat_table.h"
#include "onnx/tensor_reader.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

// The numbers in this file are places in the formats' schemas.
namespace ortolan::engine {
namespace {

// The bytes themselves if they are aligned, and otherwise a copy that `owner` then holds.
std::string_view aligned(std::string_view bytes, Memory& owner) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % 8 == 0) return bytes;
  owner = allocate(bytes.size());
  return {static_cast<const char*>(std::memcpy(owner.get(), bytes.data(), bytes.size())), bytes.size()};
}

Tensor described(const FlatTable& table, int dims_field, int type_field) {
  const std::vector<int64_t> dims = table.numbers<int64_t>(dims_field);
  return Tensor::borrow(element_type_from(table.number<int32_t>(type_field)), Shape(dims.begin(), dims.end()), nullptr);
}

void check_depth(int depth) {
  check(depth <= limits::kNesting, ErrorCode::InvalidGraph, "graphs or types are nested past the limit of {}",
        limits::kNesting);
}

DeclaredDim read_dim(const FlatTable& table) {
  DeclaredDim dim = {.denotation = table.text(1)};
  const std::optional<FlatTable> value = table.find_table(0);
  const int kind = value ? value->number<int8_t>(0) : 0;
  if (kind == 1) dim.size = std::max<int64_t>(value->number<int64_t>(1), -1);
  if (kind == 2) dim.name = value->text(2);
  return dim;
}

ValueInfo read_type(const FlatTable& table, int depth) {
  check_depth(depth);
  ValueInfo info = {.denotation = table.text(0)};
  const int kind = table.number<uint8_t>(1);
  if (kind < ValueInfo::kTensor || kind > ValueInfo::kMap) return info;
  info.kind = static_cast<ValueInfo::Kind>(kind);
  const FlatTable value = table.table(2);
  if (const int type = kind == ValueInfo::kSequence ? 0 : value.number<int32_t>(0); type != 0)
    info.type = element_type_from(type);
  if (kind != ValueInfo::kTensor) {
    info.inner = std::make_shared<const ValueInfo>(read_type(value.table(kind == ValueInfo::kMap ? 1 : 0), depth + 1));
  } else if (const std::optional<FlatTable> shape = value.find_table(1)) {
    std::ranges::transform(shape->tables(0), std::back_inserter(info.shape.emplace()), read_dim);
  }
  return info;
}

class GraphReader {
 public:
  explicit GraphReader(Memory owner) : owner_(std::move(owner)) {}

  ModelGraph read(const FlatTable& table, int depth) const {
    check_depth(depth);
    ModelGraph graph;
    for (const FlatTable& tensor : table.tables(0)) graph.initializers.push_back(read_tensor(tensor));
    for (const FlatTable& sparse : table.tables(7)) {
      graph.initializers.push_back(
          spell_out(read_tensor(sparse.table(0)), read_tensor(sparse.table(1)).value, sparse.numbers<int64_t>(2)));
    }
    for (const FlatTable& node : table.tables(2)) graph.nodes.push_back(read_node(node, depth));

    std::unordered_map<std::string_view, FlatTable> declared;
    for (const FlatTable& value : table.tables(1)) declared.emplace(value.bytes(0), value);
    const auto info_of = [&](const std::string& name) {
      const auto found = declared.find(name);
      const std::optional<FlatTable> type = found == declared.end() ? std::nullopt : found->second.find_table(2);
      ValueInfo info = type ? read_type(*type, 0) : ValueInfo();
      info.name = name;
      return info;
    };
    std::ranges::transform(table.texts(5), std::back_inserter(graph.inputs), info_of);
    std::ranges::transform(table.texts(6), std::back_inserter(graph.outputs), info_of);
    for (const ModelNode& node : graph.nodes) {
      // Only an application's own operators need to be told their outputs' types.
      if (!node.domain.empty()) std::ranges::transform(node.outputs, std::back_inserter(graph.inner_values), info_of);
    }
    return graph;
  }

 private:
  Initializer read_tensor(const FlatTable& table) const {
    const std::string name = table.text(0);
    try {
      const Tensor tensor = described(table, 2, 3);
      if (tensor.type != ElementType::String) return {name, stored_tensor(tensor, table.bytes(4), owner_)};
      std::vector<std::string> texts = table.texts(5);
      check(std::ssize(texts) == tensor.count(), "its shape {} needs {} values, but it has {}", tensor.shape,
            tensor.count(), texts.size());
      return {name, string_tensor(tensor.shape, std::move(texts))};
    } catch (const Error& error) {
      throw error.within(format("tensor {}", quote(name)));
    }
  }

  ModelNode read_node(const FlatTable& table, int depth) const {
    ModelNode node = {
        table.text(0), canonical_domain(table.text(2)), table.text(5), table.texts(8), table.texts(9), {}};
    for (const FlatTable& attribute : table.tables(10))
      node.attributes[attribute.text(0)] = read_attribute(attribute, depth);
    return node;
  }

  Attribute read_attribute(const FlatTable& table, int depth) const {
    switch (table.number<int32_t>(2)) {
      case 1: return table.number<float>(3);
      case 2: return table.number<int64_t>(4);
      case 3: return table.text(5);
      case 4: return read_tensor(table.table(6)).value;
      case 5: return std::make_shared<const ModelGraph>(read(table.table(7), depth + 1));
      case 6: return table.numbers<float>(8);
      case 7: return table.numbers<int64_t>(9);
      case 8: return table.texts(10);
      default: return Unreadable{};
    }
  }

  Memory owner_;
};

}  // namespace

Model read_ort_model(std::string_view bytes, Memory owner) {
  FlatTable::File file(aligned(bytes, owner));
  const FlatTable table = file.root().table(1);
  Model model;
  model.ir_version = table.number<int64_t>(0);
  for (const FlatTable& opset : table.tables(1))
    model.opsets[canonical_domain(opset.text(0))] = opset.number<int64_t>(1);
  model.metadata = {.producer = table.text(2),
                    .producer_version = table.text(3),
                    .domain = table.text(4),
                    .description = table.text(6),
                    .graph_name = {},
                    .graph_description = table.text(8),
                    .version = table.number<int64_t>(5),
                    .custom = {}};
  for (const FlatTable& entry : table.tables(9)) model.metadata.custom.emplace(entry.text(0), entry.text(1));
  model.graph = GraphReader(owner).read(table.table(7), 0);
  return model;
}

std::vector<Initializer> read_adapter(std::string_view bytes) {
  check(bytes.size() > 8 && bytes.substr(4, 4) == "TORT", ErrorCode::Failed, "it is not a LoRA adapter");
  Memory owner;
  FlatTable::File file(aligned(bytes, owner));
  const FlatTable root = file.root();
  check(root.number<int32_t>(0) == 1, ErrorCode::Failed, "its format has the version {}, but must have 1",
        root.number<int32_t>(0));
  std::vector<Initializer> parameters;
  for (const FlatTable& parameter : root.tables(3)) {
    const std::string name = parameter.text(0);
    try {
      const Tensor tensor = described(parameter, 1, 2);
      check(tensor.type != ElementType::String, "it holds strings");
      parameters.push_back({name, dense_copy(stored_tensor(tensor, parameter.bytes(3), nullptr))});
    } catch (const Error& error) {
      throw error.within(format("parameter {}", quote(name)));
    }
  }
  return parameters;
}

}  // namespace ortolan::engine
