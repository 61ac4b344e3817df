#include "plugins/schemas.h"

#include <charconv>
#include <mutex>

#include "base/lasting.h"
#include "base/text.h"

const OrtOpSchemaTypeConstraint* OrtOpSchema::constraint(std::string_view name) const {
  const auto found = std::ranges::find(constraints, name, &OrtOpSchemaTypeConstraint::name);
  return found == constraints.end() ? nullptr : &*found;
}

namespace ortolan::engine {
namespace {

#include "plugins/schemas.inc"

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0, end = 0; !text.empty() && end != std::string_view::npos; start = end + 1)
    parts.push_back(text.substr(start, (end = text.find(separator, start)) - start));
  return parts;
}

template <class T>
T parse(std::string_view text) {
  T value = {};
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

Attribute parse_default(char kind, std::string_view text) {
  const std::vector<std::string_view> items = split(text, ',');
  std::vector<int64_t> integers;
  switch (kind) {
    case 'i': return parse<int64_t>(text);
    case 'f': return parse<float>(text);
    case 's': return std::string(text);
    case 'S': return std::vector<std::string>(items.begin(), items.end());
    default: std::ranges::transform(items, std::back_inserter(integers), parse<int64_t>); return integers;
  }
}

void parse_schema(std::string_view row, OrtOpSchema& schema) {
  const std::vector<std::string_view> fields = split(row, '|');
  const auto for_each_pair = [&](size_t field, char separator, const auto& take) {
    for (const std::string_view pair : split(fields[field], ' '))
      take(std::string(pair.substr(0, pair.find(separator))), pair.substr(pair.find(separator) + 1));
  };
  schema.since_version = parse<int>(fields[2]);
  for_each_pair(3, ':', [&](const std::string& name, std::string_view type) {
    schema.inputs.push_back({name, std::string(type)});
  });
  for_each_pair(4, ':', [&](const std::string& name, std::string_view type) {
    schema.outputs.push_back({name, std::string(type)});
  });
  for_each_pair(5, ':', [&](const std::string& name, std::string_view set) {
    const std::vector<std::string_view> types = split(split(kTypeSets, '\n')[parse<size_t>(set)], ' ');
    schema.constraints.push_back({name, {types.begin(), types.end()}});
  });
  for_each_pair(6, '=', [&](const std::string& name, std::string_view value) {
    schema.defaults[name] = parse_default(value[0], value.substr(1));
  });
  for (OrtOpSchemaTypeConstraint& constraint : schema.constraints) {
    for (const std::string& type : constraint.types) constraint.type_pointers.push_back(type.c_str());
    for (const auto& [side, places] :
         {std::pair(&schema.inputs, &constraint.inputs), std::pair(&schema.outputs, &constraint.outputs)}) {
      for (size_t i = 0; i < side->size(); ++i) {
        if ((*side)[i].type == constraint.name) places->push_back(i);
      }
    }
  }
}

struct Table {
  std::vector<std::string_view> rows = split(kSchemas, '\n');
  std::mutex mutex;
  std::map<std::tuple<std::string, int64_t>, std::optional<OrtOpSchema>> parsed;
};

}  // namespace

const OrtOpSchema* find_schema(std::string_view domain, std::string_view op_type, int64_t opset) {
  auto& table = lasting<Table>();
  const std::string key = format("{}|{}|", domain == kChannelsLastDomain ? "" : domain, op_type);
  const std::scoped_lock lock(table.mutex);
  if (const auto known = table.parsed.find({key, opset}); known != table.parsed.end()) return &*known->second;
  std::string_view newest;
  for (const std::string_view row : table.rows) {
    if (row.starts_with(key) && parse<int64_t>(row.substr(key.size())) <= opset) newest = row;
  }
  if (newest.empty()) return nullptr;
  OrtOpSchema schema;
  parse_schema(newest, schema);
  return &table.parsed[{key, opset}].emplace(std::move(schema));
}

}  // namespace ortolan::engine
