#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

using Tokens = std::vector<int32_t>;

// A subgraph whose inputs and outputs are told apart by their names.
struct NamedBody {
  BodyPtr body;
  std::vector<std::string> inputs;
  std::vector<Fact> input_facts;
  std::vector<std::string> outputs;
  size_t first_capture = 0;  // among the operator's inputs
  size_t captures = 0;
};

// The subgraphs of a search. A decoder alone is a model like GPT-2. With an encoder, it is one like T5 or Whisper.
struct LanguageModel {
  // Appends what the subgraphs capture to `inputs`.
  LanguageModel(Lowering& node, std::vector<Value*>& inputs);

  NamedBody decoder;
  NamedBody first_decoder;
  NamedBody encoder;
  int32_t pad_token;
  int32_t start_token;
  bool takes_features;  // the encoder's input is sound, and has no mask
};

// One search's use of a model. Each row of its state belongs to one sequence.
class Decoding {
 public:
  // Runs the prompts, one row for each. `mask` and `forced_tokens` may be null.
  Decoding(const LanguageModel& model, const Tensor& input, const Tensor* mask, const Tensor* forced_tokens,
           Execution& node);

  // What the generated tokens follow.
  const std::vector<Tokens>& prompts() const { return prompts_; }
  // [rows, steps, vocabulary], as the model last gave them.
  const Tensor& logits() const { return values_.at("logits"); }

  // Row i goes on from the row parents[i], with the last token of sequences[i].
  void advance(const std::vector<Tokens>& sequences, const std::vector<int64_t>& parents);

 private:
  void start_decoder(const Tensor& input, const Tensor* mask);
  void run(const NamedBody& body);

  const LanguageModel& model_;
  Execution& node_;
  std::vector<Tokens> prompts_;
  std::vector<Tokens> masks_;
  Tokens next_positions_;
  // By the names of the subgraphs' inputs. A `present` output is kept as the `past` input.
  std::map<std::string, Tensor, std::less<>> values_;
};

}  // namespace ortolan::engine
