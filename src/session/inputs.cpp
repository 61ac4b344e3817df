#include "session/inputs.h"

#include "graph/declared_types.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// The shapes inside containers are not checked, and nothing relies on them.
bool has_type(const Tensor& value, const ValueInfo& type) {
  if (type.kind == ValueInfo::kTensor) return value.type == type.type;
  if (value.type != ElementType::Container || value.data == nullptr) return false;
  const Container& container = Container::of(value);
  const std::span<const Tensor> items = container.items();
  if (container.is_map() != (type.kind == ValueInfo::kMap)) return false;
  if (container.is_map()) return items[0].type == type.type && items[1].type == type.inner->type;
  return std::ranges::all_of(items, [&](const Tensor& item) { return has_type(item, *type.inner); });
}

std::string describe(const Tensor& value) {
  if (value.type != ElementType::Container) return to_text(value.type);
  if (value.data == nullptr) return "no value";
  const std::span<const Tensor> items = Container::of(value).items();
  if (Container::of(value).is_map()) return format("map({}, {})", items[0].type, items[1].type);
  return items.empty() ? "an empty sequence" : format("sequence({})", describe(items[0]));
}

}  // namespace

const Tensor* admit_input(const ValueInfo& declared, const Tensor* given, std::list<Tensor>& adapted) {
  const bool is_optional = declared.kind == ValueInfo::kOptional;
  if (is_optional && (given == nullptr || (given->type == ElementType::Container && given->data == nullptr)))
    return &adapted.emplace_back(Container::none());
  if (given == nullptr) return nullptr;
  const ValueInfo& type = is_optional ? *declared.inner : declared;
  if (!has_type(*given, type)) {
    fail(ErrorCode::InvalidArgument, "the input {} must have the type {}, but has {}", quote(declared.name),
         describe_type(fact_of(declared)), describe(*given));
  }
  if (type.kind != ValueInfo::kTensor) return given;
  if (is_optional) return &adapted.emplace_back(Container({dense_copy(*given)}).boxed());
  // Programs feed the shape [1] where a scalar is declared.
  if (type.shape && type.shape->empty() && given->rank() > 0 && given->count() == 1)
    return &adapted.emplace_back(given->view({}, {}));
  const auto fits = [](const DeclaredDim& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
  if (type.shape && !std::ranges::equal(*type.shape, given->shape, fits)) {
    fail(ErrorCode::InvalidArgument, "the input {} must have the shape {}, but has {}", quote(declared.name),
         *type.shape, given->shape);
  }
  return given;
}

}  // namespace ortolan::engine
