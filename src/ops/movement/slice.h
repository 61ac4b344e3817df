#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Its optional second input lists the sizes. Without one the parts are equal, but for a shorter last one.
OperatorPtr split(int64_t axis);

}  // namespace ortolan::engine
