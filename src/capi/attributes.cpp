#include "capi/handles.h"

namespace ortolan::engine {
namespace {

template <class T, class List = std::vector<T>>
List list_from(const void* data, int count) {
  const auto items = array_argument(static_cast<const T*>(data), count, "the attribute's data");
  return {items.begin(), items.end()};
}

Attribute attribute_from(const void* data, int count, OrtOpAttrType type) {
  check(count >= 0, "the attribute's length is {}, but must not be negative", count);
  switch (type) {
    case ORT_OP_ATTR_INT: return list_from<int64_t>(data, 1)[0];
    case ORT_OP_ATTR_INTS: return list_from<int64_t>(data, count);
    case ORT_OP_ATTR_FLOAT: return list_from<float>(data, 1)[0];
    case ORT_OP_ATTR_FLOATS: return list_from<float>(data, count);
    case ORT_OP_ATTR_STRING: return list_from<char, std::string>(data, count);
    case ORT_OP_ATTR_STRINGS: {
      const std::vector<const char*> given = list_from<const char*>(data, count);
      std::vector<std::string> texts(given.size());
      for (size_t i = 0; i < texts.size(); ++i) texts[i] = text_at(given, i, "string");
      return texts;
    }
    default: fail(ErrorCode::Failed, "an attribute of the type {} cannot be created", static_cast<int>(type));
  }
}

OrtOpAttrType type_of_attribute(const Attribute& value) {
  constexpr std::array<OrtOpAttrType, std::variant_size_v<Attribute>> kTypes = {
      ORT_OP_ATTR_UNDEFINED, ORT_OP_ATTR_INT,    ORT_OP_ATTR_FLOAT,   ORT_OP_ATTR_STRING, ORT_OP_ATTR_TENSOR,
      ORT_OP_ATTR_INTS,      ORT_OP_ATTR_FLOATS, ORT_OP_ATTR_STRINGS, ORT_OP_ATTR_GRAPH};
  return kTypes[value.index()];
}

// Each string of a list ends with a NUL, and a single one does not.
struct AttributeBytes {
  std::string operator()(int64_t number) const { return {reinterpret_cast<const char*>(&number), sizeof number}; }
  std::string operator()(float number) const { return {reinterpret_cast<const char*>(&number), sizeof number}; }
  std::string operator()(const std::string& text) const { return text; }

  template <class T>
  std::string operator()(const std::vector<T>& items) const {
    std::string bytes;
    for (const T& item : items) bytes.append((*this)(item)).append(std::is_arithmetic_v<T> ? 0 : 1, '\0');
    return bytes;
  }

  std::string operator()(const auto& /*other*/) const {
    fail(ErrorCode::InvalidArgument, "an attribute of that type has no bytes to read");
  }
};

void read_attribute(const OrtOpAttr& attribute, OrtOpAttrType type, void* buffer, size_t room, size_t& size) {
  size = 0;
  check(type == type_of_attribute(attribute.value), "the attribute {} has the type {}, not {}", quote(attribute.name),
        static_cast<int>(type_of_attribute(attribute.value)), static_cast<int>(type));
  const std::string bytes = std::visit(AttributeBytes(), attribute.value);
  size = bytes.size();
  check(size <= room, "the attribute {} needs {} bytes, but the buffer has {}", quote(attribute.name), size, room);
  std::ranges::copy(bytes, array_argument(static_cast<char*>(buffer), size, "the buffer").begin());
}

void tensor_attribute(const OrtOpAttr& attribute, OrtValue*& out) {
  const auto* tensor = std::get_if<Tensor>(&attribute.value);
  check(tensor != nullptr, "the attribute {} is not a tensor", quote(attribute.name));
  out = new OrtValue{copy_out(*tensor)};
}

}  // namespace

Attributes attributes_from(const OrtOpAttr* const* attributes, size_t count) {
  Attributes all;
  for (const OrtOpAttr* attribute : array_argument(attributes, count, "the list of attributes")) {
    check(attribute != nullptr, "an attribute must not be null");
    all[attribute->name] = attribute->value;
  }
  return all;
}

void bind_attributes(OrtApi& api) {
  ORTOLAN_BIND(CreateOpAttr, [](Text name, const void* data, int count, OrtOpAttrType type, OrtOpAttr*& out) {
    out = new OrtOpAttr{name, attribute_from(data, count, type)};
  });
  api.ReleaseOpAttr = release;
  ORTOLAN_BIND(ReadOpAttr, read_attribute);
  ORTOLAN_BIND(OpAttr_GetName, [](const OrtOpAttr& attribute, const char*& out) { out = attribute.name.c_str(); });
  ORTOLAN_BIND(OpAttr_GetType,
               [](const OrtOpAttr& attribute, OrtOpAttrType& out) { out = type_of_attribute(attribute.value); });
  ORTOLAN_BIND(OpAttr_GetTensorAttributeAsOrtValue, tensor_attribute);
}

}  // namespace ortolan::engine
