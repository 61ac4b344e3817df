#pragma once

#include <future>

#include "outputs.hpp"
#include "session.hpp"

namespace ortolan {

// A loaded model. Any number of threads may run it at once.
class Model {
 public:
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {},
                 const Environment& environment = Environment())
      : session_(std::make_shared<detail::Session>(
            environment, options, [&](const OrtSessionOptions* raw, OrtSession** out) {
              return environment.api()->CreateSession(environment.raw(), detail::c_string(path.native(), "the path"),
                                                      raw, out);
            })) {}

  // The bytes are not needed afterwards.
  static Model from_bytes(std::span<const std::byte> bytes, const ModelOptions& options = {},
                          const Environment& environment = Environment()) {
    Model model;
    model.session_ =
        std::make_shared<detail::Session>(environment, options, [&](const OrtSessionOptions* raw, OrtSession** out) {
          return environment.api()->CreateSessionFromArray(environment.raw(), bytes.data(), bytes.size(), raw, out);
        });
    return model;
  }

  Model(Model&&) = default;
  Model& operator=(Model&&) = default;
  // Waits for asynchronous runs.
  ~Model() = default;

  const std::vector<Port>& inputs() const { return session().inputs->list; }
  const std::vector<Port>& outputs() const { return session().outputs->list; }
  Metadata metadata() const { return detail::metadata_of(session().api, raw()); }
  // For a model with providers: which nodes went where.
  std::vector<AssignedNodes> assignment() const { return detail::assignment_of(session().api, raw()); }

  // Computes the named outputs and only what they need, or else all outputs.
  Outputs run(const std::vector<Input>& inputs, const std::vector<std::string_view>& outputs = {},
              const RunOptions& options = {}) const {
    Request request(session(), inputs, outputs, options);
    return request.finish(request.api->Run(raw(), request.control.raw(), request.names.data(), request.values.data(),
                                           request.values.size(), request.results.names_.data(), request.made.size(),
                                           request.made.data()));
  }

  // Returns at once. The run keeps its inputs alive, but not memory that they borrow. Such runs take turns.
  std::future<Outputs> run_async(const std::vector<Input>& inputs, const std::vector<std::string_view>& outputs = {},
                                 const RunOptions& options = {}) const {
    struct Job : Request {
      using Request::Request;

      std::vector<std::shared_ptr<OrtValue>> kept;
      std::promise<Outputs> promise;
    };
    auto job = std::make_unique<Job>(session(), inputs, outputs, options);
    for (const Input& input : inputs) job->kept.push_back(input.value.share());
    std::future<Outputs> future = job->promise.get_future();
    const auto done = [](void* state, OrtValue** /*outputs*/, size_t /*count*/, OrtStatus* status) {
      const std::unique_ptr<Job> own(static_cast<Job*>(state));
      try {
        own->promise.set_value(own->finish(status));
      } catch (...) {
        own->promise.set_exception(std::current_exception());
      }
    };
    const Api& api = session().api;
    api.check(api->RunAsync(raw(), job->control.raw(), job->names.data(), job->values.data(), job->values.size(),
                            job->results.names_.data(), job->made.size(), job->made.data(), done, job.get()));
    std::ignore = job.release();
    return future;
  }

  // Writes the trace of all runs so far, and returns its path.
  std::filesystem::path end_profiling() const { return session().api.text(&OrtApi::SessionEndProfiling, raw()); }

  OrtSession* raw() const { return session().raw(); }

 private:
  friend class Binding;

  // The checked arguments of one run.
  struct Request {
    Request(const detail::Session& session, const std::vector<Input>& inputs,
            const std::vector<std::string_view>& outputs, const RunOptions& options)
        : api(session.api), control(api, options) {
      const std::vector<Port>& ports = session.inputs->list;
      std::vector<bool> seen(ports.size());
      for (const Input& input : inputs) {
        const Port& port = session.inputs->take(input.name, seen);
        detail::check_input(port, input);
        names.push_back(port.name.c_str());
        values.push_back(input.value.raw());
      }
      for (size_t i = 0; outputs.empty() && i < ports.size(); ++i) {
        if (!seen[i] && ports[i].kind != Kind::Optional)
          throw NameError("the input " + detail::quoted(ports[i].name) + " is missing");
      }
      results.ports_ = session.outputs;
      seen.assign(session.outputs->list.size(), false);
      for (const std::string_view name : outputs)
        results.names_.push_back(session.outputs->take(name, seen).name.c_str());
      for (size_t i = 0; outputs.empty() && i < seen.size(); ++i)
        results.names_.push_back(session.outputs->list[i].name.c_str());
      made.resize(results.names_.size());
    }

    Outputs finish(OrtStatus* status) {
      control.check(status);
      results.adopt(made, api);
      return std::move(results);
    }

    Api api;
    detail::RunControl control;
    std::vector<const char*> names;
    std::vector<const OrtValue*> values;
    std::vector<OrtValue*> made;
    Outputs results;
  };

  Model() = default;

  const detail::Session& session() const {
    if (!session_) throw Error("the model has been moved from");
    return *session_;
  }

  std::shared_ptr<const detail::Session> session_;
};

}  // namespace ortolan
