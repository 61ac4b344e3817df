#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <ortolan/extensions.h>

namespace ortolan::python {
namespace {

using Element = ONNXTensorElementDataType;

// By the C API's number. Strings are objects.
constexpr std::array kNumpyTypes = {NPY_NOTYPE, NPY_FLOAT32, NPY_UINT8,     NPY_INT8,      NPY_UINT16,  NPY_INT16,
                                    NPY_INT32,  NPY_INT64,   NPY_OBJECT,    NPY_BOOL,      NPY_FLOAT16, NPY_FLOAT64,
                                    NPY_UINT32, NPY_UINT64,  NPY_COMPLEX64, NPY_COMPLEX128};

struct Layout {
  explicit Layout(const OrtValue* value) {
    call(&OrtApi::GetTensorElementTypeAndShapeDataReference, value, &type, &shape, &rank);
  }

  Element type{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
};

ONNXType kind_of(const OrtValue* value) {
  return get<int>(&OrtApi::HasValue, value) ? get<ONNXType>(&OrtApi::GetValueType, value) : ONNX_TYPE_UNKNOWN;
}

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

nb::object new_array(const Layout& layout, void* data) {
  return checked(PyArray_New(&PyArray_Type, static_cast<int>(layout.rank), layout.shape, kNumpyTypes[layout.type],
                             nullptr, data, 0, data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object strings_of(const OrtValue* value, const Layout& layout) {
  nb::object array = new_array(layout, nullptr);
  const size_t count = PyArray_SIZE(as_array(array));
  std::string all(get<size_t>(&OrtApi::GetStringTensorDataLength, value), '\0');
  std::vector<size_t> starts(count + 1, all.size());
  if (count > 0)
    call(&OrtApi::GetStringTensorContent, value, static_cast<void*>(all.data()), all.size(), starts.data(), count);
  auto* items = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (size_t i = 0; i < count; ++i)
    items[i] = decode(std::string_view(all).substr(starts[i], starts[i + 1] - starts[i])).release().ptr();
  return array;
}

// `keeper` gives what keeps the value alive.
nb::object array_of(OrtValue* value, const Layout& layout, const auto& keeper) {
  if (layout.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return strings_of(value, layout);
  nb::object array = new_array(layout, get<void*>(&OrtApi::GetTensorMutableData, value));
  if (PyArray_SetBaseObject(as_array(array), keeper().release().ptr()) != 0) throw nb::python_error();
  return array;
}

ValueOwner item_of(const OrtValue* container, size_t index) {
  return own(get<OrtValue*>(&OrtApi::GetValue, container, static_cast<int>(index), api().allocator()));
}

nb::object list_of(ValueOwner tensor) { return checked(PyArray_ToList(as_array(to_python(std::move(tensor))))); }

// Empty unless the sequence is like those from ZipMap.
nb::object rows_as_dictionaries(const OrtValue* sequence) {
  static const auto get_rows = reinterpret_cast<OrtolanGetMapRows>(api()->GetExperimentalFunction("OrtolanGetMapRows"));
  OrtValue* raw[2] = {};
  api().check(get_rows(sequence, &raw[0], &raw[1]));
  if (raw[0] == nullptr) return {};
  const ValueOwner rows = own(raw[1]);
  const nb::list keys(list_of(own(raw[0])));
  const auto* number = static_cast<const float*>(get<void*>(&OrtApi::GetTensorMutableData, rows.get()));
  nb::list maps;
  for (int64_t left = Layout(rows.get()).shape[0]; left > 0; --left) {
    nb::dict map;
    for (const nb::handle key : keys) map[key] = nb::float_(*number++);
    maps.append(map);
  }
  return maps;
}

nb::object container_of(const OrtValue* value, ONNXType kind) {
  if (kind == ONNX_TYPE_UNKNOWN) return nb::none();
  if (kind == ONNX_TYPE_MAP) {
    const nb::object keys = list_of(item_of(value, 0));
    const nb::object values = list_of(item_of(value, 1));
    nb::dict map;
    for (size_t i = 0, count = nb::len(keys); i < count; ++i)
      map[nb::handle(PyList_GET_ITEM(keys.ptr(), i))] = nb::handle(PyList_GET_ITEM(values.ptr(), i));
    return map;
  }
  if (nb::object maps = rows_as_dictionaries(value)) return maps;
  nb::list items;
  for (size_t i = 0, count = get<size_t>(&OrtApi::GetValueCount, value); i < count; ++i)
    items.append(to_python(item_of(value, i)));
  return items;
}

const OrtMemoryInfo* memory_of(const OrtValue* tensor) {
  return get<const OrtMemoryInfo*>(&OrtApi::GetTensorMemoryInfo, tensor);
}

OrtMemoryInfoDeviceType device_of(const OrtValue* tensor) {
  OrtMemoryInfoDeviceType device{};
  api()->MemoryInfoGetDeviceType(memory_of(tensor), &device);
  return device;
}

// Whether NumPy can take the tensor as it is.
bool is_plain(const OrtValue* tensor, const Layout& layout) {
  return std::cmp_less(static_cast<int>(layout.type), kNumpyTypes.size()) &&
         device_of(tensor) == OrtMemoryInfoDeviceType_CPU;
}

nb::object view_of(nb::handle_t<HeldValue> self) {
  OrtValue* value = nb::inst_ptr<HeldValue>(self)->handle.get();
  if (const ONNXType kind = kind_of(value); kind != ONNX_TYPE_TENSOR) return container_of(value, kind);
  const Layout layout(value);
  return is_plain(value, layout) ? array_of(value, layout, [&] { return nb::borrow(self); })
                                 : bridge("special_array", self);
}

HeldValue over_memory(uintptr_t address, size_t bytes, const Shape& shape, int type, nb::object lender,
                      uintptr_t device) {
  auto* data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  return {own(get<OrtValue*>(&OrtApi::CreateTensorWithDataAsOrtValue, device_memory(device), data, bytes, shape.data(),
                             shape.size(), static_cast<Element>(type))),
          std::move(lender)};
}

HeldValue empty_tensor(const Shape& shape, int type) {
  return {own(get<OrtValue*>(&OrtApi::CreateTensorAsOrtValue, api().allocator(), shape.data(), shape.size(),
                             static_cast<Element>(type)))};
}

HeldValue string_tensor(const Shape& shape, const nb::list& items) {
  HeldValue tensor = empty_tensor(shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  size_t index = 0;
  for (const nb::handle item : items) {
    const auto bytes = nb::borrow<nb::bytes>(
        nb::isinstance<nb::bytes>(item)
            ? nb::borrow(item)
            : checked(PyUnicode_AsEncodedString(nb::str(item).ptr(), "utf-8", "surrogateescape")));
    std::copy_n(bytes.c_str(), bytes.size(),
                get<char*>(&OrtApi::GetResizedStringTensorElementBuffer, tensor.handle.get(), index++, bytes.size()));
  }
  return tensor;
}

HeldValue container(const std::vector<const HeldValue*>& items, bool is_map) {
  std::vector<const OrtValue*> handles;
  std::ranges::transform(items, std::back_inserter(handles), [](const HeldValue* item) { return item->handle.get(); });
  return {own(get<OrtValue*>(&OrtApi::CreateValue, handles.data(), handles.size(),
                             is_map ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE))};
}

}  // namespace

ValueOwner borrow_array(nb::handle object) {
  if (!PyArray_Check(object.ptr()) || !PyArray_ISCARRAY_RO(as_array(object))) return own(nullptr);
  PyArrayObject* array = as_array(object);
  const auto* known = std::ranges::find(kNumpyTypes, PyArray_TYPE(array));
  if (known == kNumpyTypes.end() || *known == NPY_OBJECT) return own(nullptr);
  return own(get<OrtValue*>(&OrtApi::CreateTensorWithDataAsOrtValue, cpu_memory(), PyArray_DATA(array),
                            static_cast<size_t>(PyArray_NBYTES(array)), PyArray_DIMS(array),
                            static_cast<size_t>(PyArray_NDIM(array)),
                            static_cast<Element>(known - kNumpyTypes.begin())));
}

nb::object to_python(ValueOwner value) {
  if (const ONNXType kind = kind_of(value.get()); kind != ONNX_TYPE_TENSOR) return container_of(value.get(), kind);
  const Layout layout(value.get());
  if (!is_plain(value.get(), layout)) return bridge("special_array", HeldValue{std::move(value)});
  return array_of(value.get(), layout, [&] {
    nb::object keeper = checked(PyCapsule_New(value.get(), nullptr, [](PyObject* capsule) {
      api()->ReleaseValue(static_cast<OrtValue*>(PyCapsule_GetPointer(capsule, nullptr)));
    }));
    std::ignore = value.release();
    return keeper;
  });
}

void bind_values(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::class_<HeldValue>(module, "Value")
      .def_static("over_memory", over_memory, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
                  nb::arg("device") = 0)
      .def_static("empty", empty_tensor)
      .def_static("strings", string_tensor)
      .def_static("container", container)
      .def("to_python", view_of)
      .def("kind", [](const HeldValue& value) { return static_cast<int>(kind_of(value.handle.get())); })
      .def("item", [](const HeldValue& value, size_t index) { return HeldValue{item_of(value.handle.get(), index)}; })
      .def("element_type", [](const HeldValue& value) { return static_cast<int>(Layout(value.handle.get()).type); })
      .def("shape",
           [](const HeldValue& value) {
             const Layout layout(value.handle.get());
             return Shape(layout.shape, layout.shape + layout.rank);
           })
      .def("device", [](const HeldValue& value) { return static_cast<int>(device_of(value.handle.get())); })
      .def("address",
           [](const HeldValue& value) {
             return reinterpret_cast<uintptr_t>(get<void*>(&OrtApi::GetTensorMutableData, value.handle.get()));
           })
      .def("byte_count",
           [](const HeldValue& value) { return get<size_t>(&OrtApi::GetTensorSizeInBytes, value.handle.get()); })
      .def("copy_to", [](const HeldValue& from, const HeldValue& to) {
        const OrtValue* source = from.handle.get();
        OrtValue* target = to.handle.get();
        call(&OrtApi::CopyTensors, environment(), &source, &target, nullptr, size_t{1});
      });
}

}  // namespace ortolan::python
