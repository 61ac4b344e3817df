#include <set>

#include "feed.h"
#include "formats/npy.h"
#include "load.h"
#include "values.h"

namespace ortolan::cli {
namespace {

// An output's name may hold anything, but its file must stay in the folder and must not replace another output's.
std::string file_name_for(std::string stem, std::string_view extension, std::set<std::string>& taken) {
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  stem.resize(std::min<size_t>(stem.size(), 200));
  std::string name = std::format("{}.{}", stem, extension);
  for (int copy = 2; !taken.insert(name).second; ++copy) name = std::format("{}_{}.{}", stem, copy, extension);
  return name;
}

std::string preview(const Tensor& tensor) {
  constexpr size_t kShown = 10;
  std::vector<std::string> first;
  for (const Json& element : elements_of(tensor, kShown))
    first.push_back(element.is_number_float() ? std::format("{:.5g}", element.get<double>()) : json_text(element));
  std::string text = joined(first, " ");
  if (tensor.size() <= kShown) return text;
  if (tensor.type() == Type::String || tensor.type() == Type::Complex64 || tensor.type() == Type::Complex128)
    return text + " ...";
  const std::vector<double> values = to_doubles(tensor);
  const auto largest = std::ranges::max_element(values);
  return std::format("{} ... (largest {:.5g}, at {})", text, *largest, largest - values.begin());
}

std::string preview(const Value& value) {
  constexpr size_t kShown = 200;
  const std::string text = to_json(value).dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kShown ? text : text.substr(0, kShown) + " ...";
}

}  // namespace

ExitCode run(const Arguments& arguments) {
  const Model model(arguments.model, options_for(arguments));
  const Feed feed(arguments, model.inputs());
  if (arguments.inputs.empty() && !model.inputs().empty())
    std::println(stderr, "No input files were given, so these are generated: {}", feed.describe());
  const Outputs outputs = model.run(feed.inputs(), {arguments.outputs.begin(), arguments.outputs.end()});

  const std::filesystem::path folder = arguments.output_folder;
  if (!folder.empty()) std::filesystem::create_directories(folder);
  std::set<std::string> taken;
  Json described = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name(outputs.name(i));
    const Tensor* tensor = tensor_at(outputs, i);
    Json entry = {{"name", name}};
    if (tensor) entry.update({{"type", to_string(tensor->type())}, {"shape", tensor->shape()}});
    const std::filesystem::path file = folder / file_name_for(name, tensor ? "npy" : "json", taken);
    if (!folder.empty()) {
      tensor ? write_npy(file, *tensor) : write_file(file, {json_text(to_json(outputs.value(i))), "\n"});
      entry["file"] = file.string();
    }
    if (arguments.json) {
      if (folder.empty()) entry["values"] = tensor ? elements_of(*tensor) : to_json(outputs.value(i));
      described.push_back(std::move(entry));
      continue;
    }
    std::println("{}{}: {}", printable(name),
                 tensor ? std::format(" {} {}", to_string(tensor->type()), to_string(tensor->shape())) : "",
                 !folder.empty() ? file.string()
                 : tensor        ? preview(*tensor)
                                 : preview(outputs.value(i)));
  }
  if (arguments.json) print_json({{"inputs", feed.to_json()}, {"outputs", std::move(described)}});
  return kSuccess;
}

}  // namespace ortolan::cli
