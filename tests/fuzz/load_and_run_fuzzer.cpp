// A model from any bytes, run twice. An initializer that has an input's name is fed to it, so inputs mutate too.
#include "session/session.h"
#include "tensor/copy.h"

using namespace ortolan::engine;

namespace {

Tensor zeros_for(const ValueInfo& input) {
  check(input.kind == ValueInfo::kTensor && input.type != ElementType::Undefined, "only tensors are made up");
  Shape shape;
  for (const DeclaredDim& dim : input.shape.value_or(std::vector<DeclaredDim>(2)))
    shape.push_back(dim.size < 0 ? 3 : dim.size);
  return Tensor::zeros(input.type, shape);
}

std::map<std::string, Tensor> take_feed(ModelGraph& graph) {
  std::map<std::string, Tensor> feed;
  std::erase_if(graph.initializers, [&](const Initializer& each) {
    return std::ranges::contains(graph.inputs, each.name, &ValueInfo::name) &&
           feed.try_emplace(each.name, dense_copy(each.value)).second;
  });
  return feed;
}

void load_and_run(std::string_view bytes) {
  Model model = read_model_bytes(bytes);
  std::map<std::string, Tensor> feed = take_feed(model.graph);
  SessionOptions options;
  options.threads = bytes.size() % 16 == 0 ? 3 : 1;
  options.optimize = bytes.size() % 3 != 0;
  static const Environment environment(Logger{Severity::Fatal});
  Session session(environment, std::move(model), options);

  std::vector<const Tensor*> inputs;
  for (const ValueInfo& input : session.all_inputs())
    inputs.push_back(feed.contains(input.name) ? &feed[input.name] : &(feed[input.name] = zeros_for(input)));
  for (int run = 0; run < 2; ++run) {
    std::vector<Tensor> results(session.outputs().size());
    std::vector<size_t> wanted;
    std::vector<Tensor*> outputs;
    for (Tensor& result : results) {
      wanted.push_back(wanted.size());
      outputs.push_back(&result);
    }
    session.run({inputs, wanted, outputs}, nullptr, std::chrono::milliseconds(50));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  const auto budget = std::make_shared<MemoryBudget>(size_t{8} << 20);
  const Bounds::Scope scope({budget.get()});
  load_and_run({data, size});
  return 0;
} catch (const Error&) {
  return 0;
}
