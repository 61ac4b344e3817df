#include "capi/boundary.h"
#include "handles/memory.h"

namespace ortolan::engine {
namespace {

struct NamedMemory {
  std::string_view name;
  OrtMemoryInfoDeviceType device;
  OrtDeviceMemoryType device_memory;
  uint32_t vendor;
};

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;
constexpr uint32_t kMicrosoft = 0x1414;
constexpr uint32_t kNvidia = 0x10de;
constexpr uint32_t kQualcomm = 0x5143;

// Clients describe such memory even where no provider can use it.
constexpr NamedMemory kNamedMemories[] = {
    {"Cpu", OrtMemoryInfoDeviceType_CPU, OrtDeviceMemoryType_DEFAULT, 0},
    {"CpuAligned4K", OrtMemoryInfoDeviceType_CPU, OrtDeviceMemoryType_DEFAULT, 0},
    {"Cuda", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, kNvidia},
    {"CudaPinned", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_HOST_ACCESSIBLE, kNvidia},
    {"DML", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, kMicrosoft},
    {"Hip", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, kAmd},
    {"HipPinned", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_HOST_ACCESSIBLE, kAmd},
    {"OpenVINO_GPU", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, kIntel},
    {"OpenVINO_RT_NPU", OrtMemoryInfoDeviceType_NPU, OrtDeviceMemoryType_DEFAULT, kIntel},
    {"QnnHtpShared", OrtMemoryInfoDeviceType_CPU, OrtDeviceMemoryType_HOST_ACCESSIBLE, kQualcomm},
    {"WebGPU_Buf", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, 0},
    {"WebGPU_Buffer", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, 0},
    {"WebNN_Tensor", OrtMemoryInfoDeviceType_GPU, OrtDeviceMemoryType_DEFAULT, 0},
};

void create_by_name(Text name, OrtAllocatorType allocator_type, int id, OrtMemType memory_type, OrtMemoryInfo*& out) {
  const NamedMemory* known = std::ranges::find(kNamedMemories, name.text, &NamedMemory::name);
  check(known != std::end(kNamedMemories), "there is no memory named {}; the processor's is 'Cpu'", quote(name.text));
  out = new OrtMemoryInfo{name,         allocator_type, known->name == "Cpu" ? 0 : id,
                          memory_type,  known->device,  known->device_memory,
                          known->vendor};
}

void create_by_device(Text name, OrtMemoryInfoDeviceType device, uint32_t vendor, int32_t id,
                      OrtDeviceMemoryType memory, size_t /*alignment*/, OrtAllocatorType allocator_type,
                      OrtMemoryInfo*& out) {
  check(device >= OrtMemoryInfoDeviceType_CPU && device <= OrtMemoryInfoDeviceType_NPU, "{} is not a type of device",
        static_cast<int>(device));
  out = new OrtMemoryInfo{
      name,   allocator_type, id,    memory == OrtDeviceMemoryType_DEFAULT ? OrtMemTypeDefault : OrtMemTypeCPU,
      device, memory,         vendor};
}

}  // namespace

void bind_memory_info(OrtApi& api) {
  ORTOLAN_BIND(CreateMemoryInfo, create_by_name);
  ORTOLAN_BIND(CreateMemoryInfo_V2, create_by_device);
  ORTOLAN_BIND(CreateCpuMemoryInfo, [](OrtAllocatorType allocator, OrtMemType memory, OrtMemoryInfo*& out) {
    create_by_name({"Cpu"}, allocator, 0, memory, out);
  });
  api.ReleaseMemoryInfo = release;
  ORTOLAN_BIND(CompareMemoryInfo,
               [](const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& out) { out = a == b ? 0 : -1; });
  ORTOLAN_BIND(MemoryInfoGetName, [](const OrtMemoryInfo& info, const char*& out) { out = info.name.c_str(); });
  ORTOLAN_BIND(MemoryInfoGetId, [](const OrtMemoryInfo& info, int& out) { out = info.id; });
  ORTOLAN_BIND(MemoryInfoGetMemType, [](const OrtMemoryInfo& info, OrtMemType& out) { out = info.memory_type; });
  ORTOLAN_BIND(MemoryInfoGetType, [](const OrtMemoryInfo& info, OrtAllocatorType& out) { out = info.allocator_type; });
  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) { *out = info->device; };
  api.MemoryInfoGetDeviceMemType = [](const OrtMemoryInfo* info) { return info->device_memory; };
  api.MemoryInfoGetVendorId = [](const OrtMemoryInfo* info) { return info->vendor; };
}

}  // namespace ortolan::engine
