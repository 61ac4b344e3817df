#pragma once

#include <filesystem>
#include <set>

#include "base/file.h"
#include "graph/model.h"

namespace ortolan::engine {

inline bool is_git_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

struct ExternalPlace {
  std::string file;
  size_t offset;
  size_t bytes;
};

// Sources of external data besides the model's folder.
struct ExternalData {
  // Takes the place of that folder.
  std::optional<std::filesystem::path> folder = {};
  // Contents by location.
  std::map<std::filesystem::path, std::string_view> files = {};
  // Tensors that the caller will replace. They are left without elements.
  std::set<std::string> replaced = {};
  // If set, it learns where each tensor from a file lies.
  std::map<std::string, ExternalPlace>* places = nullptr;
};

// A tensor over elements as files store them, which must be of just the right size.
Tensor stored_tensor(Tensor described, std::string_view bytes, Memory owner);
// Spells out the zeros of a sparse tensor.
Initializer spell_out(const Initializer& named_values, const Tensor& indices, const std::vector<int64_t>& dims);

// Reads the TensorProtos of one model. Their elements stay where they are, in the model's bytes or in an external file.
class TensorReader {
 public:
  TensorReader(Memory model_bytes, std::optional<std::filesystem::path> model_path, const ExternalData& external)
      : model_bytes_(std::move(model_bytes)), model_path_(std::move(model_path)), external_(external) {}

  Initializer read(std::string_view bytes);
  Initializer read_sparse(std::string_view bytes);

 private:
  struct Fields;

  Tensor tensor_from(const Fields& fields, const std::string& name);
  Tensor external_tensor(const Tensor& described, const Fields& fields, const std::string& name);
  const MappedFile& external_file(const std::string& location);

  Memory model_bytes_;
  std::optional<std::filesystem::path> model_path_;
  const ExternalData& external_;
  std::map<std::string, MappedFile> files_;
};

}  // namespace ortolan::engine
