#pragma once

#include "output.h"

namespace ortolan::cli {

// A profile as one page that needs no other file. `profile` is what `ortolan profile --json` prints.
std::string html_report(const std::string& title, const Json& profile);

// Such as "Conv /layer1/conv + Add Relu".
std::string fused_nodes(const Json& step);

}  // namespace ortolan::cli
