#include "ops/registry.h"

#include <map>

namespace ortolan::engine {

const OperatorEntry* find_operator(std::string_view domain, std::string_view op_type) {
  static const auto by_name = [] {
    std::map<std::pair<std::string_view, std::string_view>, const OperatorEntry*> entries;
    for (const auto family : {along_axis_operators, cast_operators, concat_operators, conv_operators,
                              conv_transpose_operators, elementwise_operators, generator_operators, indexing_operators,
                              matmul_operators, norm_operators, pad_operators, pool_operators, reduce_operators,
                              reshape_operators, resize_operators, slice_operators, softmax_operators}) {
      for (const OperatorEntry& entry : family()) entries[{entry.op_type, entry.domain}] = &entry;
    }
    return entries;
  }();
  const auto found = by_name.find({op_type, domain});
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace ortolan::engine
