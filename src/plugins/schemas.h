#pragma once

#include "graph/model.h"

struct OrtOpSchemaTypeConstraint {
  std::string name;
  std::vector<std::string> types;
  std::vector<const char*> type_pointers = {};
  std::vector<size_t> inputs = {};
  std::vector<size_t> outputs = {};
};

struct OrtOpSchema {
  struct Parameter {
    std::string name;
    std::string type;  // the name of a constraint, or a fixed type
  };

  const OrtOpSchemaTypeConstraint* constraint(std::string_view name) const;

  int since_version = 1;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::vector<OrtOpSchemaTypeConstraint> constraints;
  ortolan::engine::Attributes defaults;
};

namespace ortolan::engine {

// Standard operators whose images are channels-last.
inline constexpr std::string_view kChannelsLastDomain = "com.ms.internal.nhwc";

// The newest that this opset has, or null. It lasts.
const OrtOpSchema* find_schema(std::string_view domain, std::string_view op_type, int64_t opset);

}  // namespace ortolan::engine
