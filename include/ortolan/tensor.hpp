#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "value.hpp"

namespace ortolan {

// Numbered as in the C ABI.
enum class Type {
  Undefined,
  Float32,
  Uint8,
  Int8,
  Uint16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  Uint32,
  Uint64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Uint4,
  Int4,
  Float4E2M1,
  Uint2,
  Int2,
  Float8E8M0
};

// The bits of the 16-bit floats.
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

using Shape = std::vector<int64_t>;

template <class T>
consteval Type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return Type::Bool;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? Type::Int8 : sizeof(T) == 2 ? Type::Int16 : sizeof(T) == 4 ? Type::Int32 : Type::Int64;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 ? Type::Uint8 : sizeof(T) == 2 ? Type::Uint16 : sizeof(T) == 4 ? Type::Uint32 : Type::Uint64;
  } else if constexpr (std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>) {
    return std::is_same_v<T, Float16> ? Type::Float16 : Type::BFloat16;
  } else {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>, "not an element type");
    return std::is_same_v<T, float> ? Type::Float32 : Type::Float64;
  }
}

inline std::string to_string(Type type) {
  constexpr std::array kNames = {
      "undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
      "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
      "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4",     "int4",       "float4e2m1", "uint2",        "int2",           "float8e8m0"};
  const auto number = static_cast<size_t>(type);
  return number < kNames.size() ? kNames[number] : "type " + std::to_string(number);
}

inline std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

inline size_t size_of(Type type) {
  constexpr std::array<size_t, 27> kSizes = {0, 4,  1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8,
                                             8, 16, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1};
  const auto number = static_cast<size_t>(type);
  if (number >= kSizes.size() || kSizes[number] == 0)
    throw TypeError("elements of " + to_string(type) + " have no size in bytes");
  return kSizes[number];
}

inline size_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || (size > 0 && count > (int64_t{1} << 48) / size))
      throw ShapeError("there is no tensor of the shape " + to_string(shape));
    count *= size;
  }
  return static_cast<size_t>(count);
}

// A dense, row-major tensor.
class Tensor : public Value {
 public:
  // Owns a copy of the values.
  template <std::ranges::contiguous_range Range>
  static Tensor copy(const Range& values, const Shape& shape, const Api& api = {}) {
    check_count(std::ranges::size(values), shape);
    Tensor tensor = allocate(type_of<std::ranges::range_value_t<Range>>(), shape, api);
    std::ranges::copy(values, static_cast<std::ranges::range_value_t<Range>*>(tensor.data_));
    return tensor;
  }

  // Uses the caller's memory, which must outlive the tensor. A temporary container is refused, and const values stay
  // const.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range>
  static Tensor borrow(Range&& values, const Shape& shape, const Api& api = {}) {
    using T = std::ranges::range_value_t<Range>;
    const size_t count = std::ranges::size(values);
    check_count(count, shape);
    const detail::Owner<OrtMemoryInfo> cpu(
        api.get<OrtMemoryInfo*>(&OrtApi::CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault),
        api->ReleaseMemoryInfo);
    Tensor tensor(api.get<OrtValue*>(&OrtApi::CreateTensorWithDataAsOrtValue, cpu.get(),
                                     const_cast<T*>(std::ranges::data(values)), count * sizeof(T), shape.data(),
                                     shape.size(), static_cast<ONNXTensorElementDataType>(type_of<T>())),
                  api);
    tensor.is_read_only_ = std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>;
    return tensor;
  }

  // Owns a copy of the texts.
  template <std::ranges::sized_range Range = std::vector<std::string_view>>
  static Tensor strings(const Range& texts, const Shape& shape, const Api& api = {}) {
    check_count(std::ranges::size(texts), shape);
    Tensor tensor = allocate(Type::String, shape, api);
    size_t index = 0;
    for (const auto& text : texts) tensor.set_string(index++, text);
    return tensor;
  }

  static Tensor zeros(Type type, const Shape& shape, const Api& api = {}) {
    Tensor tensor = allocate(type, shape, api);
    if (type != Type::String) std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
    return tensor;
  }

  // Takes over a raw value.
  explicit Tensor(OrtValue* value, const Api& api = {}) : Tensor({value, api->ReleaseValue}, api) {
    if (type_ == Type::Undefined) throw TypeError("the value is not a tensor");
  }

  Type type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  // The number of elements, which is zero once the tensor has been moved from.
  size_t size() const noexcept { return raw() ? size_ : 0; }

  // These are not offered on a temporary, whose memory would be gone before it could be read.
  template <class T>
  std::span<const T> data() const& {
    expect_type(type_of<T>());
    return {static_cast<const T*>(data_), size()};
  }
  template <class T>
  void data() const&& = delete;

  template <class T>
  std::span<T> mutable_data() & {
    return {reinterpret_cast<T*>(mutable_bytes().data()), data<T>().size()};
  }

  std::span<const std::byte> bytes() const& { return {static_cast<const std::byte*>(data_), size() * size_of(type_)}; }
  void bytes() const&& = delete;

  std::span<std::byte> mutable_bytes() & {
    if (is_read_only_) throw TypeError("the tensor borrows const values");
    return {static_cast<std::byte*>(data_), bytes().size()};
  }

  std::vector<std::string> to_strings() const {
    expect_type(Type::String);
    std::vector<std::string> texts(size());
    for (size_t i = 0; i < texts.size(); ++i) {
      texts[i].resize(api_.get<size_t>(&OrtApi::GetStringTensorElementLength, raw(), i));
      api_.check(api_->GetStringTensorElement(raw(), texts[i].size(), i, texts[i].data()));
    }
    return texts;
  }

  void set_string(size_t index, std::string_view text) {
    expect_type(Type::String);
    std::ranges::copy(text, api_.get<char*>(&OrtApi::GetResizedStringTensorElementBuffer, raw(), index, text.size()));
  }

 private:
  friend class Binding;
  friend class Call;
  friend class Outputs;

  // For any other kind of value, the type stays undefined.
  Tensor(std::shared_ptr<OrtValue> handle, const Api& api) : Value(std::move(handle), api) {
    if (kind() != Kind::Tensor) return;
    const detail::Owner<OrtTensorTypeAndShapeInfo> info(
        api.get<OrtTensorTypeAndShapeInfo*>(&OrtApi::GetTensorTypeAndShape, raw()), api->ReleaseTensorTypeAndShapeInfo);
    type_ = static_cast<Type>(api.get<ONNXTensorElementDataType>(&OrtApi::GetTensorElementType, info.get()));
    shape_.resize(api.get<size_t>(&OrtApi::GetDimensionsCount, info.get()));
    api.check(api->GetDimensions(info.get(), shape_.data(), shape_.size()));
    size_ = element_count(shape_);
    data_ = api.get<void*>(&OrtApi::GetTensorMutableData, raw());
  }

  void expect_type(Type wanted) const {
    if (wanted != type_) throw TypeError("the tensor holds " + to_string(type_) + ", not " + to_string(wanted));
  }

  static void check_count(size_t count, const Shape& shape) {
    if (count == element_count(shape)) return;
    throw ShapeError("the shape " + to_string(shape) + " needs " + std::to_string(element_count(shape)) +
                     " values, but got " + std::to_string(count));
  }

  static Tensor allocate(Type type, const Shape& shape, const Api& api) {
    element_count(shape);
    return Tensor(api.get<OrtValue*>(&OrtApi::CreateTensorAsOrtValue, api.allocator(), shape.data(), shape.size(),
                                     static_cast<ONNXTensorElementDataType>(type)),
                  api);
  }

  Type type_ = Type::Undefined;
  Shape shape_;
  size_t size_ = 0;
  void* data_ = nullptr;
  bool is_read_only_ = false;
};

}  // namespace ortolan
