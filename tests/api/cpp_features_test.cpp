#include <gtest/gtest.h>

#include <thread>

#include "models.h"

namespace ortolan {
namespace {

using Floats = std::vector<float>;
using Texts = std::vector<std::string>;

Model from_graph(const std::string& graph, const ModelOptions& options = {}) {
  const std::string bytes = model_bytes(graph);
  return Model::from_bytes(std::as_bytes(std::span(bytes)), options);
}

Model with_operator(std::function<void(Call&)> compute, ModelOptions options = {}) {
  options.operators = {{"", "Own", {Type::Float32}, {Type::Float32}, std::move(compute)}};
  return make_model({"x"}, {{"Own", {"x"}, "t"}, {"Neg", {"t"}, "y"}}, {"y"}, options);
}

TEST(CppApi, ReadsMetadata) {
  std::string bytes = model_bytes({"a"}, {{"Neg", {"a"}, "b"}}, {"b"});
  protozero::pbf_writer writer(bytes);
  writer.add_string(2, "a converter");
  writer.add_string(14, "\n\x03key\x12\x05value");
  const Metadata metadata = Model::from_bytes(std::as_bytes(std::span(bytes))).metadata();
  EXPECT_EQ(metadata.producer, "a converter");
  EXPECT_EQ(metadata.version, std::nullopt);
  EXPECT_EQ(metadata.custom, (std::map<std::string, std::string>{{"key", "value"}}));
}

TEST(CppApi, RunsStrings) {
  const Model model = from_graph(graph_bytes({"x"}, {tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)},
                                             {{"StringConcat", {"x", "x"}, "y"}}, {"y"}));
  const Tensor y = model.run({{"x", Tensor::strings(Texts{"ö", {"a\0", 2}, ""}, {3})}})[0];
  EXPECT_EQ(y.to_strings(), (Texts{"öö", {"a\0a\0", 4}, ""}));
  EXPECT_EQ(thrown<TypeError>([&] { y.data<float>(); }), "the tensor holds string, not float32");
  EXPECT_EQ(Tensor::strings({"a", "b"}, {2}).to_strings(), (Texts{"a", "b"}));
  EXPECT_EQ(Tensor::zeros(Type::String, {1}).to_strings(), Texts{""});
}

TEST(CppApi, RunsSequencesAndBuildsMaps) {
  std::string type;
  protozero::pbf_writer writer(type);
  protozero::pbf_writer(writer, 4).add_message(1, tensor_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
  const Model model = from_graph(graph_bytes({"x"}, {type}, {{"SequenceErase", {"x"}, "y"}}, {"y"}));
  EXPECT_EQ(model.inputs()[0].kind, Kind::Sequence);
  const Outputs outputs = model.run({{"x", Value::sequence(std::array{matrix({1, 2}), matrix({3, 4})})}});
  const std::vector<Tensor> items = outputs.value("y").items<Tensor>();
  ASSERT_EQ(items.size(), 1U);
  EXPECT_EQ(values_of(items[0]), (Floats{1, 2}));
  EXPECT_EQ(thrown<TypeError>([&] { outputs["y"]; }), "the output 'y' is not a tensor; use value()");

  const Value maps = Value::sequence(std::array{Value::map(Tensor::strings({"a", "b"}, {2}), matrix({5, 6}))});
  EXPECT_EQ(maps.items<Value>()[0].kind(), Kind::Map);
  EXPECT_EQ(maps.items<Value>()[0].items<Tensor>()[0].to_strings(), (Texts{"a", "b"}));
  EXPECT_EQ(thrown<TypeError>([&] { maps.items<Tensor>(); }), "the value is not a tensor");
}

TEST(CppApi, ABindingOutlivesItsModelAndItsInputs) {
  Floats a = {1, 2};
  Tensor sum = matrix({0, 0});
  Binding binding{two_branches()};
  binding.input("a", Tensor::borrow(a, {1, 2})).input("b", matrix({10, 20})).output("negated").output("sum", sum);
  const Outputs first = binding.run();
  a[0] = 5;
  const Outputs second = binding.run();
  EXPECT_EQ(values_of(first[0]), (Floats{-1, -2}));
  EXPECT_EQ(values_of(second["negated"]), (Floats{-5, -2}));
  EXPECT_EQ(values_of(sum), (Floats{15, 22}));

  Tensor constant = Tensor::borrow(std::as_const(a), {1, 2});
  EXPECT_THROW(binding.output("sum", constant), TypeError);
  EXPECT_THROW(binding.output("absent"), NameError);
  EXPECT_THROW(binding.input("a", Tensor::zeros(Type::Float32, {3})), ShapeError);
}

TEST(CppApi, AsynchronousRunsOutliveTheirInputsAndEndBeforeTheModel) {
  std::vector<std::future<Outputs>> runs;
  {
    const Model model = two_branches();
    runs.reserve(21);
    for (int i = 0; i < 20; ++i)
      runs.push_back(model.run_async({{"a", matrix({static_cast<float>(i), 0})}}, {"negated"}));
    runs.push_back(model.run_async({{"a", matrix({1, 2, 3, 4})}, {"b", matrix(Floats(6))}}));
  }
  for (int i = 0; i < 20; ++i) EXPECT_EQ(values_of(runs[i].get()[0])[0], -i);
  EXPECT_EQ(thrown<Error>([&] { runs.back().get(); }), "Add node #0: the shapes [2, 2] and [3, 2] do not broadcast");
}

TEST(CppApi, AStopTokenCancelsARunOrALoad) {
  std::stop_source stop;
  const Model model = with_operator([&](Call& call) {
    stop.request_stop();
    call.output(0, {1}).mutable_data<float>()[0] = 3;
  });
  EXPECT_THROW(model.run_async({{"x", matrix({1, 2})}}, {}, {.stop = stop.get_token()}).get(), Canceled);
  EXPECT_THROW(model.run({{"x", matrix({1, 2})}}, {}, {.stop = stop.get_token()}), Canceled);
  EXPECT_EQ(values_of(model.run({{"x", matrix({1, 2})}})[0]), Floats{-3});
  EXPECT_THROW(two_branches({.stop = stop.get_token()}), Canceled);
}

TEST(CppApi, LogsGoToTheModelsFunction) {
  Texts log;
  two_branches(
      {.log_level = ORT_LOGGING_LEVEL_INFO, .log = [&](const LogRecord& record) { log.emplace_back(record.message); }});
  ASSERT_EQ(log.size(), 1U);
  EXPECT_TRUE(log[0].starts_with("compiled 2 nodes")) << log[0];
}

TEST(CppApi, FixesDimensions) {
  EXPECT_EQ(to_string(*two_branches({.dimensions = {{"n", 7}}}).outputs()[0].shape), "[7, 2]");
}

TEST(CppApi, ALambdaIsAnOperator) {
  const Model model = with_operator(
      [factor = std::make_shared<float>(3)](Call& call) {
        const std::span<const float> x = call.input(0).data<float>();
        const std::span<float> y = call.output(0, call.input(0).shape()).mutable_data<float>();
        call.parallel_for(
            x.size(), [&](size_t i) { y[i] = x[i] < 0 ? throw std::domain_error("it is negative") : x[i] * *factor; });
      },
      {.threads = 2});
  EXPECT_EQ(values_of(model.run({{"x", matrix(Floats(5000, 2))}})[0]), Floats(5000, -6));
  EXPECT_EQ(thrown<Error>([&] { model.run({{"x", matrix({1, -1})}}); }), "Own node #0: it is negative");
  const auto failure = [](std::function<void(Call&)> compute) {
    return thrown<Error>([&] { with_operator(std::move(compute)).run({{"x", matrix({1, 2})}}); });
  };
  EXPECT_EQ(failure([](Call& call) { call.attribute<float>("alpha"); }),
            "Own node #0: the node has no attribute 'alpha'");
  EXPECT_EQ(failure([](Call& call) { call.input(1); }), "Own node #0: the node has no input 1");
  EXPECT_EQ(failure([](Call& /*call*/) {}), "Own node #0: the kernel has not written output 0");
}

TEST(CppApi, ALambdaReadsAttributes) {
  using protozero::pbf_writer;
  std::string graph = graph_bytes({}, {}, {}, {"y"});
  {
    pbf_writer writer(graph);
    pbf_writer node(writer, 1);
    node.add_string(2, "y");
    node.add_string(4, "Own");
    for (const char* attribute : {"\n\1i\x18\7", "\n\1s\x22\2ab", "\n\1l\x40\1\x40\2"}) node.add_string(5, attribute);
  }
  const auto describe = [](Call& call) {
    call.output(0, {}).set_string(0, call.attribute<std::string>("s") + to_string(call.attribute<Shape>("l")) +
                                         std::to_string(call.attribute<int64_t>("i")));
  };
  EXPECT_EQ(from_graph(graph, {.operators = {{"", "Own", {}, {Type::String}, describe}}}).run({})[0].to_strings(),
            Texts{"ab[1, 2]7"});
}

TEST(CppApi, LimitsMemoryAndTime) {
  const Model model = two_branches({.memory_limit = 4096});
  const auto run = [&](size_t count, const RunOptions& options) {
    const Tensor x = matrix(Floats(count, 1));
    return thrown<Error>([&] { model.run({{"a", x}, {"b", x}}, {}, options); });
  };
  EXPECT_NE(run(2000, {}).find("the session's limit is 4096"), std::string::npos);
  EXPECT_NE(run(2, {.time_limit = std::chrono::milliseconds(0)}).find("time limit"), std::string::npos);
  EXPECT_EQ(run(500, {.time_limit = std::chrono::milliseconds::max()}), "nothing");
}

}  // namespace
}  // namespace ortolan
