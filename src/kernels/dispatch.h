#pragma once

#include <vector>

#include "kernels/kernels.h"

namespace ortolan::engine {

// Every instruction set that this processor runs, slowest first.
std::vector<const Kernels*> available_kernels();

// The fastest, unless the environment variable ORTOLAN_ISA names another. Fixed for the life of the process.
const Kernels& kernels();

}  // namespace ortolan::engine
