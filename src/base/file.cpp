#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"

namespace ortolan::engine {
namespace {

struct Unmap {
  std::byte* start;
  size_t size;

  void operator()(std::byte* /*start*/) const { munmap(start, size); }
};

[[noreturn]] void cannot_read(const std::string& path) {
  const int cause = errno;
  fail(ErrorCode::NoSuchFile, "cannot read {}: {}", quote(path), std::generic_category().message(cause));
}

[[noreturn]] void cannot_write(const std::string& path, int cause) {
  fail(ErrorCode::Failed, "cannot write {}: {}", quote(path), std::generic_category().message(cause));
}

std::string write_pieces(const std::string& stem, std::string_view suffix, std::span<const std::string_view> pieces) {
  for (int attempt = 1;; ++attempt) {
    std::string path = format("{}{}{}", stem, attempt == 1 ? "" : format("_{}", attempt), suffix);
    std::FILE* file = std::fopen(path.c_str(), "wxe");
    if (file == nullptr && errno == EEXIST) continue;
    if (file == nullptr) cannot_write(path, errno);
    const bool is_written = std::ranges::all_of(pieces, [&](std::string_view piece) {
      return piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file) == piece.size();
    });
    if (std::fclose(file) == 0 && is_written) return path;
    const int cause = errno;
    std::remove(path.c_str());
    cannot_write(path, cause);
  }
}

}  // namespace

MappedFile map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) cannot_read(path);
  const std::unique_ptr<int, void (*)(const int*)> closer(&descriptor, [](const int* d) { close(*d); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0) cannot_read(path);
  check(S_ISREG(status.st_mode), ErrorCode::NoSuchFile, "cannot read {}: it is {}", quote(path),
        S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED) cannot_read(path);
  auto* start = static_cast<std::byte*>(mapping);
  return {Memory(start, Unmap{start, size}), size};
}

std::string write_new_file(const std::string& stem, std::string_view suffix, std::string_view contents) {
  return write_pieces(stem, suffix, {&contents, 1});
}

void replace_file(const std::string& path, std::span<const std::string_view> pieces) {
  const std::string whole = write_pieces(path, ".part", pieces);
  if (std::rename(whole.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  std::remove(whole.c_str());
  cannot_write(path, cause);
}

bool is_mapped_file(const Memory& owner) { return std::get_deleter<Unmap>(owner) != nullptr; }

void release_file_pages(const Memory& owner, const std::byte* start, size_t bytes) {
  const Unmap* file = std::get_deleter<Unmap>(owner);
  if (file == nullptr) return;
  // The kernel maps the neighbours of a page that faults, so those go too.
  constexpr size_t kNeighbourhood = size_t{64} << 10;
  const auto offset = static_cast<size_t>(start - file->start);
  const size_t first = offset / kNeighbourhood * kNeighbourhood;
  madvise(file->start + first, std::min(offset + bytes + kNeighbourhood, file->size) - first, MADV_DONTNEED);
}

}  // namespace ortolan::engine
