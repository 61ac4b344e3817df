#include <fmt/format.h>

#include "feed.h"

namespace ortolan::cli {
namespace {

void print_ports(std::string_view heading, const std::vector<Port>& ports) {
  size_t width = 0;
  for (const Port& port : ports) width = std::max(width, port.name.size());
  fmt::print("{}\n", heading);
  for (const Port& port : ports) {
    fmt::print("  {:{}}  {:8} {}\n", printable(port.name), width, to_string(port.type),
               port.shape ? printable(to_string(*port.shape)) : "any shape");
  }
}

void print_metadata(const Model& model) {
  const auto print = [](const std::string& label, const std::string& text) {
    if (!text.empty()) fmt::print("  {}: {}\n", printable(label), printable(text));
  };
  const Metadata metadata = model.metadata();
  fmt::print("Metadata\n");
  print("producer", metadata.producer);
  print("graph", metadata.graph_name);
  print("description", metadata.description);
  for (const auto& [key, text] : metadata.custom) print(key, text);
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model(arguments.model);
  print_ports("Inputs", model.inputs());
  print_ports("Outputs", model.outputs());
  print_metadata(model);
}

}  // namespace ortolan::cli
