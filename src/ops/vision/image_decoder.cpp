#include "base/companion.h"
#include "ops/control/opaque.h"
#include "ops/registry.h"
#include "ops/vision/image_codecs.h"

namespace ortolan::engine {
namespace {

struct Decoded {
  Tensor pixels;
  std::exception_ptr failure;
};

uint8_t* make_room(void* context, int64_t height, int64_t width) {
  auto& decoded = *static_cast<Decoded*>(context);
  try {
    decoded.pixels = Tensor::allocate(ElementType::Uint8, {height, width, 3});
  } catch (...) {
    decoded.failure = std::current_exception();
  }
  return decoded.pixels.as<uint8_t>();
}

// With the weights of ITU-R BT.601, in units of 2^-16.
Tensor grey_of(const Tensor& rgb) {
  Tensor grey = Tensor::allocate(ElementType::Uint8, {rgb.shape[0], rgb.shape[1], 1});
  const uint8_t* pixel = rgb.as<uint8_t>();
  for (uint8_t& value : grey.elements<uint8_t>()) {
    value = (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + (1 << 15)) >> 16;
    pixel += 3;
  }
  return grey;
}

void lower_image_decoder(Lowering& node) {
  check(node.type() == ElementType::Uint8, ErrorCode::InvalidGraph, "input 0 has the type {}, but must be uint8",
        node.type());
  const auto decode = reinterpret_cast<decltype(&ortolan_decode_image)>(
      companion_function("libortolan_images.so", "ortolan_decode_image"));
  const size_t format = node.choice("pixel_format", {"RGB", "BGR", "Grayscale"});
  const Fact image = {.type = ElementType::Uint8, .shape = Dims{Dim::unknown(), Dim::unknown(), format == 2 ? 1 : 3}};
  finish_opaque(node, "ImageDecoder", image, [decode, format](Execution& run) {
    Decoded decoded;
    const bool is_image = decode(run.in(0).as<uint8_t>(), run.in(0).bytes(), make_room, &decoded);
    if (decoded.failure) std::rethrow_exception(decoded.failure);
    // The specification asks for an empty image, not an error.
    const Tensor rgb = is_image ? decoded.pixels : Tensor::allocate(ElementType::Uint8, {0, 0, 3});
    for (int64_t i = 0; format == 1 && i < rgb.count(); i += 3) std::swap(rgb.data[i], rgb.data[i + 2]);
    return format == 2 ? grey_of(rgb) : rgb;
  });
}

constexpr OperatorEntry kEntries[] = {{"ImageDecoder", 1, 1, lower_image_decoder}};

}  // namespace

OperatorEntries image_operators() { return kEntries; }

}  // namespace ortolan::engine
