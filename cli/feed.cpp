#include "feed.h"

#include <charconv>
#include <random>

#include "formats/npy.h"
#include "formats/zip.h"
#include "values.h"

namespace ortolan::cli {
namespace {

std::map<std::string, int64_t> parse_dims(const std::vector<std::string>& texts, const std::vector<Port>& ports) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& text : texts) {
    const size_t equals = std::min(text.rfind('='), text.size() - 1);
    const std::string name = text.substr(0, equals);
    const auto [end, error] = std::from_chars(text.data() + equals + 1, text.data() + text.size(), sizes[name]);
    if (error != std::errc() || *end != '\0' || sizes[name] < 0)
      throw Error(std::format("--dim takes NAME=SIZE, but got '{}'", text));
    const auto has_it = [&](const Port& port) {
      return port.shape && std::ranges::contains(*port.shape, name, &Dimension::name);
    };
    if (std::ranges::none_of(ports, has_it))
      throw Error(std::format("no input has a dimension named '{}'; `ortolan inspect` lists them", name));
  }
  return sizes;
}

// Floats are random. Other types are all ones, which is a valid index and a mask that hides nothing.
Tensor generate(const Port& port, const std::map<std::string, int64_t>& sizes) {
  if (port.kind != Kind::Tensor)
    throw Error(std::format("the input '{}' is not a tensor, and the command line feeds only those", port.name));
  if (!port.shape)
    throw Error(std::format("the input '{}' has no declared shape, so it must be given as a file", port.name));
  Shape shape;
  for (const auto& [size, name] : *port.shape)
    shape.push_back(size >= 0 ? size : sizes.contains(name) ? sizes.at(name) : 1);
  Tensor tensor = Tensor::zeros(port.type, shape);
  for (size_t i = 0; port.type == Type::String && i < tensor.size(); ++i) tensor.set_string(i, "1");
  std::mt19937 random(static_cast<uint32_t>(std::hash<std::string>()(port.name)));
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

const Port* port_named(const std::string& name, const std::vector<Port>& ports) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

}  // namespace

Feed::Feed(const Arguments& arguments, const std::vector<Port>& ports) {
  if (!arguments.inputs.empty() && !arguments.dims.empty())
    throw Error("--dim is for generated inputs, but input files were given");
  const auto sizes = parse_dims(arguments.dims, ports);
  for (const Port& port : ports) {
    if (arguments.inputs.empty() && port.kind != Kind::Optional) tensors_.push_back({port.name, generate(port, sizes)});
  }
  for (const std::string& text : arguments.inputs) {
    std::error_code ignored;
    const size_t equals = std::filesystem::exists(text, ignored) ? std::string::npos : text.find('=');
    add_file(equals == std::string::npos ? "" : text.substr(0, equals), text.substr(equals + 1), ports);
  }
}

std::string Feed::name_or_next(std::string name, const std::vector<Port>& ports) const {
  if (!name.empty()) return name;
  const auto next = std::ranges::find_if(
      ports, [&](const Port& port) { return !std::ranges::contains(tensors_, port.name, &NamedTensor::name); });
  if (next == ports.end()) throw Error(std::format("the model has {} input(s), so none is left for it", ports.size()));
  return next->name;
}

void Feed::add_file(std::string name, const std::string& path, const std::vector<Port>& ports) {
  const std::string bytes = read_file(path);
  const auto add_npy = [&](std::string given, std::string_view content) {
    given = name_or_next(std::move(given), ports);
    const Port* port = port_named(given, ports);
    tensors_.push_back({given, parse_npy(content, port ? port->type : Type::Undefined)});
  };
  try {
    if (is_npy(bytes)) return add_npy(std::move(name), bytes);
    if (!is_zip(bytes)) {
      auto [own, tensor] = parse_tensor_proto(bytes, path);
      return tensors_.push_back(
          {name_or_next(name.empty() && port_named(own, ports) ? own : name, ports), std::move(tensor)});
    }
    const std::vector<ZipEntry> entries = unzip(path);
    for (const auto& [file, content] : entries) {
      const std::string key = file.substr(0, file.size() - (file.ends_with(".npy") ? 4 : 0));
      // NumPy calls an array without a name arr_0, arr_1 and so on.
      if (name.empty()) add_npy(key.starts_with("arr_") && !port_named(key, ports) ? "" : key, content);
      if (!name.empty() && (key == name || entries.size() == 1)) return add_npy(std::move(name), content);
    }
    if (!name.empty()) throw Error(std::format("it has no array named '{}'", name));
  } catch (const Error& error) {
    throw Error(std::format("cannot read '{}': {}", path, error.what()));
  }
}

Feed Feed::copy_for(const Api& api) const {
  Feed copy;
  for (const auto& [name, tensor] : tensors_) {
    const bool is_text = tensor.type() == Type::String;
    copy.tensors_.push_back({name, is_text ? Tensor::strings(tensor.to_strings(), tensor.shape(), api)
                                           : Tensor::zeros(tensor.type(), tensor.shape(), api)});
    if (!is_text) std::ranges::copy(tensor.bytes(), copy.tensors_.back().tensor.mutable_bytes().begin());
  }
  return copy;
}

std::vector<Input> Feed::inputs() const {
  std::vector<Input> inputs;
  inputs.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) inputs.emplace_back(name, tensor);
  return inputs;
}

std::string Feed::describe() const {
  std::string text;
  for (const auto& [name, tensor] : tensors_)
    text +=
        std::format("{}{} {} {}", text.empty() ? "" : ", ", name, to_string(tensor.type()), to_string(tensor.shape()));
  return text.empty() ? "none" : printable(text);
}

Json Feed::to_json() const {
  Json list = Json::array();
  for (const auto& [name, tensor] : tensors_)
    list.push_back({{"name", name}, {"type", to_string(tensor.type())}, {"shape", tensor.shape()}});
  return list;
}

}  // namespace ortolan::cli
