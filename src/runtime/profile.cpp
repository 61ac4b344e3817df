#include "runtime/profile.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "kernels/dispatch.h"
#include "kernels/quantized.h"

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

int64_t multiply_bytes() {
  const Kernels& k = kernels();
  constexpr int64_t kRows = 48, kDepth = 256, kRounds = 400;
  const std::vector<uint8_t> zeros(kDepth * std::max<int64_t>(kRows, k.panel_width));
  std::vector<int32_t> sums(kRows * k.panel_width);
  const Memory room = allocate(left_room(kRows, kDepth));
  const PreparedRows rows = k.dots->prepare_rows({kRows, kDepth, zeros.data(), kDepth, 0, 0, room.get(), nullptr});
  for (int64_t round = 0; round < kRounds; ++round)
    k.dots->multiply_integers({rows, 0, kRows, k.panel_width, kDepth / 4, reinterpret_cast<const int8_t*>(zeros.data()),
                               sums.data(), k.panel_width});
  return 2 * kRounds * kRows * kDepth * k.panel_width;
}

// For each step that ran, those whose results it reads. Views in between are passed over.
std::vector<std::set<size_t>> sources_of(const Program& program, std::span<const Profile::Event> events) {
  std::vector<bool> has_run(program.steps.size());
  for (const Profile::Event& event : events) {
    if (event.program == &program) has_run[event.step_number] = true;
  }
  std::vector<std::optional<size_t>> makers(program.slot_types.size());
  std::vector<std::set<size_t>> sources(program.steps.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const Program::Step& step = program.steps[i];
    const auto maker = [&](int slot) { return slot == Program::kOmitted ? std::nullopt : makers[slot]; };
    for (const int slot : step.inputs) {
      if (maker(slot)) sources[i].insert(*maker(slot));
    }
    const bool is_view = !step.inputs.empty() && !step.op->name().starts_with("Shape");
    for (const int slot : step.outputs) makers[slot] = has_run[i] ? i : is_view ? maker(step.inputs[0]) : std::nullopt;
  }
  return sources;
}

}  // namespace

void Profile::add(Event event) {
  const std::scoped_lock lock(mutex_);
  if (events_.size() < kMostEvents) events_.push_back(std::move(event));
}

std::string Profile::to_json(Team* measured, std::string_view more_events) const {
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
  std::map<const Program*, std::vector<std::set<size_t>>> sources;
  for (const Event& event : events_) {
    Json entry = {{"ph", "X"},
                  {"pid", 0},
                  {"tid", 0},
                  {"cat", "Session"},
                  {"name", "model_run"},
                  {"args", Json::object()},
                  {"ts", microseconds(event.start - origin_)},
                  {"dur", microseconds(event.end - event.start)}};
    weights_in_run = event.program ? weights_in_run + event.weight_bytes : 0;
    most_weights = std::max(most_weights, weights_in_run);
    if (event.program) {
      const Program::Step& step = event.program->steps[event.step_number];
      if (!sources.contains(event.program)) sources[event.program] = sources_of(*event.program, events_);
      Json nodes = Json::array();
      for (const auto& origin : step.origins) nodes.push_back({{"op_type", origin->op_type}, {"name", origin->name}});
      entry["cat"] = "Node";
      entry["name"] = describe(step.origins, *step.op);
      entry["args"] = {{"op_name", step.op->name()},
                       {"step", event.step_number},
                       {"sources", sources[event.program][event.step_number]},
                       {"method", event.method},
                       {"nodes", nodes},
                       {"provider", step.op->name() == "Plugin" ? event.method : "CPUExecutionProvider"},
                       {"operations", event.operations},
                       {"parameter_size", event.weight_bytes},
                       {"activation_size", event.activation_bytes},
                       {"output_size", event.output_bytes},
                       {"output_shape", to_text(event.output_shape)}};
    }
    append(entry);
  }
  if (!events_.empty()) text += more_events;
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
              {"integer_operations_per_second", best_rate(*measured, [](int64_t) { return multiply_bytes(); })},
              {"weight_bytes_per_second", read_rate(*measured, std::clamp<int64_t>(most_weights, cached, 512 << 20))},
              {"activation_bytes_per_second", read_rate(*measured, cached)}}}});
  }
  return text + "\n]\n";
}

}  // namespace ortolan::engine
