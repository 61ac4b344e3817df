#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "feed.h"
#include "timing.h"

namespace ortolan::cli {
namespace {

using Json = nlohmann::json;

struct Step {
  Json details;
  std::vector<double> seconds;
};

Json record_trace(const Arguments& arguments) {
  constexpr int kMostRuns = 200;
  const std::filesystem::path prefix = std::filesystem::temp_directory_path() / "ortolan_profile";
  const Model model(
      arguments.model,
      {.threads = arguments.threads, .profile_prefix = prefix, .config = {{"ortolan.profile_hardware_limits", "1"}}});
  const auto end_and_read = [&] {
    const std::filesystem::path path = model.end_profiling();
    std::ifstream file(path);
    std::filesystem::remove(path);
    return Json::parse(file);
  };
  try {
    const Feed feed(arguments, model);
    const Stopwatch stopwatch;
    for (int run = 0; run < 3 || (run < kMostRuns && stopwatch.seconds() < arguments.seconds); ++run)
      model.run(feed.inputs());
    fmt::print("Inputs: {}\n", feed.describe());
  } catch (...) {
    end_and_read();
    throw;
  }
  return end_and_read();
}

// Such as "Conv /layer1/conv + Add Relu".
std::string fused_nodes(const Json& nodes) {
  std::string text;
  for (size_t i = 0; i < nodes.size(); ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : i == 1 ? " + " : " ", nodes[i]["op_type"].get<std::string>());
    if (const std::string name = nodes[i]["name"]; i == 0 && !name.empty()) text += " " + name;
  }
  return printable(text);
}

}  // namespace

void profile(const Arguments& arguments) {
  const Json trace = record_trace(arguments);
  const Json& limits = trace.back()["args"];
  std::vector<Step> steps;
  size_t position = 0;
  for (const Json& event : trace) {
    if (event.value("cat", "") != "Node") {
      position = 0;
      continue;
    }
    if (position == steps.size()) steps.push_back({event["args"], {}});
    steps[position++].seconds.push_back(event["dur"].get<double>() / 1e6);
  }
  const auto limit = [&](const char* name) { return limits[name].get<double>(); };
  fmt::print("Limits of {} thread(s) with {}: {:.0f} GFLOP/s, weights at {:.0f} GB/s, activations at {:.0f} GB/s\n\n",
             limits["threads"].get<int>(), limits["instruction_set"].get<std::string>(),
             limit("operations_per_second") / 1e9, limit("weight_bytes_per_second") / 1e9,
             limit("activation_bytes_per_second") / 1e9);

  double total = 0;
  for (const Step& step : steps) total += median(step.seconds);
  double total_floor = 0;
  std::map<std::string, std::pair<double, double>> by_kind;
  constexpr auto kRow = "{:9.3f} {:5.1f}% {:5.0f}%  {:28} {:22} {}\n";
  fmt::print("{:>9} {:>6} {:>6}  {:28} {:22} {}\n", "ms", "share", "limit", "step", "output", "nodes");
  for (const auto& [details, samples] : steps) {
    const double seconds = median(samples);
    const double floor = std::max({details["operations"].get<double>() / limit("operations_per_second"),
                                   details["parameter_size"].get<double>() / limit("weight_bytes_per_second"),
                                   details["activation_size"].get<double>() / limit("activation_bytes_per_second")});
    const std::string method = details["method"];
    const std::string kind = details["op_name"].get<std::string>() + (method.empty() ? "" : ", " + method);
    fmt::print(kRow, 1e3 * seconds, 100 * seconds / total, 100 * floor / seconds, kind,
               details["output_shape"].get<std::string>(), fused_nodes(details["nodes"]));
    by_kind[kind].first += seconds;
    by_kind[kind].second += floor;
    total_floor += floor;
  }
  fmt::print("\n");
  constexpr auto kSum = "{:9.3f} {:5.1f}% {:5.0f}%  {}\n";
  for (const auto& [kind, sums] : by_kind)
    fmt::print(kSum, 1e3 * sums.first, 100 * sums.first / total, 100 * sums.second / sums.first, kind);
  if (total > 0)
    fmt::print(kSum, 1e3 * total, 100.0, 100 * total_floor / total, fmt::format("all {} steps", steps.size()));
}

}  // namespace ortolan::cli
