#include "providers/kernel.h"

#include "base/file.h"
#include "tensor/bit_packing.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

using namespace ortolan::engine;

Tensor ortolan::engine::lent_out(const Tensor& tensor) {
  return tensor.type == ElementType::String || is_bit_packed(tensor.type) ? copy_out(tensor) : tensor;
}

namespace {

OrtKernelInfo::Port input_port(const std::string& name, Value* value, const ValueInfo* declared) {
  if (value == nullptr) return {};
  OrtKernelInfo::Port port = {name, {ONNX_TYPE_TENSOR, {to_api(value->fact.type), value->fact.shape.has_value(), {}}}};
  const Dims dims = value->fact.shape.value_or(Dims());
  const bool has_names = declared && declared->shape && declared->shape->size() == dims.size();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    port.type.tensor.dims.push_back(dims[axis].is_constant()
                                        ? DeclaredDim{dims[axis].value()}
                                        : DeclaredDim{-1, has_names ? (*declared->shape)[axis].name : ""});
  }
  if (!value->constant) return port;
  Tensor& constant = *value->constant;
  if (!constant.owner || is_mapped_file(constant.owner) || !constant.is_dense()) constant = dense_copy(constant);
  port.constant = OrtValue{lent_out(constant)};
  return port;
}

}  // namespace

OrtKernelInfo::OrtKernelInfo(std::shared_ptr<const KernelHost> host, const Lowering& node)
    : host(std::move(host)), name(node.source().name), domain(node.source().domain), op_type(node.op_type()) {
  for (const auto& [key, value] : node.attributes()) {
    const auto* tensor = std::get_if<Tensor>(&value);
    attributes.push_back({key, tensor ? Attribute(dense_copy(*tensor)) : value});
  }
  for (const std::string& input : node.source().inputs)
    inputs.push_back(input_port(input, node.input(inputs.size()), node.scope.declaration(input)));
  for (const std::string& output : node.source().outputs) outputs.push_back({output});
}

const OrtOpAttr* OrtKernelInfo::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &OrtOpAttr::name);
  return found == attributes.end() ? nullptr : &*found;
}

OrtKernelContext::OrtKernelContext(const OrtKernelInfo& info, Execution& node)
    : info(info), node(node), values_(info.inputs.size() + info.outputs.size()) {
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    if (node.has(i)) values_[i].tensor = lent_out(node.in(i));
  }
}

OrtKernelContext::OrtKernelContext(const OrtKernelInfo& info, Execution& node, std::vector<OrtValue> inputs)
    : info(info), node(node), values_(std::move(inputs)) {
  values_.resize(info.inputs.size() + info.outputs.size());
}

const OrtValue* OrtKernelContext::input(size_t index) const {
  return index < info.inputs.size() ? defined(index) : nullptr;
}

OrtValue* OrtKernelContext::output(size_t index, const Shape& shape) {
  if (index >= info.outputs.size() || info.outputs[index].name.empty()) return nullptr;
  OrtValue& value = values_[info.inputs.size() + index];
  if (value.tensor.type != ElementType::Undefined) {
    check(value.tensor.shape == shape, ErrorCode::Failed, "output {} was first asked for as {}, and now as {}", index,
          value.tensor.shape, shape);
    return &value;
  }
  if (std::optional<OrtValue> placed = place_output ? place_output(index, shape) : std::nullopt)
    return &(value = std::move(*placed));
  const ElementType type = node.out(index).type;
  value.tensor = type == ElementType::String ? allocate_value(type, shape, default_allocator())
                                             : node.allocate_output(index, shape);
  return &value;
}

void OrtKernelContext::finish(FunctionRef<bool(size_t)> is_optional) {
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const Tensor& written = values_[info.inputs.size() + i].tensor;
    if (values_[info.inputs.size() + i].memory) continue;
    if (written.type == ElementType::Undefined) {
      check(info.outputs[i].name.empty() || is_optional(i), ErrorCode::Failed, "the kernel has not written output {}",
            i);
      const OrtTensorTypeAndShapeInfo& stated = info.outputs[i].type.tensor;
      node.allocate_output(i, Shape(stated.has_shape ? stated.dims.size() : 1, 0)).clear();
    } else if (written.type == ElementType::String || is_bit_packed(written.type)) {
      node.out(i) = written.type == ElementType::String ? written : unpack_bits(written);
    }
  }
}
