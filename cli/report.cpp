#include "report.h"

#include <ranges>

namespace ortolan::cli {
namespace {

constexpr int kRowHeight = 22;
constexpr int kLaneWidth = 10;
constexpr size_t kMostLanes = 12;

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --time: #d9622b; --floor: #7a3310; --memory: #3a83c5; --faint: #8882; }
body { font: 14px system-ui, sans-serif; margin: 2em auto; max-width: 1300px; padding: 0 1em; }
h2 { margin: 1.6em 0 .3em; font-size: 1.15em; }
p { margin: .3em 0 .8em; opacity: .8; }
table { border-spacing: 0; table-layout: fixed; width: 100%; }
th, td { height: 22px; box-sizing: border-box; padding: 0 8px; text-align: left; white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
th { position: sticky; top: 0; background: Canvas; box-shadow: 0 1px #888; }
tr:hover, tr:target { background: var(--faint); }
tr { scroll-margin-top: 40vh; }
a { color: inherit; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.bar, .bar div { height: 12px; background: var(--time); }
.bar div { background: var(--floor); }
.bar.memory { background: var(--memory); }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)); gap: 0 3em; }
.graph { display: flex; align-items: start; }
.graph table { min-width: 1000px; }
svg { flex: none; }
path { fill: none; stroke: #888; stroke-width: 1.2; }
circle { fill: var(--time); }
)";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text)
    safe += std::string_view("&<>\"'").contains(c) ? std::format("&#{};", int{c}) : std::string(1, c);
  return safe;
}

double largest(const Json& rows, const char* field) {
  double most = 0;
  for (const Json& row : rows) most = std::max(most, row[field].get<double>());
  return most;
}

double percent(double part, double whole) { return whole > 0 ? std::min(100 * part / whole, 100.0) : 0; }

// The time, its share and its bar. The bar's dark part is the hardware's floor.
std::string time_cells(const Json& row, double total, double longest) {
  const double seconds = row["seconds"];
  return std::format(
      "<td class=number>{:.3f}<td class=number>{:.1f}%<td><div class=bar style='width:{:.1f}%'><div "
      "style='width:{:.0f}%'></div></div>",
      1e3 * seconds, percent(seconds, total), percent(seconds, longest), percent(row["floor_seconds"], seconds));
}

constexpr std::string_view kTimeHeadings =
    "<th class=number width=70>ms<th class=number width=72>Share<th width=130>Time";

std::string kinds_table(const Json& profile) {
  std::string html = std::format("<table><tr><th>Kind of step{}\n", kTimeHeadings);
  const double longest = largest(profile["kinds"], "seconds");
  for (const Json& kind : profile["kinds"])
    html += std::format("<tr><td>{}{}\n", escaped(kind["kind"].get<std::string>()),
                        time_cells(kind, profile["total"]["seconds"], longest));
  return html + "</table>";
}

std::string slowest_table(const Json& profile) {
  constexpr size_t kShown = 10;
  const Json& steps = profile["steps"];
  std::multimap<double, size_t, std::greater<>> by_time;
  for (size_t i = 0; i < steps.size(); ++i) by_time.emplace(steps[i]["seconds"], i);
  std::string html = std::format("<table><tr><th>Step{}\n", kTimeHeadings);
  for (const auto& [seconds, i] : by_time | std::views::take(kShown))
    html += std::format("<tr><td><a href='#s{}'>{}</a>{}\n", i, escaped(fused_nodes(steps[i])),
                        time_cells(steps[i], profile["total"]["seconds"], by_time.begin()->first));
  return html + "</table>";
}

// A dot beside each row. A result that passes over steps travels in a lane to their left.
std::string edges(const Json& steps) {
  std::vector<std::vector<size_t>> readers(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const size_t source : steps[i]["sources"]) readers[source].push_back(i);
  }
  const auto y = [](size_t row) { return (2 * row + 3) * kRowHeight / 2; };
  std::vector<size_t> lane_ends;
  std::string lines;
  std::string dots;
  for (size_t i = 0; i < steps.size(); ++i) {
    dots += std::format("<circle cy={} r=4 />", y(i));
    size_t lane = std::ranges::find_if(lane_ends, [&](size_t end) { return end <= i; }) - lane_ends.begin();
    lane = std::min(lane, kMostLanes - 1);
    for (const size_t reader : readers[i]) {
      if (reader == i + 1) {
        lines += std::format("M0 {}V{}", y(i), y(reader));
        continue;
      }
      lane_ends.resize(std::max(lane_ends.size(), lane + 1));
      lane_ends[lane] = std::max(lane_ends[lane], reader);
      lines += std::format("M0 {0}q-{1} 0 -{1} 11V{2}q0 11 {1} 11", y(i), (lane + 1) * kLaneWidth, y(reader) - 11);
    }
  }
  const size_t left = lane_ends.size() * kLaneWidth + 6;
  return std::format("<svg width={0} height={1} viewBox='-{2} 0 {0} {1}'><path d='{3}'/>{4}</svg>", left + 8,
                     y(steps.size()), left, lines, dots);
}

std::string graph(const Json& profile) {
  const Json& steps = profile["steps"];
  const double longest = largest(steps, "seconds");
  const double peak = largest(steps, "live_bytes");
  std::string html = std::format(
      "<div class=graph>{}<table><tr><th width=170>Step<th>Nodes<th width=140>Output{}<th class=number "
      "width=88>Weights<th class=number width=88>Live<th width=100>Memory\n",
      edges(steps), kTimeHeadings);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Json& step = steps[i];
    std::string all_nodes;
    for (const Json& node : step["nodes"])
      all_nodes += std::format("{} {}\n", node["op_type"].get<std::string>(), node["name"].get<std::string>());
    html += std::format(
        "<tr id=s{}><td>{}<td title='{}'>{}<td>{}{}<td class=number>{}<td class=number>{}<td><div class='bar memory' "
        "style='width:{:.1f}%'></div>\n",
        i, escaped(step["kind"].get<std::string>()), escaped(all_nodes), escaped(fused_nodes(step)),
        step["output_shape"].get<std::string>(), time_cells(step, profile["total"]["seconds"], longest),
        step["weight_bytes"] == 0 ? "" : byte_size(step["weight_bytes"]), byte_size(step["live_bytes"]),
        percent(step["live_bytes"], peak));
  }
  return html + "</table></div>";
}

}  // namespace

std::string fused_nodes(const Json& step) {
  const Json& nodes = step["nodes"];
  std::string text;
  for (size_t i = 0; i < nodes.size(); ++i) {
    text += std::format("{}{}", i == 0 ? "" : i == 1 ? " + " : " ", nodes[i]["op_type"].get<std::string>());
    if (const std::string name = nodes[i]["name"]; i == 0 && !name.empty()) text += " " + name;
  }
  return text;
}

std::string html_report(const std::string& title, const Json& profile) {
  std::vector<std::string> inputs;
  for (const Json& input : profile["inputs"])
    inputs.push_back(std::format("{} {} {}", input["name"].get<std::string>(), input["type"].get<std::string>(),
                                 input["shape"].dump()));
  double weights = 0;
  for (const Json& step : profile["steps"]) weights += step["weight_bytes"].get<double>();
  const Json& total = profile["total"];
  return std::format(R"(<!doctype html>
<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'><title>Profile of {0}</title>
<style>{1}</style>
<h1>Profile of {0}</h1>
<p>Inputs: {2}.
<p>A run takes <b>{3:.3g} ms</b> in {4} steps, on {5} thread(s) with {6}. The hardware's limits would allow {7:.3g} ms, which is the dark part of each bar.
It reads <b>{8}</b> of packed weights, and has at most <b>{9}</b> of results live at once.
<div class=pair><div><h2>Time by kind</h2>{10}</div><div><h2>Slowest steps</h2>{11}</div></div>
<h2>The fused graph</h2>
<p>Each row is a step, with the model's nodes that were fused into it. Lines lead down to the steps that read its result.
{12}
)",
                     escaped(title), kStyle, escaped(joined(inputs, ", ")), 1e3 * total["seconds"].get<double>(),
                     profile["steps"].size(), profile["limits"]["threads"].get<int>(),
                     profile["limits"]["instruction_set"].get<std::string>(),
                     1e3 * total["floor_seconds"].get<double>(), byte_size(weights),
                     byte_size(largest(profile["steps"], "live_bytes")), kinds_table(profile), slowest_table(profile),
                     graph(profile));
}

}  // namespace ortolan::cli
