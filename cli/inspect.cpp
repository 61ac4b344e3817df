#include "commands.h"
#include "formats/onnx.h"
#include "load.h"
#include "output.h"

namespace ortolan::cli {
namespace {

std::string type_name(const Port& port) {
  constexpr std::array kKinds = {"unknown", "", "sequence", "map", "opaque", "sparse", "optional"};
  return port.kind == Kind::Tensor ? to_string(port.type) : kKinds.at(static_cast<size_t>(port.kind));
}

Json describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (const auto& [size, name] : port.shape.value_or(std::vector<Dimension>()))
      shape.push_back(size >= 0 ? Json(size) : name.empty() ? Json() : Json(name));
    list.push_back({{"name", port.name}, {"type", type_name(port)}, {"shape", shape}});
  }
  return list;
}

void print_ports(std::string_view heading, const std::vector<Port>& ports) {
  size_t width = 0;
  for (const Port& port : ports) width = std::max(width, port.name.size());
  std::println("{}", heading);
  for (const Port& port : ports)
    std::println("  {:{}}  {:8} {}", printable(port.name), width, type_name(port),
                 port.shape                  ? printable(to_string(*port.shape))
                 : port.kind == Kind::Tensor ? "any shape"
                                             : "");
}

Json describe(const Metadata& metadata) {
  Json known = {{"producer", metadata.producer}, {"graph", metadata.graph_name}, {"description", metadata.description}};
  Json all = Json::object();
  for (const auto& [key, text] : known.items()) {
    if (!text.get_ref<const std::string&>().empty()) all[key] = text;
  }
  for (const auto& [key, text] : metadata.custom) all[all.contains(key) ? "custom " + key : key] = text;
  return all;
}

void print_pairs(std::string_view heading, const Json& pairs) {
  if (!pairs.empty()) std::println("{}", heading);
  for (const auto& [key, value] : pairs.items())
    std::println("  {}: {}", printable(key), printable(value.is_string() ? value.get<std::string>() : value.dump()));
}

void add_outline(const Outline& outline, Json& report) {
  report["ir_version"] = outline.ir_version;
  report["opsets"] = outline.opsets;
  std::vector<std::pair<std::string, size_t>> operators(outline.operators.begin(), outline.operators.end());
  std::ranges::stable_sort(operators, std::greater(), [](const auto& entry) { return entry.second; });
  report["operators"] = report["parameters"] = Json::object();
  for (const auto& [name, count] : operators) report["operators"][name] = count;
  for (const auto& [type, count] : outline.parameters) report["parameters"][to_string(type)] = count;
}

}  // namespace

ExitCode inspect(const Arguments& arguments) {
  std::optional<Model> model;
  std::string unsupported;
  try {
    model.emplace(arguments.model, options_for(arguments));
  } catch (const Error& error) {
    if (error.code() != ORT_NOT_IMPLEMENTED) throw;
    unsupported = error.what();
  }
  const std::string bytes = read_file(arguments.model);
  Json report = {{"file_bytes", bytes.size()}, {"unsupported", model ? Json() : Json(unsupported)}};
  if (model)
    report.update({{"inputs", describe(model->inputs())},
                   {"outputs", describe(model->outputs())},
                   {"metadata", describe(model->metadata())}});
  if (const std::optional<Outline> outline = outline_of(bytes)) add_outline(*outline, report);
  for (const AssignedNodes& part :
       model && !arguments.plugin.empty() ? model->assignment() : std::vector<AssignedNodes>()) {
    Json& count = report["nodes_by_provider"][part.provider];
    count = (count.is_null() ? 0 : count.get<size_t>()) + part.nodes.size();
  }

  if (arguments.json) {
    print_json(report);
  } else {
    if (model) print_ports("Inputs", model->inputs());
    if (model) print_ports("Outputs", model->outputs());
    print_pairs("Metadata", report["metadata"]);
    print_pairs("Opsets", report["opsets"]);
    print_pairs("Operators", report["operators"]);
    print_pairs("Nodes by provider", report["nodes_by_provider"]);
    print_pairs("Parameters", report["parameters"]);
    std::println("The file has {}. {}", byte_size(static_cast<double>(bytes.size())),
                 model ? "Ortolan runs all of it." : "Ortolan " + printable(unsupported));
  }
  return model ? kSuccess : kUnsupported;
}

}  // namespace ortolan::cli
