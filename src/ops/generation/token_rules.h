#pragma once

#include <limits>

#include "ops/generation/language_model.h"

namespace ortolan::engine {

// What a search forbids or discourages, given the tokens so far.
struct TokenRules {
  static constexpr float kForbidden = std::numeric_limits<float>::lowest();

  // Whisper's special tokens.
  struct Speech {
    int32_t start;
    int32_t translate;
    int32_t transcribe;
    int32_t start_of_context;
    int32_t no_timestamps;
    int32_t first_timestamp;
  };

  // `scores` has one entry for each word of the vocabulary.
  void apply(const Tokens& sequence, int64_t entry, bool is_first_step, std::span<float> scores) const;

  int32_t end_token;
  int64_t unique_ngram_size;  // 0 if they may repeat
  int64_t shortest = 0;
  float repetition_penalty = 1;
  float temperature = 1;
  std::vector<int64_t> allowed = {};        // by word
  std::vector<int64_t> allowed_first = {};  // by entry of the batch and word
  std::optional<Speech> timestamps = {};
};

}  // namespace ortolan::engine
