#pragma once

#include "commands.h"

namespace ortolan::cli {

// A model's inputs, from the files that the arguments name or else generated. Generated ones are the same on every
// call.
class Feed {
 public:
  Feed(const Arguments& arguments, const Model& model, const Api& api = {});

  std::vector<Input> inputs() const;
  // Such as "image float32 [1, 3, 224, 224]".
  std::string describe() const;

 private:
  std::vector<std::string> names_;
  std::vector<Tensor> tensors_;
};

std::vector<double> to_doubles(const Tensor& tensor);

// A name from a model, made safe for a terminal.
std::string printable(std::string text);

}  // namespace ortolan::cli
