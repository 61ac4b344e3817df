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
  const Api api;
  const detail::Owner<OrtModelMetadata> metadata(
      api.get<OrtModelMetadata*>(&OrtApi::SessionGetModelMetadata, model.raw()), api->ReleaseModelMetadata);
  auto* allocator = api.get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions);
  const auto print = [&](const std::string& label, char* text) {
    if (text != nullptr && *text != '\0') fmt::print("  {}: {}\n", printable(label), printable(text));
    allocator->Free(allocator, text);
  };
  fmt::print("Metadata\n");
  print("producer", api.get<char*>(&OrtApi::ModelMetadataGetProducerName, metadata.get(), allocator));
  print("graph", api.get<char*>(&OrtApi::ModelMetadataGetGraphName, metadata.get(), allocator));
  print("description", api.get<char*>(&OrtApi::ModelMetadataGetDescription, metadata.get(), allocator));
  char** keys = nullptr;
  const auto count = api.get<int64_t>(&OrtApi::ModelMetadataGetCustomMetadataMapKeys, metadata.get(), allocator, &keys);
  for (char* key : std::span(keys, count)) {
    print(key, api.get<char*>(&OrtApi::ModelMetadataLookupCustomMetadataMap, metadata.get(), allocator, key));
    allocator->Free(allocator, key);
  }
  allocator->Free(allocator, static_cast<void*>(keys));
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model(arguments.model);
  print_ports("Inputs", model.inputs());
  print_ports("Outputs", model.outputs());
  print_metadata(model);
}

}  // namespace ortolan::cli
