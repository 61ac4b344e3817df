#pragma once

#include "handles/types.h"
#include "handles/value.h"
#include "session/options.h"

// What an application's kernel sees of its session, its node and a run.
namespace ortolan::engine {

struct KernelHost {
  const OrtApi* (*api_of_version)(uint32_t);
  Logger logger;
  Config config;
  std::shared_ptr<Heap> heap;
  // For the kernels of a plugin.
  const OrtEp* ep = nullptr;
  OrtAllocator* device_allocator = nullptr;
};

// The caller's form of a dense tensor, without a copy where the two are the same.
Tensor lent_out(const Tensor& tensor);

}  // namespace ortolan::engine

// It depends on no file.
struct OrtKernelInfo {
  OrtKernelInfo() = default;
  // Makes the node's constant inputs independent of the model's bytes too.
  OrtKernelInfo(std::shared_ptr<const ortolan::engine::KernelHost> host, const ortolan::engine::Lowering& node);

  const OrtOpAttr* find_attribute(std::string_view name) const;

  std::shared_ptr<const ortolan::engine::KernelHost> host;
  std::string name;
  std::string domain;
  std::string op_type;
  int since_version = 1;
  std::vector<OrtOpAttr> attributes;

  struct Port {
    std::string name;  // empty if it is omitted
    OrtTypeInfo type = {ONNX_TYPE_UNKNOWN};
    std::optional<OrtValue> constant = {};
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct OrtShapeInferContext {
  OrtKernelInfo& info;
};

struct OrtKernelContext {
 public:
  OrtKernelContext(const OrtKernelInfo& info, ortolan::engine::Execution& node);
  // With other inputs than the step's. An undefined one is omitted.
  OrtKernelContext(const OrtKernelInfo& info, ortolan::engine::Execution& node, std::vector<OrtValue> inputs);

  // Null for one that is omitted, or past the last.
  const OrtValue* input(size_t index) const;
  OrtValue* output(size_t index, const ortolan::engine::Shape& shape);
  // Null unless the kernel has asked for it.
  const OrtValue* written(size_t output) const { return defined(info.inputs.size() + output); }

  // Hands the outputs to the run. One that the kernel has not asked for must be optional, and is then empty.
  void finish(ortolan::engine::FunctionRef<bool(size_t)> is_optional);

  const OrtKernelInfo& info;
  ortolan::engine::Execution& node;
  OrtSyncStream* stream = nullptr;
  // If this gives a value, that output is not handed to the run.
  std::function<std::optional<OrtValue>(size_t, const ortolan::engine::Shape&)> place_output = {};

 private:
  const OrtValue* defined(size_t index) const {
    return values_[index].tensor.type == ortolan::engine::ElementType::Undefined ? nullptr : &values_[index];
  }

  // The inputs, and then the outputs.
  std::vector<OrtValue> values_;
};
