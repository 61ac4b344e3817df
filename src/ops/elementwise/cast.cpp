#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/wide_loop.h"
#include "ops/registry.h"
#include "tensor/copy.h"

// The element-wise operators that convert or choose instead of computing.
namespace ortolan::engine {
namespace {

class Cast final : public Broadcasting {
 public:
  explicit Cast(ElementType to) : Broadcasting("Cast"), to_(to) {}

  void infer_types(Inference& node) const override {
    check(kTensorTypes.contains(to_), ErrorCode::NotImplemented, "a cast to {} is not supported", to_);
    node.out().type = to_;
  }

  void run(Execution& node) const override {
    with_wide_type(node.in(0).type, [&]<class Wide>(Wide) {
      map_widened<Wide>(
          node, [](const Wide* in, const Wide* /*same*/, int64_t count, Wide* out) { std::copy_n(in, count, out); });
    });
  }

 private:
  Dim element(const Dims& arguments, Inference& /*node*/) const override {
    const Dim& x = arguments[0];
    return to_ != ElementType::Bool || x == 0 ? x : differ(x, 0) ? 1 : Dim::unknown();
  }

  ElementType to_;
};

class Where final : public Broadcasting {
 public:
  Where() : Broadcasting("Where") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kBool);
    node.expect_same_type(2, 1);
    node.out().type = node.in(1).type;
  }

  void run(Execution& node) const override {
    with_element_size(element_size(node.out().type), [&]<class T>(T) {
      StridedLoop(node.out(), node.inputs).run(node.team, 1.5, [](const StridedLoop::Block& block) {
        choose<T>(block);
      });
    });
  }

 private:
  template <class T>
  static void choose(const StridedLoop::Block& block) {
    const int64_t steps[] = {block.in[0].column_stride, block.in[1].column_stride, block.in[2].column_stride};
    for (int64_t row = 0; row < block.rows; ++row) {
      const auto start = [row](const StridedLoop::Cursor& c) {
        return reinterpret_cast<T*>(c.data) + row * c.row_stride;
      };
      const std::byte* condition = block.in[0].data + row * block.in[0].row_stride;
      const T* yes = start(block.in[1]);
      const T* no = start(block.in[2]);
      T* out = start(block.out);
      for (int64_t i = 0, count = block.columns; i < count; ++i) {
        const T a = yes[i * steps[1]];
        const T b = no[i * steps[2]];
        out[i] = condition[i * steps[0]] != std::byte{0} ? a : b;
      }
    }
  }

  Dim element(const Dims& arguments, Inference& /*node*/) const override {
    return !arguments[0].is_constant() ? Dim::unknown() : arguments[arguments[0] != 0 ? 1 : 2];
  }
};

void finish_cast(Lowering& node, ElementType to) {
  node.finish({to == node.type() ? node.input(0) : node.add(cast_to(to), {node.input(0)})});
}

constexpr OperatorEntry kEntries[] = {
    {"Cast", 1, 1, [](Lowering& node) { finish_cast(node, element_type_from(node.get<int64_t>("to"))); }},
    {"CastLike", 2, 2, [](Lowering& node) { finish_cast(node, node.input(1)->fact.type); }},
    {"Where", 3, 3, [](Lowering& node) { node.finish(where()); }},
};

}  // namespace

OperatorPtr cast_to(ElementType type) { return std::make_shared<Cast>(type); }
OperatorPtr where() { return std::make_shared<Where>(); }
OperatorEntries cast_operators() { return kEntries; }

}  // namespace ortolan::engine
