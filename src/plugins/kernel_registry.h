#pragma once

#include <climits>

#include "plugins/graph_view.h"

struct OrtDataType {
  ONNXTensorElementDataType element;
};

struct OrtKernelDef {
  OrtMemType memory_of(const std::map<size_t, OrtMemType>& side, size_t index) const {
    return side.contains(index) ? side.at(index) : OrtMemTypeDefault;
  }

  std::string op_type;
  std::string domain;
  std::string provider;
  int first_version = 1;
  int last_version = INT_MAX;
  std::map<size_t, OrtMemType> input_memory;
  std::map<size_t, OrtMemType> output_memory;
  std::map<std::string, std::set<ONNXTensorElementDataType>> types;
  // The input that an output is, or may be written over.
  std::map<size_t, size_t> aliases;
  std::map<size_t, size_t> overwrites;
};

struct OrtKernelDefBuilder : OrtKernelDef {};

struct OrtKernelRegistry {
  struct Entry {
    OrtKernelDef definition;
    OrtKernelCreateFunc create;
    void* state;
  };

  // Null if no kernel fits the node's version and types.
  const Entry* find(const OrtNode& node, std::string_view provider) const;

  std::multimap<std::string, Entry> entries;
};
