#include "ops/generation/language_model.h"

#include <numeric>

#include "graph/declared_types.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

NamedBody lower_named(Lowering& node, std::string_view attribute, std::vector<Value*>& inputs) {
  NamedBody named;
  const ModelGraph& source = node.subgraph(attribute);
  for (const ValueInfo& input : source.inputs) {
    if (std::ranges::contains(source.initializers, input.name, &Initializer::name)) continue;
    check(input.name != "past_sequence_length" && input.name != "cache_indirection", ErrorCode::NotImplemented,
          "a decoder whose past and present share a buffer is not supported");
    named.inputs.push_back(input.name);
    named.input_facts.push_back(fact_of(input));
  }
  for (const ValueInfo& output : source.outputs)
    named.outputs.push_back(output.name.starts_with("present") ? "past" + output.name.substr(7) : output.name);
  Subgraph lowered = node.scope.lower(source, named.input_facts);
  named.body = node.scope.compile(std::move(lowered.graph));
  named.first_capture = inputs.size();
  named.captures = lowered.captures.size();
  inputs.insert(inputs.end(), lowered.captures.begin(), lowered.captures.end());
  return named;
}

std::vector<Tokens> rows_of(const Tensor& matrix, std::string_view what) {
  check(kIndexTypes.contains(matrix.type) && matrix.rank() == 2 && matrix.count() > 0,
        "{} is {} {}, but must be rows of integers", what, matrix.type, matrix.shape);
  const std::vector<int64_t> all = to_vector<int64_t>(matrix);
  std::vector<Tokens> rows;
  for (auto row = all.begin(); row != all.end(); row += matrix.shape[1]) rows.emplace_back(row, row + matrix.shape[1]);
  return rows;
}

// The last `width` entries of each row.
Tensor matrix_of(const std::vector<Tokens>& rows, int64_t width) {
  Tensor matrix = Tensor::allocate(ElementType::Int32, {std::ssize(rows), width});
  auto* next = matrix.as<int32_t>();
  for (const Tokens& row : rows) next = std::copy(row.end() - width, row.end(), next);
  return matrix;
}

Tensor matrix_of(const std::vector<Tokens>& rows) { return matrix_of(rows, std::ssize(rows[0])); }

// Padding on the left is hidden.
std::vector<Tokens> masks_for(const Tensor& input, const Tensor* given, int32_t pad_token) {
  check(!given || given->shape == input.shape, "attention_mask must have the shape {} of input_ids", input.shape);
  std::vector<Tokens> masks = rows_of(given ? *given : input, given ? "attention_mask" : "input_ids");
  for (Tokens& row : given ? std::span<Tokens>() : masks) {
    for (int32_t& token : row) token = token == pad_token ? 0 : 1;
  }
  return masks;
}

template <class T>
std::vector<T> picked(const std::vector<T>& rows, const std::vector<int64_t>& parents) {
  std::vector<T> result(parents.size());
  std::ranges::transform(parents, result.begin(), [&](int64_t parent) { return rows[parent]; });
  return result;
}

}  // namespace

LanguageModel::LanguageModel(Lowering& node, std::vector<Value*>& inputs)
    : decoder(lower_named(node, "decoder", inputs)),
      pad_token(node.get<int64_t>("pad_token_id")),
      start_token(node.integer("decoder_start_token_id", -1)),
      takes_features(kFloats.contains(node.type())) {
  if (node.attributes().contains("init_decoder")) first_decoder = lower_named(node, "init_decoder", inputs);
  if (node.attributes().contains("encoder")) encoder = lower_named(node, "encoder", inputs);
}

Decoding::Decoding(const LanguageModel& model, const Tensor& input, const Tensor* mask, const Tensor* forced_tokens,
                   Execution& node)
    : model_(model), node_(node) {
  if (!model.encoder.body) {
    start_decoder(input, mask);
    return;
  }
  check(input.rank() >= 2 && input.shape[0] > 0, "the input has the shape {}, but must be a batch", input.shape);
  prompts_ = forced_tokens ? rows_of(*forced_tokens, "decoder_input_ids")
                           : std::vector(input.shape[0], Tokens{model.start_token});
  check(std::ssize(prompts_) == input.shape[0], "decoder_input_ids has {} rows, but the batch has {}", prompts_.size(),
        input.shape[0]);
  values_["encoder_input_ids"] = input;
  values_["decoder_input_ids"] = values_["input_ids"] = matrix_of(prompts_);
  if (!model.takes_features) {
    std::vector<Tokens> masks = masks_for(input, mask, model.pad_token);
    // A pad token after the first real one is the end of the text, and counts.
    for (Tokens& row : mask ? std::span<Tokens>() : masks) std::fill(std::ranges::find(row, 1), row.end(), 1);
    values_["encoder_attention_mask"] = matrix_of(masks);
  }
  run(model.encoder);
  if (!values_.contains("logits")) run(model.decoder);
}

void Decoding::start_decoder(const Tensor& input, const Tensor* mask) {
  prompts_ = rows_of(input, "input_ids");
  masks_ = masks_for(input, mask, model_.pad_token);
  std::vector<Tokens> positions = prompts_;
  for (Tokens& row : positions) {
    int32_t& next = next_positions_.emplace_back(0);
    for (int32_t& token : row) token = token == model_.pad_token ? 0 : next++;
  }
  values_["input_ids"] = matrix_of(prompts_);
  values_["position_ids"] = matrix_of(positions);
  values_["attention_mask"] = matrix_of(masks_);
  run(model_.first_decoder.body ? model_.first_decoder : model_.decoder);
}

void Decoding::run(const NamedBody& body) {
  std::vector<const Tensor*> inputs;
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    const std::string& name = body.inputs[i];
    const Fact& fact = body.input_facts[i];
    const bool is_new = !values_.contains(name);
    check(!is_new || (name.starts_with("past") && fact.shape && fact.rank() >= 4), ErrorCode::InvalidGraph,
          "a search has nothing to feed the input {} of its subgraph", quote(name));
    if (is_new) {
      // A past of no steps: [2 if it has keys and values, rows, heads, steps, size].
      Shape shape;
      for (const Dim& dim : *fact.shape) shape.push_back(dim.is_constant() ? dim.value() : 0);
      shape[shape.size() - 4] = std::ssize(prompts_);
      values_[name] = Tensor::zeros(fact.type, shape);
    }
    const Tensor& value = values_[name];
    check(value.type == fact.type &&
              (!fact.shape ||
               std::ranges::equal(*fact.shape, value.shape, [](const Dim& a, int64_t b) { return !differ(a, b); })),
          "the input {} of a subgraph is declared as {} {}, but gets {} {}", quote(name), fact.type,
          fact.shape.value_or(Dims()), value.type, value.shape);
    inputs.push_back(&value);
  }
  inputs.insert(inputs.end(), node_.inputs.begin() + body.first_capture,
                node_.inputs.begin() + body.first_capture + body.captures);
  std::vector<Tensor> results(body.outputs.size());
  std::vector<Tensor*> outputs(results.size());
  std::ranges::transform(results, outputs.begin(), [](Tensor& result) { return &result; });
  body.body->run(inputs, outputs, node_);
  for (size_t i = 0; i < results.size(); ++i) values_[body.outputs[i]] = std::move(results[i]);
  check(&body == &model_.encoder || values_.contains("logits"), ErrorCode::InvalidGraph,
        "the decoder has no output named logits");
}

void Decoding::advance(const std::vector<Tokens>& sequences, const std::vector<int64_t>& parents) {
  const int64_t rows = logits().shape[0];
  const bool has_same_rows = std::ssize(parents) == rows;
  const bool is_unchanged = has_same_rows && std::ranges::equal(parents, std::views::iota(int64_t{0}, rows));
  for (const std::string& name : model_.decoder.inputs) {
    // What comes from the encoder is the same for all beams of an entry.
    const bool is_from_encoder = name.starts_with("encoder") || (name.starts_with("past") && name.contains("cross"));
    if (is_unchanged || !values_.contains(name) || (is_from_encoder ? has_same_rows : !name.starts_with("past")))
      continue;
    Tensor& value = values_[name];
    const size_t axis = value.rank() == 5 ? 1 : 0;
    check(kReals.contains(value.type) && value.rank() > 0 && value.shape[axis] == rows,
          "{} has the shape {}, but there are {} sequences", quote(name), value.shape, rows);
    Shape shape = value.shape;
    shape[axis] = std::ssize(parents);
    const Tensor before = std::exchange(value, Tensor::allocate(value.type, shape));
    for (int64_t row = 0; row < shape[axis]; ++row)
      copy(before.slice(axis, parents[row], 1), value.slice(axis, row, 1), node_.team);
  }
  // An encoder's decoder that is not declared to take one token takes them all.
  const Fact& tokens = model_.decoder.input_facts.at(0);
  const bool takes_all = model_.encoder.body && tokens.shape && tokens.rank() == 2 && tokens.shape->back() != 1;
  values_["input_ids"] = matrix_of(sequences, takes_all ? std::ssize(sequences[0]) : 1);
  if (!model_.encoder.body) {
    masks_ = picked(masks_, parents);
    next_positions_ = picked(next_positions_, parents);
    std::vector<Tokens> positions;
    for (size_t row = 0; row < parents.size(); ++row) {
      masks_[row].push_back(1);
      positions.push_back({next_positions_[row]++});
    }
    values_["position_ids"] = matrix_of(positions);
    values_["attention_mask"] = matrix_of(masks_);
  }
  run(model_.decoder);
}

}  // namespace ortolan::engine
