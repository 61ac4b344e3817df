#include "ops/text/strings.h"

#include <utf8proc.h>

#include <charconv>
#include <cmath>
#include <unordered_set>

#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

constexpr std::string_view kBlanks = " \t\n\v\f\r";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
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
    const Tensor& y = node.out();
    const Tensor sides[] = {node.in(0).broadcast_to(y.shape), node.in(1).broadcast_to(y.shape)};
    for (int64_t i = 0; i < y.count(); ++i) {
      const auto at = [&](const Tensor& x) {
        return x.as<String>()[offset_of(i, x.shape, x.strides, x.rank())].view();
      };
      if (joins_) y.as<String>()[i] = {node.scratch.keep(std::string(at(sides[0])).append(at(sides[1])))};
      if (!joins_) y.as<bool>()[i] = at(sides[0]) == at(sides[1]);
    }
  }

 private:
  bool joins_;
};

class NumbersToStrings final : public ElementMap {
 public:
  NumbersToStrings() : ElementMap("NumbersToStrings", kReals, ElementType::String) {}

  void run(Execution& node) const override {
    with_wide_type(node.in(0).type, [&]<class Wide>(Wide) {
      std::ranges::transform(to_vector<Wide>(node.in(0)), node.out().as<String>(), [&](Wide x) {
        if constexpr (std::is_integral_v<Wide>) {
          return String{node.scratch.keep(std::to_string(x))};
        } else {
          return String{node.scratch.keep(spell(x, node.in(0).type == ElementType::Double))};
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
    std::vector<std::vector<std::string_view>> rows;
    auto* count = node.allocate_output(1, node.in(0).shape).as<int64_t>();
    for (const String text : node.in(0).elements<String>())
      *count++ = std::ssize(rows.emplace_back(split(text.view())));
    store_padded_rows(node, 0, rows, {});
  }

 private:
  // Without a delimiter, any run of blanks is one, and those at the ends do not count.
  std::vector<std::string_view> split(std::string_view text) const {
    std::vector<std::string_view> parts;
    for (;;) {
      if (delimiter_.empty() && (text = trimmed(text)).empty()) return parts;
      const size_t end = std::ssize(parts) == most_splits_ ? std::string_view::npos
                         : delimiter_.empty()              ? text.find_first_of(kBlanks)
                                                           : text.find(delimiter_);
      parts.push_back(text.substr(0, end));
      if (end == std::string_view::npos) return parts;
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
    while (!text.empty()) {
      const int32_t character = take_character(text);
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

void store_padded_rows(Execution& node, size_t output, const std::vector<std::vector<std::string_view>>& rows,
                       const std::string& padding) {
  Shape shape = node.in(0).shape;
  shape.push_back(0);
  for (const auto& row : rows) shape.back() = std::max(shape.back(), std::ssize(row));
  auto* next = node.allocate_output(output, shape).as<String>();
  const String pad = {node.scratch.keep(padding)};
  for (const auto& row : rows) {
    for (const std::string_view text : row) *next++ = {node.scratch.keep(std::string(text))};
    next = std::fill_n(next, shape.back() - std::ssize(row), pad);
  }
}

int32_t take_character(std::string_view& text) {
  int32_t character = 0;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &character);
  check(length > 0, "a string is not valid UTF-8: it has the byte {} where a character must start",
        static_cast<uint8_t>(text[0]));
  text.remove_prefix(length);
  return character;
}

OperatorEntries string_operators() { return kEntries; }

}  // namespace ortolan::engine
