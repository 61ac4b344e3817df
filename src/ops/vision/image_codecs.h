#pragma once

#include <cstddef>
#include <cstdint>

// What the companion library libortolan_images.so exports. It holds the codecs, so that the engine depends on none.
extern "C" {

// Returns room for height * width RGB pixels, or null to give up.
using OrtolanPixelSink = uint8_t* (*)(void* context, int64_t height, int64_t width);

// Returns false if the bytes are not an image.
[[gnu::visibility("default")]] bool ortolan_decode_image(const uint8_t* bytes, size_t size, OrtolanPixelSink sink,
                                                         void* context);
}
