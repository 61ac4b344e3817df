#pragma once

#include "model.hpp"

namespace ortolan {

// Inputs and outputs that stay in place from run to run. It keeps the model and the values alive, but not memory that
// they borrow. One thread at a time may use it.
class Binding {
 public:
  explicit Binding(const Model& model)
      : session_(model.session_),
        handle_(model.session().api.get<OrtIoBinding*>(&OrtApi::CreateIoBinding, model.raw()),
                session_->api->ReleaseIoBinding) {}

  // Runs see what the value holds when they start.
  template <std::derived_from<Value> T>
  Binding& input(std::string_view name, const T& value) {
    const Port& port = session().inputs->list[session().inputs->position(name)];
    detail::check_input(port, {name, value});
    session().api.check(session().api->BindInput(raw(), port.name.c_str(), value.raw()));
    return *this;
  }

  // Runs write into the tensor, which must have the result's type and shape.
  Binding& output(std::string_view name, Tensor& tensor) {
    if (tensor.is_read_only_)
      throw TypeError("the tensor for the output " + detail::quoted(name) + " borrows const values");
    return bind_output(name, [&](const char* own) { return session().api->BindOutput(raw(), own, tensor.raw()); });
  }

  // Each run allocates the output.
  Binding& output(std::string_view name) {
    const Api& api = session().api;
    const auto* cpu = api.get<const OrtMemoryInfo*>(&OrtApi::AllocatorGetInfo, api.allocator());
    return bind_output(name, [&](const char* own) { return api->BindOutputToDevice(raw(), own, cpu); });
  }

  // Gives the outputs that are bound, in the order in which they first were.
  Outputs run(const RunOptions& options = {}) {
    const Api& api = session().api;
    const detail::RunControl control(api, options);
    control.check(api->RunWithBinding(session().raw(), control.raw(), raw()));
    Outputs results;
    results.ports_ = session().outputs;
    results.names_ = output_names_;
    OrtValue** values = nullptr;
    const auto count = api.get<size_t>(&OrtApi::GetBoundOutputValues, raw(), api.allocator(), &values);
    results.adopt({api.owned(values).get(), count}, api);
    return results;
  }

  OrtIoBinding* raw() const noexcept { return handle_.get(); }

 private:
  const detail::Session& session() const {
    if (!session_) throw Error("the binding has been moved from");
    return *session_;
  }

  template <class Bind>
  Binding& bind_output(std::string_view name, const Bind& bind) {
    const char* own = session().outputs->list[session().outputs->position(name)].name.c_str();
    output_names_.reserve(output_names_.size() + 1);
    session().api.check(bind(own));
    if (std::ranges::count(output_names_, own) == 0) output_names_.push_back(own);
    return *this;
  }

  std::shared_ptr<const detail::Session> session_;
  detail::Owner<OrtIoBinding> handle_;
  std::vector<const char*> output_names_;
};

}  // namespace ortolan
