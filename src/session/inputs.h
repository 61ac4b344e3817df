#pragma once

#include <list>

#include "graph/model.h"

namespace ortolan::engine {

// Checks a caller's value against the model's declaration, and gives it in the form that the program takes. Where that
// differs, `adapted` keeps it. Null stands for an input that is not given.
const Tensor* admit_input(const ValueInfo& declared, const Tensor* given, std::list<Tensor>& adapted);

}  // namespace ortolan::engine
