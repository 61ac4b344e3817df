#pragma once

#include "commands.h"
#include "formats/onnx.h"
#include "output.h"

namespace ortolan::cli {

// A model's inputs, from the files that the arguments name or else generated. Generated ones are always the same.
class Feed {
 public:
  Feed(const Arguments& arguments, const std::vector<Port>& ports);

  // The same inputs as values of another library.
  Feed copy_for(const Api& api) const;

  std::vector<Input> inputs() const;
  // Such as "image float32 [1, 3, 224, 224]".
  std::string describe() const;
  Json to_json() const;

 private:
  Feed() = default;

  void add_file(std::string name, const std::string& path, const std::vector<Port>& ports);
  // Without a name, the tensor is for the first input that has none yet.
  std::string name_or_next(std::string name, const std::vector<Port>& ports) const;

  std::vector<NamedTensor> tensors_;
};

}  // namespace ortolan::cli
