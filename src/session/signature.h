#pragma once

#include <unordered_map>

#include "graph/model.h"

namespace ortolan::engine {

// What callers see of a model.
class Signature {
 public:
  explicit Signature(const Model& model);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;
  ~Signature() = default;

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& overridable_initializers() const { return overridable_; }
  // What a run takes: the inputs, and then the overridable initializers.
  const std::vector<ValueInfo>& all_inputs() const { return all_inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return metadata_; }
  const Opsets& opsets() const { return opsets_; }

  // `guess` is tried first, since callers mostly name things in order. An unknown name is an error that lists the known
  // ones.
  size_t input_index(std::string_view name, size_t guess = 0) const {
    return input_names_.find(name, guess, "input", all_inputs_);
  }
  size_t output_index(std::string_view name, size_t guess = 0) const {
    return output_names_.find(name, guess, "output", outputs_);
  }

 protected:
  struct NameIndex {
    explicit NameIndex(const std::vector<ValueInfo>& values);
    size_t find(std::string_view name, size_t guess, std::string_view side, const std::vector<ValueInfo>& values) const;

    std::unordered_map<std::string_view, size_t> positions;
  };

  Metadata metadata_;
  Opsets opsets_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> overridable_;
  std::vector<ValueInfo> all_inputs_;
  std::vector<ValueInfo> outputs_;
  NameIndex input_names_;
  NameIndex output_names_;
};

}  // namespace ortolan::engine
