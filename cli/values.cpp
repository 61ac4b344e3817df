#include "values.h"

#include <bit>
#include <cmath>

namespace ortolan::cli {
namespace {

double to_double(auto value) { return static_cast<double>(value); }
double to_double(BFloat16 value) { return std::bit_cast<float>(static_cast<uint32_t>(value) << 16); }

double to_double(Float16 value) {
  const int bits = static_cast<int>(value);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31
                          ? (fraction == 0 ? INFINITY : NAN)
                          : std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  return bits >> 15 != 0 ? -size : size;
}

class Distance {
 public:
  void add(double ours, double theirs) {
    if (ours != theirs && !(std::isnan(ours) && std::isnan(theirs))) error_ += (ours - theirs) * (ours - theirs);
    if (std::isfinite(theirs)) size_ += theirs * theirs;
  }

  void add(const Json& ours, const Json& theirs) {
    if (ours.is_number_float() && theirs.is_number_float()) return add(ours.get<double>(), theirs.get<double>());
    if (!ours.is_structured() || ours.type() != theirs.type() || ours.size() != theirs.size())
      return expect(ours == theirs);
    for (auto a = ours.begin(), b = theirs.begin(); a != ours.end(); ++a, ++b) {
      expect(ours.is_array() || a.key() == b.key());
      add(*a, *b);
    }
  }

  void expect(bool are_equal) { error_ += are_equal ? 0 : INFINITY; }
  double relative() const { return error_ == 0 ? 0 : std::isnan(error_) ? INFINITY : std::sqrt(error_ / size_); }

 private:
  double error_ = 0;
  double size_ = 0;
};

}  // namespace

std::vector<double> to_doubles(const Tensor& tensor) {
  std::vector<double> values;
  const Type type = tensor.type();
  if (type > Type::BFloat16)
    throw Error(std::format("the numbers of a {} tensor cannot be shown or compared", to_string(type)));
  with_type(type == Type::Complex64    ? Type::Float32
            : type == Type::Complex128 ? Type::Float64
                                       : type,
            [&]<class T>(T) {
              for (const T value :
                   std::span(reinterpret_cast<const T*>(tensor.bytes().data()), tensor.bytes().size() / sizeof(T)))
                values.push_back(to_double(value));
            });
  return values;
}

Json elements_of(const Tensor& tensor, size_t most) {
  Json list = Json::array();
  const auto take = [&](const auto& all) {
    std::copy_n(all.begin(), std::min(most, all.size()), std::back_inserter(list));
  };
  with_type(tensor.type(), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) take(tensor.data<T>());
  });
  if (list.empty()) tensor.type() == Type::String ? take(tensor.to_strings()) : take(to_doubles(tensor));
  return list;
}

Json to_json(const Tensor& tensor) {
  return {{"type", to_string(tensor.type())}, {"shape", tensor.shape()}, {"values", elements_of(tensor)}};
}

Json to_json(const Value& value) {
  if (value.kind() == Kind::None) return nullptr;
  if (value.kind() == Kind::Map) {
    const std::vector<Tensor> parts = value.items<Tensor>();
    const Json keys = elements_of(parts[0]);
    const Json values = elements_of(parts[1]);
    Json map = Json::object();
    for (size_t i = 0; i < keys.size(); ++i)
      map[keys[i].is_string() ? keys[i].get<std::string>() : keys[i].dump()] = values[i];
    return map;
  }
  const std::vector<Value> items = value.items<Value>();
  const auto listed = [](const auto& all) {
    Json list = Json::array();
    for (const auto& item : all) list.push_back(to_json(item));
    return list;
  };
  return !items.empty() && items[0].kind() == Kind::Tensor ? listed(value.items<Tensor>()) : listed(items);
}

double difference(const Outputs& ours, const Outputs& theirs, size_t index) {
  const Tensor* a = tensor_at(ours, index);
  const Tensor* b = tensor_at(theirs, index);
  Distance distance;
  if (a == nullptr && b == nullptr) {
    distance.add(to_json(ours.value(index)), to_json(theirs.value(index)));
  } else if (a == nullptr || b == nullptr || a->shape() != b->shape() || a->type() != b->type()) {
    distance.expect(false);
  } else if (a->type() == Type::String) {
    distance.expect(a->to_strings() == b->to_strings());
  } else if (a->type() > Type::BFloat16) {
    distance.expect(std::ranges::equal(a->bytes(), b->bytes()));
  } else {
    const std::vector<double> left = to_doubles(*a);
    const std::vector<double> right = to_doubles(*b);
    for (size_t i = 0; i < left.size(); ++i) distance.add(left[i], right[i]);
  }
  return distance.relative();
}

}  // namespace ortolan::cli
