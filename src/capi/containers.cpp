#include <ortolan/extensions.h>

#include "capi/handles.h"

namespace ortolan::engine {
namespace {

std::span<const Tensor> items_of(const OrtValue& value) {
  check(value.tensor.type == ElementType::Container && value.tensor.data != nullptr, ErrorCode::Failed,
        "the value must be a sequence or a map");
  return Container::of(value.tensor).items();
}

void check_map(std::vector<Tensor>& parts) {
  check(parts.size() == 2, ErrorCode::Failed, "a map is made of 2 values, its keys and their values, but {} were given",
        parts.size());
  check((kIntegers | kStrings).contains(parts[0].type), ErrorCode::Failed,
        "the keys of a map must be integers or strings, but are {}", parts[0].type);
  check(parts[1].type != ElementType::Container && parts[0].count() == parts[1].count(), ErrorCode::Failed,
        "a map with {} keys needs a tensor of as many values", parts[0].count());
  for (Tensor& part : parts) {
    part.shape = {part.count()};
    part.strides = {1};
  }
}

void check_sequence(const std::vector<Tensor>& items) {
  for (const Tensor& item : items) {
    check(item.type == items[0].type, ErrorCode::Failed, "a sequence cannot hold both {} and {}", items[0].type,
          item.type);
    check(item.type != ElementType::Container || (item.data && Container::of(item).is_map()),
          "a sequence holds either tensors or maps");
  }
}

void create_value(const OrtValue* const* values, size_t count, ONNXType kind, OrtValue*& out) {
  check(kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP, ErrorCode::Failed,
        "the kind of the value must be a sequence or a map");
  std::vector<Tensor> items;
  for (const OrtValue* value : array_argument(values, count, "the list of values")) {
    check(value != nullptr, "value {} is null", items.size());
    items.push_back(copy_in(*value));
  }
  kind == ONNX_TYPE_MAP ? check_map(items) : check_sequence(items);
  out = new OrtValue{Container(std::move(items), kind == ONNX_TYPE_MAP).boxed()};
}

void get_value(const OrtValue& value, int index, OrtAllocator* /*allocator*/, OrtValue*& out) {
  const std::span<const Tensor> items = items_of(value);
  check(index >= 0 && index < std::ssize(items), "the index {} is out of range for {} items", index, items.size());
  out = new OrtValue{copy_out(items[index])};
}

void get_map_rows(const OrtValue& sequence, OrtValue*& keys, OrtValue*& rows) {
  keys = rows = nullptr;
  const std::span<const Tensor> maps = items_of(sequence);
  if (maps.empty() || maps[0].type != ElementType::Container) return;
  const std::span<const Tensor> first = Container::of(maps[0]).items();
  const auto has_those_keys = [&](const Tensor& map) { return Container::of(map).items()[0].data == first[0].data; };
  if (first[1].type != ElementType::Float || !std::ranges::all_of(maps, has_those_keys)) return;
  const int64_t width = first[1].count();
  const Tensor all = Tensor::allocate(ElementType::Float, {std::ssize(maps), width});
  float* to = all.as<float>();
  for (const Tensor& map : maps) to = std::copy_n(Container::of(map).items()[1].as<float>(), width, to);
  auto made = std::make_unique<OrtValue>(OrtValue{copy_out(first[0])});
  rows = new OrtValue{all};
  keys = made.release();
}

OrtExperimentalFnPtr extension_named(const char* name) {
  if (name == nullptr || std::string_view(name) != "OrtolanGetMapRows") return nullptr;
  return reinterpret_cast<OrtExperimentalFnPtr>(Slot<"OrtolanGetMapRows", get_map_rows, OrtolanGetMapRows>::call);
}

}  // namespace

void bind_containers(OrtApi& api) {
  api.GetExperimentalFunction = extension_named;
  ORTOLAN_BIND(CreateValue, create_value);
  ORTOLAN_BIND(GetValue, get_value);
  ORTOLAN_BIND(GetValueCount, [](const OrtValue& value, size_t& out) { out = items_of(value).size(); });
}

}  // namespace ortolan::engine
