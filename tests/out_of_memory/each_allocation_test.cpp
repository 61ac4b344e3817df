#include <gtest/gtest.h>

#include <cerrno>

#include "models.h"

namespace {

// The number of allocations that are to succeed before one fails. Below zero, none fails.
std::atomic<int64_t> countdown = -1;
std::atomic<int64_t> live_objects = 0;

bool must_fail() { return countdown >= 0 && countdown-- == 0; }

}  // namespace

// The library's other blocks, from posix_memalign and mmap, each belong to an object that is counted here.
// NOLINTBEGIN(misc-new-delete-overloads, bugprone-reserved-identifier)
#pragma GCC visibility push(default)
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (must_fail()) return nullptr;
  ++live_objects;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory ? memory : throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  if (must_fail()) throw std::bad_alloc();
  ++live_objects;
  return std::aligned_alloc(static_cast<size_t>(alignment), bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  live_objects -= memory != nullptr;
  std::free(memory);
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { operator delete(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

extern "C" int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  if (must_fail()) return ENOMEM;
  *memory = std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  return 0;
}
#pragma GCC visibility pop
// NOLINTEND(misc-new-delete-overloads, bugprone-reserved-identifier)

namespace ortolan {
namespace {

using Attempt = std::function<OrtStatus*()>;

class OutOfMemory : public testing::Test {
 protected:
  // Fails the first allocation of the attempt, then the second, and so on. Returns how many there are.
  int64_t fail_each_allocation(const Attempt& attempt) const {
    api.check(attempt());  // makes the tables that stay for good
    for (int64_t turn = 0;; ++turn) {
      const int64_t before = live_objects;
      countdown = turn;
      OrtStatus* status = attempt();
      const bool has_failed_one = countdown.exchange(-1) < 0;
      const bool names_the_cause = status && std::strstr(api->GetErrorMessage(status), "out of memory");
      // A sort can do without its buffer, and then the attempt has checked its own result.
      EXPECT_TRUE(status == nullptr || names_the_cause) << turn << ": " << api->GetErrorMessage(status);
      failures += status != nullptr;
      api->ReleaseStatus(status);
      EXPECT_EQ(live_objects, before) << "a leak after allocation " << turn;
      if (!has_failed_one || HasFailure()) return turn;
    }
  }

  // Loads and runs a model of one input and one output. A run that fails must leave the session usable.
  void check_load_and_run(const std::function<OrtStatus*(OrtSession**)>& load, const char* input, const Value& x,
                          const char* output) {
    std::vector<float> wanted;
    const OrtValue* given = x.raw();
    const int64_t allocations = fail_each_allocation([&] {
      OrtSession* session = nullptr;
      if (OrtStatus* status = load(&session)) return status;
      OrtValue* result = nullptr;
      OrtStatus* status = api->Run(session, nullptr, &input, &given, 1, &output, 1, &result);
      const int64_t left = countdown.exchange(-1);
      if (status) api.check(api->Run(session, nullptr, &input, &given, 1, &output, 1, &result));
      const std::vector<float> got = values_of(Tensor(result));
      if (wanted.empty()) wanted = got;
      EXPECT_EQ(got, wanted);
      countdown = left;
      api->ReleaseSession(session);
      return status;
    });
    EXPECT_GT(allocations, 100);
    EXPECT_GT(failures, allocations * 98 / 100);
  }

  void check_bytes(const std::string& bytes, const Value& x) {
    check_load_and_run(
        [&](OrtSession** out) {
          return api->CreateSessionFromArray(environment.raw(), bytes.data(), bytes.size(), options.get(), out);
        },
        "x", x, "y");
  }

  void SetUp() override { api.check(api->SetIntraOpNumThreads(options.get(), 1)); }

  const Api api;
  const Environment environment;
  const detail::Owner<OrtSessionOptions> options{api.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                                 api->ReleaseSessionOptions};
  mutable int64_t failures = 0;
};

TEST_F(OutOfMemory, AConvolutionalNetworkFromAFileOnTwoThreads) {
  api.check(api->SetIntraOpNumThreads(options.get(), 2));
  std::vector<float> pixels(size_t{3} * 64);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i % 7) / 7;
  check_load_and_run(
      [&](OrtSession** out) { return api->CreateSession(environment.raw(), ORTOLAN_DIGITS, options.get(), out); },
      "image", Tensor::copy(pixels, {3, 1, 8, 8}), "probabilities");
}

TEST_F(OutOfMemory, SubgraphsSequencesAndShapesThatDependOnValues) {
  const std::string body = graph_bytes(
      {"item"}, {}, {{"NonZero", {"item"}, "found"}, {"CastLike", {"found", "item"}, "result"}}, {"result"});
  check_bytes(model_bytes({"x"},
                          {{"SplitToSequence", {"x"}, "rows"},
                           {"SequenceMap", {"rows"}, "mapped", body},
                           {"SequenceLength", {"mapped"}, "n"},
                           {"Sub", {"n", "n"}, "first"},
                           {"SequenceAt", {"mapped", "first"}, "y"}},
                          {"y"}),
              matrix({1, 2, 0, 4}));
}

TEST_F(OutOfMemory, ACustomOperatorWithTheEnvironmentsAllocator) {
  const detail::RegisteredOperator op({"",
                                       "Twice",
                                       {Type::Float32},
                                       {Type::Float32},
                                       [](Call& call) {
                                         std::ranges::transform(
                                             call.input(0).data<float>(),
                                             call.output(0, call.input(0).shape()).mutable_data<float>().begin(),
                                             [](float x) { return 2 * x; });
                                       }},
                                      api);
  api.check(api->AddCustomOpDomain(options.get(), op.domain()));
  api.check(api->AddSessionConfigEntry(options.get(), "session.use_env_allocators", "1"));
  const Tensor x = matrix({1, 2});
  api.check(api->CreateAndRegisterAllocator(
      environment.raw(), api.get<const OrtMemoryInfo*>(&OrtApi::GetTensorMemoryInfo, x.raw()), nullptr));
  check_bytes(model_bytes({"x"}, {{"Twice", {"x"}, "t"}, {"Softmax", {"t"}, "y"}}, {"y"}), x);
}

}  // namespace
}  // namespace ortolan
