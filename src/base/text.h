#pragma once

#include <concepts>
#include <initializer_list>
#include <ranges>
#include <string>
#include <string_view>

namespace ortolan::engine {

inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(double number);

template <std::integral T>
std::string to_text(T number) {
  return std::to_string(number);
}

template <std::ranges::range Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text.append(gap).append(to_text(item));
    gap = separator;
  }
  return text;
}

template <std::ranges::range Range>
  requires(!std::convertible_to<Range, std::string_view>)
std::string to_text(const Range& items) {
  return "[" + join(items) + "]";
}

std::string substitute(std::string_view pattern, std::initializer_list<std::string> arguments);

// Replaces each {} with the next argument. A type takes part by having a `to_text` overload.
// As a function, this would lose to std::format wherever an argument is a string.
inline constexpr auto format = [](std::string_view pattern, const auto&... arguments) static {
  return substitute(pattern, {to_text(arguments)...});
};

// Quotes a name that came from a file or a caller, so that control characters cannot hide or end a message.
std::string quote(std::string_view name);

}  // namespace ortolan::engine
