#include "ops/text/lookup.h"

#include <bit>
#include <cmath>

#include "ops/text/strings.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Equal numbers get equal codes.
std::vector<int64_t> codes_of(const Tensor& numbers, bool as_floats) {
  if (!as_floats) return to_vector<int64_t>(numbers);
  std::vector<int64_t> codes(numbers.count());
  std::ranges::transform(to_vector<double>(numbers), codes.begin(),
                         [](double x) { return std::isnan(x) ? -1 : std::bit_cast<int64_t>(x + 0.0); });
  return codes;
}

class LookUp final : public ElementMap {
 public:
  LookUp(KeyIndex index, bool must_exist)
      : ElementMap("LookUp", index.types(), ElementType::Int64), index_(std::move(index)), must_exist_(must_exist) {}

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const std::span<int64_t> positions = node.out().elements<int64_t>();
    index_.find(x, positions.data());
    const int64_t unknown = must_exist_ ? std::ranges::find(positions, index_.size()) - positions.begin() : x.count();
    if (unknown == x.count()) return;
    fail(
        ErrorCode::InvalidArgument, "{} is not one of the categories",
        x.type == ElementType::String ? quote(x.as<String>()[unknown].view()) : to_text(to_vector<double>(x)[unknown]));
  }

 private:
  KeyIndex index_;
  bool must_exist_;
};

}  // namespace

KeyIndex::KeyIndex(const Tensor& keys) : keys_(dense_copy(keys)) {
  if (keys.type == ElementType::String) {
    for (int64_t i = 0; i < size(); ++i) texts_[keys_.as<String>()[i].view()] = i;
    return;
  }
  const std::vector<int64_t> codes = codes_of(keys_, kFloats.contains(keys.type));
  for (int64_t i = 0; i < size(); ++i) numbers_[codes[i]] = i;
}

void KeyIndex::find(const Tensor& x, int64_t* positions) const {
  const auto position_in = [&](const auto& table, const auto& key) {
    const auto found = table.find(key);
    return found == table.end() ? size() : found->second;
  };
  if (x.type == ElementType::String) {
    std::ranges::transform(x.elements<String>(), positions,
                           [&](String text) { return position_in(texts_, text.view()); });
  } else {
    std::ranges::transform(codes_of(x, kFloats.contains(keys_.type)), positions,
                           [&](int64_t code) { return position_in(numbers_, code); });
  }
}

Value* look_up(Builder& builder, Value* x, const Tensor& keys, bool must_exist) {
  return builder.add(std::make_shared<LookUp>(KeyIndex(keys), must_exist), {x});
}

Tensor list_attribute(const Lowering& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = node.attributes().find(name);
    const Attribute* attribute = found == node.attributes().end() ? nullptr : &found->second;
    Tensor list = {.shape = {0}};
    if (const auto* integers = std::get_if<Integers>(attribute)) list = integer_tensor(*integers);
    if (const auto* floats = std::get_if<std::vector<float>>(attribute)) list = float_tensor(*floats);
    if (const auto* texts = std::get_if<std::vector<std::string>>(attribute))
      list = string_tensor({std::ssize(*texts)}, *texts);
    if (const auto* tensor = std::get_if<Tensor>(attribute)) list = dense_copy(tensor->view({tensor->count()}, {1}));
    if (list.count() > 0) return list;
  }
  fail(ErrorCode::InvalidGraph, "it needs a list in the attribute {}", join(names, " or "));
}

}  // namespace ortolan::engine
