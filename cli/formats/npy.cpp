#include "formats/npy.h"

#include <utf8proc.h>

#include <charconv>

#include "output.h"

namespace ortolan::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, Type> kTypeCodes[] = {
    {"f2", Type::Float16},   {"f4", Type::Float32},    {"f8", Type::Float64}, {"i1", Type::Int8},
    {"i2", Type::Int16},     {"i4", Type::Int32},      {"i8", Type::Int64},   {"u1", Type::Uint8},
    {"u2", Type::Uint16},    {"u4", Type::Uint32},     {"u8", Type::Uint64},  {"b1", Type::Bool},
    {"c8", Type::Complex64}, {"c16", Type::Complex128}};

struct Header {
  Type type = Type::String;
  size_t size = 0;  // of an element
  size_t word = 1;  // the bytes that a byte order applies to
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;
};

// The header is a Python dictionary with three keys. This is the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) throw Error(std::format("its header has no {}", key));
  return header.substr(start);
}

Header parse_type(std::string_view described, Type wanted) {
  if (described[0] == '[') throw Error("it holds records, but must hold numbers or strings");
  const std::string_view code = described.substr(1, described.find(described[0], 1) - 1);
  if (code.size() < 2) throw Error("its header has no valid type");
  if (code[1] == 'O') throw Error("it holds pickled Python objects; save strings with dtype=str instead");
  uint32_t size = 0;
  std::from_chars(code.data() + 2, code.data() + code.size(), size);
  Header header;
  header.is_big_endian = code[0] == '>';
  header.size = size;
  if (code[1] == 'U') header.size *= header.word = 4;
  if (code[1] == 'U' || code[1] == 'S') return header;
  const auto* known = std::ranges::find(kTypeCodes, code.substr(1), [](const auto& entry) { return entry.first; });
  const bool is_bare = (code[1] == 'V' || code.ends_with("f1")) && wanted >= Type::BFloat16 && size == size_of(wanted);
  if (known == std::end(kTypeCodes) && !is_bare)
    throw Error(std::format("it holds the NumPy type {}, which does not fit the input", code));
  header.type = is_bare ? wanted : known->second;
  header.word = code[1] == 'c' ? size / 2 : size;
  return header;
}

Header parse_header(std::string_view text, Type wanted) {
  Header header = parse_type(value_of(text, "descr"), wanted);
  header.is_column_major = value_of(text, "fortran_order").starts_with("True");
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

// Little-endian and row-major.
void copy_elements(std::string_view stored, const Header& header, char* out) {
  if (!header.is_column_major) std::ranges::copy(stored, out);
  for (size_t index = 0; header.is_column_major && index * header.size < stored.size(); ++index) {
    size_t target = 0;
    size_t rest = index;
    for (const int64_t length : header.shape) {
      target = target * length + rest % length;
      rest /= length;
    }
    std::copy_n(&stored[index * header.size], header.size, out + target * header.size);
  }
  for (size_t at = 0; header.is_big_endian && at < stored.size(); at += header.word)
    std::reverse(out + at, out + at + header.word);
}

// NumPy pads strings with zeros.
std::string text_of(std::string_view element, bool is_wide) {
  std::string text(is_wide ? "" : element);
  for (size_t at = 0; is_wide && at < element.size(); at += 4) {
    int32_t point = 0;
    std::memcpy(&point, &element[at], 4);
    utf8proc_uint8_t bytes[4];
    text.append(bytes, bytes + utf8proc_encode_char(point, bytes));
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

// Bytes that are not UTF-8 become surrogates, as in Python.
std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    int32_t point = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    points += static_cast<char32_t>(length > 0 ? point : 0xdc00 + static_cast<uint8_t>(text[0]));
    text.remove_prefix(std::max<ptrdiff_t>(length, 1));
  }
  return points;
}

void write(const std::filesystem::path& path, std::string_view code, const Shape& shape,
           std::span<const std::byte> data) {
  std::string sizes;
  for (const int64_t size : shape) sizes += std::format("{},", size);
  std::string header = std::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  // The data start on a multiple of 64.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 255),
                                          static_cast<char>(header.size() >> 8)};
  write_file(path, {kMagic, version_and_length, header, {reinterpret_cast<const char*>(data.data()), data.size()}});
}

}  // namespace

Tensor parse_npy(std::string_view bytes, Type wanted) {
  const auto take = [&](size_t count) {
    if (count > bytes.size()) throw Error("it is too short to be a .npy file");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  if (!is_npy(bytes)) throw Error("it is not a .npy file");
  const std::string_view length_bytes = take(take(kMagic.size() + 2)[kMagic.size()] == 1 ? 2 : 4);
  size_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const Header header = parse_header(take(length), wanted);

  const size_t count = element_count(header.shape);
  if (count > bytes.size() / std::max<size_t>(header.size, 1)) {
    throw Error(std::format("it is truncated: {} {} needs {} bytes for each element, but it has {} in all",
                            to_string(header.type), to_string(header.shape), header.size, bytes.size()));
  }
  const std::string_view stored = take(count * header.size);
  Tensor tensor = Tensor::zeros(header.type, header.shape);
  std::string texts(header.type == Type::String ? stored.size() : 0, '\0');
  copy_elements(stored, header,
                header.type == Type::String ? texts.data() : reinterpret_cast<char*>(tensor.mutable_bytes().data()));
  for (size_t i = 0; i * header.size < texts.size(); ++i)
    tensor.set_string(i, text_of(std::string_view(texts).substr(i * header.size, header.size), header.word == 4));
  return tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (tensor.type() == Type::String) {
    std::vector<std::u32string> texts;
    size_t width = 1;
    for (const std::string& text : tensor.to_strings())
      width = std::max(width, texts.emplace_back(code_points(text)).size());
    std::u32string padded;
    for (const std::u32string& text : texts) padded.append(text).append(width - text.size(), 0);
    return write(path, std::format("U{}", width), tensor.shape(), std::as_bytes(std::span(padded)));
  }
  const auto* known = std::ranges::find(kTypeCodes, tensor.type(), [](const auto& entry) { return entry.second; });
  write(path, known == std::end(kTypeCodes) ? std::format("V{}", size_of(tensor.type())) : std::string(known->first),
        tensor.shape(), tensor.bytes());
}

}  // namespace ortolan::cli
