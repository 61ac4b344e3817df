#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <print>
#include <ranges>

namespace ortolan::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& json);
inline void print_json(const Json& json) { std::println("{}", json_text(json)); }

inline std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return parts | std::views::join_with(separator) | std::ranges::to<std::string>();
}

// Text from a model, made safe for a terminal.
std::string printable(std::string text);

// Such as "1.5 MB".
std::string byte_size(double bytes);

// The file appears whole or not at all.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

// Shows only on a terminal, and leaves no trace.
class ProgressBar {
 public:
  ProgressBar(std::string label, size_t steps);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void advance();

 private:
  void draw() const;

  std::string label_;
  size_t steps_;
  size_t done_ = 0;
  bool is_shown_;
};

}  // namespace ortolan::cli
