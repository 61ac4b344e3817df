#pragma once

#include <string>
#include <vector>

namespace ortolan::cli {

inline bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

struct ZipEntry {
  std::string name;
  std::string content;
};

std::vector<ZipEntry> unzip(const std::string& path);

}  // namespace ortolan::cli
