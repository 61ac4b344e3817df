#include "kernels/dispatch.h"

#include <cstdlib>

#include "base/cpu.h"
#include "base/error.h"

namespace ortolan::engine {

namespace baseline {
extern const Kernels kTable;
}
namespace avx2 {
extern const Kernels kTable;
}
namespace avx512 {
extern const Kernels kTable;
}

namespace avx2_vnni {
extern const DotKernels kDots;
}
namespace avx512_vnni {
extern const DotKernels kDots;
}
namespace neon_dot {
extern const DotKernels kDots;
}

namespace {

template <const Kernels& kPlain, const DotKernels& kDots>
const Kernels* with_dots(const char* name) {
  static const Kernels table = [&] {
    Kernels changed = kPlain;
    changed.name = name;
    changed.dots = &kDots;
    return changed;
  }();
  return &table;
}

}  // namespace

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> tables = {&baseline::kTable};
#ifdef __x86_64__
  if (cpu_has_avx2()) tables.push_back(&avx2::kTable);
  if (cpu_has_avx_vnni()) tables.push_back(with_dots<avx2::kTable, avx2_vnni::kDots>("avx2_vnni"));
  if (cpu_has_avx512()) tables.push_back(&avx512::kTable);
  if (cpu_has_avx512_vnni()) tables.push_back(with_dots<avx512::kTable, avx512_vnni::kDots>("avx512_vnni"));
#else
  if (cpu_has_dot_products()) tables.push_back(with_dots<baseline::kTable, neon_dot::kDots>("neon_dot"));
#endif
  return tables;
}

namespace {

const Kernels& choose() {
  const auto tables = available_kernels();
  const char* forced = std::getenv("ORTOLAN_ISA");
  if (forced == nullptr || *forced == '\0') return *tables.back();
  std::vector<std::string_view> names;
  for (const Kernels* table : tables) {
    if (names.emplace_back(table->name) == forced) return *table;
  }
  fail(ErrorCode::InvalidArgument, "ORTOLAN_ISA is {}, but this processor runs only {}", quote(forced), join(names));
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose();
  return chosen;
}

}  // namespace ortolan::engine
