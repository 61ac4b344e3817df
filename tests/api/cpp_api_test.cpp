#include <gtest/gtest.h>

#include <thread>

#include "models.h"

namespace ortolan {
namespace {

using Floats = std::vector<float>;
using namespace std::string_view_literals;

TEST(CppApi, RunsAllOrSelectedOutputs) {
  const Model model = two_branches();
  const Outputs all = model.run({{"b", matrix({10, 20})}, {"a", matrix({1, 2})}});
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(all.name(1), "negated");
  EXPECT_EQ(values_of(all["sum"]), (Floats{11, 22}));
  EXPECT_EQ(values_of(all[1]), (Floats{-1, -2}));
  // The other branch does not run, so it needs no input.
  EXPECT_EQ(values_of(model.run({{"a", matrix({3, 4})}}, {"negated"})[0]), (Floats{-3, -4}));
}

TEST(CppApi, DescribesPorts) {
  const Model model = two_branches();
  EXPECT_EQ(model.inputs()[1].name, "b");
  EXPECT_EQ(model.outputs()[1].type, Type::Float32);
  EXPECT_EQ(to_string(*model.outputs()[1].shape), "[n, 2]");
}

TEST(CppApi, ObjectsOutliveEachOtherInAnyOrder) {
  auto environment = std::make_unique<Environment>();
  auto model = std::make_unique<Model>(make_model({"a"}, {}, {"a"}));
  environment.reset();
  auto outputs = std::make_unique<Outputs>(model->run({{"a", matrix({1, 2})}}));
  model.reset();
  EXPECT_EQ(outputs->name(0), "a");
  const Tensor kept = std::move((*outputs)["a"]);
  outputs.reset();
  EXPECT_EQ(values_of(kept), (Floats{1, 2}));
}

template <class Range>
concept CanBorrow = requires(Range values) { Tensor::borrow(std::forward<Range>(values), Shape{1}); };
static_assert(CanBorrow<Floats&> && CanBorrow<std::span<float>> && !CanBorrow<Floats>);

TEST(CppApi, CopiesOrBorrows) {
  Floats values = {1, 2};
  const Tensor copied = Tensor::copy(values, {2});
  Tensor borrowed = Tensor::borrow(values, {2});
  borrowed.mutable_data<float>()[0] = 5;
  EXPECT_EQ(values[0], 5);
  EXPECT_EQ(copied.data<float>()[0], 1);
  Tensor read_only = Tensor::borrow(std::as_const(values), {2});
  EXPECT_THROW(read_only.mutable_data<float>(), TypeError);
  EXPECT_EQ(Tensor::copy(Floats{}, {0, 3}).size(), 0U);
}

TEST(CppApi, WrongTypesAndShapesAreTypedErrors) {
  const Model model = two_branches();
  const Tensor good = matrix({1, 2});
  EXPECT_EQ(thrown<TypeError>([&] { good.data<int32_t>(); }), "the tensor holds float32, not int32");
  EXPECT_EQ(thrown<ShapeError>([] { Tensor::copy(Floats{1, 2, 3}, {2, 2}); }),
            "the shape [2, 2] needs 4 values, but got 3");
  EXPECT_THROW(Tensor::zeros(Type::Float32, {-1}), ShapeError);
  EXPECT_THROW(Tensor::zeros(Type::Float32, {int64_t{1} << 40, int64_t{1} << 40}), ShapeError);
  EXPECT_EQ(thrown<TypeError>([&] { model.run({{"a", good}, {"b", Tensor::zeros(Type::Int64, {1, 2})}}); }),
            "the input 'b' must have the type float32, but has int64");
  EXPECT_EQ(thrown<ShapeError>([&] { model.run({{"a", good}, {"b", Tensor::zeros(Type::Float32, {3})}}); }),
            "the input 'b' must have the shape [n, 2], but has [3]");
}

TEST(CppApi, WrongNamesAreTypedErrors) {
  const Model model = two_branches();
  const Tensor x = matrix({1, 2});
  EXPECT_EQ(thrown<NameError>([&] { model.run({{"c", x}}); }), "the model has no input 'c'; its inputs are 'a', 'b'");
  EXPECT_EQ(thrown<NameError>([&] { model.run({{"a\0b"sv, x}}); }),
            "the model has no input 'a\\0b'; its inputs are 'a', 'b'");
  EXPECT_EQ(thrown<NameError>([&] { model.run({{"a", x}, {"a", x}}); }), "the input 'a' is named twice");
  EXPECT_EQ(thrown<NameError>([&] { model.run({{"a", x}}); }), "the input 'b' is missing");
  EXPECT_EQ(thrown<NameError>([&] { model.run({{"a", x}}, {"negated", "negated"}); }),
            "the output 'negated' is named twice");
  EXPECT_THROW(model.run({{"a", x}}, {"negated"})["sum"], NameError);
  EXPECT_THROW(model.run({{"a", x}}, {"negated"})[1], NameError);
  EXPECT_THROW(Model("model.onnx\0.txt"sv), NameError);
}

TEST(CppApi, ManyCallersShareAModel) {
  const Model model = two_branches({.threads = 3});
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&model, value = static_cast<float>(caller)] {
      for (size_t run = 0; run < 60; ++run) {
        const size_t count = 2 + run % 7 * 40000;
        // One row of b breaks the guess that both n are equal, and brings in the general program.
        const Outputs outputs =
            model.run({{"a", matrix(Floats(count, value))}, {"b", matrix(Floats(run % 2 == 0 ? count : 2, 1))}});
        ASSERT_EQ(values_of(outputs[0]), Floats(count, value + 1));
      }
    });
  }
}

}  // namespace
}  // namespace ortolan
