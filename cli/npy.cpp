#include "npy.h"

#include <fmt/format.h>

#include <charconv>
#include <fstream>

namespace ortolan::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, Type> kTypeCodes[] = {
    {"f2", Type::Float16}, {"f4", Type::Float32}, {"f8", Type::Float64}, {"i1", Type::Int8},
    {"i2", Type::Int16},   {"i4", Type::Int32},   {"i8", Type::Int64},   {"u1", Type::Uint8},
    {"u2", Type::Uint16},  {"u4", Type::Uint32},  {"u8", Type::Uint64},  {"b1", Type::Bool}};

struct Header {
  Type type;
  bool is_big_endian;
  bool is_column_major;
  Shape shape;
};

// The header is a Python dictionary with three keys. This is the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) throw Error(fmt::format("its header has no {}", key));
  return header.substr(start);
}

Header parse_header(std::string_view text) {
  const std::string_view described = value_of(text, "descr");
  const std::string_view code = described.substr(1, described.find(described[0], 1) - 1);
  const auto* known = std::ranges::find_if(
      kTypeCodes, [&](const auto& entry) { return code.size() == 3 && code.ends_with(entry.first); });
  if (known == std::end(kTypeCodes))
    throw Error(fmt::format("it holds the NumPy type {}, but only numbers and booleans are supported",
                            described[0] == '[' ? "of a record" : code));
  Header header = {known->second, code[0] == '>', value_of(text, "fortran_order").starts_with("True"), {}};
  std::string_view sizes = value_of(text, "shape");
  sizes = sizes.substr(0, sizes.find(')'));
  for (size_t at = 0; (at = sizes.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(sizes.data() + at, sizes.data() + sizes.size(), header.shape.emplace_back());
    if (error != std::errc()) throw Error("its header has no valid shape");
    at = end - sizes.data();
  }
  return header;
}

void to_row_major(std::span<std::byte> bytes, const Shape& shape, size_t size) {
  const std::vector<std::byte> source(bytes.begin(), bytes.end());
  for (size_t index = 0; index * size < bytes.size(); ++index) {
    size_t target = 0;
    size_t rest = index;
    for (const int64_t length : shape) {
      target = target * length + rest % length;
      rest /= length;
    }
    std::copy_n(&source[index * size], size, &bytes[target * size]);
  }
}

Tensor read(const std::filesystem::path& path, const Api& api) {
  std::error_code error;
  size_t left = std::filesystem::file_size(path, error);
  std::ifstream file(path, std::ios::binary);
  if (error || !file) throw Error(error ? error.message() : "it cannot be opened");
  const auto take = [&](size_t count) {
    if (count > left) throw Error("it is too short to be a .npy file");
    std::string text(count, '\0');
    file.read(text.data(), static_cast<std::streamsize>(count));
    left -= count;
    return text;
  };
  const std::string start = take(kMagic.size() + 2);
  if (!start.starts_with(kMagic))
    throw Error(start.starts_with("PK") ? "it is a zip archive such as .npz, not a .npy file"
                                        : "it is not a .npy file");
  size_t length = 0;
  const std::string length_bytes = take(start[kMagic.size()] == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const Header header = parse_header(take(length));

  const size_t size = size_of(header.type);
  const size_t needed = element_count(header.shape) * size;
  if (left < needed)
    throw Error(fmt::format("it is truncated: {} {} needs {} bytes, but it has {}", to_string(header.type),
                            to_string(header.shape), needed, left));
  Tensor tensor = Tensor::zeros(header.type, header.shape, api);
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) throw Error("reading it failed");
  for (size_t at = 0; header.is_big_endian && at < needed; at += size) std::ranges::reverse(bytes.subspan(at, size));
  if (header.is_column_major) to_row_major(bytes, header.shape, size);
  return tensor;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path, const Api& api) {
  try {
    return read(path, api);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read '{}': {}", path.string(), error.what()));
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const auto* known =
      std::ranges::find_if(kTypeCodes, [&](const auto& entry) { return entry.second == tensor.type(); });
  if (known == std::end(kTypeCodes))
    throw Error(fmt::format("cannot write '{}': NumPy has no type {}", path.string(), to_string(tensor.type())));
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", known->first, sizes);
  // The data start on a multiple of 64.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');

  const std::filesystem::path partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size() & 255) << static_cast<char>(header.size() >> 8)
       << header;
  file.write(reinterpret_cast<const char*>(tensor.bytes().data()), std::ssize(tensor.bytes()));
  file.close();
  if (!file) {
    const std::string cause = std::generic_category().message(errno);
    std::filesystem::remove(partial);
    throw Error(fmt::format("cannot write '{}': {}", path.string(), cause));
  }
  std::filesystem::rename(partial, path);
}

}  // namespace ortolan::cli
