#include "onnx/tensor_reader.h"

#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "onnx/wire.h"
#include "tensor/bit_packing.h"
#include "tensor/copy.h"
#include "tensor/strings.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

namespace fs = std::filesystem;

size_t parse_size(const std::map<std::string, std::string>& entries, const std::string& key, size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  check(error == std::errc() && end == text.data() + text.size(),
        "the {} of its external data is {}, which is not a size", key, quote(text));
  return value;
}

bool is_within(const fs::path& folder, const fs::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

void check_listed(const Tensor& described, int64_t needed, size_t listed) {
  check(std::cmp_equal(needed, listed), "its shape {} needs {} values, but it has {}", described.shape, needed, listed);
}

// Each number of a typed field holds, in its low bytes, an element, half a complex one, or a byte of 2- or 4-bit ones.
template <class T>
Tensor from_listed(const Tensor& described, const std::vector<T>& values) {
  const bool is_packed = element_bits(described.type) <= 4;
  const int64_t size = std::min<int64_t>(element_size(described.type), sizeof(T));
  check_listed(described, is_packed ? stored_bytes(described) : described.bytes() / size, values.size());
  Tensor tensor = Tensor::allocate(described.type, described.shape);
  for (int64_t i = 0; i < std::ssize(values); ++i) std::memcpy(tensor.data + i * size, &values[i], size);
  return is_packed ? unpack_bits(tensor) : tensor;
}

}  // namespace

struct TensorReader::Fields {
  std::vector<int64_t> dims;
  int64_t type = 0;
  int64_t location = 0;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  std::map<std::string, std::string> external;
};

Initializer TensorReader::read(std::string_view bytes) {
  Initializer result;
  Fields f;
  std::string_view part;
  for (Message m(bytes); m.next();) {
    if (m.read(9, part)) f.raw = part;
    if (m.read(13, part)) f.external.insert(read_entry(part));
    m.read(1, f.dims) || m.read(2, f.type) || m.read(4, f.floats) || m.read(5, f.integers) || m.read(6, f.texts) ||
        m.read(7, f.integers) || m.read(8, result.name) || m.read(10, f.doubles) || m.read(11, f.integers) ||
        m.read(14, f.location);
  }
  try {
    result.value = tensor_from(f, result.name);
  } catch (const Error& error) {
    throw error.within(format("tensor {}", quote(result.name)));
  }
  return result;
}

Initializer TensorReader::read_sparse(std::string_view bytes) {
  std::string_view values_part;
  std::string_view indices_part;
  std::vector<int64_t> dims;
  for (Message m(bytes); m.next();) m.read(1, values_part) || m.read(2, indices_part) || m.read(3, dims);
  return spell_out(read(values_part), indices_part.empty() ? integer_tensor({}) : read(indices_part).value, dims);
}

Initializer spell_out(const Initializer& named_values, const Tensor& indices, const std::vector<int64_t>& dims) {
  const auto& [name, values] = named_values;
  try {
    Tensor dense = Tensor::borrow(values.type, Shape(dims.begin(), dims.end()), nullptr);
    check(dense.bytes() <= limits::kSparseBytes, "the shape {} is past the limit of {} bytes", dims,
          limits::kSparseBytes);
    // An index is either a position in row-major order, or a row of coordinates.
    const Shape bounds = indices.rank() == 2 ? dense.shape : Shape{dense.count()};
    check(kIntegers.contains(indices.type) && indices.count() == values.count() * std::ssize(bounds),
          "indices of the shape {} do not fit {} values", indices.shape, values.count());
    const std::vector<int64_t> coordinates = to_vector<int64_t>(indices);
    dense = Tensor::zeros(dense.type, dense.shape);
    const int64_t size = element_size(dense.type);
    auto next = coordinates.begin();
    for (int64_t i = 0; i < values.count(); ++i) {
      int64_t position = 0;
      for (const int64_t bound : bounds) {
        check(*next >= 0 && *next < bound, "the index {} is out of range for the shape {}", *next, dims);
        position = position * bound + *next++;
      }
      std::memcpy(dense.data + position * size, values.data + i * size, size);
    }
    return {name, dense.type == ElementType::String ? dense_copy(dense) : dense};
  } catch (const Error& error) {
    throw error.within(format("sparse tensor {}", quote(name)));
  }
}

Tensor TensorReader::tensor_from(const Fields& fields, const std::string& name) {
  Tensor tensor =
      Tensor::borrow(element_type_from(fields.type), Shape(fields.dims.begin(), fields.dims.end()), nullptr);
  if (tensor.type == ElementType::String) {
    check_listed(tensor, tensor.count(), fields.texts.size());
    return string_tensor(tensor.shape, fields.texts);
  }
  if (fields.location == 1) return external_.replaced.contains(name) ? tensor : external_tensor(tensor, fields, name);
  if (fields.raw) return stored_tensor(tensor, *fields.raw, model_bytes_);
  if (tensor.type == ElementType::Float || tensor.type == ElementType::Complex64)
    return from_listed(tensor, fields.floats);
  return tensor.type == ElementType::Double || tensor.type == ElementType::Complex128
             ? from_listed(tensor, fields.doubles)
             : from_listed(tensor, fields.integers);
}

Tensor stored_tensor(Tensor described, std::string_view bytes, Memory owner) {
  check(std::ssize(bytes) == stored_bytes(described), "{} of the shape {} needs {} bytes, but it has {}",
        described.type, described.shape, stored_bytes(described), bytes.size());
  described.data = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
  described.owner = std::move(owner);
  return is_bit_packed(described.type) ? unpack_bits(described) : described;
}

Tensor TensorReader::external_tensor(const Tensor& described, const Fields& fields, const std::string& name) {
  check(fields.external.contains("location"), "its external data has no location");
  const std::string& location = fields.external.at("location");
  const auto given = external_.files.find(fs::path(location).lexically_normal());
  const MappedFile* file = given == external_.files.end() ? &external_file(location) : nullptr;
  const std::string_view contents = file ? file->text() : given->second;
  const size_t offset = parse_size(fields.external, "offset", 0);
  const size_t stated = parse_size(fields.external, "length", 0);
  const size_t length = stated == 0 ? stored_bytes(described) : stated;
  check(offset <= contents.size() && length <= contents.size() - offset,
        "it needs {} bytes at offset {} of {}, but that file has only {}: is it truncated?", length, offset,
        quote(location), contents.size());
  if (external_.places && file) (*external_.places)[name] = {location, offset, length};
  return stored_tensor(described, contents.substr(offset, length), file ? file->memory : nullptr);
}

const MappedFile& TensorReader::external_file(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  check(
      model_path_ || external_.folder,
      "its data is in the external file {}, which a model loaded from bytes cannot reach; load it by its path, or set "
      "session.model_external_initializers_file_folder_path",
      quote(location));
  const fs::path folder = external_.folder ? fs::absolute(*external_.folder) : fs::absolute(*model_path_).parent_path();
  std::error_code error;
  check(fs::is_directory(folder, error), ErrorCode::NoSuchFile, "the folder {} for its external data does not exist",
        quote(folder.native()));
  const fs::path file = fs::weakly_canonical(folder / location, error);
  // Hugging Face caches link both the model and its data into one folder of blobs, so that folder counts too.
  const bool is_inside = !error && !location.contains('\0') &&
                         (is_within(fs::canonical(folder), file) ||
                          (model_path_ && is_within(fs::canonical(*model_path_).parent_path(), file)));
  check(is_inside, "its external data {} lies outside the model's folder", quote(location));
  MappedFile mapped = map_file(file);
  check(!is_git_lfs_pointer(mapped.text()),
        "its external data {} is a Git LFS pointer; fetch the real file with `git lfs pull`", quote(location));
  return files_[location] = std::move(mapped);
}

}  // namespace ortolan::engine
