#include <numeric>

#include "feed.h"
#include "load.h"
#include "report.h"
#include "timing.h"

namespace ortolan::cli {
namespace {

struct Recording {
  std::string trace;
  std::optional<Feed> feed;
};

Recording record(const Arguments& arguments) {
  constexpr int kMostRuns = 200;
  const std::filesystem::path prefix = std::filesystem::temp_directory_path() / "ortolan_profile";
  ModelOptions options = options_for(arguments);
  options.profile_prefix = prefix;
  options.config["ortolan.profile_hardware_limits"] = "1";
  const Model model(arguments.model, options);
  Recording recording;
  const auto end = [&] {
    const std::filesystem::path path = model.end_profiling();
    recording.trace = read_file(path);
    std::filesystem::remove(path);
  };
  try {
    recording.feed.emplace(arguments, model.inputs());
    const Stopwatch stopwatch;
    for (int run = 0; run < 3 || (run < kMostRuns && stopwatch.seconds() < arguments.seconds); ++run)
      model.run(recording.feed->inputs());
  } catch (...) {
    end();
    throw;
  }
  end();
  return recording;
}

// The time that a step's arithmetic, its weights or its activations need at the least.
double floor_of(const Json& step, const Json& limits) {
  const auto at = [&](const char* amount, const char* rate) {
    return step[amount].get<double>() / limits[rate].get<double>();
  };
  const bool is_integer = step["op_name"].get<std::string>().starts_with("Integer") || step["method"] == "8-bit rows";
  return std::max({at("operations", is_integer ? "integer_operations_per_second" : "operations_per_second"),
                   at("parameter_size", "weight_bytes_per_second"),
                   at("activation_size", "activation_bytes_per_second")});
}

// A result is needed from its step to the last one that reads it.
void add_live_bytes(Json& steps) {
  std::vector<size_t> last_use(steps.size());
  std::ranges::iota(last_use, 0);
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const size_t source : steps[i]["sources"]) last_use[source] = i;
  }
  std::vector<int64_t> freed(steps.size());
  int64_t live = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t bytes = steps[i]["output_bytes"];
    freed[last_use[i]] += bytes;
    steps[i]["live_bytes"] = live += bytes;
    live -= freed[i];
  }
}

Json summarize(const Json& trace) {
  const Json& limits = trace.back()["args"];
  // Each run has the same steps, but for copies that one with other shapes inside may add.
  std::map<std::tuple<size_t, bool, std::string>, std::pair<const Json*, std::vector<double>>> samples;
  for (const Json& event : trace) {
    if (event.value("cat", "") != "Node" || !event["args"].contains("step")) continue;
    const Json& details = event["args"];
    const bool is_copy = details["method"] == "copy of an input";
    auto& [first, seconds] = samples[{details["step"], !is_copy, is_copy ? details["output_shape"] : Json("")}];
    first = &details;
    seconds.push_back(event["dur"].get<double>() / 1e6);
  }
  const auto runs =
      static_cast<double>(std::ranges::count_if(trace, [](const Json& event) { return event["name"] == "model_run"; }));
  Json steps = Json::array();
  std::map<size_t, size_t> rows;
  for (const auto& [key, sample] : samples) {
    const Json& details = *sample.first;
    const std::string method = details["method"];
    Json sources = Json::array();
    for (const size_t step : details["sources"]) {
      if (rows.contains(step)) sources.push_back(rows[step]);
    }
    if (rows.contains(details["step"])) sources.push_back(rows[details["step"]]);
    rows[details["step"]] = steps.size();
    const double repeats = std::max(std::round(static_cast<double>(sample.second.size()) / runs), 1.0);
    steps.push_back({{"kind", details["op_name"].get<std::string>() + (method.empty() ? "" : ", " + method)},
                     {"seconds", repeats * median(sample.second)},
                     {"floor_seconds", repeats * floor_of(details, limits)},
                     {"output_shape", details["output_shape"]},
                     {"output_bytes", details["output_size"]},
                     {"weight_bytes", details["parameter_size"]},
                     {"nodes", details["nodes"]},
                     {"sources", sources}});
  }
  add_live_bytes(steps);

  std::map<std::string, Json> by_kind;
  Json total = {{"kind", std::format("all {} steps", steps.size())}, {"seconds", 0.0}, {"floor_seconds", 0.0}};
  for (const Json& step : steps) {
    for (Json* sum : {&by_kind.try_emplace(step["kind"], Json{{"kind", step["kind"]}}).first->second, &total}) {
      for (const char* field : {"seconds", "floor_seconds"})
        (*sum)[field] = sum->value(field, 0.0) + step[field].get<double>();
    }
  }
  std::vector<Json> kinds;
  std::ranges::copy(by_kind | std::views::values, std::back_inserter(kinds));
  std::ranges::stable_sort(kinds, std::greater(), [](const Json& kind) { return kind["seconds"].get<double>(); });
  return {{"limits", limits}, {"steps", steps}, {"kinds", kinds}, {"total", total}};
}

void print_table(const Json& profile) {
  const Json& limits = profile["limits"];
  const auto rate = [&](const char* name) { return limits[name].get<double>() / 1e9; };
  std::print(
      "Limits of {} thread(s) with {}: {:.0f} GFLOP/s, {:.0f} 8-bit GOP/s, weights at {:.0f} GB/s, activations at "
      "{:.0f} GB/s\n\n",
      limits["threads"].get<int>(), limits["instruction_set"].get<std::string>(), rate("operations_per_second"),
      rate("integer_operations_per_second"), rate("weight_bytes_per_second"), rate("activation_bytes_per_second"));
  const auto times = [total = profile["total"]["seconds"].get<double>()](const Json& row) {
    const double seconds = row["seconds"];
    return std::format("{:9.3f} {:5.1f}% {:5.0f}%", 1e3 * seconds, 100 * seconds / total,
                       100 * row["floor_seconds"].get<double>() / seconds);
  };
  std::println("{:>9} {:>6} {:>6}  {:28} {:22} {}", "ms", "share", "limit", "step", "output", "nodes");
  for (const Json& step : profile["steps"])
    std::println("{}  {:28} {:22} {}", times(step), printable(step["kind"]), step["output_shape"].get<std::string>(),
                 printable(fused_nodes(step)));
  std::println();
  for (const Json& kind : profile["kinds"]) std::println("{}  {}", times(kind), printable(kind["kind"]));
  if (!profile["steps"].empty())
    std::println("{}  {}", times(profile["total"]), profile["total"]["kind"].get<std::string>());
}

}  // namespace

ExitCode profile(const Arguments& arguments) {
  const auto [trace, feed] = record(arguments);
  Json summary = {{"inputs", feed->to_json()}};
  summary.update(summarize(Json::parse(trace)));
  if (!arguments.trace_file.empty()) write_file(arguments.trace_file, {trace});
  if (!arguments.html_file.empty())
    write_file(arguments.html_file, {html_report(std::filesystem::path(arguments.model).filename(), summary)});
  if (arguments.json) {
    print_json(summary);
  } else {
    std::println("Inputs: {}", feed->describe());
    print_table(summary);
  }
  return kSuccess;
}

}  // namespace ortolan::cli
