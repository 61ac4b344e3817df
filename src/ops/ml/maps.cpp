#include <numeric>

#include "ops/control/opaque.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"
#include "ops/text/lookup.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

// The places of a list of keys in rising order, which is how ONNX Runtime's maps give them.
std::vector<int64_t> sorted_order(const Tensor& keys) {
  std::vector<int64_t> order(keys.count());
  std::ranges::iota(order, 0);
  if (keys.type == ElementType::String) {
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys.as<String>()[i].view(); });
  } else {
    const std::vector<int64_t> numbers = to_vector<int64_t>(keys);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return numbers[i]; });
  }
  return order;
}

// A row of `width` in which item places[i] is values[i], and all others are zero. Places outside the row are left out.
Tensor scattered_row(const Tensor& values, std::span<const int64_t> places, int64_t width) {
  const Tensor row = Tensor::zeros(values.type, {1, width});
  const int64_t size = element_size(values.type);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] >= 0 && places[i] < width) std::copy_n(values.data + i * size, size, row.data + places[i] * size);
  }
  return values.type == ElementType::String ? dense_copy(row) : row;
}

Tensor in_order(const Tensor& list, const std::vector<int64_t>& order) {
  std::vector<int64_t> places(order.size());
  for (size_t i = 0; i < order.size(); ++i) places[order[i]] = static_cast<int64_t>(i);
  return scattered_row(list, places, list.count());
}

const ContainerType& map_input(const Lowering& node) {
  const Fact& fact = node.input(0)->fact;
  check(fact.container.is_map() && !fact.container.is_optional, ErrorCode::InvalidGraph,
        "input 0 is {}, but must be a map", describe_type(fact));
  return fact.container;
}

void lower_dict_vectorizer(Lowering& node) {
  const auto index = std::make_shared<const KeyIndex>(list_attribute(node, {"string_vocabulary", "int64_vocabulary"}));
  check(index->types().contains(map_input(node).key), ErrorCode::InvalidGraph,
        "the vocabulary does not fit keys of the type {}", map_input(node).key);
  finish_opaque(node, "DictVectorizer", {.type = map_input(node).element, .shape = Dims{1, index->size()}},
                [index](Execution& run) {
                  const std::span<const Tensor> map = Container::of(run.in(0)).items();
                  std::vector<int64_t> places(map[0].count());
                  index->find(map[0], places.data());
                  return scattered_row(map[1], places, index->size());
                });
}

void lower_cast_map(Lowering& node) {
  const ElementType held = map_input(node).element;
  check(kIntegers.contains(map_input(node).key), ErrorCode::InvalidGraph, "the keys must be integers");
  const int64_t width = node.choice("map_form", {"DENSE", "SPARSE"}) == 0 ? 0 : node.count("max_map", 1);
  const ElementType to = std::array{ElementType::Float, ElementType::String,
                                    ElementType::Int64}[node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  finish_opaque(
      node, "CastMap", {.type = held, .shape = Dims{1, width == 0 ? Dim::unknown() : width}}, [width](Execution& run) {
        const std::span<const Tensor> map = Container::of(run.in(0)).items();
        if (width == 0) return in_order(map[1], sorted_order(map[0]));
        const Tensor row = scattered_row(map[1], to_vector<int64_t>(map[0]), width);
        for (std::string& text : row.type == ElementType::String ? owned_texts(row) : std::span<std::string>())
          text = text.empty() ? "0" : text;
        return row;
      });
  node.finish({node.emit("Cast", {node.results[0]}, {{"to", static_cast<int64_t>(to)}})});
}

void lower_zip_map(Lowering& node) {
  const Tensor labels = class_labels(node);
  check(node.type() == ElementType::Float, ErrorCode::InvalidGraph, "input 0 has the type {}, but must be float32",
        node.type());
  std::vector<int64_t> order = sorted_order(labels);
  Tensor keys = in_order(labels, order);
  keys.shape.erase(0), keys.strides.erase(0);
  const Fact maps = container_fact({.is_sequence = true, .key = labels.type, .element = ElementType::Float});
  finish_opaque(node, "ZipMap", maps, [keys, order](Execution& run) {
    const Tensor& x = run.in(0);
    const int64_t width = keys.count();
    check((x.rank() == 1 || x.rank() == 2) && x.shape.back() == width,
          "input 0 has the shape {}, but there are {} labels", x.shape, width);
    const Tensor values = Tensor::allocate(ElementType::Float, {x.rank() == 1 ? 1 : x.shape[0], width});
    for (int64_t first = 0, count = x.count(); first < count; first += width) {
      for (int64_t i = 0; i < width; ++i) values.as<float>()[first + i] = x.as<float>()[first + order[i]];
    }
    return Container::of_maps(keys, values).boxed();
  });
}

constexpr OperatorEntry kEntries[] = {
    {"CastMap", 1, 1, lower_cast_map, kAnyValue},
    {"DictVectorizer", 1, 1, lower_dict_vectorizer, kAnyValue},
    {"ZipMap", 1, 1, lower_zip_map},
};

}  // namespace

OperatorEntries ml_map_operators() { return kEntries; }

}  // namespace ortolan::engine
