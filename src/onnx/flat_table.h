#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <optional>

#include "base/error.h"

namespace ortolan::engine {

// A table of a FlatBuffers file, whose fields are checked as they are read. A field is named by its place in the
// schema, and one that is absent reads as zero or empty.
class FlatTable {
 public:
  // It must outlive its tables.
  class File {
   public:
    // The bytes must be aligned to 8.
    explicit File(std::string_view bytes)
        : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
          verifier_(start_, checked_size(bytes), kUnlimited, kUnlimited),
          budget_(kMostReadings * std::ssize(bytes)) {}

    FlatTable root() {
      expect(verifier_.VerifyOffset(0) != 0);
      return {*this, flatbuffers::GetRoot<flatbuffers::Table>(start_)};
    }

   private:
    friend FlatTable;

    // Parts of a file may be referred to many times, which would let a small one stand for an endless model.
    static constexpr int64_t kMostReadings = 64;
    static constexpr flatbuffers::uoffset_t kUnlimited = UINT32_MAX;

    static size_t checked_size(std::string_view bytes) {
      expect(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
      return bytes.size();
    }

    void charge(size_t bytes) { expect((budget_ -= static_cast<int64_t>(bytes) + 16) >= 0); }

    const uint8_t* start_;
    flatbuffers::Verifier verifier_;
    int64_t budget_;
  };

  template <class T>
  T number(int field, T fallback = {}) const {
    const uint8_t* address = table_->GetAddressOf(offset_of(field));
    if (address == nullptr) return fallback;
    expect(file_->verifier_.Verify(static_cast<size_t>(address - file_->start_), sizeof(T)));
    std::memcpy(&fallback, address, sizeof(T));
    return fallback;
  }

  // The bytes of a string, or of a list of numbers.
  template <class T = char>
  std::string_view bytes(int field) const {
    return bytes_of<T>(target(field));
  }
  std::string text(int field) const { return std::string(bytes(field)); }

  template <class T>
  std::vector<T> numbers(int field) const {
    const std::string_view stored = bytes<T>(field);
    std::vector<T> values(stored.size() / sizeof(T));
    std::ranges::copy(stored, reinterpret_cast<char*>(values.data()));
    return values;
  }

  std::vector<std::string> texts(int field) const {
    std::vector<std::string> values;
    for (const uint8_t* item : items(field)) values.emplace_back(bytes_of<char>(item));
    return values;
  }

  std::optional<FlatTable> find_table(int field) const {
    const uint8_t* table = target(field);
    return table ? std::optional(FlatTable(*file_, reinterpret_cast<const flatbuffers::Table*>(table))) : std::nullopt;
  }

  FlatTable table(int field) const {
    const std::optional<FlatTable> found = find_table(field);
    expect(found.has_value());
    return *found;
  }

  std::vector<FlatTable> tables(int field) const {
    std::vector<FlatTable> values;
    for (const uint8_t* item : items(field))
      values.push_back({*file_, reinterpret_cast<const flatbuffers::Table*>(item)});
    return values;
  }

 private:
  FlatTable(File& file, const flatbuffers::Table* table) : file_(&file), table_(table) {
    expect(table->VerifyTableStart(file.verifier_) && file.verifier_.EndTable());
    file.charge(0);
  }

  static void expect(bool holds) {
    check(holds, ErrorCode::InvalidProtobuf, "it is truncated or damaged: its bytes are not valid FlatBuffers");
  }

  static flatbuffers::voffset_t offset_of(int field) { return flatbuffers::FieldIndexToOffset(field); }

  const uint8_t* follow(const uint8_t* reference) const {
    const size_t distance = file_->verifier_.VerifyOffset(reference - file_->start_);
    expect(distance != 0);
    return reference + distance;
  }

  const uint8_t* target(int field) const {
    const uint8_t* reference = table_->GetAddressOf(offset_of(field));
    return reference ? follow(reference) : nullptr;
  }

  template <class T>
  std::string_view bytes_of(const uint8_t* list) const {
    if (list == nullptr) return {};
    expect(file_->verifier_.VerifyVectorOrString(list, sizeof(T)));
    const size_t size = flatbuffers::ReadScalar<flatbuffers::uoffset_t>(list) * sizeof(T);
    file_->charge(size);
    return {reinterpret_cast<const char*>(list) + sizeof(flatbuffers::uoffset_t), size};
  }

  std::vector<const uint8_t*> items(int field) const {
    const std::string_view references = bytes<flatbuffers::uoffset_t>(field);
    std::vector<const uint8_t*> found;
    for (size_t i = 0; i < references.size(); i += sizeof(flatbuffers::uoffset_t))
      found.push_back(follow(reinterpret_cast<const uint8_t*>(&references[i])));
    return found;
  }

  File* file_;
  const flatbuffers::Table* table_;
};

}  // namespace ortolan::engine
