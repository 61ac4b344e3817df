#pragma once

#include "plugins/graph_view.h"

namespace ortolan::engine {

// Whether it is one of the operators that have a channels-last form.
bool has_channels_last_form(const ModelNode& node);

// Gives the nodes with these ids that form, between transpositions. Element-wise nodes in between follow suit, so that
// most transpositions cancel. Returns whether anything has changed.
bool make_channels_last(ModelGraph& graph, const GraphIndex& index, const std::set<size_t>& ids);

}  // namespace ortolan::engine
