#pragma once

#include "base/limits.h"
#include "graph/body.h"
#include "graph/model.h"
#include "passes/passes.h"
#include "runtime/executor.h"

namespace ortolan::engine {

// What all graphs of a session are compiled with. It outlives them.
struct CompileContext {
  Team& team;
  std::shared_ptr<Allocator> allocator;
  bool optimize;
  const Logger& logger;
  SharedWeights* shared_weights = nullptr;
  const std::atomic<bool>* cancel = nullptr;
  mutable FoldingAllowance folding = limits::kFoldedBytes;

  // Fails once the load is canceled.
  void poll() const {
    check(cancel == nullptr || !cancel->load(std::memory_order_relaxed), ErrorCode::LoadCanceled,
          "the load was canceled");
  }
};

// A main graph or a subgraph, ready to run.
//
// Its specialized program assumes what is nearly always so, for instance that dimensions of one name are equal. The
// general one assumes nothing, shares its weights, and is compiled when a run first needs it.
class CompiledGraph final : public Body {
 public:
  // Does all that changes weights. Afterwards, the graph no longer depends on the model's bytes.
  static void settle(Graph& graph, const CompileContext& context, SettledWeights& settled);

  // Takes a settled graph. A subgraph has no declared inputs and outputs.
  CompiledGraph(Graph graph, const CompileContext& context, const std::vector<ValueInfo>& inputs = {},
                const std::vector<ValueInfo>& outputs = {});

  void run(const RunRequest& request) const;
  void run(std::span<const Tensor* const> inputs, std::span<Tensor* const> outputs,
           const Execution& caller) const override;

  // The program that runs unless its guards fail.
  const Program& preferred_program() const { return (specialized_ ? *specialized_ : general()).program(); }

 private:
  std::unique_ptr<Executor> finish(Graph graph) const;
  Executor& general() const;

  const CompileContext& context_;
  Executor::Names names_;
  std::vector<size_t> all_outputs_;
  std::unique_ptr<Executor> specialized_;
  mutable std::mutex general_mutex_;
  mutable std::optional<Graph> general_graph_;
  mutable std::unique_ptr<Executor> general_;
};

}  // namespace ortolan::engine
