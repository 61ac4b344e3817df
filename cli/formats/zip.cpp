#include "formats/zip.h"

#include <minizip/unzip.h>

#include <array>
#include <memory>
#include <ortolan/error.hpp>

namespace ortolan::cli {

std::vector<ZipEntry> unzip(const std::string& path) {
  const std::unique_ptr<void, int (*)(void*)> archive(unzOpen64(path.c_str()), unzClose);
  const auto expect = [](bool holds) {
    if (!holds) throw Error("it is a zip archive that is damaged or cut short");
  };
  unz_global_info64 whole = {};
  expect(archive && unzGetGlobalInfo64(archive.get(), &whole) == UNZ_OK);
  std::vector<ZipEntry> entries;
  std::array<char, 1 << 16> buffer = {};
  for (uint64_t i = 0; i < whole.number_entry; ++i) {
    expect((i == 0 ? unzGoToFirstFile : unzGoToNextFile)(archive.get()) == UNZ_OK);
    expect(unzGetCurrentFileInfo64(archive.get(), nullptr, buffer.data(), buffer.size(), nullptr, 0, nullptr, 0) ==
           UNZ_OK);
    entries.push_back({buffer.data(), {}});
    expect(unzOpenCurrentFile(archive.get()) == UNZ_OK);
    while (const int count = unzReadCurrentFile(archive.get(), buffer.data(), buffer.size())) {
      expect(count > 0);
      entries.back().content.append(buffer.data(), count);
    }
    expect(unzCloseCurrentFile(archive.get()) == UNZ_OK);
  }
  return entries;
}

}  // namespace ortolan::cli
