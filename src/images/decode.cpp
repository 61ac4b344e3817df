#include <leptonica/allheaders.h>

#include <memory>

#include "ops/vision/image_codecs.h"

bool ortolan_decode_image(const uint8_t* bytes, size_t size, OrtolanPixelSink sink, void* context) {
  using Image = std::unique_ptr<PIX, decltype([](PIX* image) { pixDestroy(&image); })>;
  static const int kSilenced = setMsgSeverity(L_SEVERITY_NONE);
  static_cast<void>(kSilenced);
  const Image stored(pixReadMem(bytes, size));
  const Image image(stored ? pixConvertTo32(stored.get()) : nullptr);
  uint8_t* out = image ? sink(context, pixGetHeight(image.get()), pixGetWidth(image.get())) : nullptr;
  if (out == nullptr) return false;
  const l_uint32* pixels = pixGetData(image.get());
  for (int64_t i = 0, count = int64_t{pixGetHeight(image.get())} * pixGetWidth(image.get()); i < count; ++i) {
    for (const int shift : {L_RED_SHIFT, L_GREEN_SHIFT, L_BLUE_SHIFT})
      *out++ = static_cast<uint8_t>(pixels[i] >> shift);
  }
  return true;
}
