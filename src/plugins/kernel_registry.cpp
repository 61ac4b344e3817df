#include "plugins/kernel_registry.h"

namespace {

// A kernel without a last version was written before any later one, so it serves only its first.
bool has_version(const OrtKernelDef& kernel, int version) {
  return kernel.first_version == version ||
         (kernel.first_version < version && version <= kernel.last_version && kernel.last_version != INT_MAX);
}

// The first value that is bound to a constraint, which may also go by the name of a parameter.
const OrtValueInfo* bound_to(const std::string& name, const OrtNode& node) {
  for (const auto& [parameters, values] :
       {std::pair(&node.schema->inputs, &node.inputs), std::pair(&node.schema->outputs, &node.outputs)}) {
    for (size_t i = 0; i < std::min(parameters->size(), values->size()); ++i) {
      if ((*values)[i] && ((*parameters)[i].type == name || (*parameters)[i].name == name)) return (*values)[i];
    }
  }
  return nullptr;
}

}  // namespace

const OrtKernelRegistry::Entry* OrtKernelRegistry::find(const OrtNode& node, std::string_view provider) const {
  const auto fits = [&](const auto& constraint) {
    const OrtValueInfo* value = node.schema ? bound_to(constraint.first, node) : nullptr;
    return value == nullptr ||
           (value->type.kind == ONNX_TYPE_TENSOR && constraint.second.contains(value->type.tensor.type));
  };
  for (auto [entry, end] = entries.equal_range(node.node.op_type); entry != end; ++entry) {
    const OrtKernelDef& kernel = entry->second.definition;
    if (kernel.domain == node.node.domain && kernel.provider == provider && has_version(kernel, node.since_version) &&
        std::ranges::all_of(kernel.types, fits))
      return &entry->second;
  }
  return nullptr;
}
