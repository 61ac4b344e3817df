#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <unordered_map>

#include "environment.hpp"
#include "tensor.hpp"

namespace ortolan {

struct ModelOptions {
  int threads = 0;  // zero means one for each core
  bool optimize = true;
  std::string profile_prefix = {};  // if set, runs are traced; see Model::end_profiling
  std::map<std::string, std::string> config = {};
};

// A fixed size, or else -1 and perhaps a name.
struct Dimension {
  int64_t size;
  std::string name;
};

// An input or output as the model declares it.
struct Port {
  std::string name;
  Type type;
  std::optional<std::vector<Dimension>> shape;  // empty if even the rank is open
};

inline std::string to_string(const std::vector<Dimension>& shape) {
  std::string text;
  for (const auto& [size, name] : shape)
    text += (text.empty() ? "" : ", ") + (size >= 0 ? std::to_string(size) : name.empty() ? "?" : name);
  return "[" + text + "]";
}

// Refers to its name and tensor, for the length of one call.
struct Input {
  std::string_view name;
  const Tensor& tensor;
};

namespace detail {

class Ports {
 public:
  Ports(std::vector<Port> ports, std::string side) : list(std::move(ports)), side_(std::move(side)) {
    for (size_t i = 0; i < list.size(); ++i) positions_.emplace(list[i].name, i);
  }
  Ports(const Ports&) = delete;
  Ports& operator=(const Ports&) = delete;
  ~Ports() = default;

  // Marks the port in `seen`, where it must not be marked yet.
  const Port& take(std::string_view name, std::vector<bool>& seen) const {
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      std::string known;
      for (const Port& port : list) known += (known.empty() ? "" : ", ") + detail::quoted(port.name);
      throw NameError("the model has no " + side_ + " " + detail::quoted(name) + "; its " + side_ + "s are " +
                      (known.empty() ? "none" : known));
    }
    if (seen[found->second]) throw NameError("the " + side_ + " " + detail::quoted(name) + " is named twice");
    seen[found->second] = true;
    return list[found->second];
  }

  const std::vector<Port> list;

 private:
  std::string side_;
  std::unordered_map<std::string_view, size_t> positions_;
};

}  // namespace detail

// The results of one run, in the order in which they were asked for. They do not depend on the model.
class Outputs {
 public:
  size_t size() const noexcept { return tensors_.size(); }
  std::string_view name(size_t index) const { return names_[checked(index)]; }

  // By position or by name. From a temporary, the tensor is moved out.
  const Tensor& operator[](const auto& key) const& { return tensors_[checked(key)]; }
  Tensor& operator[](const auto& key) & { return tensors_[checked(key)]; }
  Tensor operator[](const auto& key) && { return std::move(tensors_[checked(key)]); }

  auto begin() const noexcept { return tensors_.begin(); }
  auto end() const noexcept { return tensors_.end(); }

 private:
  friend class Model;

  size_t checked(std::integral auto index) const {
    if (static_cast<size_t>(index) < size()) return static_cast<size_t>(index);
    throw NameError("there is no output " + std::to_string(index) + " among " + std::to_string(size()));
  }

  size_t checked(std::string_view name) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) throw NameError("this run has no output " + detail::quoted(name));
    return static_cast<size_t>(found - names_.begin());
  }

  std::shared_ptr<const detail::Ports> ports_;  // owns the names
  std::vector<const char*> names_;
  std::vector<Tensor> tensors_;
};

// A loaded model. Any number of threads may run it at once.
class Model {
 public:
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {},
                 const Environment& environment = Environment())
      : Model(environment, options, [&](const OrtSessionOptions* raw) {
          return environment.api().get<OrtSession*>(&OrtApi::CreateSession, environment.raw(),
                                                    detail::c_string(path.native(), "the path"), raw);
        }) {}

  // The bytes are not needed afterwards.
  static Model from_bytes(std::span<const std::byte> bytes, const ModelOptions& options = {},
                          const Environment& environment = Environment()) {
    return {environment, options, [&](const OrtSessionOptions* raw) {
              return environment.api().get<OrtSession*>(&OrtApi::CreateSessionFromArray, environment.raw(),
                                                        bytes.data(), bytes.size(), raw);
            }};
  }

  const std::vector<Port>& inputs() const { return loaded().inputs->list; }
  const std::vector<Port>& outputs() const { return loaded().outputs->list; }

  // Computes the named outputs and only what they need, or else all outputs.
  Outputs run(const std::vector<Input>& inputs, const std::vector<std::string_view>& outputs = {}) const {
    const Loaded& model = loaded();
    std::vector<const char*> names;
    std::vector<const OrtValue*> values;
    std::vector<bool> seen(model.inputs->list.size());
    for (const Input& input : inputs) {
      const Port& port = model.inputs->take(input.name, seen);
      check_input(port, input.tensor);
      names.push_back(port.name.c_str());
      values.push_back(input.tensor.raw());
    }
    if (const auto missing = std::find(seen.begin(), seen.end(), false); outputs.empty() && missing != seen.end()) {
      throw NameError("the input " +
                      detail::quoted(model.inputs->list[static_cast<size_t>(missing - seen.begin())].name) +
                      " is missing");
    }

    Outputs results;
    results.ports_ = model.outputs;
    seen.assign(model.outputs->list.size(), false);
    for (const std::string_view name : outputs) results.names_.push_back(model.outputs->take(name, seen).name.c_str());
    for (size_t i = 0; outputs.empty() && i < seen.size(); ++i)
      results.names_.push_back(model.outputs->list[i].name.c_str());
    std::vector<OrtValue*> made(results.names_.size(), nullptr);
    results.tensors_.reserve(made.size());
    const Api& api = model.environment.api();
    api.check(api->Run(raw(), nullptr, names.data(), values.data(), values.size(), results.names_.data(), made.size(),
                       made.data()));
    try {
      for (OrtValue*& value : made) results.tensors_.emplace_back(std::exchange(value, nullptr), api);
    } catch (...) {
      std::ranges::for_each(made, api->ReleaseValue);
      throw;
    }
    return results;
  }

  // Writes the trace of all runs so far, and returns its path.
  std::filesystem::path end_profiling() const { return loaded().text(&OrtApi::SessionEndProfiling); }

  OrtSession* raw() const { return loaded().session.get(); }

 private:
  struct Loaded {
    Environment environment;
    detail::Owner<OrtSession> session;
    std::shared_ptr<const detail::Ports> inputs = {};
    std::shared_ptr<const detail::Ports> outputs = {};

    std::string text(auto slot, auto... arguments) const {
      const Api& api = environment.api();
      auto* allocator = api.get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions);
      const auto free = [&](char* chars) { allocator->Free(allocator, chars); };
      return std::unique_ptr<char, decltype(free)>(api.get<char*>(slot, session.get(), arguments..., allocator), free)
          .get();
    }

    std::shared_ptr<const detail::Ports> describe(const char* side, auto count, auto name, auto type_info) const {
      const Api& api = environment.api();
      std::vector<Port> ports(api.get<size_t>(count, session.get()));
      for (size_t i = 0; i < ports.size(); ++i) {
        ports[i].name = text(name, i);
        const detail::Owner<OrtTypeInfo> type(api.get<OrtTypeInfo*>(type_info, session.get(), i), api->ReleaseTypeInfo);
        if (const auto* info = api.get<const OrtTensorTypeAndShapeInfo*>(&OrtApi::CastTypeInfoToTensorInfo, type.get()))
          describe_tensor(*info, ports[i]);
      }
      return std::make_shared<const detail::Ports>(std::move(ports), side);
    }

    void describe_tensor(const OrtTensorTypeAndShapeInfo& info, Port& port) const {
      const Api& api = environment.api();
      port.type = static_cast<Type>(api.get<ONNXTensorElementDataType>(&OrtApi::GetTensorElementType, &info));
      Shape sizes(api.get<size_t>(&OrtApi::GetDimensionsCount, &info));
      std::vector<const char*> names(sizes.size());
      api.check(api->GetDimensions(&info, sizes.data(), sizes.size()));
      api.check(api->GetSymbolicDimensions(&info, names.data(), names.size()));
      // Before version 24, a scalar cannot be told from an open rank.
      if (sizes.empty() && (api.version() < 24 || !api->TensorTypeAndShape_HasShape(&info))) return;
      std::vector<Dimension>& shape = port.shape.emplace();
      for (size_t axis = 0; axis < sizes.size(); ++axis) shape.push_back({sizes[axis], names[axis]});
    }
  };

  template <std::invocable<const OrtSessionOptions*> Create>
  Model(const Environment& environment, const ModelOptions& options, const Create& create) {
    const Api& api = environment.api();
    const detail::Owner<OrtSessionOptions> raw(api.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                               api->ReleaseSessionOptions);
    if (options.threads < 0)
      throw Error("the number of threads must not be negative, but is " + std::to_string(options.threads));
    api.check(api->SetIntraOpNumThreads(raw.get(), options.threads));
    api.check(api->SetSessionGraphOptimizationLevel(raw.get(), options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
    if (!options.profile_prefix.empty())
      api.check(api->EnableProfiling(raw.get(), detail::c_string(options.profile_prefix, "the profile prefix")));
    for (const auto& [key, value] : options.config) {
      api.check(api->AddSessionConfigEntry(raw.get(), detail::c_string(key, "the config key"),
                                           detail::c_string(value, "the config value")));
    }
    loaded_ = std::make_unique<Loaded>(Loaded{environment, {create(raw.get()), api->ReleaseSession}});
    loaded_->inputs = loaded_->describe("input", &OrtApi::SessionGetInputCount, &OrtApi::SessionGetInputName,
                                        &OrtApi::SessionGetInputTypeInfo);
    loaded_->outputs = loaded_->describe("output", &OrtApi::SessionGetOutputCount, &OrtApi::SessionGetOutputName,
                                         &OrtApi::SessionGetOutputTypeInfo);
  }

  const Loaded& loaded() const {
    if (!loaded_) throw Error("the model has been moved from");
    return *loaded_;
  }

  static void check_input(const Port& port, const Tensor& tensor) {
    const auto input = [&] { return "the input " + detail::quoted(port.name); };
    if (tensor.raw() == nullptr) throw Error(input() + " is a tensor that has been moved from");
    if (tensor.type() != port.type)
      throw TypeError(input() + " must have the type " + to_string(port.type) + ", but has " +
                      to_string(tensor.type()));
    const auto fits = [](const Dimension& dim, int64_t size) { return dim.size < 0 || dim.size == size; };
    if (!port.shape || std::ranges::equal(*port.shape, tensor.shape(), fits) ||
        (port.shape->empty() && tensor.size() == 1))
      return;
    throw ShapeError(input() + " must have the shape " + to_string(*port.shape) + ", but has " +
                     to_string(tensor.shape()));
  }

  std::unique_ptr<Loaded> loaded_;
};

}  // namespace ortolan
