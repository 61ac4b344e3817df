#include "tensor/strings.h"

#include "capi/handles.h"

namespace ortolan::engine {
namespace {

std::span<std::string> texts_of(const OrtValue& value) {
  check(value.tensor.type == ElementType::String, ErrorCode::Failed, "the tensor must hold strings, but holds {}",
        value.tensor.type);
  return owned_texts(value.tensor);
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span<std::string> texts = texts_of(value);
  check(index < texts.size(), "the index {} is out of range for {} strings", index, texts.size());
  return texts[index];
}

void fill(OrtValue& value, const char* const* strings, size_t count) {
  const std::span<std::string> texts = texts_of(value);
  const auto given = array_argument(strings, count, "the list of strings");
  check(count == texts.size(), "the tensor holds {} strings, but {} were given", texts.size(), count);
  check(!std::ranges::contains(given, nullptr), "a string must not be null");
  std::ranges::copy(given, texts.begin());
}

void total_length(const OrtValue& value, size_t& out) {
  out = 0;
  for (const std::string& text : texts_of(value)) out += text.size();
}

void check_room(size_t needed, size_t room, ErrorCode code = ErrorCode::Failed) {
  check(needed <= room, code, "the text needs {} bytes, but the buffer has {}", needed, room);
}

void get_content(const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t count) {
  const std::span<std::string> texts = texts_of(value);
  check(count == texts.size(), ErrorCode::Failed, "the tensor holds {} strings, but there is room for {} offsets",
        texts.size(), count);
  size_t needed = 0;
  total_length(value, needed);
  check_room(needed, room);
  const auto out = array_argument(static_cast<char*>(buffer), needed, "the buffer");
  const auto starts = array_argument(offsets, count, "the list of offsets");
  for (size_t i = 0, next = 0; i < count; next += texts[i++].size()) {
    starts[i] = next;
    std::ranges::copy(texts[i], out.begin() + next);
  }
}

void get_element(const OrtValue& value, size_t room, size_t index, void* buffer) {
  const std::string& text = string_at(value, index);
  check_room(text.size(), room);
  std::ranges::copy(text, array_argument(static_cast<char*>(buffer), text.size(), "the buffer").begin());
}

}  // namespace

char** copies_for_caller(OrtAllocator& allocator, const std::vector<std::string_view>& texts) {
  if (texts.empty()) return nullptr;
  auto** list = static_cast<char**>(allocate_for_caller(allocator, texts.size() * sizeof(char*)));
  size_t made = 0;
  try {
    for (; made < texts.size(); ++made) list[made] = copy_for_caller(allocator, texts[made]);
  } catch (...) {
    for (char* copy : std::span(list, made)) allocator.Free(&allocator, copy);
    allocator.Free(&allocator, static_cast<void*>(list));
    throw;
  }
  return list;
}

void write_text(std::string_view text, char* buffer, size_t& size) {
  const size_t room = std::exchange(size, text.size() + 1);
  if (buffer == nullptr) return;
  check_room(size, room, ErrorCode::InvalidArgument);
  *std::ranges::copy(text, buffer).out = '\0';
}

void bind_strings(OrtApi& api) {
  ORTOLAN_BIND(FillStringTensor, fill);
  ORTOLAN_BIND(FillStringTensorElement,
               [](OrtValue& value, Text text, size_t index) { string_at(value, index) = text.text; });
  ORTOLAN_BIND(GetResizedStringTensorElementBuffer, [](OrtValue& value, size_t index, size_t length, char*& out) {
    string_at(value, index).resize(length);
    out = string_at(value, index).data();
  });
  ORTOLAN_BIND(GetStringTensorDataLength, total_length);
  ORTOLAN_BIND(GetStringTensorContent, get_content);
  ORTOLAN_BIND(GetStringTensorElementLength,
               [](const OrtValue& value, size_t index, size_t& out) { out = string_at(value, index).size(); });
  ORTOLAN_BIND(GetStringTensorElement, get_element);
}

}  // namespace ortolan::engine
