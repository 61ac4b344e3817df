#include "ops/text/lookup.h"

#include <bit>
#include <cmath>

#include "ops/text/strings.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Equal elements get equal codes.
void write_codes(const Tensor& x, bool as_floats, int64_t* codes) {
  if (x.type == ElementType::String) {
    std::ranges::transform(x.elements<String>(), codes, [](String text) {
      return static_cast<int64_t>(std::hash<std::string_view>()(text.view()));
    });
  } else if (as_floats) {
    std::ranges::transform(to_vector<double>(x), codes, [](double number) {
      return std::isnan(number) ? -1 : std::bit_cast<int64_t>(number + 0.0);
    });
  } else {
    widen(x.type, x.data, 1, x.count(), codes);
  }
}

class LookUp final : public ElementMap {
 public:
  LookUp(KeyIndex index, bool must_exist)
      : ElementMap("LookUp", index.types(), ElementType::Int64), index_(std::move(index)), must_exist_(must_exist) {}

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const std::span<int64_t> positions = node.out().elements<int64_t>();
    node.team.for_ranges(x.count(), 30, [&](Range part, int) {
      index_.find(x.view({part.size()}, {1}, part.begin), positions.data() + part.begin);
    });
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

KeyIndex::KeyIndex(const Tensor& keys)
    : keys_(dense_copy(keys)), size_(keys.count()), slots_(std::bit_ceil<size_t>(3 * size() + 2), Slot{0, size()}) {
  std::vector<int64_t> codes(size());
  write_codes(keys_, kFloats.contains(keys.type), codes.data());
  for (int64_t i = 0; i < size(); ++i) slots_[slot_of(codes[i], keys_, i)] = {codes[i], i};
}

size_t KeyIndex::slot_of(int64_t code, const Tensor& x, int64_t element) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const auto bits = static_cast<uint64_t>(code);
  for (size_t at = (bits ^ bits >> 32) * kGoldenRatio >> std::countl_zero(slots_.size() - 1);;
       at = (at + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[at];
    if (slot.position == size_) return at;
    if (slot.code == code &&
        (x.type != ElementType::String || keys_.as<String>()[slot.position].view() == x.as<String>()[element].view()))
      return at;
  }
}

void KeyIndex::find(const Tensor& x, int64_t* positions) const {
  write_codes(x, kFloats.contains(keys_.type), positions);
  for (int64_t i = 0, count = x.count(); i < count; ++i) positions[i] = slots_[slot_of(positions[i], x, i)].position;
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
