#include "ops/text/strings.h"

#include <utf8proc.h>

#include <charconv>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/runs.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Empty strings for all elements of a dense output.
std::span<std::string> texts_for(Execution& node, const Tensor& output) {
  return point_at(node.scratch.take_texts(output.count()), output.as<String>());
}

// Equal, or StringConcat.
class StringPair final : public Broadcasting {
 public:
  explicit StringPair(bool joins) : Broadcasting(joins ? "StringConcat" : "EqualStrings"), joins_(joins) {}

  void infer_types(Inference& node) const override {
    for (const size_t input : {0, 1}) node.expect_type(input, kStrings);
    node.out().type = joins_ ? ElementType::String : ElementType::Bool;
  }

  void arrange(Arrangement& /*node*/) const override {}

  void run(Execution& node) const override {
    std::string* texts = joins_ ? node.scratch.take_texts(node.out().count()).data() : nullptr;
    map_runs(node, 30, [&](const std::byte* const* in, int64_t count, std::byte* out) {
      for (int64_t i = 0; i < count; ++i) {
        const std::string_view a = reinterpret_cast<const String*>(in[0])[i].view();
        const std::string_view b = reinterpret_cast<const String*>(in[1])[i].view();
        if (joins_) {
          String* element = reinterpret_cast<String*>(out) + i;
          std::string& text = texts[element - node.out().as<String>()];
          text.reserve(a.size() + b.size());
          *element = {&text.append(a).append(b)};
        } else {
          reinterpret_cast<bool*>(out)[i] = a == b;
        }
      }
    });
  }

 private:
  bool joins_;
};

class NumbersToStrings final : public ElementMap {
 public:
  NumbersToStrings() : ElementMap("NumbersToStrings", kReals, ElementType::String) {}

  void run(Execution& node) const override {
    with_wide_type(node.in(0).type, [&]<class Wide>(Wide) {
      std::ranges::transform(to_vector<Wide>(node.in(0)), texts_for(node, node.out()).begin(), [&](Wide x) {
        if constexpr (std::is_integral_v<Wide>) {
          return std::to_string(x);
        } else {
          return spell(x, node.in(0).type == ElementType::Double);
        }
      });
    });
  }

 private:
  // Eight digits, as ONNX Runtime writes them, unless a float64 needs more to be read back.
  static std::string spell(double x, bool is_exact) {
    if (!std::isfinite(x)) return std::isnan(x) ? "NaN" : x > 0 ? "INF" : "-INF";
    std::array<char, 32> text{};
    char* end = std::to_chars(text.begin(), text.end(), x, std::chars_format::general, 8).ptr;
    double back = 0;
    std::from_chars(text.begin(), end, back);
    if (is_exact && back != x) end = std::to_chars(text.begin(), text.end(), x).ptr;
    return {text.begin(), end};
  }
};

class StringsToNumbers final : public ElementMap {
 public:
  explicit StringsToNumbers(ElementType to) : ElementMap("StringsToNumbers", kStrings, to) {}

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    with_wide_type(y.type, [&]<class Wide>(Wide) {
      for (int64_t i = 0; i < y.count(); ++i) {
        const std::string_view whole = node.in(0).as<String>()[i].view();
        std::string_view text = trimmed(whole);
        if (text.starts_with('+')) text.remove_prefix(1);
        const auto parses_as = [&](auto number) {
          const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
          narrow(&number, 1, y.type, y.data + i * element_size(y.type));
          return error == std::errc() && end == text.data() + text.size();
        };
        check(parses_as(Wide{}) || parses_as(double{}), "the string {} is not a number that {} can hold", quote(whole),
              y.type);
      }
    });
  }
};

class StringSplit final : public AllocatingOperator {
 public:
  explicit StringSplit(const Lowering& node)
      : AllocatingOperator("StringSplit"),
        delimiter_(node.get_or<std::string>("delimiter")),
        most_splits_(node.integer("maxsplit", -1)) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kStrings);
    node.out(0).type = ElementType::String;
    node.out(1).type = ElementType::Int64;
  }

  void infer_shapes(Inference& node) const override {
    node.out(0).shape.emplace(node.shape(0)).push_back(Dim::unknown());
    node.out(1).shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const std::span<int64_t> counts = node.allocate_output(1, node.in(0).shape).elements<int64_t>();
    std::vector<std::string_view> parts;
    parts.reserve(2 * counts.size());
    std::ranges::transform(node.in(0).elements<String>(), counts.begin(),
                           [&](String text) { return split(text.view(), parts); });
    store_padded_rows(node, 0, parts, counts, {});
  }

 private:
  // Without a delimiter, any run of blanks is one, and those at the ends do not count. Returns how many it adds.
  int64_t split(std::string_view text, std::vector<std::string_view>& parts) const {
    for (int64_t count = 0;; ++count) {
      if (delimiter_.empty() && (text = trimmed(text)).empty()) return count;
      const size_t end = count == most_splits_ ? text.size()
                         : delimiter_.empty()  ? std::ranges::find_if(text, is_blank) - text.begin()
                                               : text.find(delimiter_);
      parts.push_back(text.substr(0, end));
      if (end >= text.size()) return count + 1;
      text.remove_prefix(end + delimiter_.size());
    }
  }

  std::string delimiter_;
  int64_t most_splits_;
};

// Cases follow Unicode, whatever the locale.
class StringNormalizer final : public AllocatingOperator {
 public:
  explicit StringNormalizer(const Lowering& node)
      : AllocatingOperator("StringNormalizer"),
        change_(static_cast<Case>(node.choice("case_change_action", {"NONE", "LOWER", "UPPER"}))),
        compared_as_(node.flag("is_case_sensitive") ? kKeep : kLower) {
    for (const std::string& word : node.get_or<std::vector<std::string>>("stopwords"))
      stop_words_.insert(in_case(word, compared_as_));
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, kStrings);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 1, 2);
    Dims& shape = node.out().shape.emplace(node.in(0).rank(), 1);
    shape.back() = Dim::unknown();
    node.expect_shape(0, shape);
  }

  void run(Execution& node) const override {
    std::vector<std::string> kept;
    for (const String text : node.in(0).elements<String>()) {
      if (stop_words_.empty() || !stop_words_.contains(in_case(text.view(), compared_as_)))
        kept.push_back(in_case(text.view(), change_));
    }
    if (kept.empty()) kept.emplace_back();
    Shape shape = node.in(0).shape;
    shape.back() = std::ssize(kept);
    node.out() = string_tensor(shape, std::move(kept));
  }

 private:
  enum Case { kKeep, kLower, kUpper };

  static std::string in_case(std::string_view text, Case wanted) {
    if (wanted == kKeep) return std::string(text);
    std::string changed;
    changed.reserve(text.size());
    const char first_changed = wanted == kLower ? 'A' : 'a';
    while (!text.empty()) {
      const int32_t character = take_character(text);
      if (character < 0x80) {
        changed += static_cast<char>(character >= first_changed && character < first_changed + 26 ? character ^ 0x20
                                                                                                  : character);
        continue;
      }
      utf8proc_uint8_t bytes[4];
      // The capital sharp s is no upper case that locales know.
      const int32_t other = wanted == kLower    ? utf8proc_tolower(character)
                            : character == U'ß' ? character
                                                : utf8proc_toupper(character);
      changed.append(bytes, bytes + utf8proc_encode_char(other, bytes));
    }
    return changed;
  }

  Case change_;
  Case compared_as_;
  std::unordered_set<std::string> stop_words_;
};

constexpr OperatorEntry kEntries[] = {
    {"StringConcat", 2, 2, [](Lowering& node) { node.finish(std::make_shared<StringPair>(true)); }},
    {"StringSplit", 1, 1,
     [](Lowering& node) { node.finish(node.add_node(std::make_shared<StringSplit>(node), node.inputs(), 2).outputs); },
     kExact, 2},
    {"StringNormalizer", 1, 1, [](Lowering& node) { node.finish(std::make_shared<StringNormalizer>(node)); }},
};

}  // namespace

OperatorPtr equal_strings() { return std::make_shared<StringPair>(false); }
OperatorPtr numbers_to_strings() { return std::make_shared<NumbersToStrings>(); }
OperatorPtr strings_to_numbers(ElementType type) { return std::make_shared<StringsToNumbers>(type); }

void store_padded_rows(Execution& node, size_t output, std::span<const std::string_view> parts,
                       std::span<const int64_t> lengths, std::string_view padding) {
  Shape shape = node.in(0).shape;
  shape.push_back(lengths.empty() ? 0 : std::ranges::max(lengths));
  const std::span<std::string> texts = texts_for(node, node.allocate_output(output, shape));
  std::vector<int64_t> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), int64_t{0});
  node.team.for_ranges(std::ssize(lengths), 30 * shape.back(), [&, width = shape.back()](Range rows, int) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t i = 0; i < width; ++i)
        texts[row * width + i].append(i < lengths[row] ? parts[starts[row] + i] : padding);
    }
  });
}

int32_t take_character(std::string_view& text) {
  int32_t character = static_cast<uint8_t>(text[0]);
  const auto length = character < 0x80 ? 1
                                       : utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                                          std::ssize(text), &character);
  check(length > 0, "a string is not valid UTF-8: it has the byte {} where a character must start",
        static_cast<uint8_t>(text[0]));
  text.remove_prefix(length);
  return character;
}

OperatorEntries string_operators() { return kEntries; }

}  // namespace ortolan::engine
