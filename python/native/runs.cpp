#include <memory_resource>

#include "interrupt.h"
#include "session.h"
#include "values.h"

namespace ortolan::python {
namespace {

const char* name_of(nb::handle name) {
  if (!PyUnicode_Check(name.ptr()))
    throw nb::type_error(
        ("the name of an input or output must be a str, but is " + std::string(nb::repr(name).c_str())).c_str());
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  if (std::cmp_not_equal(std::strlen(text), size)) c_string(std::string(text, size));
  return text;
}

// The arguments of a run. It holds on to every object that they point into, since other threads go on meanwhile.
class Request {
 public:
  Request(nb::handle self, nb::handle outputs, nb::handle feed)
      : self_(self), session_(nb::cast<const Session&>(self).loaded()) {
    if (PyUnicode_Check(outputs.ptr())) throw nb::type_error("the names of the outputs must be a list, not a str");
    const bool wants_all = outputs.is_none() || nb::len(outputs) == 0;
    output_names_ = wants_all ? session_->output_names : nb::tuple(outputs);
    feed_ = PyDict_CheckExact(feed.ptr())
                ? nb::borrow<nb::dict>(feed)
                : nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(feed));
    const size_t count = feed_.size();
    kept_.reserve(2 * count);
    for (const auto& [name, value] : feed_) {
      kept_.push_back(nb::borrow(name));
      kept_.push_back(nb::borrow(value));
    }
    names_.reserve(count + output_names_.size());
    inputs_.reserve(count);
    borrowed_.reserve(count);
    for (size_t i = 0; i < count; ++i) add_input(kept_[2 * i], kept_[2 * i + 1]);
    for (const nb::handle name : output_names_) names_.push_back(name_of(name));
    outputs_.resize(output_names_.size());
  }

  ~Request() { std::ranges::for_each(outputs_, api()->ReleaseValue); }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  void run(RunControl* control) {
    try {
      run_unlocked(control, [&](OrtRunOptions* options) {
        return api()->Run(session_->handle, options, names_.data(), inputs_.data(), inputs_.size(),
                          names_.data() + inputs_.size(), outputs_.size(), outputs_.data());
      });
    } catch (const Error&) {
      surviving_exit([&] { self_.attr("_validate_input")(feed_); });
      throw;
    }
  }

  nb::list results(const auto& convert) {
    nb::list results;
    for (OrtValue*& output : outputs_) results.append(convert(own(std::exchange(output, nullptr))));
    return results;
  }

 private:
  void add_input(nb::handle name, nb::object& value) {
    if (value.is_none()) return;
    names_.push_back(name_of(name));
    if (ValueOwner tensor = borrow_array(value)) {
      inputs_.push_back(borrowed_.emplace_back(std::move(tensor)).get());
    } else {
      value = surviving_exit([&] { return self_.attr("_to_value")(name, value); });
      inputs_.push_back(nb::cast<const HeldValue&>(value).handle.get());
    }
  }

  // A small model's whole run takes as long as a few allocations.
  std::array<std::byte, 1024> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};

  nb::handle self_;
  std::shared_ptr<Session::Loaded> session_;
  nb::tuple output_names_;
  nb::dict feed_ = nb::steal<nb::dict>(nb::handle());
  std::pmr::vector<nb::object> kept_{&memory_};
  std::pmr::vector<const char*> names_{&memory_};  // of the inputs, and then of the outputs
  std::pmr::vector<const OrtValue*> inputs_{&memory_};
  std::pmr::vector<ValueOwner> borrowed_{&memory_};
  std::pmr::vector<OrtValue*> outputs_{&memory_};
};

nb::list run(nb::handle self, nb::handle outputs, nb::handle feed, RunControl* control) {
  Request request(self, outputs, feed);
  request.run(control);
  return request.results(to_python);
}

nb::list run_to_values(nb::handle self, nb::handle outputs, nb::handle feed, RunControl* control) {
  Request request(self, outputs, feed);
  request.run(control);
  return request.results([](ValueOwner value) { return HeldValue{std::move(value)}; });
}

class Binding {
 public:
  explicit Binding(const Session& session)
      : session_(session.loaded()),
        handle_(make<OrtIoBinding>(&OrtApi::CreateIoBinding, &OrtApi::ReleaseIoBinding, session.raw())) {}

  OrtIoBinding* raw() const { return handle_.get(); }

  void run(const Session& session, RunControl* control) const {
    if (session.loaded() != session_) throw Error("the binding was made for another session");
    run_unlocked(control,
                 [&](OrtRunOptions* options) { return api()->RunWithBinding(session_->handle, options, raw()); });
  }

  std::vector<HeldValue> outputs() const {
    OrtValue** values = nullptr;
    const auto count = get<size_t>(&OrtApi::GetBoundOutputValues, raw(), api().allocator(), &values);
    const auto list = api().owned(values);
    std::vector<HeldValue> found;
    std::transform(values, values + count, std::back_inserter(found),
                   [](OrtValue* value) { return HeldValue{own(value)}; });
    return found;
  }

 private:
  std::shared_ptr<Session::Loaded> session_;
  Owner<OrtIoBinding> handle_;
};

}  // namespace

void bind_runs(nb::module_& module, nb::class_<Session>& session) {
  session
      .def("run", run, nb::arg("output_names").none(), nb::arg("input_feed"),
           nb::arg("run_options").none() = nb::none())
      .def("_run_to_values", run_to_values, nb::arg().none(), nb::arg(), nb::arg().none());
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<const Session&>())
      .def("run", &Binding::run, nb::arg(), nb::arg().none())
      .def("outputs", &Binding::outputs)
      .def("bind_input",
           [](Binding& self, nb::handle name, const HeldValue& value) {
             call(&OrtApi::BindInput, self.raw(), name_of(name), value.handle.get());
           })
      .def("bind_output",
           [](Binding& self, nb::handle name, const HeldValue& value) {
             call(&OrtApi::BindOutput, self.raw(), name_of(name), value.handle.get());
           })
      .def("bind_new_output",
           [](Binding& self, nb::handle name, uintptr_t device) {
             call(&OrtApi::BindOutputToDevice, self.raw(), name_of(name), device_memory(device));
           })
      .def("clear_inputs", [](Binding& self) { api()->ClearBoundInputs(self.raw()); })
      .def("clear_outputs", [](Binding& self) { api()->ClearBoundOutputs(self.raw()); });
}

}  // namespace ortolan::python
