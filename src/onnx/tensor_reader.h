#pragma once

#include <filesystem>

#include "base/file.h"
#include "graph/model.h"

namespace ortolan::engine {

inline bool is_git_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

// Reads the TensorProtos of one model. Their elements stay where they are, in the model's bytes or in an external file.
class TensorReader {
 public:
  // Without a path, external data is refused.
  TensorReader(Memory model_bytes, std::optional<std::filesystem::path> model_path)
      : model_bytes_(std::move(model_bytes)), model_path_(std::move(model_path)) {}

  Initializer read(std::string_view bytes);
  // Spells out the zeros of a SparseTensorProto.
  Initializer read_sparse(std::string_view bytes);

 private:
  struct Fields;

  Tensor tensor_from(const Fields& fields);
  const MappedFile& external_file(const std::string& location);

  Memory model_bytes_;
  std::optional<std::filesystem::path> model_path_;
  std::map<std::string, MappedFile> files_;
};

}  // namespace ortolan::engine
