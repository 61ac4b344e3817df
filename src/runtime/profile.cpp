#include "runtime/profile.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "kernels/dispatch.h"

namespace ortolan::engine {
namespace {

// Units per second over the best of several rounds, with every member at work.
double best_rate(Team& team, FunctionRef<int64_t(int64_t chunk)> work) {
  double best = 0;
  for (int round = 0; round < 8; ++round) {
    std::atomic<int64_t> units = 0;
    const auto start = Profile::Clock::now();
    team.for_each(team.size(), [&](int64_t chunk, int) { units += work(chunk); });
    best = std::max(best,
                    static_cast<double>(units) / std::chrono::duration<double>(Profile::Clock::now() - start).count());
  }
  return best;
}

double read_rate(Team& team, int64_t bytes) {
  const int64_t floats = bytes / 4 / team.size();
  const Memory memory = allocate(bytes);
  std::memset(memory.get(), 0, bytes);
  const int64_t passes = ceil_div(64 << 20, bytes);
  return best_rate(team, [&](int64_t chunk) {
    for (int64_t pass = 0; pass < passes; ++pass)
      kernels().reduce_row(Reduction::Sum, reinterpret_cast<const float*>(memory.get()) + chunk * floats, floats);
    return passes * floats * 4;
  });
}

}  // namespace

void Profile::add(Event event) {
  const std::scoped_lock lock(mutex_);
  if (events_.size() < kMostEvents) events_.push_back(std::move(event));
}

std::string Profile::to_json(Team* measured) const {
  using Json = nlohmann::json;
  const std::scoped_lock lock(mutex_);
  const auto microseconds = [](Clock::duration duration) {
    return std::chrono::duration<double, std::micro>(duration).count();
  };
  std::string text = "[";
  const auto append = [&](const Json& event) {
    text.append(text.size() > 1 ? ",\n" : "\n").append(event.dump(-1, ' ', false, Json::error_handler_t::replace));
  };
  int64_t weights_in_run = 0;
  int64_t most_weights = 0;
  for (const Event& event : events_) {
    Json entry = {{"ph", "X"},
                  {"pid", 0},
                  {"tid", 0},
                  {"cat", "Session"},
                  {"name", "model_run"},
                  {"args", Json::object()},
                  {"ts", microseconds(event.start - origin_)},
                  {"dur", microseconds(event.end - event.start)}};
    weights_in_run = event.step ? weights_in_run + event.weight_bytes : 0;
    most_weights = std::max(most_weights, weights_in_run);
    if (event.step) {
      Json nodes = Json::array();
      for (const auto& origin : event.step->origins)
        nodes.push_back({{"op_type", origin->op_type}, {"name", origin->name}});
      entry["cat"] = "Node";
      entry["name"] = describe(event.step->origins, *event.step->op);
      entry["args"] = {{"op_name", event.step->op->name()},
                       {"step", event.step_number},
                       {"method", event.method},
                       {"nodes", nodes},
                       {"provider", "CPUExecutionProvider"},
                       {"operations", event.operations},
                       {"parameter_size", event.weight_bytes},
                       {"activation_size", event.activation_bytes},
                       {"output_shape", to_text(event.output_shape)}};
    }
    append(entry);
  }
  if (measured) {
    // Weights come from wherever that many bytes fit. Activations are taken to be in the cache.
    const int64_t cached = int64_t{measured->size()} << 18;
    append({{"ph", "M"},
            {"pid", 0},
            {"name", "hardware_limits"},
            {"args",
             {{"instruction_set", kernels().name},
              {"threads", measured->size()},
              {"operations_per_second", best_rate(*measured, [](int64_t) { return kernels().saturate(1 << 20); })},
              {"weight_bytes_per_second", read_rate(*measured, std::clamp<int64_t>(most_weights, cached, 512 << 20))},
              {"activation_bytes_per_second", read_rate(*measured, cached)}}}});
  }
  return text + "\n]\n";
}

}  // namespace ortolan::engine
