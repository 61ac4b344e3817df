#include <re2/re2.h>

#include "ops/registry.h"
#include "ops/text/strings.h"

// The operators that take regular expressions.
namespace ortolan::engine {
namespace {

std::unique_ptr<const RE2> compile(const std::string& pattern, bool prefers_longest) {
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(prefers_longest);
  auto compiled = std::make_unique<const RE2>(pattern, options);
  check(compiled->ok(), ErrorCode::InvalidGraph, "the pattern {} is invalid: {}", quote(pattern),
        quote(compiled->error()));
  return compiled;
}

class RegexFullMatch final : public ElementMap {
 public:
  explicit RegexFullMatch(const std::string& pattern)
      : ElementMap("RegexFullMatch", kStrings, ElementType::Bool), pattern_(compile(pattern, false)) {}

  void run(Execution& node) const override {
    node.team.for_ranges(node.out().count(), 150, [&](Range part, int) {
      for (int64_t i = part.begin; i < part.end; ++i)
        node.out().as<bool>()[i] = RE2::FullMatch(node.in(0).as<String>()[i].view(), *pattern_);
    });
  }

 private:
  std::unique_ptr<const RE2> pattern_;
};

class Tokenizer final : public AllocatingOperator {
 public:
  explicit Tokenizer(const Lowering& node)
      : AllocatingOperator("Tokenizer"),
        marks_(node.flag("mark")),
        shortest_(node.count("mincharnum")),
        padding_(node.get<std::string>("pad_value")) {
    const auto separators = node.get_or<std::vector<std::string>>("separators");
    if (separators.empty()) {
      token_ = compile(node.get<std::string>("tokenexp"), true);
    } else if (separators == std::vector<std::string>{""}) {
      token_ = compile("(?s).", true);
    }
    for (const std::string& separator : separators) {
      if (!token_) separators_.push_back(compile(separator, true));
    }
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, kStrings);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 1, 2);
    node.out().shape.emplace(node.shape(0)).push_back(Dim::unknown());
  }

  void run(Execution& node) const override {
    const std::span<const String> texts = node.in(0).elements<String>();
    std::vector<Tokens> rows(texts.size());
    int64_t bytes = 0;
    for (const String text : texts) bytes += std::ssize(text.view());
    node.team.for_ranges(std::ssize(texts), 100 + 40 * bytes / std::max<int64_t>(std::ssize(texts), 1),
                         [&](Range part, int) {
                           for (int64_t i = part.begin; i < part.end; ++i) rows[i] = tokenize(texts[i].view());
                         });
    Tokens tokens;
    std::vector<int64_t> lengths;
    for (const Tokens& row : rows) {
      tokens.insert(tokens.end(), row.begin(), row.end());
      lengths.push_back(std::ssize(row));
    }
    store_padded_rows(node, 0, tokens, lengths, padding_);
  }

 private:
  using Tokens = std::vector<std::string_view>;

  Tokens tokenize(std::string_view text) const {
    length_of(text);  // rejects what is not UTF-8
    Tokens row = token_ ? matches(text) : Tokens{text};
    for (const auto& separator : separators_) row = separated(row, *separator);
    if (marks_) row.insert(row.begin(), "\x02"), row.emplace_back("\x03");
    return row;
  }

  static int64_t length_of(std::string_view text) {
    if (std::ranges::all_of(text, [](uint8_t byte) { return byte < 0x80; })) return std::ssize(text);
    int64_t characters = 0;
    for (; !text.empty(); ++characters) take_character(text);
    return characters;
  }

  static std::optional<std::string_view> find(const RE2& pattern, std::string_view text, std::string_view rest) {
    re2::StringPiece match;
    if (!pattern.Match(text, text.size() - rest.size(), text.size(), RE2::UNANCHORED, &match, 1)) return std::nullopt;
    return std::string_view(match.data(), match.size());
  }

  Tokens matches(std::string_view text) const {
    Tokens tokens;
    for (std::string_view rest = text; !rest.empty();) {
      const std::optional<std::string_view> match = find(*token_, text, rest);
      if (!match) break;
      rest = text.substr(match->data() - text.data());
      if (length_of(*match) >= shortest_) {
        rest.remove_prefix(tokens.emplace_back(*match).size());
      } else if (!rest.empty()) {
        take_character(rest);
      }
    }
    return tokens;
  }

  Tokens separated(const Tokens& pieces, const RE2& separator) const {
    Tokens tokens;
    for (const std::string_view text : pieces) {
      for (std::string_view rest = text; !rest.empty();) {
        const std::string_view match = find(separator, text, rest).value_or(text.substr(text.size()));
        const std::string_view token = rest.substr(0, match.data() - rest.data());
        if (length_of(token) >= shortest_) tokens.push_back(token);
        rest.remove_prefix(token.size() + match.size());
        if (match.empty() && !rest.empty()) take_character(rest);
      }
    }
    return tokens;
  }

  bool marks_;
  int64_t shortest_;
  std::string padding_;
  std::unique_ptr<const RE2> token_;
  std::vector<std::unique_ptr<const RE2>> separators_;
};

constexpr OperatorEntry kEntries[] = {
    {"RegexFullMatch", 1, 1,
     [](Lowering& node) { node.finish(std::make_shared<RegexFullMatch>(node.get<std::string>("pattern"))); }},
};

constexpr OperatorEntry kMicrosoftEntries[] = {
    {"Tokenizer", 1, 1, [](Lowering& node) { node.finish(std::make_shared<Tokenizer>(node)); }},
};

}  // namespace

OperatorEntries pattern_operators() { return kEntries; }
OperatorEntries microsoft_pattern_operators() { return kMicrosoftEntries; }

}  // namespace ortolan::engine
