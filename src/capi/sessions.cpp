#include "capi/handles.h"
#include "onnx/reader.h"
#include "tensor/bit_packing.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

OrtSession* open(const OrtEnv& env, Model model, const OrtSessionOptions* options, const std::string& what) {
  try {
    return new OrtSession(env.environment, std::move(model), options ? *options : OrtSessionOptions());
  } catch (const Error& error) {
    throw error.within("cannot load " + what);
  }
}

void create_session(const OrtEnv& env, Text path, const OrtSessionOptions* options, OrtSession*& out) {
  out = open(env, read_model_file(path), options, quote(path.text));
}

void create_session_from_array(const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options,
                               OrtSession*& out) {
  const auto bytes = array_argument(static_cast<const char*>(data), size, "the model's data");
  out = open(env, read_model_bytes({bytes.data(), bytes.size()}), options, "the model");
}

std::string_view name_at(std::span<const char* const> names, size_t index, std::string_view side) {
  check(names[index] != nullptr, "the name of {} {} is null", side, index);
  return names[index];
}

// For the kinds of output that a run cannot write in place.
void fill(OrtValue& value, const Tensor& result, std::string_view name) {
  Tensor& given = value.tensor;
  check(given.type == result.type && given.shape == result.shape,
        "the output {} is {} {}, but the value given for it is {} {}", quote(name), result.type, result.shape,
        given.type, given.shape);
  if (given.type == ElementType::Container) {
    given = result;
  } else if (given.type == ElementType::String) {
    std::ranges::move(owned_texts(result), owned_texts(given).begin());
  } else {
    std::copy_n(result.data, stored_bytes(result), given.data);
  }
}

void run(OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* input_values, size_t input_count, const char* const* output_names, size_t output_count,
         OrtValue** output_values) {
  const auto in_names = array_argument(input_names, input_count, "the list of input names");
  const auto in_values = array_argument(input_values, input_count, "the list of inputs");
  const auto out_names = array_argument(output_names, output_count, "the list of output names");
  const auto out_values = array_argument(output_values, output_count, "the list of outputs");
  check(output_count > 0, "at least one output must be asked for");

  SmallVector<const Tensor*, 16> inputs(session.all_inputs().size(), nullptr);
  std::list<Tensor> unpacked;
  for (size_t i = 0; i < input_count; ++i) {
    const std::string_view name = name_at(in_names, i, "input");
    const Tensor*& input = inputs[session.input_index(name, i)];
    if (in_values[i] == nullptr || input != nullptr)
      fail(ErrorCode::InvalidArgument, "the input {} is {}", quote(name), input ? "given twice" : "null");
    input = &in_values[i]->tensor;
    if (is_bit_packed(input->type)) input = &unpacked.emplace_back(unpack_bits(*input));
  }
  SmallVector<size_t, 16> wanted;
  std::vector<Tensor> outputs(output_count);
  SmallVector<Tensor*, 16> output_ports;
  for (size_t i = 0; i < output_count; ++i) {
    wanted.push_back(session.output_index(name_at(out_names, i, "output"), i));
    output_ports.push_back(&outputs[i]);
    if (out_values[i] == nullptr) continue;
    const Tensor& given = out_values[i]->tensor;
    if (given.type != ElementType::String && given.type != ElementType::Container && !is_bit_packed(given.type))
      outputs[i] = given;
  }

  session.run({inputs, wanted, output_ports, options ? &options->terminate : nullptr});

  for (size_t i = 0; i < output_count; ++i) {
    if (is_bit_packed(outputs[i].type)) outputs[i] = pack_bits(outputs[i]);
    if (out_values[i] && out_values[i]->tensor.data != outputs[i].data) fill(*out_values[i], outputs[i], out_names[i]);
  }

  // On failure, the caller's list stays as it was.
  SmallVector<OrtValue*, 16> made(output_count, nullptr);
  try {
    for (size_t i = 0; i < output_count; ++i) made[i] = out_values[i] ? nullptr : new OrtValue{std::move(outputs[i])};
  } catch (...) {
    std::ranges::for_each(made, release<OrtValue>);
    throw;
  }
  for (size_t i = 0; i < output_count; ++i) out_values[i] = made[i] ? made[i] : out_values[i];
}

using Side = const std::vector<ValueInfo>& (Session::*)() const;

template <Side kSide>
const ValueInfo& value_at(const OrtSession& session, size_t index) {
  const std::vector<ValueInfo>& values = (session.*kSide)();
  check(index < values.size(), "the index {} is out of range for {} values", index, values.size());
  return values[index];
}

template <Side kSide>
void get_count(const OrtSession& session, size_t& out) {
  out = (session.*kSide)().size();
}

template <Side kSide>
void get_name(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
  out = copy_for_caller(allocator, value_at<kSide>(session, index).name);
}

template <Side kSide>
void get_type_info(const OrtSession& session, size_t index, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(info_of(value_at<kSide>(session, index)));
}

template <std::string Metadata::* kField>
void get_text(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = copy_for_caller(allocator, metadata.*kField);
}

void look_up_custom(const OrtModelMetadata& metadata, OrtAllocator& allocator, Text key, char*& out) {
  const auto found = metadata.custom.find(key);
  out = found == metadata.custom.end() ? nullptr : copy_for_caller(allocator, found->second);
}

void custom_keys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys, int64_t& count) {
  std::vector<char*> copies;
  copies.reserve(metadata.custom.size());
  try {
    for (const auto& entry : metadata.custom) copies.push_back(copy_for_caller(allocator, entry.first));
    keys =
        copies.empty() ? nullptr : static_cast<char**>(allocate_for_caller(allocator, copies.size() * sizeof(char*)));
  } catch (...) {
    for (char* copy : copies) allocator.Free(&allocator, copy);
    throw;
  }
  std::ranges::copy(copies, keys);
  count = std::ssize(copies);
}

}  // namespace

void bind_sessions(OrtApi& api) {
  ORTOLAN_BIND(CreateSession, create_session);
  ORTOLAN_BIND(CreateSessionFromArray, create_session_from_array);
  api.ReleaseSession = release;
  ORTOLAN_BIND(Run, run);
  ORTOLAN_BIND(SessionGetInputCount, get_count<&Session::inputs>);
  ORTOLAN_BIND(SessionGetOutputCount, get_count<&Session::outputs>);
  ORTOLAN_BIND(SessionGetInputName, get_name<&Session::inputs>);
  ORTOLAN_BIND(SessionGetOutputName, get_name<&Session::outputs>);
  ORTOLAN_BIND(SessionGetInputTypeInfo, get_type_info<&Session::inputs>);
  ORTOLAN_BIND(SessionGetOutputTypeInfo, get_type_info<&Session::outputs>);
  ORTOLAN_BIND(SessionGetOverridableInitializerCount, get_count<&Session::overridable_initializers>);
  ORTOLAN_BIND(SessionGetOverridableInitializerName, get_name<&Session::overridable_initializers>);
  ORTOLAN_BIND(SessionGetOverridableInitializerTypeInfo, get_type_info<&Session::overridable_initializers>);
  ORTOLAN_BIND(SessionEndProfiling, [](OrtSession& session, OrtAllocator& allocator, char*& out) {
    out = copy_for_caller(allocator, session.end_profiling());
  });

  ORTOLAN_BIND(SessionGetModelMetadata, [](const OrtSession& session, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{session.metadata()};
  });
  api.ReleaseModelMetadata = release;
  ORTOLAN_BIND(ModelMetadataGetProducerName, get_text<&Metadata::producer>);
  ORTOLAN_BIND(ModelMetadataGetGraphName, get_text<&Metadata::graph_name>);
  ORTOLAN_BIND(ModelMetadataGetDomain, get_text<&Metadata::domain>);
  ORTOLAN_BIND(ModelMetadataGetDescription, get_text<&Metadata::description>);
  ORTOLAN_BIND(ModelMetadataGetGraphDescription, get_text<&Metadata::graph_description>);
  ORTOLAN_BIND(ModelMetadataGetVersion, [](const OrtModelMetadata& metadata, int64_t& out) { out = metadata.version; });
  ORTOLAN_BIND(ModelMetadataLookupCustomMetadataMap, look_up_custom);
  ORTOLAN_BIND(ModelMetadataGetCustomMetadataMapKeys, custom_keys);
}

}  // namespace ortolan::engine
