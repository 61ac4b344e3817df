#include "output.h"

#include <unistd.h>

#include <fstream>
#include <ortolan/error.hpp>

namespace ortolan::cli {

std::string json_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, '?');
  return text;
}

std::string byte_size(double bytes) {
  size_t unit = 0;
  for (; bytes >= 999.5 && unit < 4; ++unit) bytes /= 1000;
  return std::format("{:.3g} {}", bytes, std::array{"B", "kB", "MB", "GB", "TB"}[unit]);
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  // A pipe or a device is written to, and not replaced.
  const bool is_special = std::filesystem::is_other(path);
  const std::filesystem::path whole = is_special ? path : std::filesystem::weakly_canonical(path);
  const std::filesystem::path partial =
      is_special ? path.string() : std::format("{}.{}.partial", whole.string(), getpid());
  std::ofstream file(partial, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file && !is_special) std::filesystem::rename(partial, whole, error);
  if (file && !error) return;
  if (!is_special) unlink(partial.c_str());
  throw Error(std::format("cannot write '{}': {}", path.string(), error.message()));
}

ProgressBar::ProgressBar(std::string label, size_t steps)
    : label_(std::move(label)), steps_(std::max<size_t>(steps, 1)), is_shown_(isatty(STDERR_FILENO) != 0) {
  draw();
}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::advance() {
  done_ = std::min(done_ + 1, steps_);
  draw();
}

void ProgressBar::draw() const {
  constexpr size_t kWidth = 30;
  if (is_shown_)
    std::print(stderr, "\r{} [{:{}}] {:3}%", label_, std::string(kWidth * done_ / steps_, '#'), kWidth,
               100 * done_ / steps_);
}

}  // namespace ortolan::cli
