#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "tensor.hpp"

namespace ortolan {

// One run of a custom operator. Its tensors are valid until the function returns.
class Call {
 public:
  Call(const Api& api, const OrtKernelInfo* info, OrtKernelContext* context)
      : api_(api),
        info_(info),
        context_(context),
        inputs_(api.get<size_t>(&OrtApi::KernelContext_GetInputCount, context)),
        outputs_(api.get<size_t>(&OrtApi::KernelContext_GetOutputCount, context)) {}

  const Tensor& input(size_t index) {
    return view(inputs_, index, "input", [&] {
      return const_cast<OrtValue*>(api_.get<const OrtValue*>(&OrtApi::KernelContext_GetInput, context_, index));
    });
  }

  // Allocates the output. Its elements are not initialized.
  Tensor& output(size_t index, const Shape& shape) {
    if (index < outputs_.size() && outputs_[index] && outputs_[index]->shape() != shape)
      throw ShapeError("output " + std::to_string(index) + " already has the shape " +
                       to_string(outputs_[index]->shape()));
    return view(outputs_, index, "output", [&] {
      return api_.get<OrtValue*>(&OrtApi::KernelContext_GetOutput, context_, index, shape.data(), shape.size());
    });
  }

  // T is int64_t, float, a vector of either, or std::string. A node without such an attribute is an error.
  template <class T>
  T attribute(const std::string& name) const {
    const char* key = detail::c_string(name, "the attribute");
    if constexpr (std::is_same_v<T, int64_t>) {
      return api_.get<T>(&OrtApi::KernelInfoGetAttribute_int64, info_, key);
    } else if constexpr (std::is_same_v<T, float>) {
      return api_.get<T>(&OrtApi::KernelInfoGetAttribute_float, info_, key);
    } else if constexpr (std::is_same_v<T, std::string>) {
      T text = list<T>(api_->KernelInfoGetAttribute_string, key);
      text.pop_back();
      return text;
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return list<T>(api_->KernelInfoGetAttributeArray_float, key);
    } else {
      return list<T>(api_->KernelInfoGetAttributeArray_int64, key);
    }
  }

  // Calls `work` with each number below `count`, on the model's threads. An exception comes out here.
  void parallel_for(size_t count, const std::function<void(size_t)>& work) const {
    struct Job {
      const std::function<void(size_t)>& work;
      std::atomic<bool> has_failed = false;
      std::exception_ptr failure = {};
    } job = {work};
    const auto run = [](void* state, size_t item) {
      Job& own = *static_cast<Job*>(state);
      try {
        if (!own.has_failed) own.work(item);
      } catch (...) {
        if (!own.has_failed.exchange(true)) own.failure = std::current_exception();
      }
    };
    constexpr size_t kMostBatches = 1024;
    api_.check(api_->KernelContext_ParallelFor(context_, run, count, std::min(count, kMostBatches), &job));
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  Tensor& view(std::vector<std::optional<Tensor>>& tensors, size_t index, const char* side, const auto& fetch) const {
    if (index >= tensors.size()) throw NameError(std::string("the node has no ") + side + " " + std::to_string(index));
    if (!tensors[index]) tensors[index] = Tensor({std::shared_ptr<OrtValue>(), fetch()}, api_);
    return *tensors[index];
  }

  template <class List>
  List list(auto slot, const char* key) const {
    size_t size = 0;
    api_.check(slot(info_, key, nullptr, &size));
    List items(size, {});
    api_.check(slot(info_, key, items.data(), &size));
    return items;
  }

  const Api& api_;
  const OrtKernelInfo* info_;
  OrtKernelContext* context_;
  std::vector<std::optional<Tensor>> inputs_;
  std::vector<std::optional<Tensor>> outputs_;
};

// Runs the nodes of that domain and name. Several runs may call `compute` at once, and an exception fails the run.
struct CustomOperator {
  std::string domain;
  std::string name;
  std::vector<Type> inputs;
  std::vector<Type> outputs;
  std::function<void(Call&)> compute;
};

namespace detail {

// A custom operator as the C ABI sees it, in a domain of its own.
class RegisteredOperator : OrtCustomOp {
 public:
  RegisteredOperator(CustomOperator described, const Api& api)
      : OrtCustomOp(),
        described_(std::move(described)),
        api_(api),
        domain_(api.get<OrtCustomOpDomain*>(&OrtApi::CreateCustomOpDomain, c_string(described_.domain, "the domain")),
                api->ReleaseCustomOpDomain) {
    c_string(described_.name, "the operator");
    if (!described_.compute) throw Error("the operator " + detail::quoted(described_.name) + " has no function");
    version = 16;
    GetName = [](const OrtCustomOp* op) { return self(op).described_.name.c_str(); };
    GetExecutionProviderType = [](const OrtCustomOp* /*op*/) -> const char* { return nullptr; };
    GetInputTypeCount = [](const OrtCustomOp* op) { return self(op).described_.inputs.size(); };
    GetOutputTypeCount = [](const OrtCustomOp* op) { return self(op).described_.outputs.size(); };
    GetInputType = [](const OrtCustomOp* op, size_t i) {
      return static_cast<ONNXTensorElementDataType>(self(op).described_.inputs[i]);
    };
    GetOutputType = [](const OrtCustomOp* op, size_t i) {
      return static_cast<ONNXTensorElementDataType>(self(op).described_.outputs[i]);
    };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](const OrtCustomOp* /*op*/, size_t /*i*/) { return INPUT_OUTPUT_REQUIRED; };
    GetInputMemoryType = [](const OrtCustomOp* /*op*/, size_t /*i*/) { return OrtMemTypeDefault; };
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi* /*api*/, const OrtKernelInfo* info, void** kernel) {
      const RegisteredOperator& own = self(op);
      return own.guarded([&] {
        *kernel =
            new Kernel{own, {own.api_.get<OrtKernelInfo*>(&OrtApi::CopyKernelInfo, info), own.api_->ReleaseKernelInfo}};
      });
    };
    KernelComputeV2 = [](void* state, OrtKernelContext* context) {
      const Kernel& kernel = *static_cast<Kernel*>(state);
      return kernel.op.guarded([&] {
        Call call(kernel.op.api_, kernel.info.get(), context);
        kernel.op.described_.compute(call);
      });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
    api.check(api->CustomOpDomain_Add(domain_.get(), this));
  }
  RegisteredOperator(const RegisteredOperator&) = delete;
  RegisteredOperator& operator=(const RegisteredOperator&) = delete;
  ~RegisteredOperator() = default;

  OrtCustomOpDomain* domain() const { return domain_.get(); }

 private:
  struct Kernel {
    const RegisteredOperator& op;
    Owner<OrtKernelInfo> info;
  };

  static const RegisteredOperator& self(const OrtCustomOp* op) { return *static_cast<const RegisteredOperator*>(op); }

  template <class Action>
  OrtStatus* guarded(const Action& action) const noexcept {
    try {
      action();
      return nullptr;
    } catch (const Error& error) {
      return api_->CreateStatus(error.code(), error.what());
    } catch (const std::bad_alloc&) {
      return api_->CreateStatus(ORT_FAIL, "out of memory");
    } catch (const std::exception& error) {
      return api_->CreateStatus(ORT_RUNTIME_EXCEPTION, error.what());
    } catch (...) {
      return api_->CreateStatus(ORT_RUNTIME_EXCEPTION, "it threw an exception of an unknown type");
    }
  }

  CustomOperator described_;
  Api api_;
  Owner<OrtCustomOpDomain> domain_;
};

}  // namespace detail
}  // namespace ortolan
