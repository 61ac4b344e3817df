#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/memory.h"

namespace ortolan::engine {

// A whole file, mapped for reading. The mapping lasts as long as any copy of `memory`.
struct MappedFile {
  Memory memory;
  size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(memory.get()), size}; }
};

MappedFile map_file(const std::string& path);

// Writes `stem` + `suffix`, with a number between them if that name is taken, and returns the path.
std::string write_new_file(const std::string& stem, std::string_view suffix, std::string_view contents);

// Contents that are on the disk, but take their place only with `commit`. Until then, whatever has that path is
// untouched.
class PendingFile {
 public:
  PendingFile(std::string path, std::span<const std::string_view> pieces);
  ~PendingFile();
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void commit();
  // Returns false if the path is taken.
  bool commit_as_new(const std::string& path);

 private:
  std::string path_;
  std::string part_;
};

bool is_mapped_file(const Memory& owner);

// If `owner` is a mapped file, takes the given part of it out of the resident set. It can still be read afterwards.
void release_file_pages(const Memory& owner, const std::byte* start, size_t bytes);

}  // namespace ortolan::engine
