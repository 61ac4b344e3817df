#pragma once

#include "handles/status.h"

// What versions 31 and 32 append to three tables. <ortolan/abi.h> declares version 30.
namespace ortolan::engine {

// It ignores its arguments and fails, which serves every program that does not call it.
OrtStatus* unbuilt_later_slot() noexcept;
using UnbuiltSlot = OrtStatus* (*)();

struct LaterApiSlots {
  UnbuiltSlot set_context_reader = unbuilt_later_slot;
  const void* (*model_package_table)() = []() -> const void* { return nullptr; };
  UnbuiltSlot device_memory_capacity = unbuilt_later_slot;
};

struct LaterCompileSlots {
  UnbuiltSlot set_context_writer = unbuilt_later_slot;
  UnbuiltSlot set_initializers_buffer = unbuilt_later_slot;
  UnbuiltSlot set_initializers_alignment = unbuilt_later_slot;
  UnbuiltSlot set_weightless_mode = unbuilt_later_slot;
};

// A plugin asks whether the application reads and writes the data of its compiled models. None can register for that,
// so the answer is no.
struct LaterPluginSlots {
  LaterPluginSlots();

  OrtStatus* (*get_context_config)(const OrtSessionOptions* options, const void** config);
  void (*release_context_config)(const void* config);
  OrtStatus* (*get_context_reader)(const void* config, void** function, void** state);
  OrtStatus* (*get_context_writer)(const void* config, void** function, void** state);
};

}  // namespace ortolan::engine
