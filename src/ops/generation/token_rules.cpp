#include "ops/generation/token_rules.h"

#include <cmath>
#include <set>

namespace ortolan::engine {
namespace {

void forbid(std::span<float> scores, int64_t first, int64_t end) {
  for (int64_t word = std::max<int64_t>(first, 0); word < std::min(end, std::ssize(scores)); ++word)
    scores[word] = TokenRules::kForbidden;
}

void forbid(std::span<float> scores, int64_t word) { forbid(scores, word, word + 1); }

// Timestamps come in pairs around text, never go back, and win whenever together they outweigh every word.
void keep_timestamps_sound(const TokenRules::Speech& speech, int32_t end_token, const Tokens& sequence,
                           std::span<float> scores) {
  const auto is_time = [&](int32_t token) { return token >= speech.first_timestamp; };
  const int64_t length = std::ssize(sequence);
  const bool has_begun = std::any_of(sequence.begin(), sequence.end() - 1, is_time);
  for (const int32_t token : {speech.no_timestamps, speech.start_of_context}) forbid(scores, token);
  for (const int32_t token : {speech.start, speech.translate, speech.transcribe})
    forbid(scores, has_begun ? token : -1);
  // Speech starts within the first second.
  if (!has_begun) forbid(scores, int64_t{speech.first_timestamp} + 51, INT64_MAX);
  const bool ends_in_time = is_time(sequence.back());
  const bool closes_text = ends_in_time && has_begun && !is_time(sequence[length - 2]);
  if (ends_in_time) closes_text ? forbid(scores, 0, end_token) : forbid(scores, speech.first_timestamp, INT64_MAX);
  if (const auto last = std::find_if(sequence.rbegin(), sequence.rend(), is_time); last != sequence.rend())
    forbid(scores, speech.first_timestamp, int64_t{*last} + (closes_text ? 0 : 1));

  const auto split = std::clamp<int64_t>(speech.first_timestamp, 0, std::ssize(scores));
  if (split == 0 || split == std::ssize(scores)) return;
  const float best_word = std::ranges::max(scores.first(split));
  double times = 0;
  for (const float score : scores.subspan(split)) times += std::exp(static_cast<double>(score) - best_word);
  if (times > 1) forbid(scores, 0, split);
}

}  // namespace

void TokenRules::apply(const Tokens& sequence, int64_t entry, bool is_first_step, std::span<float> scores) const {
  const int64_t words = std::ssize(scores);
  if (repetition_penalty != 1) {
    for (const int32_t token : std::set(sequence.begin(), sequence.end())) {
      if (token >= 0 && token < words)
        scores[token] = scores[token] < 0 ? scores[token] * repetition_penalty : scores[token] / repetition_penalty;
    }
  }
  for (int64_t last = unique_ngram_size - 1; unique_ngram_size > 0 && last < std::ssize(sequence); ++last) {
    if (std::equal(sequence.end() - (unique_ngram_size - 1), sequence.end(),
                   sequence.begin() + last - (unique_ngram_size - 1)))
      forbid(scores, sequence[last]);
  }
  check(allowed.empty() || std::ssize(allowed) == words, "vocab_mask has {} entries, but there are {} words",
        allowed.size(), words);
  check(allowed_first.empty() || std::ssize(allowed_first) >= (entry + 1) * words,
        "prefix_vocab_mask has too few entries for {} words", words);
  for (int64_t word = 0; word < words && !(allowed.empty() && allowed_first.empty()); ++word) {
    if ((!allowed.empty() && allowed[word] == 0) ||
        (is_first_step && !allowed_first.empty() && allowed_first[entry * words + word] == 0))
      scores[word] = kForbidden;
  }
  if (std::ssize(sequence) < shortest) forbid(scores, end_token);
  for (float& score : temperature > 0 && temperature != 1 ? scores : std::span<float>()) score /= temperature;
  if (timestamps) keep_timestamps_sound(*timestamps, end_token, sequence, scores);
}

}  // namespace ortolan::engine
