#include <gtest/gtest.h>

#include "models.h"

namespace ortolan {
namespace {

class Values : public testing::Test {
 protected:
  using Handle = detail::Owner<OrtValue>;

  Handle own(OrtValue* value) const { return {value, api->ReleaseValue}; }

  Handle tensor(ONNXTensorElementDataType type, const Shape& shape) const {
    return own(api.get<OrtValue*>(&OrtApi::CreateTensorAsOrtValue, allocator, shape.data(), shape.size(), type));
  }

  Handle strings(std::vector<const char*> texts) const {
    Handle value = tensor(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, {std::ssize(texts)});
    api.check(api->FillStringTensor(value.get(), texts.data(), texts.size()));
    return value;
  }

  Handle container(ONNXType kind, const std::vector<const OrtValue*>& items) const {
    return own(api.get<OrtValue*>(&OrtApi::CreateValue, items.data(), items.size(), kind));
  }

  std::string content(const Handle& value, std::vector<size_t>& offsets) const {
    std::string text(api.get<size_t>(&OrtApi::GetStringTensorDataLength, value.get()), '?');
    api.check(api->GetStringTensorContent(value.get(), text.data(), text.size(), offsets.data(), offsets.size()));
    return text;
  }

  static Model passing_on(const std::string& type) {
    const std::string bytes = model_bytes(graph_bytes({"x"}, {type}, {{"Identity", {"x"}, "y"}}, {"y"}));
    return Model::from_bytes(std::as_bytes(std::span(bytes)));
  }

  void run_into(const Model& model, const Handle& input, const Handle& output) const {
    const char* names[] = {"x", "y"};
    const OrtValue* in = input.get();
    OrtValue* out = output.get();
    api.check(api->Run(model.raw(), nullptr, names, &in, 1, names + 1, 1, &out));
  }

  const Api api;
  OrtAllocator* allocator = api.get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions);
};

TEST_F(Values, StringsAreWrittenAndReadEachWay) {
  const Handle value = strings({"wren", "", "x"});
  api.check(api->FillStringTensorElement(value.get(), "owl", 2));
  std::copy_n("a\0b", 3, api.get<char*>(&OrtApi::GetResizedStringTensorElementBuffer, value.get(), 1, 3));
  std::vector<size_t> offsets(3);
  EXPECT_EQ(content(value, offsets), std::string("wrena\0bowl", 10));
  EXPECT_EQ(offsets, (std::vector<size_t>{0, 4, 7}));
  char small[2];
  EXPECT_EQ(thrown<Error>([&] { api.check(api->GetStringTensorElement(value.get(), 2, 0, small)); }),
            "the text needs 4 bytes, but the buffer has 2");
  EXPECT_EQ(thrown<Error>([&] { api.check(api->FillStringTensorElement(value.get(), "", 3)); }),
            "the index 3 is out of range for 3 strings");
  EXPECT_EQ(thrown<Error>([&] { api.get<size_t>(&OrtApi::GetStringTensorDataLength, matrix({1, 2}).raw()); }),
            "the tensor must hold strings, but holds float32");
}

TEST_F(Values, PreallocatedStringsAndPackedIntegersAreFilled) {
  const Handle texts = strings({"", ""});
  run_into(passing_on(tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)), strings({"a text that needs the heap", "!"}),
           texts);
  std::vector<size_t> offsets(2);
  EXPECT_EQ(content(texts, offsets), "a text that needs the heap!");

  const Handle in = tensor(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, {3});
  const Handle out = tensor(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, {3});
  EXPECT_EQ(api.get<size_t>(&OrtApi::GetTensorSizeInBytes, in.get()), 2);
  std::memcpy(api.get<void*>(&OrtApi::GetTensorMutableData, in.get()), "\x9f\x07", 2);
  run_into(passing_on(tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4)), in, out);
  EXPECT_EQ(std::memcmp(api.get<void*>(&OrtApi::GetTensorMutableData, out.get()), "\x9f\x07", 2), 0);
}

TEST_F(Values, ContainersHoldCopiesAndMayBeEmpty) {
  EXPECT_EQ(api.get<size_t>(&OrtApi::GetValueCount, container(ONNX_TYPE_SEQUENCE, {}).get()), 0);
  const Handle map = container(ONNX_TYPE_MAP, {strings({"a", "b"}).get(), matrix({1, 2}).raw()});
  const Handle maps = container(ONNX_TYPE_SEQUENCE, {map.get(), map.get()});
  EXPECT_EQ(api.get<ONNXType>(&OrtApi::GetValueType, maps.get()), ONNX_TYPE_SEQUENCE);
  EXPECT_EQ(api.get<int>(&OrtApi::IsTensor, maps.get()), 0);
  const Handle second = own(api.get<OrtValue*>(&OrtApi::GetValue, maps.get(), 1, allocator));
  EXPECT_EQ(values_of(Tensor(api.get<OrtValue*>(&OrtApi::GetValue, second.get(), 1, allocator))),
            (std::vector<float>{1, 2}));

  EXPECT_EQ(thrown<Error>([&] { api.get<OrtValue*>(&OrtApi::GetValue, maps.get(), 2, allocator); }),
            "the index 2 is out of range for 2 items");
  EXPECT_EQ(thrown<Error>([&] { container(ONNX_TYPE_SEQUENCE, {strings({}).get(), matrix({}).raw()}); }),
            "a sequence cannot hold both string and float32");
  EXPECT_EQ(thrown<Error>([&] { container(ONNX_TYPE_MAP, {strings({"a"}).get(), matrix({1, 2}).raw()}); }),
            "a map with 1 keys needs a tensor of as many values");
}

TEST_F(Values, NestedTypesAreDescribed) {
  std::string map;
  protozero::pbf_writer(map).add_int32(1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  const auto holding = [](uint32_t kind, const std::string& inner, std::string fields = {}) {
    protozero::pbf_writer(fields).add_message(fields.empty() ? 1 : 2, inner);
    std::string type;
    protozero::pbf_writer(type).add_message(kind, fields);
    return type;
  };
  const Model model =
      passing_on(holding(9, holding(4, holding(5, tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), map))));
  const auto get = [&](auto slot, auto... arguments) {
    return detail::Owner<OrtTypeInfo>(api.get<OrtTypeInfo*>(slot, arguments...), api->ReleaseTypeInfo);
  };
  const auto optional = get(&OrtApi::SessionGetOutputTypeInfo, model.raw(), 0);
  EXPECT_EQ(api.get<const OrtMapTypeInfo*>(&OrtApi::CastTypeInfoToMapTypeInfo, optional.get()), nullptr);
  const auto sequence =
      get(&OrtApi::GetOptionalContainedTypeInfo,
          api.get<const OrtOptionalTypeInfo*>(&OrtApi::CastTypeInfoToOptionalTypeInfo, optional.get()));
  const auto item = get(&OrtApi::GetSequenceElementType,
                        api.get<const OrtSequenceTypeInfo*>(&OrtApi::CastTypeInfoToSequenceTypeInfo, sequence.get()));
  const auto* as_map = api.get<const OrtMapTypeInfo*>(&OrtApi::CastTypeInfoToMapTypeInfo, item.get());
  EXPECT_EQ(api.get<ONNXTensorElementDataType>(&OrtApi::GetMapKeyType, as_map), ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  EXPECT_EQ(api.get<ONNXType>(&OrtApi::GetOnnxTypeFromTypeInfo, get(&OrtApi::GetMapValueType, as_map).get()),
            ONNX_TYPE_TENSOR);
}

}  // namespace
}  // namespace ortolan
