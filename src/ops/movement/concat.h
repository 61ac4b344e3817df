#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

OperatorPtr concat(int64_t axis);

}  // namespace ortolan::engine
