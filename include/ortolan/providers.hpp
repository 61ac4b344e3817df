#pragma once

#include <map>
#include <span>
#include <vector>

#include "api.hpp"

namespace ortolan {

// A device that an execution provider offers.
struct Device {
  std::string provider;
  std::string vendor;
  OrtHardwareDeviceType type;
  const OrtEpDevice* raw;  // holds until its plugin is unregistered
};

// Devices of one provider, with its options.
struct ProviderOptions {
  std::vector<Device> devices;
  std::map<std::string, std::string> options = {};
};

// Nodes that a provider runs as one.
struct AssignedNodes {
  struct Node {
    std::string name;
    std::string domain;
    std::string op_type;
  };

  std::string provider;
  std::vector<Node> nodes;
};

namespace detail {

inline std::map<std::string, std::string> entries_of(const Api& api, const OrtKeyValuePairs* pairs) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(pairs, &keys, &values, &count);
  std::map<std::string, std::string> entries;
  for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  return entries;
}

inline void append_provider(const Api& api, OrtSessionOptions* settings, OrtEnv* env,
                            const std::vector<const OrtEpDevice*>& devices,
                            const std::map<std::string, std::string>& options) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(c_string(key, "the provider's option"));
    values.push_back(c_string(value, "the provider's option"));
  }
  api.check(api->SessionOptionsAppendExecutionProvider_V2(settings, env, devices.data(), devices.size(), keys.data(),
                                                          values.data(), keys.size()));
  api.check(api->AddSessionConfigEntry(settings, "session.record_ep_graph_assignment_info", "1"));
}

inline std::vector<AssignedNodes> assignment_of(const Api& api, const OrtSession* session) {
  const OrtEpAssignedSubgraph* const* parts = nullptr;
  std::vector<AssignedNodes> found(api.get<size_t>(&OrtApi::Session_GetEpGraphAssignmentInfo, session, &parts));
  for (size_t i = 0; i < found.size(); ++i) {
    found[i].provider = api.get<const char*>(&OrtApi::EpAssignedSubgraph_GetEpName, parts[i]);
    const OrtEpAssignedNode* const* nodes = nullptr;
    const auto count = api.get<size_t>(&OrtApi::EpAssignedSubgraph_GetNodes, parts[i], &nodes);
    for (const OrtEpAssignedNode* node : std::span(nodes, count)) {
      const auto text = [&](auto slot) { return api.get<const char*>(slot, node); };
      found[i].nodes.push_back({text(&OrtApi::EpAssignedNode_GetName), text(&OrtApi::EpAssignedNode_GetDomain),
                                text(&OrtApi::EpAssignedNode_GetOperatorType)});
    }
  }
  return found;
}

}  // namespace detail
}  // namespace ortolan
