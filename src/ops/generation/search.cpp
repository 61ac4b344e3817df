#include <cmath>
#include <numeric>

#include "base/limits.h"
#include "kernels/dispatch.h"
#include "ops/control/opaque.h"
#include "ops/generation/token_rules.h"
#include "ops/microsoft/unsupported.h"
#include "ops/registry.h"

// The operators that generate whole sequences with a language model in their subgraphs.
namespace ortolan::engine {
namespace {

// The inputs of WhisperBeamSearch. The other searches have some of them.
enum Input {
  kPrompt,
  kLongest,
  kShortest,
  kBeams,
  kReturned,
  kLengthPenalty,
  kRepetitionPenalty,
  kAllowed,
  kAllowedFirst,
  kMask,
  kForced,
  kProcessor,
  kHeads,
  kExtra,
  kTemperature,
  kInputCount
};

struct Scored {
  float score;
  Tokens tokens;
};

// The finished sequences of one entry of the batch, best first.
class Hypotheses {
 public:
  Hypotheses(int64_t room, float length_penalty) : room_(room), length_penalty_(length_penalty) {}

  void add(const Tokens& tokens, float log_probability) {
    const float score = normalized(log_probability, tokens.size());
    best.insert(std::ranges::find_if(best, [&](const Scored& other) { return score > other.score; }), {score, tokens});
    if (std::ssize(best) > room_) best.pop_back();
  }

  bool is_full() const { return std::ssize(best) == room_; }
  bool could_gain(float log_probability, size_t length) const {
    return best.back().score < normalized(log_probability, length);
  }

  std::vector<Scored> best;
  bool is_done = false;

 private:
  float normalized(float log_probability, size_t length) const {
    return log_probability / std::pow(static_cast<float>(length), length_penalty_);
  }

  int64_t room_;
  float length_penalty_;
};

class Search : public Opaque {
 public:
  Search(std::string_view name, const std::vector<Fact>& results, Lowering& node, std::vector<Value*>& inputs)
      : Opaque(name, results),
        model_(node, inputs),
        vocabulary_(node.integer("vocab_size", -1)),
        rules_{static_cast<int32_t>(node.get<int64_t>("eos_token_id")),
               std::max<int64_t>(node.integer("no_repeat_ngram_size", 0), 0)} {
    const auto token = [&](std::string_view attribute) { return static_cast<int32_t>(node.integer(attribute, -1)); };
    if (node.op_type() == "WhisperBeamSearch") {
      rules_.timestamps = {model_.start_token,
                           token("translate_token_id"),
                           token("transcribe_token_id"),
                           token("start_of_lm_token_id"),
                           token("no_timestamps_token_id"),
                           token("beginning_timestamp_token_id")};
    }
  }

  bool is_repeatable() const final { return false; }

 protected:
  static double setting(const Execution& node, Input input, double fallback) {
    check(!node.has(input) || node.in(input).count() == 1, "its lengths, counts and penalties must each be one number");
    return node.has(input) ? node.number(input) : fallback;
  }

  static int64_t count(const Execution& node, Input input, int64_t fallback) {
    const double number = setting(node, input, static_cast<double>(fallback));
    check(std::abs(number) <= 0x1p53, "a length or a count is {}, which is out of range", number);
    return static_cast<int64_t>(number);
  }

  TokenRules rules_for(const Execution& node) const {
    TokenRules rules = rules_;
    rules.shortest = count(node, kShortest, 0);
    rules.repetition_penalty = static_cast<float>(setting(node, kRepetitionPenalty, 1));
    rules.temperature = static_cast<float>(setting(node, kTemperature, 1));
    if (node.has(kAllowed)) rules.allowed = to_vector<int64_t>(node.in(kAllowed));
    if (node.has(kAllowedFirst)) rules.allowed_first = to_vector<int64_t>(node.in(kAllowedFirst));
    if (setting(node, kProcessor, 0) != 1) rules.timestamps.reset();
    return rules;
  }

  Decoding start(Execution& node) const {
    return {model_, node.in(kPrompt), node.inputs[kMask], node.inputs[kForced], node};
  }

  static int64_t longest(const Execution& node, const Decoding& decoding) {
    const auto length = count(node, kLongest, 0);
    check(length > std::ssize(decoding.prompts()[0]), "max_length is {}, but the prompt already has {} tokens", length,
          decoding.prompts()[0].size());
    return length;
  }

  // For the last step of one row.
  std::vector<float> logits_of(const Decoding& decoding, int64_t row, int64_t rows, int64_t step = -1) const {
    const Tensor& all = decoding.logits();
    check(all.rank() == 3 && all.shape[0] == rows && all.count() > 0 && vocabulary_ <= all.shape[2],
          "the logits have the shape {}, but there are {} sequences", all.shape, rows);
    return to_vector<float>(all.slice(0, row, 1)
                                .slice(1, step < 0 ? all.shape[1] - 1 : step, 1)
                                .slice(2, 0, vocabulary_ > 0 ? vocabulary_ : all.shape[2]));
  }

  void store(const Tokens& tokens, int64_t row, const Tensor& all) const {
    int32_t* to = all.as<int32_t>() + row * all.shape.back();
    std::fill(std::ranges::copy(tokens, to).out, to + all.shape.back(), model_.pad_token);
  }

  LanguageModel model_;

 private:
  int64_t vocabulary_;
  TokenRules rules_;
};

class GreedySearch final : public Search {
 public:
  GreedySearch(Lowering& node, std::vector<Value*>& inputs)
      : Search("GreedySearch", {tensor_fact(ElementType::Int32, 2)}, node, inputs) {}

  void run(Execution& node) const override {
    const TokenRules rules = rules_for(node);
    Decoding decoding = start(node);
    std::vector<Tokens> sequences = decoding.prompts();
    const int64_t rows = std::ssize(sequences);
    const Tensor& result = node.allocate_output(0, {rows, longest(node, decoding)});
    std::vector<int64_t> parents(rows);
    std::ranges::iota(parents, 0);
    std::vector<bool> has_ended(rows);
    for (bool is_first = true;; is_first = false) {
      for (int64_t row = 0; row < rows; ++row) {
        std::vector<float> scores = logits_of(decoding, row, rows);
        rules.apply(sequences[row], row, is_first, scores);
        const auto token = static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin());
        has_ended[row] = has_ended[row] || token == rules.end_token;
        sequences[row].push_back(has_ended[row] ? model_.pad_token : token);
      }
      if (std::ssize(sequences[0]) == result.shape[1] || !std::ranges::contains(has_ended, false)) break;
      decoding.advance(sequences, parents);
    }
    for (int64_t row = 0; row < rows; ++row) store(sequences[row], row, result);
  }
};

void take_log_softmax(std::span<float> x) {
  std::vector<float> powers(x.size());
  const float largest = kernels().scale_and_max(x.data(), 1, nullptr, std::ssize(x), x.data());
  const float log_sum = std::log(kernels().exp_and_sum(x.data(), largest, std::ssize(x), powers.data()));
  for (float& value : x) value = value - largest - log_sum;
}

// The outputs are the sequences, their scores, the scores of all words at each step, and the chance that there is no
// speech.
class BeamSearch final : public Search {
 public:
  BeamSearch(Lowering& node, std::vector<Value*>& inputs)
      : Search("BeamSearch",
               {tensor_fact(ElementType::Int32, 3), tensor_fact(ElementType::Float, 2),
                tensor_fact(ElementType::Float, 4), tensor_fact(ElementType::Float, 1)},
               node, inputs),
        stops_early_(node.flag("early_stopping")),
        keeps_scores_(node.wants(2)),
        no_speech_token_(node.wants(4) ? node.get<int64_t>("no_speech_token_id") : -1) {}

  void run(Execution& node) const override {
    const TokenRules rules = rules_for(node);
    const auto beams = count(node, kBeams, 1);
    const auto returned = count(node, kReturned, 1);
    check(returned >= 1 && returned <= beams && beams <= limits::kBeams,
          "it cannot return {} sequences of {} beams; the limit is {}", returned, beams, limits::kBeams);
    Decoding decoding = start(node);
    const int64_t batch = std::ssize(decoding.prompts());
    const int64_t steps = longest(node, decoding) - std::ssize(decoding.prompts()[0]);
    const Tensor& result = node.allocate_output(0, {batch, returned, longest(node, decoding)});
    const int64_t words = std::ssize(logits_of(decoding, 0, batch));
    check(words >= 2, "the vocabulary has only {} word", words);
    const Tensor& all_scores = node.allocate_output(2, {keeps_scores_ ? steps : 0, batch, beams, words});
    all_scores.clear();
    store_no_speech(decoding, node.allocate_output(3, {no_speech_token_ < 0 ? 0 : batch}));

    // The beams of an entry start out the same, so all but one are held back.
    std::vector<Tokens> sequences;
    std::vector<float> totals;
    for (int64_t row = 0; row < batch * beams; ++row) {
      sequences.push_back(decoding.prompts()[row / beams]);
      totals.push_back(row % beams == 0 ? 0 : -1e9F);
    }
    std::vector finished(batch, Hypotheses(beams, static_cast<float>(setting(node, kLengthPenalty, 1))));
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t sharing = step == 0 ? beams : 1;
      Continuation next;
      for (int64_t entry = 0; entry < batch; ++entry) {
        std::vector<float> scores;
        for (int64_t row = entry * beams; row < (entry + 1) * beams; ++row) {
          std::vector<float> own = logits_of(decoding, row / sharing, batch * beams / sharing);
          check(std::ssize(own) == words, "the size of the vocabulary changes from {} to {}", words, own.size());
          take_log_softmax(own);
          rules.apply(sequences[row], entry, step == 0, own);
          for (const float score : own) scores.push_back(std::isnan(score) ? -kInfinity : score + totals[row]);
        }
        if (keeps_scores_) std::ranges::copy(scores, all_scores.as<float>() + (step * batch + entry) * beams * words);
        extend(std::span(sequences).subspan(entry * beams, beams), entry * beams, scores, rules.end_token,
               finished[entry], next);
      }
      sequences = std::move(next.sequences);
      totals = std::move(next.totals);
      if (step + 1 == steps || std::ranges::all_of(finished, &Hypotheses::is_done)) break;
      for (int64_t& parent : next.parents) parent /= sharing;
      decoding.advance(sequences, next.parents);
    }

    auto* best_scores = node.allocate_output(1, {batch, returned}).as<float>();
    for (int64_t entry = 0; entry < batch; ++entry) {
      for (int64_t row = entry * beams; row < (entry + 1) * beams && !finished[entry].is_done; ++row)
        finished[entry].add(sequences[row], totals[row]);
      for (int64_t i = 0; i < returned; ++i) {
        store(finished[entry].best[i].tokens, entry * returned + i, result);
        *best_scores++ = finished[entry].best[i].score;
      }
    }
  }

 private:
  struct Continuation {
    std::vector<Tokens> sequences;
    std::vector<float> totals;
    std::vector<int64_t> parents;
  };

  // Twice as many candidates as beams leave enough even if each beam also ends.
  void extend(std::span<const Tokens> beams, int64_t first_row, const std::vector<float>& scores, int32_t end_token,
              Hypotheses& finished, Continuation& next) const {
    const int64_t width = std::ssize(beams);
    const int64_t words = std::ssize(scores) / width;
    std::vector<int64_t> best(2 * width);
    std::ranges::partial_sort_copy(std::views::iota(int64_t{0}, std::ssize(scores)), best, [&](int64_t a, int64_t b) {
      return std::pair(scores[a], b) > std::pair(scores[b], a);
    });
    for (int64_t rank = 0, taken = 0; taken < width; ++rank) {
      const int64_t beam = finished.is_done ? 0 : best[rank] / words;
      const int32_t token = finished.is_done ? model_.pad_token : static_cast<int32_t>(best[rank] % words);
      if (token == end_token && !finished.is_done) {
        if (rank < width) finished.add(beams[beam], scores[best[rank]]);
        continue;
      }
      next.sequences.emplace_back(beams[beam]).push_back(token);
      next.totals.push_back(finished.is_done ? 0 : scores[best[rank]]);
      next.parents.push_back(first_row + beam);
      ++taken;
    }
    finished.is_done = finished.is_done ||
                       (finished.is_full() && (stops_early_ || !finished.could_gain(scores[best[0]], beams[0].size())));
  }

  // As the model saw it right after the start token.
  void store_no_speech(const Decoding& decoding, const Tensor& chances) const {
    for (int64_t entry = 0; entry < chances.count(); ++entry) {
      const Tokens& prompt = decoding.prompts()[entry];
      const int64_t place = std::ranges::find(prompt, model_.start_token) - prompt.begin();
      std::vector<float> scores =
          logits_of(decoding, entry, chances.count(), place < decoding.logits().shape[1] ? place : -1);
      check(no_speech_token_ < std::ssize(scores), "no_speech_token_id is {}, but there are {} words", no_speech_token_,
            scores.size());
      take_log_softmax(scores);
      chances.as<float>()[entry] = std::exp(scores[no_speech_token_]);
    }
  }

  bool stops_early_;
  bool keeps_scores_;
  int64_t no_speech_token_;
};

void lower_beam_search(Lowering& node) {
  refuse_inputs(node, {kExtra});
  check(!node.wants(3), ErrorCode::NotImplemented, "the output cross_qk is not supported");
  std::vector<Value*> inputs = node.inputs();
  inputs.resize(kInputCount);
  const auto op = std::make_shared<BeamSearch>(node, inputs);
  const std::vector<Value*> results = node.add_node(op, inputs, 4).outputs;
  for (const size_t output : {1, 2})
    node.set_result_type(output, node.input(kLengthPenalty) ? node.stated_type(kLengthPenalty) : ElementType::Float);
  node.finish({results[0], results[1], results[2], nullptr, results[3]});
}

void lower_greedy_search(Lowering& node) {
  std::vector<Value*> inputs(kInputCount);
  size_t next = 0;
  for (const Input input : {kPrompt, kLongest, kShortest, kRepetitionPenalty, kAllowed, kAllowedFirst, kMask})
    inputs[input] = node.input(next++);
  const auto op = std::make_shared<GreedySearch>(node, inputs);
  node.finish(op, inputs);
}

constexpr OperatorEntry kEntries[] = {
    {"BeamSearch", 2, 12, lower_beam_search, kExact, 3},
    {"WhisperBeamSearch", 2, 15, lower_beam_search, kExact, 5},
    {"GreedySearch", 2, 7, lower_greedy_search, kExact},
};

}  // namespace

OperatorEntries microsoft_generation_operators() { return kEntries; }

}  // namespace ortolan::engine
