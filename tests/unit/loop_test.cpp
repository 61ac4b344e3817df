#include <gtest/gtest.h>

#include <future>

#include "session/session.h"
#include "tensor/widen.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// NOLINTBEGIN(misc-new-delete-overloads)
[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return operator new(bytes); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(misc-new-delete-overloads)

namespace ortolan::engine {
namespace {

ModelNode node(std::string op_type, std::vector<std::string> inputs, std::string output, Attributes attributes = {}) {
  return {{}, {}, std::move(op_type), std::move(inputs), {std::move(output)}, std::move(attributes)};
}

Attribute graph(std::vector<ValueInfo> inputs, std::vector<ModelNode> nodes, std::vector<ValueInfo> outputs) {
  return std::make_shared<const ModelGraph>(
      ModelGraph{{}, {}, std::move(nodes), {}, std::move(inputs), std::move(outputs)});
}

// Takes a trip count and x. Each trip adds x to a sum if its number is even, and negates the sum if not.
Model alternating(int64_t opset = 21) {
  const Attribute body = graph({{"i"}, {"go"}, {"sum"}},
                               {node("Constant", {}, "two", {{"value_int", 2}}), node("Mod", {"i", "two"}, "rest"),
                                node("Cast", {"rest"}, "is_odd", {{"to", 9}}),
                                node("If", {"is_odd"}, "picked",
                                     {{"then_branch", graph({}, {node("Neg", {"sum"}, "t")}, {{"t"}})},
                                      {"else_branch", graph({}, {node("Add", {"sum", "x"}, "e")}, {{"e"}})}}),
                                node("Abs", {"picked"}, "next")},
                               {{"go"}, {"next"}});
  Model model = {9, {{"", opset}}, {}, {}, {}};
  model.graph.inputs = {{"n", ValueInfo::kTensor, ElementType::Int64}, {"x", ValueInfo::kTensor, ElementType::Float}};
  model.graph.inputs[0].shape.emplace();
  model.graph.inputs[1].shape.emplace(1);
  model.graph.nodes = {node("Loop", {"n", "", "x"}, "y", {{"body", body}})};
  model.graph.outputs = {{"y"}};
  return model;
}

float run(Session& session, double trips, const std::atomic<bool>* stop = nullptr) {
  const Tensor n = scalar_tensor(ElementType::Int64, trips);
  const Tensor x = float_tensor(std::array{1.0F, 2.0F});
  Tensor y;
  session.run({std::array{&n, &x}, std::array<size_t, 1>{0}, std::array{&y}}, stop);
  return y.as<float>()[1];
}

Environment quiet() { return Environment({Severity::Fatal}); }

TEST(Loop, AllocatesNothingForEachTrip) {
  Session session(quiet(), alternating(), {});
  const auto allocations_for = [&](double trips) {
    const int64_t before = allocations;
    EXPECT_EQ(run(session, trips), 2 + trips);
    return allocations - before;
  };
  allocations_for(10);
  EXPECT_GT(allocations_for(10), 0);
  EXPECT_EQ(allocations_for(1000), allocations_for(10));
}

TEST(Loop, StopsWhenAskedTo) {
  Session session(quiet(), alternating(), {});
  std::atomic<bool> stop = false;
  auto endless = std::async(std::launch::async, [&] { run(session, 1e18, &stop); });
  EXPECT_EQ(endless.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  stop = true;
  EXPECT_THROW(endless.get(), Error);
  EXPECT_EQ(run(session, 4), 6);
}

TEST(Loop, OfANewerOpsetRunsWithAWarning) {
  std::string logged;
  const auto sink = [&](Severity /*severity*/, const std::string& /*id*/, const std::string& /*location*/,
                        const std::string& message) { logged += message; };
  Session session(Environment({Severity::Warning, "", sink}), alternating(99), {});
  EXPECT_EQ(run(session, 4), 6);
  EXPECT_TRUE(logged.starts_with("the model has opset 99 of ai.onnx, which is newer")) << logged;
}

}  // namespace
}  // namespace ortolan::engine
