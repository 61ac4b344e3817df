// The command line's parsers: .npy, .npz, TensorProto and a model's outline.
#include <sys/mman.h>
#include <unistd.h>

#include "formats/npy.h"
#include "formats/onnx.h"
#include "formats/zip.h"

using namespace ortolan;
using namespace ortolan::cli;

namespace {

void read_archive(std::string_view bytes) {
  static const int file = memfd_create("archive", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) std::abort();
  for (const ZipEntry& entry : unzip("/proc/self/fd/" + std::to_string(file))) parse_npy(entry.content, Type::Float32);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  const std::string_view bytes(data, size);
  if (is_npy(bytes)) {
    parse_npy(bytes, size % 2 == 0 ? Type::BFloat16 : Type::Float8E8M0);
  } else if (is_zip(bytes)) {
    read_archive(bytes);
  } else if (outline_of(bytes)) {
    with_outputs(bytes, std::array<std::string, 1>{"y"});
  } else {
    parse_tensor_proto(bytes, "/no/such/folder/tensor.pb");
  }
  return 0;
} catch (const Error&) {
  return 0;
}
