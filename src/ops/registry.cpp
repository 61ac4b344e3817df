#include "ops/registry.h"

#include <map>

namespace ortolan::engine {

OperatorEntries attention_operators(), bit_stream_operators(), branch_operators(), cast_operators(), cell_operators(),
    choice_operators(), concat_operators(), container_operators(), conv_operators(), cumulative_operators(),
    conv_transpose_operators(), einsum_operators(), elementwise_operators(), experimental_operators(),
    feature_operators(), fourier_operators(), gather_operators(), generator_operators(), gguf_operators(),
    grid_operators(), grouped_matmul_operators(), image_operators(), loop_operators(), loss_operators(),
    matmul_operators(), normalization_operators(), pad_operators(), pattern_operators(), pool_operators(),
    quantize_operators(), random_operators(), ranking_operators(), reduce_operators(), region_operators(),
    reshape_operators(), resize_operators(), scatter_operators(), selection_operators(), slice_operators(),
    softmax_operators(), square_operators(), state_space_operators(), string_operators(), unfold_operators(),
    window_operators();
OperatorEntries ml_feature_operators(), ml_linear_operators(), ml_map_operators(), ml_svm_operators(),
    ml_tree_operators();
OperatorEntries preview_attention_operators();
OperatorEntries microsoft_attention_operators(), microsoft_distance_operators(), microsoft_expert_operators(),
    microsoft_feature_operators(), microsoft_fused_operators(), microsoft_generation_operators(),
    microsoft_low_bit_operators(), microsoft_pattern_operators(), microsoft_quantized_operators(),
    microsoft_square_operators();

namespace {

constexpr OperatorFamily kStandard[] = {attention_operators,   bit_stream_operators,     branch_operators,
                                        cast_operators,        cell_operators,           choice_operators,
                                        concat_operators,      container_operators,      conv_operators,
                                        cumulative_operators,  conv_transpose_operators, einsum_operators,
                                        elementwise_operators, experimental_operators,   feature_operators,
                                        fourier_operators,     gather_operators,         generator_operators,
                                        gguf_operators,        grid_operators,           grouped_matmul_operators,
                                        image_operators,       loop_operators,           loss_operators,
                                        matmul_operators,      normalization_operators,  pad_operators,
                                        pattern_operators,     pool_operators,           quantize_operators,
                                        random_operators,      ranking_operators,        reduce_operators,
                                        region_operators,      reshape_operators,        resize_operators,
                                        scatter_operators,     selection_operators,      slice_operators,
                                        softmax_operators,     square_operators,         state_space_operators,
                                        string_operators,      unfold_operators,         window_operators};
constexpr OperatorFamily kMl[] = {ml_feature_operators, ml_linear_operators, ml_map_operators, ml_svm_operators,
                                  ml_tree_operators};
constexpr OperatorFamily kPreview[] = {preview_attention_operators};
constexpr OperatorFamily kMicrosoft[] = {microsoft_attention_operators, microsoft_distance_operators,
                                         microsoft_expert_operators,    microsoft_feature_operators,
                                         microsoft_fused_operators,     microsoft_generation_operators,
                                         microsoft_low_bit_operators,   microsoft_pattern_operators,
                                         microsoft_quantized_operators, microsoft_square_operators};

}  // namespace

constinit const Domain kDomains[4] = {
    {"", 29, kStandard},
    {"ai.onnx.ml", 5, kMl},
    {"ai.onnx.preview", 1, kPreview},
    {"com.microsoft", 1, kMicrosoft},
};

const OperatorEntry* find_operator(std::string_view domain, std::string_view op_type) {
  static const auto by_name = [] {
    std::map<std::pair<std::string_view, std::string_view>, const OperatorEntry*> entries;
    for (const Domain& known : kDomains) {
      for (const OperatorFamily family : known.families) {
        for (const OperatorEntry& entry : family()) entries[{entry.op_type, known.name}] = &entry;
      }
    }
    return entries;
  }();
  const auto found = by_name.find({op_type, domain});
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace ortolan::engine
