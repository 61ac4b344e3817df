#include "base/text.h"

#include <array>
#include <charconv>

namespace ortolan::engine {

std::string to_text(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 7).ptr};
}

std::string substitute(std::string_view pattern, std::initializer_list<std::string> arguments) {
  std::string text;
  for (const std::string& argument : arguments) {
    const size_t hole = pattern.find("{}");
    if (hole == std::string_view::npos) break;
    text.append(pattern.substr(0, hole)).append(argument);
    pattern.remove_prefix(hole + 2);
  }
  return text.append(pattern);
}

std::string quote(std::string_view name) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string text = "'";
  for (const unsigned char c : name) {
    if (c < 0x20 || c == 0x7f) {
      text += {'\\', 'x', kHex[c >> 4], kHex[c & 15]};
    } else {
      text += static_cast<char>(c);
    }
  }
  return text + "'";
}

}  // namespace ortolan::engine
