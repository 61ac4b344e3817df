#pragma once

#include "providers/kernel.h"
#include "session/compiled_graph.h"

// One of our operators, for an application's kernel to call. It is compiled for each list of input types that it meets.
struct OrtOp {
 public:
  OrtOp(std::shared_ptr<const ortolan::engine::KernelHost> host, ortolan::engine::ModelNode node, int64_t opset);

  // A null input is omitted.
  void invoke(const OrtKernelContext& caller, std::span<const OrtValue* const> inputs,
              std::span<OrtValue* const> outputs) const;

 private:
  struct Compiled {
    ortolan::engine::CompileContext context;
    std::optional<ortolan::engine::CompiledGraph> graph = {};
  };

  const ortolan::engine::CompiledGraph& graph_for(std::span<const OrtValue* const> inputs,
                                                  ortolan::engine::Team& team) const;

  std::shared_ptr<const ortolan::engine::KernelHost> host_;
  ortolan::engine::ModelNode node_;
  int64_t opset_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<Compiled>> compiled_;
};
