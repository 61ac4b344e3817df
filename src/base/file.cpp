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
  PendingFile file(format("{}{}", stem, suffix), {&contents, 1});
  for (int attempt = 1;; ++attempt) {
    std::string path = format("{}{}{}", stem, attempt == 1 ? "" : format("_{}", attempt), suffix);
    if (file.commit_as_new(path)) return path;
  }
}

PendingFile::PendingFile(std::string path, std::span<const std::string_view> pieces) : path_(std::move(path)) {
  std::FILE* file = nullptr;
  for (int attempt = 1; file == nullptr; ++attempt) {
    part_ = format("{}.{}.part", path_, attempt);
    file = std::fopen(part_.c_str(), "wxe");
    if (file == nullptr && errno != EEXIST) cannot_write(path_, errno);
  }
  const auto write = [&](std::string_view piece) {
    return piece.empty() || std::fwrite(piece.data(), 1, piece.size(), file) == piece.size();
  };
  // Some file systems tell of a full disk only when they store the data.
  const bool is_stored = std::ranges::all_of(pieces, write) && std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (std::fclose(file) == 0 && is_stored) return;
  const int cause = errno;
  std::remove(part_.c_str());
  cannot_write(path_, cause);
}

PendingFile::~PendingFile() {
  if (!part_.empty()) std::remove(part_.c_str());
}

void PendingFile::commit() {
  if (std::rename(part_.c_str(), path_.c_str()) != 0) cannot_write(path_, errno);
  part_.clear();
}

// Not every file system can rename without replacing, so an empty file holds the name for a moment.
bool PendingFile::commit_as_new(const std::string& path) {
  path_ = path;
  const int holder = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (holder < 0 && errno == EEXIST) return false;
  if (holder < 0) cannot_write(path, errno);
  close(holder);
  commit();
  return true;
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
