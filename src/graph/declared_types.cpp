#include "graph/declared_types.h"

namespace ortolan::engine {

Fact fact_of(const ValueInfo& declared) {
  ContainerType container;
  const ValueInfo* info = &declared;
  const auto enter = [&](ValueInfo::Kind kind) {
    const bool is_there = info->kind == kind;
    if (is_there) info = info->inner.get();
    return is_there;
  };
  container.is_optional = enter(ValueInfo::kOptional);
  container.is_sequence = enter(ValueInfo::kSequence);
  if (const ElementType key = info->type; enter(ValueInfo::kMap)) container.key = key;
  check(info->kind != ValueInfo::kUnknown && (info->kind != ValueInfo::kTensor || info->type != ElementType::Undefined),
        ErrorCode::InvalidGraph, "it has no type");
  check(info->kind == ValueInfo::kTensor, ErrorCode::NotImplemented,
        "only tensors, maps, sequences of either, and optionals of those are supported");
  container.element = info->type;
  if (info != &declared) return {.type = ElementType::Container, .shape = Dims(), .container = container};
  Fact fact = {.type = info->type};
  if (!info->shape) return fact;
  fact.shape.emplace();
  for (const DeclaredDim& dim : *info->shape) fact.shape->push_back(dim.size >= 0 ? dim.size : Dim::unknown());
  return fact;
}

ValueInfo declaration_of(const Fact& fact) {
  const ContainerType& container = fact.container;
  ValueInfo info = {.kind = ValueInfo::kTensor,
                    .type = fact.type == ElementType::Container ? container.element : fact.type};
  const auto wrap = [&](ValueInfo::Kind kind, ElementType key) {
    info = {.kind = kind, .type = key, .inner = std::make_shared<const ValueInfo>(info)};
  };
  if (container.key != ElementType::Undefined) wrap(ValueInfo::kMap, container.key);
  if (container.is_sequence) wrap(ValueInfo::kSequence, ElementType::Undefined);
  if (container.is_optional) wrap(ValueInfo::kOptional, ElementType::Undefined);
  return info;
}

}  // namespace ortolan::engine
