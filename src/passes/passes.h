#pragma once

#include <map>

#include "graph/graph.h"
#include "passes/shared_weights.h"

// Passes that change weights come first and rest on no assumption, so that the general and the specialized program can
// share what they leave. The others work on either.
namespace ortolan::engine {

// The bytes that constant folding may still write, in all graphs of a session.
using FoldingAllowance = std::atomic<int64_t>;
// Adds what the constants of a new graph earn.
void allow_folding(const Graph& graph, FoldingAllowance& allowance);

// Infers shapes afresh. Folds constants and shape arithmetic, and removes repeated nodes and those that change nothing.
// With `spares_weights`, it leaves the nodes that widen a weight.
void simplify(Graph& graph, Team& team, FoldingAllowance& allowance, bool spares_weights = false);

// Whether the node turns a constant matrix or filter of bytes or 16-bit floats into float32.
bool widens_a_weight(const Node& node);
// Gives products and convolutions such weights as they are, and quantized activations too.
void keep_weights_narrow(Graph& graph);
// Moves the scaling, bias, residual and requantization after an integer contraction into it.
void fuse_quantized(Graph& graph);

// Moves per-channel arithmetic after a convolution, and zero padding before one, into the convolution.
void fold_into_convolutions(Graph& graph, Team& team);

// What has become of the weights in a model's bytes, by their place, layout and form. Subgraphs share weights.
using SettledWeights = std::map<std::string, Tensor>;

// Packs the constants that operators want packed, and copies the others out of the model's bytes. `poll` is called for
// each, and may throw.
void settle_constants(Graph& graph, Team& team, SettledWeights& settled, SharedWeights* shared,
                      FunctionRef<void()> poll);

// Recognizes activations, norms and attention, however they are spelled.
void rewrite_activations(Graph& graph);
void rewrite_norms(Graph& graph);
void rewrite_attention(Graph& graph);

// Recognizes a log-softmax that is spelled out. Step by step, its sum would round away every result near zero.
void rewrite_log_softmax(Graph& graph);

// Computes products that share their input, such as those for queries, keys and values, as one.
void merge_projections(Graph& graph);

// Turns chains of float32 functions into vector programs, inside the contraction before them where there is one.
void fuse_elementwise(Graph& graph);

// Joins layers that can run band by band in the cache. Their epilogues must be in place.
void chain_layers(Graph& graph);

// The origins of all these nodes, each once.
Origins merged_origins(std::span<Node* const> nodes);

}  // namespace ortolan::engine
