#pragma once

#include "commands.h"

namespace ortolan::cli {

// The threads, and the plugin's provider. The plugin is registered on the first call.
ModelOptions options_for(const Arguments& arguments);

}  // namespace ortolan::cli
