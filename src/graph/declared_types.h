#pragma once

#include "graph/fact.h"
#include "graph/model.h"

// Between the types that a file declares and the facts of a graph.
namespace ortolan::engine {

// Dimensions without a fixed size are unknown. Fails for a type that no operator takes.
Fact fact_of(const ValueInfo& declared);

// The type of a fact, without a shape.
ValueInfo declaration_of(const Fact& fact);

}  // namespace ortolan::engine
