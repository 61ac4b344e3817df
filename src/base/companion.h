#pragma once

namespace ortolan::engine {

// A function of a library that lies in the same folder as this one. That library stays loaded.
void* companion_function(const char* library, const char* name);

}  // namespace ortolan::engine
