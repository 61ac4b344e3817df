#include "feed.h"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <random>

#include "npy.h"

namespace ortolan::cli {
namespace {

template <class F>
void with_type(Type type, const F& function) {
  const auto among = [&]<class... T>(T... examples) { ((type == type_of<T>() ? function(examples) : void()), ...); };
  among(float{}, double{}, Float16{}, BFloat16{}, bool{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{},
        uint16_t{}, uint32_t{}, uint64_t{});
}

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

std::map<std::string, int64_t> parse_dims(const std::vector<std::string>& texts, const std::vector<Port>& ports) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : texts) {
    const size_t equals = std::min(text.rfind('='), text.size() - 1);
    const std::string name = text.substr(0, equals);
    const auto [end, error] = std::from_chars(text.data() + equals + 1, text.data() + text.size(), sizes[name]);
    if (error != std::errc() || *end != '\0' || sizes[name] < 0)
      throw Error(fmt::format("--dim takes NAME=SIZE, but got '{}'", text));
    const auto has_it = [&](const Port& port) {
      return port.shape && std::ranges::count(*port.shape, name, &Dimension::name) > 0;
    };
    if (std::ranges::none_of(ports, has_it))
      throw Error(fmt::format("no input has a dimension named '{}'; `ortolan inspect` lists them", name));
  }
  return sizes;
}

// Floats are random. Other types are all ones, which is a valid index and a mask that hides nothing.
Tensor generate(const Port& port, const std::map<std::string, int64_t>& sizes, const Api& api) {
  if (!port.shape)
    throw Error(
        fmt::format("the input '{}' has no declared shape, so it must be given as a file", printable(port.name)));
  Shape shape;
  for (const auto& [size, name] : *port.shape)
    shape.push_back(size >= 0 ? size : sizes.contains(name) ? sizes.at(name) : 1);
  Tensor tensor = Tensor::zeros(port.type, shape, api);
  std::mt19937 random(static_cast<uint32_t>(tensor.size()));
  with_type(port.type, [&]<class T>(T) {
    for (T& value : tensor.mutable_data<T>()) {
      if constexpr (std::is_floating_point_v<T>) {
        value = std::uniform_real_distribution<T>(-1, 1)(random);
      } else {
        value = static_cast<T>(port.type == Type::Float16 ? 0x3c00 : port.type == Type::BFloat16 ? 0x3f80 : 1);
      }
    }
  });
  return tensor;
}

}  // namespace

Feed::Feed(const Arguments& arguments, const Model& model, const Api& api) {
  const std::vector<Port>& ports = model.inputs();
  if (!arguments.inputs.empty() && !arguments.dims.empty())
    throw Error("--dim is for generated inputs, but input files were given");
  const auto sizes = parse_dims(arguments.dims, ports);
  for (size_t i = 0; arguments.inputs.empty() && i < ports.size(); ++i) {
    names_.push_back(ports[i].name);
    tensors_.push_back(generate(ports[i], sizes, api));
  }
  for (const std::string& text : arguments.inputs) {
    const size_t equals = std::filesystem::exists(text) ? std::string::npos : text.find('=');
    if (equals == std::string::npos && names_.size() >= ports.size())
      throw Error(fmt::format("the model has {} input(s), so there is none for '{}'", ports.size(), text));
    names_.push_back(equals == std::string::npos ? ports[names_.size()].name : text.substr(0, equals));
    tensors_.push_back(read_npy(text.substr(equals + 1), api));
  }
}

std::vector<Input> Feed::inputs() const {
  std::vector<Input> inputs;
  inputs.reserve(names_.size());
  for (size_t i = 0; i < names_.size(); ++i) inputs.emplace_back(names_[i], tensors_[i]);
  return inputs;
}

std::string Feed::describe() const {
  std::string text;
  for (const Input& input : inputs()) {
    text += fmt::format("{}{} {} {}", text.empty() ? "" : ", ", input.name, to_string(input.tensor->type()),
                        to_string(input.tensor->shape()));
  }
  return text.empty() ? "none" : printable(text);
}

std::vector<double> to_doubles(const Tensor& tensor) {
  std::vector<double> values;
  with_type(tensor.type(), [&]<class T>(T) {
    for (const T value : tensor.data<T>()) values.push_back(to_double(value));
  });
  return values;
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, '?');
  return text;
}

}  // namespace ortolan::cli
