#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "feed.h"
#include "npy.h"

namespace ortolan::cli {
namespace {

// An output's name may hold anything, but its file must stay in the folder and must not replace another output's.
std::string file_name_for(std::string stem, std::set<std::string>& taken) {
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  stem.resize(std::min<size_t>(stem.size(), 200));
  std::string name = stem + ".npy";
  for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}.npy", stem, copy);
  return name;
}

std::string preview(const Tensor& tensor) {
  constexpr size_t kShown = 10;
  const std::vector<double> values = to_doubles(tensor);
  const std::span first(values.data(), std::min(values.size(), kShown));
  const bool is_exact = tensor.type() == Type::Int32 || tensor.type() == Type::Int64;
  std::string text =
      is_exact ? fmt::format("{:.0f}", fmt::join(first, " ")) : fmt::format("{:.5g}", fmt::join(first, " "));
  if (values.size() <= kShown) return text;
  const auto largest = std::ranges::max_element(values);
  return fmt::format("{} ... (largest {:.5g}, at {})", text, *largest, largest - values.begin());
}

}  // namespace

void run(const Arguments& arguments) {
  const Model model(arguments.model, {.threads = arguments.threads});
  const Feed feed(arguments, model);
  if (arguments.inputs.empty() && !model.inputs().empty())
    fmt::print(stderr, "No input files were given, so these are generated: {}\n", feed.describe());
  const Outputs outputs = model.run(feed.inputs(), {arguments.outputs.begin(), arguments.outputs.end()});

  const std::filesystem::path folder = arguments.output_folder;
  if (!folder.empty()) std::filesystem::create_directories(folder);
  std::set<std::string> taken;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name(outputs.name(i));
    const std::filesystem::path file = folder / file_name_for(name, taken);
    if (!folder.empty()) write_npy(file, outputs[i]);
    fmt::print("{} {} {}: {}\n", printable(name), to_string(outputs[i].type()), to_string(outputs[i].shape()),
               folder.empty() ? preview(outputs[i]) : file.string());
  }
}

}  // namespace ortolan::cli
