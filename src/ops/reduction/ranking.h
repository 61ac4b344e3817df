#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

OperatorPtr hardmax(int64_t axis);

}  // namespace ortolan::engine
