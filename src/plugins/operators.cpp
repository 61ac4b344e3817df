#include "graph/declared_types.h"
#include "ops/control/opaque.h"
#include "plugins/step.h"
#include "tensor/bit_packing.h"

// How a plugin's steps take part in our program. A value on a device travels through it in a box.
namespace ortolan::engine {
namespace {

// The step that makes a value on a device holds this once, and each step that reads it once for each use.
using Edge = std::shared_ptr<const int>;

struct Box : Container {
  Box(std::shared_ptr<Provider> provider, OrtValue value, const Edge& edge)
      : Container({}), provider(std::move(provider)), value(std::move(value)), readers(edge.use_count() - 1) {}

  static Box& of(const Tensor& boxed) { return *boxed.as<Box>(); }

  void note_read() {
    if (--readers == 0) provider->retire(std::exchange(value, {}));
  }

  std::shared_ptr<Provider> provider;
  OrtValue value;
  long readers;
};

Tensor boxed(const std::shared_ptr<Provider>& provider, OrtValue value, const Edge& edge) {
  const auto box = std::make_shared<Box>(provider, std::move(value), edge);
  auto* data = reinterpret_cast<std::byte*>(box.get());
  return {.type = ElementType::Container, .data = data, .owner = Memory(box, data)};
}

Fact box_fact(ElementType element) { return container_fact({.is_optional = true, .element = element}); }

// Later steps rely on what inference has promised.
void check_promise(const Fact& promised, const Tensor& tensor) {
  const auto fits = [](const Dim& dim, int64_t size) { return !dim.is_constant() || dim.value() == size; };
  if (promised.shape && !std::ranges::equal(*promised.shape, tensor.shape, fits))
    fail(ErrorCode::Failed, "the plugin gave the shape {}, where {} is due", tensor.shape, *promised.shape);
}

class PluginOperator : public Opaque {
 public:
  PluginOperator(std::string_view name, const std::vector<Fact>& results, std::shared_ptr<Provider> provider)
      : Opaque(name, results), provider(std::move(provider)) {}

  bool is_repeatable() const final { return false; }

  const std::shared_ptr<Provider> provider;
};

class Upload final : public PluginOperator {
 public:
  Upload(const Fact& fact, std::shared_ptr<Provider> provider)
      : PluginOperator("Upload", {box_fact(fact.type)}, std::move(provider)) {}

  void run(Execution& node) const override {
    node.out() = boxed(provider, provider->upload({lent_out(node.in(0))}), edge);
  }

  const Edge edge = std::make_shared<int>();
};

class Download final : public PluginOperator {
 public:
  Download(const Fact& fact, std::shared_ptr<Provider> provider, Edge edge)
      : PluginOperator("Download", {fact}, std::move(provider)), edge(std::move(edge)) {}

  void run(Execution& node) const override {
    Box& box = Box::of(node.in(0));
    check_promise(results()[0], box.value.tensor);
    OrtValue copy = {node.allocate_output(0, box.value.tensor.shape)};
    provider->transfer(box.value, copy);
    if (is_bit_packed(copy.tensor.type)) node.out() = unpack_bits(copy.tensor);
    box.note_read();
  }

  const Edge edge;
};

class Call final : public PluginOperator {
 public:
  // An edge is null for a value in our own memory.
  Call(std::shared_ptr<const PluginStep> step, const std::vector<Fact>& results, std::vector<Edge> reads,
       std::vector<Edge> writes)
      : PluginOperator("Plugin", results, step->provider),
        step_(std::move(step)),
        reads_(std::move(reads)),
        writes_(std::move(writes)) {}

  void run(Execution& node) const override {
    const OrtKernelInfo& info = step_->info;
    std::vector<OrtValue> inputs(info.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (info.inputs[i].constant) inputs[i] = *info.inputs[i].constant;
      if (node.has(i)) inputs[i] = reads_[i] ? Box::of(node.in(i)).value : OrtValue{lent_out(node.in(i))};
    }
    OrtKernelContext context(info, node, std::move(inputs));
    const auto on_device = [&](size_t output, const Shape& shape) {
      return writes_[output] ? std::optional(make_output(context, output, shape)) : std::nullopt;
    };
    context.place_output = on_device;
    context.stream = provider->stream();
    provider->traced(info, [&] { check_status(step_->compute(&context)); });
    for (size_t i = 0; i < writes_.size(); ++i) {
      if (writes_[i] == nullptr) continue;
      check(context.written(i) != nullptr, ErrorCode::Failed, "the kernel has not written output {}", i);
      node.out(i) = boxed(provider, *context.written(i), writes_[i]);
      if (Box& box = Box::of(node.out(i)); box.readers == 0) provider->retire(std::exchange(box.value, {}));
    }
    context.finish([](size_t) { return false; });
    for (size_t i = 0; i < writes_.size(); ++i) {
      if (writes_[i] == nullptr) check_promise(results()[i], node.out(i));
    }
    for (size_t i = 0; i < reads_.size(); ++i) {
      if (reads_[i]) Box::of(node.in(i)).note_read();
    }
    node.method = provider->name();
  }

 private:
  OrtValue make_output(const OrtKernelContext& context, size_t output, const Shape& shape) const {
    const ElementType type = results()[output].container.element;
    const OrtKernelDef& definition = step_->definition;
    for (const auto* pairs : {&definition.aliases, &definition.overwrites}) {
      const size_t input = pairs->contains(output) ? pairs->at(output) : SIZE_MAX;
      const OrtValue* same = context.input(input);
      if (same == nullptr || same->memory == nullptr || same->tensor.type != type ||
          same->tensor.count() != element_count(shape))
        continue;
      // Only its box and this call may hold what is overwritten.
      if (pairs == &definition.overwrites &&
          (!reads_[input] || Box::of(context.node.in(input)).readers > 1 || same->tensor.owner.use_count() > 2))
        continue;
      return {{type, shape, dense_strides(shape), same->tensor.data, same->tensor.owner}, same->memory};
    }
    return provider->allocate(type, shape);
  }

  const std::shared_ptr<const PluginStep> step_;
  const std::vector<Edge> reads_;
  const std::vector<Edge> writes_;
};

// The box with a value on the provider's device.
std::pair<Value*, Edge> on_device(Value* value, const std::shared_ptr<Provider>& provider, Lowering& node) {
  if (const auto* download = produced_by<Download>(value); download && download->provider == provider)
    return {value->producer->inputs[0], download->edge};
  for (const Node* user : value->users) {
    if (const auto* upload = user->as<Upload>(); upload && upload->provider == provider)
      return {user->outputs[0], upload->edge};
  }
  const auto upload = std::make_shared<Upload>(value->fact, provider);
  return {node.add(upload, {value}), upload->edge};
}

}  // namespace

void lower_step(const std::shared_ptr<const PluginStep>& step, Lowering& node) {
  const OrtKernelDef& definition = step->definition;
  std::vector<Value*> inputs = node.inputs();
  std::vector<Edge> reads(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && step->is_on_device(definition.input_memory, i))
      std::tie(inputs[i], reads[i]) = on_device(inputs[i], step->provider, node);
  }
  std::vector<Fact> facts;
  std::vector<Fact> results;
  std::vector<Edge> writes;
  for (const OrtKernelInfo::Port& port : step->info.outputs) {
    const Fact& fact =
        facts.emplace_back(port.name.empty() ? Fact{ElementType::Float} : fact_of(declaration_of(port.type)));
    writes.push_back(!port.name.empty() && step->is_on_device(definition.output_memory, writes.size())
                         ? std::make_shared<int>()
                         : nullptr);
    results.push_back(writes.back() ? box_fact(fact.type) : fact);
  }
  // A download that nothing needs is erased with the other dead nodes.
  std::vector<Value*> outputs =
      node.add_node(std::make_shared<Call>(step, results, std::move(reads), writes), inputs, results.size()).outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (writes[i]) outputs[i] = node.add(std::make_shared<Download>(facts[i], step->provider, writes[i]), {outputs[i]});
  }
  node.finish(std::move(outputs));
}

}  // namespace ortolan::engine
