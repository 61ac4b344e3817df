#include <unordered_map>

#include "feed.h"
#include "peer.h"
#include "values.h"

namespace ortolan::cli {
namespace {

struct Difference {
  const NodeOutline* node;
  std::string output;
  double error;
};

// Each after those that feed it, whatever the file's order.
std::vector<const NodeOutline*> in_order(const std::vector<NodeOutline>& nodes) {
  std::unordered_map<std::string_view, const NodeOutline*> pending;
  for (const NodeOutline& node : nodes) {
    for (const std::string& output : node.outputs) pending.emplace(output, &node);
  }
  pending.erase("");
  std::vector<const NodeOutline*> order;
  std::vector<const NodeOutline*> path;
  const auto enter = [&](const std::string& name) {
    const auto producer = pending.find(name);
    if (producer == pending.end()) return false;
    for (const std::string& output : path.emplace_back(producer->second)->outputs) pending.erase(output);
    return true;
  };
  for (const NodeOutline& node : nodes) {
    std::ranges::for_each(node.outputs, enter);
    while (!path.empty()) {
      if (std::ranges::any_of(path.back()->inputs, enter)) continue;
      order.push_back(path.back());
      path.pop_back();
    }
  }
  return order;
}

class Comparison {
 public:
  Comparison(const Arguments& arguments, const std::vector<Port>& ports)
      : arguments_(arguments),
        other_(load_library(arguments.other_library)),
        feed_(arguments, ports),
        other_feed_(feed_.copy_for(other_)) {}

  const Feed& feed() const { return feed_; }

  // Of each output. `load` takes the options and an environment.
  std::vector<double> errors(const auto& load) const {
    const auto load_in = [&](const Api& api) {
      ModelOptions options = options_in(api, arguments_);
      options.config = config_for(arguments_.model);
      return load(options, quiet_environment(api));
    };
    const Outputs ours = load_in(Api()).run(feed_.inputs());
    const Outputs theirs = load_in(other_).run(other_feed_.inputs());
    std::vector<double> found(ours.size());
    for (size_t i = 0; i < found.size(); ++i) found[i] = difference(ours, theirs, i);
    return found;
  }

  // Makes outputs of the nodes' results, some at a time, since all of them might not fit in memory.
  std::optional<Difference> first_difference(std::string_view bytes, const std::vector<NodeOutline>& nodes,
                                             double tolerance) const {
    const std::vector<const NodeOutline*> order = in_order(nodes);
    const size_t window = std::max<size_t>(order.size() / 16, 128);
    ProgressBar progress("Looking for the first node", (order.size() + window - 1) / window);
    for (size_t first = 0; first < order.size(); first += window, progress.advance()) {
      std::vector<std::string> names;
      std::vector<const NodeOutline*> producers;
      for (const NodeOutline* node : std::span(order).subspan(first, std::min(window, order.size() - first))) {
        std::ranges::copy_if(node->outputs, std::back_inserter(names),
                             [](const std::string& name) { return !name.empty(); });
        producers.resize(names.size(), node);
      }
      const std::string model = with_outputs(bytes, names);
      const std::vector<double> found = errors(
          [&](const auto&... settings) { return Model::from_bytes(std::as_bytes(std::span(model)), settings...); });
      for (size_t i = 0; i < found.size(); ++i) {
        if (found[i] > tolerance) return Difference{producers[i], names[i], found[i]};
      }
    }
    return std::nullopt;
  }

 private:
  const Arguments& arguments_;
  Api other_;
  Feed feed_;
  Feed other_feed_;
};

}  // namespace

ExitCode check(const Arguments& arguments) {
  const Model model(arguments.model, options_for(arguments), quiet_environment(Api()));
  const Comparison comparison(arguments, model.inputs());
  const double tolerance = tolerance_for(arguments);
  const std::vector<double> errors =
      comparison.errors([&](const auto&... settings) { return Model(arguments.model, settings...); });
  const bool agrees = std::ranges::all_of(errors, [&](double error) { return error <= tolerance; });
  const std::string bytes = agrees ? "" : read_file(arguments.model);
  const std::optional<Outline> outline = outline_of(bytes);
  const std::optional<Difference> first =
      outline ? comparison.first_difference(bytes, outline->nodes, tolerance) : std::nullopt;

  if (arguments.json) {
    Json report = {{"inputs", comparison.feed().to_json()},
                   {"tolerance", tolerance},
                   {"agree", agrees},
                   {"outputs", Json::array()},
                   {"first_difference", nullptr}};
    for (size_t i = 0; i < errors.size(); ++i)
      report["outputs"].push_back({{"name", model.outputs()[i].name}, {"relative_error", errors[i]}});
    if (first)
      report["first_difference"] = {{"node", first->node->name},
                                    {"op_type", first->node->op_type},
                                    {"output", first->output},
                                    {"relative_error", first->error}};
    print_json(report);
  } else {
    std::println("Inputs: {}", comparison.feed().describe());
    for (size_t i = 0; i < errors.size(); ++i)
      std::println("{:9.1e}  {}", errors[i], printable(model.outputs()[i].name));
    std::println("The answers {} a relative L2 error of {:g}.", agrees ? "agree within" : "differ by more than",
                 tolerance);
    if (first) {
      std::println("{}", printable(std::format("The first node that differs is {} '{}', by {:.1e} in its output '{}'.",
                                               first->node->op_type, first->node->name, first->error, first->output)));
    } else if (outline) {
      std::print(
          "No node differs when each one's result is kept, so one of the libraries fuses some into another result.\n");
    }
  }
  return agrees ? kSuccess : kAnswersDiffer;
}

}  // namespace ortolan::cli
