#include <gtest/gtest.h>

#include <cfenv>

#include "models.h"

namespace ortolan {
namespace {

using Floats = std::vector<float>;

class CApi : public testing::Test {
 protected:
  void run(const Model& model, const std::vector<Input>& inputs, const std::vector<const char*>& names,
           OrtValue** outputs, const OrtRunOptions* options = nullptr) const {
    std::vector<const char*> input_names;
    std::vector<const OrtValue*> values;
    for (const Input& input : inputs) {
      input_names.push_back(input.name.data());
      values.push_back(input.value.raw());
    }
    api.check(api->Run(model.raw(), options, input_names.data(), values.data(), values.size(), names.data(),
                       names.size(), outputs));
  }

  const Api api;
};

TEST_F(CApi, BadArgumentsAreErrors) {
  const Model model = two_branches();
  const Tensor x = matrix({1, 2});
  OrtValue* out = nullptr;
  const auto failure = [&](const std::vector<Input>& inputs, const char* output) {
    return thrown<Error>([&] { run(model, inputs, {output}, &out); });
  };
  EXPECT_EQ(failure({{"c", x}}, "sum"), "the model has no input 'c'; its inputs are 'a', 'b'");
  EXPECT_EQ(failure({{"a", x}}, "c"), "the model has no output 'c'; its outputs are 'sum', 'negated'");
  EXPECT_EQ(failure({{"a", x}}, "sum"), "the input 'b' is missing");
  EXPECT_EQ(failure({{"a", x}, {"a", x}}, "sum"), "the input 'a' is given twice");
  EXPECT_EQ(failure({{"a", Tensor::zeros(Type::Float64, {1, 2})}}, "negated"),
            "the input 'a' must have the type float32, but has float64");
  EXPECT_EQ(failure({{"a", Tensor::zeros(Type::Float32, {1, 3})}}, "negated"),
            "the input 'a' must have the shape [n, 2], but has [1, 3]");
  EXPECT_EQ(failure({{"a", matrix({1, 2, 3, 4})}, {"b", matrix(Floats(6))}}, "sum"),
            "Add node #0: the shapes [2, 2] and [3, 2] do not broadcast");
  EXPECT_EQ(out, nullptr);
  EXPECT_EQ(thrown<Error>([&] { api.check(api->SessionGetInputCount(model.raw(), nullptr)); }),
            "SessionGetInputCount: argument 2 must not be null");
}

// Kernels of the first form can fail in no other way. The library has its own copy of the C++ runtime.
TEST_F(CApi, AnExceptionFromAKernelIsAnError) {
  OrtCustomOp op = {};
  op.version = 7;
  op.GetName = [](const OrtCustomOp* /*op*/) { return "Own"; };
  op.GetExecutionProviderType = [](const OrtCustomOp* /*op*/) -> const char* { return nullptr; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp* /*op*/) { return size_t{1}; };
  op.GetInputType =
      op.GetOutputType = [](const OrtCustomOp* /*op*/, size_t /*i*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.CreateKernel = [](const OrtCustomOp* /*op*/, const OrtApi* /*api*/, const OrtKernelInfo* /*info*/) -> void* {
    return nullptr;
  };
  op.KernelCompute = [](void* /*kernel*/, OrtKernelContext* /*context*/) { throw std::domain_error("it is negative"); };
  op.KernelDestroy = [](void* /*kernel*/) {};
  const detail::Owner<OrtCustomOpDomain> domain(api.get<OrtCustomOpDomain*>(&OrtApi::CreateCustomOpDomain, ""),
                                                api->ReleaseCustomOpDomain);
  api.check(api->CustomOpDomain_Add(domain.get(), &op));
  const detail::Owner<OrtSessionOptions> options(api.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                                 api->ReleaseSessionOptions);
  api.check(api->AddCustomOpDomain(options.get(), domain.get()));
  const Environment environment;
  const std::string bytes = model_bytes({"x"}, {{"Own", {"x"}, "y"}}, {"y"});
  const detail::Owner<OrtSession> session(api.get<OrtSession*>(&OrtApi::CreateSessionFromArray, environment.raw(),
                                                               bytes.data(), bytes.size(), options.get()),
                                          api->ReleaseSession);

  const Tensor x = matrix({1, -1});
  const char *input = "x", *output = "y";
  const OrtValue* given = x.raw();
  OrtValue* out = nullptr;
  EXPECT_TRUE(thrown<Error>([&] {
                api.check(api->Run(session.get(), nullptr, &input, &given, 1, &output, 1, &out));
              }).contains("it is negative"));
}

TEST_F(CApi, WritesIntoPreallocatedOutputs) {
  const Model model = two_branches();
  const Tensor sum = matrix({0, 0});
  OrtValue* out = sum.raw();
  run(model, {{"a", matrix({1, 2})}, {"b", matrix({3, 4})}}, {"sum"}, &out);
  EXPECT_EQ(out, sum.raw());
  EXPECT_EQ(values_of(sum), (Floats{4, 6}));
  EXPECT_EQ(thrown<Error>([&] { run(model, {{"a", matrix({1, 2, 3, 4})}}, {"negated"}, &out); }),
            "the output 'negated' is float32 [2, 2], but the tensor given for it is float32 [1, 2]");
}

TEST_F(CApi, AnOutputMayBeAnInputsMemory) {
  const Model model = two_branches();
  const Tensor a = matrix({1, 2});
  const Tensor b = matrix({10, 20});
  OrtValue* outputs[] = {a.raw(), b.raw()};
  run(model, {{"a", a}, {"b", b}}, {"sum", "negated"}, outputs);
  EXPECT_EQ(values_of(a), (Floats{11, 22}));
  EXPECT_EQ(values_of(b), (Floats{-1, -2}));
}

TEST_F(CApi, ASessionLogsToTheCallersFunctionUnderItsOwnIdAndLevel) {
  std::string log;
  const OrtLoggingFunction record = [](void* state, OrtLoggingLevel, const char*, const char* id, const char*,
                                       const char* message) {
    static_cast<std::string*>(state)->append(id).append(": ").append(message);
  };
  const detail::Owner<OrtEnv> env(
      api.get<OrtEnv*>(&OrtApi::CreateEnvWithCustomLogger, record, &log, ORT_LOGGING_LEVEL_ERROR, "all"),
      api->ReleaseEnv);
  const detail::Owner<OrtSessionOptions> options(api.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                                 api->ReleaseSessionOptions);
  const std::string bytes = model_bytes({"a"}, {{"Neg", {"a"}, "b"}}, {"b"});
  const auto load = [&] {
    api->ReleaseSession(
        api.get<OrtSession*>(&OrtApi::CreateSessionFromArray, env.get(), bytes.data(), bytes.size(), options.get()));
  };
  load();
  EXPECT_EQ(log, "");
  api.check(api->SetSessionLogId(options.get(), "mine"));
  api.check(api->SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_INFO));
  load();
  EXPECT_TRUE(log.starts_with("mine: compiled 1 nodes")) << log;
}

TEST_F(CApi, StopsOnRequest) {
  const Model model = two_branches();
  const detail::Owner<OrtRunOptions> options(api.get<OrtRunOptions*>(&OrtApi::CreateRunOptions),
                                             api->ReleaseRunOptions);
  OrtValue* out = nullptr;
  const auto attempt = [&] { run(model, {{"a", matrix({1, 2})}}, {"negated"}, &out, options.get()); };
  api.check(api->RunOptionsSetTerminate(options.get()));
  EXPECT_EQ(thrown<Error>(attempt), "the run was stopped, because its terminate flag is set");
  api.check(api->RunOptionsUnsetTerminate(options.get()));
  attempt();
  EXPECT_EQ(values_of(Tensor(out)), (Floats{-1, -2}));
}

TEST_F(CApi, TakesMemoryFromTheCallersAllocator) {
  struct Counting : OrtAllocator {
    std::map<void*, size_t> live;
    bool refuses = false;
  } allocator{};
  allocator.Alloc = [](OrtAllocator* self, size_t bytes) -> void* {
    auto& counting = *static_cast<Counting*>(self);
    return counting.refuses ? nullptr : counting.live.emplace(std::malloc(bytes), bytes).first->first;
  };
  allocator.Free = [](OrtAllocator* self, void* memory) {
    EXPECT_EQ(static_cast<Counting*>(self)->live.erase(memory), 1U);
    std::free(memory);
  };
  const Environment environment;
  api.check(api->RegisterAllocator(environment.raw(), &allocator));
  {
    const Model model = make_model({"a"}, {{"Softmax", {"a"}, "b"}, {"ReduceSum", {"b"}, "c"}}, {"c"},
                                   {.config = {{"session.use_env_allocators", "1"}}});
    const Tensor x = matrix(Floats(2000, 1));
    allocator.refuses = true;
    EXPECT_TRUE(thrown<Error>([&] { model.run({{"a", x}}); }).starts_with("out of memory"));
    allocator.refuses = false;
    Tensor result = model.run({{"a", x}})[0];
    EXPECT_EQ(values_of(result), Floats{1000});
    EXPECT_TRUE(allocator.live.contains(result.mutable_bytes().data()));
    EXPECT_GE(std::ranges::max(allocator.live | std::views::values), 8000U);
  }
  EXPECT_TRUE(allocator.live.empty());
}

TEST_F(CApi, RunsAStepWhoseShapeIsKnownOnlyAfterwards) {
  const Model model = make_model({"a"}, {{"NonZero", {"a"}, "found"}, {"Neg", {"found"}, "negated"}}, {"negated"});
  EXPECT_EQ(values_of<int64_t>(model.run({{"a", matrix({0, 5, 7, 0})}})[0]), (std::vector<int64_t>{0, -1, -1, 0}));
  EXPECT_EQ(model.run({{"a", matrix({0, 0, 0, 0})}})[0].shape(), (Shape{2, 0}));
}

TEST_F(CApi, LeavesTheCallersFloatingPointStateAlone) {
  const Model model = make_model({"a", "b"}, {{"Div", {"a", "b"}, "c"}}, {"c"});
  const Tensor a = matrix({1, 1});
  const Tensor b = matrix({0, 3});
  std::fesetround(FE_DOWNWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const Tensor c = model.run({{"a", a}, {"b", b}})[0];
  const int flags = std::fetestexcept(FE_ALL_EXCEPT);
  volatile float three = 3;
  const volatile float rounded_down = 1 / three;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(flags, 0);
  EXPECT_EQ(c.data<float>()[1], 1.0F / 3);
  EXPECT_LT(rounded_down, 1.0F / 3);
}

}  // namespace
}  // namespace ortolan
