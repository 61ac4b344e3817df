#include "session/signature.h"

#include "onnx/normalize.h"

namespace ortolan::engine {
namespace {

std::vector<ValueInfo> joined(std::vector<ValueInfo> first, const std::vector<ValueInfo>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Signature::Signature(const Model& model)
    : metadata_(model.metadata),
      opsets_(model.opsets),
      inputs_(fed_inputs(model.graph)),
      overridable_(overridable_inputs(model)),
      all_inputs_(joined(inputs_, overridable_)),
      outputs_(model.graph.outputs),
      input_names_(all_inputs_),
      output_names_(outputs_) {}

Signature::NameIndex::NameIndex(const std::vector<ValueInfo>& values) {
  for (size_t i = 0; i < values.size(); ++i) positions.emplace(values[i].name, i);
}

size_t Signature::NameIndex::find(std::string_view name, size_t guess, std::string_view side,
                                  const std::vector<ValueInfo>& values) const {
  if (guess < values.size() && values[guess].name == name) return guess;
  if (const auto found = positions.find(name); found != positions.end()) return found->second;
  std::vector<std::string> known;
  std::ranges::transform(values, std::back_inserter(known), [](const ValueInfo& value) { return quote(value.name); });
  fail(ErrorCode::InvalidArgument, "the model has no {} {}; its {}s are {}", side, quote(name), side,
       known.empty() ? "none" : join(known));
}

}  // namespace ortolan::engine
