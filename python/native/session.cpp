#include "session.h"

namespace ortolan::python {
namespace {

// (kind, element or key type, shape, what it holds)
nb::tuple describe_type(const OrtTypeInfo* type) {
  const auto kind = get<ONNXType>(&OrtApi::GetOnnxTypeFromTypeInfo, type);
  auto element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  nb::list shape;
  nb::object inner = nb::none();
  const auto describe_inner = [&](auto slot, const auto* info) {
    inner = describe_type(make<OrtTypeInfo>(slot, &OrtApi::ReleaseTypeInfo, info).get());
  };
  if (kind == ONNX_TYPE_SEQUENCE) {
    describe_inner(&OrtApi::GetSequenceElementType,
                   get<const OrtSequenceTypeInfo*>(&OrtApi::CastTypeInfoToSequenceTypeInfo, type));
  } else if (kind == ONNX_TYPE_OPTIONAL) {
    describe_inner(&OrtApi::GetOptionalContainedTypeInfo,
                   get<const OrtOptionalTypeInfo*>(&OrtApi::CastTypeInfoToOptionalTypeInfo, type));
  } else if (kind == ONNX_TYPE_MAP) {
    const auto* map = get<const OrtMapTypeInfo*>(&OrtApi::CastTypeInfoToMapTypeInfo, type);
    element = get<ONNXTensorElementDataType>(&OrtApi::GetMapKeyType, map);
    describe_inner(&OrtApi::GetMapValueType, map);
  } else if (const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(&OrtApi::CastTypeInfoToTensorInfo, type)) {
    element = get<ONNXTensorElementDataType>(&OrtApi::GetTensorElementType, tensor);
    Shape sizes(get<size_t>(&OrtApi::GetDimensionsCount, tensor));
    std::vector<const char*> names(sizes.size());
    call(&OrtApi::GetDimensions, tensor, sizes.data(), sizes.size());
    call(&OrtApi::GetSymbolicDimensions, tensor, names.data(), names.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      shape.append(sizes[axis] >= 0 ? nb::object(nb::int_(sizes[axis]))
                   : *names[axis]   ? nb::object(decode(names[axis]))
                                    : nb::none());
  }
  return nb::make_tuple(static_cast<int>(kind), static_cast<int>(element), shape, inner);
}

auto ports(auto count, auto name, auto type) {
  return [=](const Session& session) {
    nb::list found;
    for (size_t i = 0, size = get<size_t>(count, session.raw()); i < size; ++i)
      found.append(
          nb::make_tuple(decode(api().text(name, session.raw(), i)),
                         describe_type(make<OrtTypeInfo>(type, &OrtApi::ReleaseTypeInfo, session.raw(), i).get())));
    return found;
  };
}

nb::tuple metadata(const Session& session) {
  const Metadata found = detail::metadata_of(api(), session.raw());
  nb::dict custom;
  for (const auto& [key, value] : found.custom) custom[decode(key)] = decode(value);
  return nb::make_tuple(decode(found.producer), decode(found.graph_name), decode(found.domain),
                        decode(found.description), decode(found.graph_description), found.version.value_or(INT64_MAX),
                        custom);
}

}  // namespace

Session::Loaded::~Loaded() {
  // It may log, from another thread too.
  const WithoutLock unlocked;
  api()->ReleaseSession(handle);
}

void Session::load(const nb::bytes& source, bool is_path, const LoadOptions& options) {
  auto loaded = std::make_shared<Loaded>();
  loaded->options = nb::find(options);
  const OrtEnv* env = environment();
  const std::string path = is_path ? std::string(source.c_str(), source.size()) : "";
  const std::string_view bytes(source.c_str(), source.size());
  {
    const WithoutLock unlocked;
    loaded->handle = is_path ? get<OrtSession*>(&OrtApi::CreateSession, env, c_string(path), options.handle.get())
                             : get<OrtSession*>(&OrtApi::CreateSessionFromArray, env, bytes.data(), bytes.size(),
                                                options.handle.get());
  }
  nb::list names;
  for (size_t i = 0, count = get<size_t>(&OrtApi::SessionGetOutputCount, loaded->handle); i < count; ++i)
    names.append(decode(api().text(&OrtApi::SessionGetOutputName, loaded->handle, i)));
  loaded->output_names = nb::tuple(names);
  loaded_.swap(loaded);
}

const std::shared_ptr<Session::Loaded>& Session::loaded() const {
  if (!loaded_) throw Error("the session has no model", ORT_NO_MODEL);
  return loaded_;
}

void bind_sessions(nb::module_& module) {
  nb::class_<Session> session(module, "Session");
  session.def(nb::init<>())
      .def("_load", &Session::load)
      .def("_describe_inputs",
           ports(&OrtApi::SessionGetInputCount, &OrtApi::SessionGetInputName, &OrtApi::SessionGetInputTypeInfo))
      .def("_describe_outputs",
           ports(&OrtApi::SessionGetOutputCount, &OrtApi::SessionGetOutputName, &OrtApi::SessionGetOutputTypeInfo))
      .def("_describe_initializers",
           ports(&OrtApi::SessionGetOverridableInitializerCount, &OrtApi::SessionGetOverridableInitializerName,
                 &OrtApi::SessionGetOverridableInitializerTypeInfo))
      .def("_describe_model", metadata)
      .def("end_profiling",
           [](const Session& self) { return decode(api().text(&OrtApi::SessionEndProfiling, self.raw())); })
      .def("get_profiling_start_time_ns",
           [](const Session& self) { return get<uint64_t>(&OrtApi::SessionGetProfilingStartTimeNs, self.raw()); });
  bind_runs(module, session);
}

}  // namespace ortolan::python
