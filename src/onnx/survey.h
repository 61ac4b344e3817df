#pragma once

#include "graph/lowering.h"

// Looks at a model before any of it is lowered.
namespace ortolan::engine {

// The model's own function that a node calls, or null. It does not replace an operator of the default domain.
const ModelFunction* function_called_by(const ModelNode& node, const Model& model);

// Null unless the node is one of those.
const CustomOperators::mapped_type* custom_lowering(const ModelNode& node, const CustomOperators& custom);

// Fails with a list of all the operators that we do not run, and for functions that recurse or expand past the limits.
void check_supported(const Model& model, const CustomOperators& custom);

// Names what is newer than anything we know, such as "opset 40 of ai.onnx".
std::vector<std::string> unknown_versions(const Model& model);

// What a node's subgraphs take from outside, each name once.
std::vector<std::string> implicit_inputs(const ModelNode& node);

// The file's order wherever that is valid. The specification asks for a sorted graph, but tools write unsorted ones.
std::vector<size_t> execution_order(const std::vector<ModelNode>& nodes);

}  // namespace ortolan::engine
