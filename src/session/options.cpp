#include "session/options.h"

#include <charconv>

#include "onnx/writer.h"

namespace ortolan::engine {
namespace {

bool equal_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

void override_dimensions(ValueInfo& value, const std::vector<DimensionOverride>& overrides) {
  for (size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
    DeclaredDim& dim = (*value.shape)[axis];
    for (const auto& [by, key, size] : overrides) {
      if (key.empty() || (by == DimensionOverride::kName ? key != dim.name : !equal_in_any_case(key, dim.denotation)))
        continue;
      check(size >= 0, "the override for the dimension {} is {}, but must not be negative", quote(key), size);
      check(dim.size < 0 || dim.size == size, "axis {} of the input {} has the size {}, but the override for {} is {}",
            axis, quote(value.name), dim.size, quote(key), size);
      dim.size = size;
    }
    if (dim.size >= 0) dim.name.clear();
  }
}

// Subgraphs are shared, so each is copied first.
void change_each_graph(ModelGraph& graph, FunctionRef<void(ModelGraph&)> change) {
  change(graph);
  for (ModelNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute);
      if (body == nullptr) continue;
      const auto changed = std::make_shared<ModelGraph>(**body);
      change_each_graph(*changed, change);
      *body = changed;
    }
  }
}

void give_seeds(ModelGraph& graph, int64_t& seed) {
  for (ModelNode& node : graph.nodes) {
    if (!node.domain.empty()) continue;
    if (node.op_type == "Dropout") node.attributes.try_emplace("seed", seed++);
    if (node.op_type.starts_with("Random") || node.op_type == "Bernoulli" || node.op_type == "Multinomial")
      node.attributes.try_emplace("seed", static_cast<float>(seed++));
  }
}

// Notes the names that it finds.
void replace_initializers(ModelGraph& graph, const std::map<std::string, Tensor>& given, std::set<std::string>& found) {
  for (auto& [name, value] : graph.initializers) {
    const auto replacement = given.find(name);
    if (replacement == given.end()) continue;
    const Tensor& other = replacement->second;
    check(other.type == value.type && other.shape == value.shape, ErrorCode::Failed,
          "the initializer {} is {} {}, but the value given for it is {} {}", quote(name), value.type, value.shape,
          other.type, other.shape);
    value = other;
    found.insert(name);
  }
}

}  // namespace

std::string SessionOptions::entry(const std::string& key) const {
  const auto found = config.find(key);
  return found == config.end() ? std::string() : found->second;
}

bool SessionOptions::flag(const std::string& key, bool fallback) const {
  return config.contains(key) ? entry(key) == "1" : fallback;
}

std::optional<int64_t> count_in(const Config& config, const std::string& key) {
  const auto found = config.find(key);
  if (found == config.end() || found->second.empty()) return std::nullopt;
  const std::string& text = found->second;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  check(error == std::errc() && end == text.data() + text.size(), "the config entry {} is {}, but must be an integer",
        key, quote(text));
  return value < 0 ? std::nullopt : std::optional(value);
}

std::optional<std::chrono::milliseconds> time_limit_in(const Config& config) {
  const std::optional<int64_t> limit = config.empty() ? std::nullopt : count_in(config, "ortolan.time_limit_ms");
  return limit ? std::optional(std::chrono::milliseconds(std::min<int64_t>(*limit, int64_t{1} << 40))) : std::nullopt;
}

std::shared_ptr<MemoryBudget> SessionOptions::memory_budget() const {
  const std::optional<int64_t> limit = count_in(config, "ortolan.memory_limit_bytes");
  return limit ? std::make_shared<MemoryBudget>(*limit) : nullptr;
}

TeamOptions SessionOptions::team_options() const {
  TeamOptions team = {.threads = threads, .factory = thread_factory};
  const int64_t spin = std::min<int64_t>(count("session.intra_op.spin_duration_us", team.spin.count()), INT32_MAX);
  team.spin = std::chrono::microseconds(flag("session.intra_op.allow_spinning", true) ? spin : 0);
  if (flag("session.set_denormal_as_zero")) team.denormals = FloatMode::kFlush;
  if (const std::string text = entry("session.intra_op_thread_affinities"); !text.empty() && threads > 1)
    team.affinities = parse_affinities(text);
  return team;
}

ReadOptions SessionOptions::read_options() const {
  ReadOptions read = {{.files = external_files}, !custom_operators.empty()};
  if (const std::string folder = entry("session.model_external_initializers_file_folder_path"); !folder.empty())
    read.external.folder = folder;
  for (const auto& [name, value] : initializers) read.external.replaced.insert(name);
  return read;
}

Model& apply_overrides(Model& model, const SessionOptions& options) {
  if (!options.dimension_overrides.empty()) {
    for (ValueInfo& input : model.graph.inputs) override_dimensions(input, options.dimension_overrides);
  }
  std::set<std::string> found;
  if (!options.initializers.empty())
    change_each_graph(model.graph,
                      [&](ModelGraph& graph) { replace_initializers(graph, options.initializers, found); });
  if (int64_t seed = options.count("ortolan.seed", -1); seed >= 0) {
    const auto give = [&](ModelGraph& graph) { give_seeds(graph, seed); };
    change_each_graph(model.graph, give);
    for (auto& [key, function] : model.functions) change_each_graph(function.body, give);
  }
  for (const std::string& name : options.external_initializers)
    check(found.contains(name), ErrorCode::Failed, "it has no initializer {} to replace", quote(name));
  return model;
}

void save_model(const Model& model, const SessionOptions& options) {
  if (!options.saved_model_path) return;
  const std::filesystem::path path = *options.saved_model_path;
  const std::string wanted = options.entry("session.save_model_format");
  check(wanted.empty() ? !equal_in_any_case(path.extension().native(), ".ort") : wanted != "ORT",
        ErrorCode::NotImplemented, "it cannot be saved as {} in the .ort format, only as ONNX", quote(path.native()));
  write_model(model, path,
              {options.entry("session.optimized_model_external_initializers_file_name"),
               options.count("session.optimized_model_external_initializers_min_size_in_bytes",
                             WriteOptions().least_external_bytes)});
}

}  // namespace ortolan::engine
