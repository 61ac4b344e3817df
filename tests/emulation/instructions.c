// Plain models of the instructions that the compiler cannot express with AVX2 by itself. See translate.py.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define VECTOR(name, element, bytes) typedef element name __attribute__((vector_size(bytes)))
VECTOR(Floats, float, 64);
VECTOR(Longs, int64_t, 64);
VECTOR(Ints, int32_t, 64);
VECTOR(Shorts, int16_t, 64);
VECTOR(Bytes, int8_t, 64);
VECTOR(HalfLongs, int64_t, 32);
VECTOR(HalfShorts, int16_t, 32);

#define EACH(Result, expression)                                                              \
  Result result;                                                                              \
  for (int i = 0; i < (int)(sizeof result / sizeof result[0]); ++i) result[i] = (expression); \
  return result

static int32_t clamp(int32_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : x; }

Floats model_max_ps_512(Floats a, Floats b, int rounding) { EACH(Floats, a[i] > b[i] ? a[i] : b[i]); }
Floats model_min_ps_512(Floats a, Floats b, int rounding) { EACH(Floats, a[i] < b[i] ? a[i] : b[i]); }
Floats model_permvar_sf_512(Floats a, Ints at) { EACH(Floats, a[at[i] & 15]); }
Longs model_permvar_di_512(Longs a, Longs at) { EACH(Longs, a[at[i] & 7]); }
Shorts model_permvar_hi_512(Shorts a, Shorts at) { EACH(Shorts, a[at[i] & 31]); }
Shorts model_vpermi2var_hi_512(Shorts a, Shorts at, Shorts b) { EACH(Shorts, (at[i] & 32 ? b : a)[at[i] & 31]); }

Floats model_mask_rndscale_ps_512(Floats a, int mode, Floats rest, uint16_t mask, int rounding) {
  EACH(Floats, mask >> i & 1 ? (mode == 8 ? rintf : mode == 9 ? floorf : mode == 10 ? ceilf : truncf)(a[i]) : rest[i]);
}

Ints model_mask_cvttps2dq_512(Floats a, Ints rest, uint16_t mask, int rounding) {
  EACH(Ints, !(mask >> i & 1) ? rest[i] : fabsf(a[i]) < 0x1p31F ? (int32_t)a[i] : INT32_MIN);
}

HalfShorts model_mask_vcvtps2ph_512(Floats a, int mode, HalfShorts rest, uint16_t mask) {
  EACH(HalfShorts, mask >> i & 1 ? __builtin_bit_cast(int16_t, (_Float16)a[i]) : rest[i]);
}

// Packing takes from each operand in turn, 16 bytes at a time.
Shorts model_packssdw_512(Ints a, Ints b) { EACH(Shorts, clamp((i & 4 ? b : a)[i / 8 * 4 + i % 4], -32768, 32767)); }
Bytes model_packuswb_512(Shorts a, Shorts b) { EACH(Bytes, clamp((i & 8 ? b : a)[i / 16 * 8 + i % 8], 0, 255)); }

Ints model_pmaddw_d_512(Shorts a, Shorts b) { EACH(Ints, (int64_t)a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]); }

Shorts model_pmaddubs_w_512(Bytes a, Bytes b) {
  EACH(Shorts, clamp((uint8_t)a[2 * i] * b[2 * i] + (uint8_t)a[2 * i + 1] * b[2 * i + 1], -32768, 32767));
}

Longs model_psad_bw_512(Bytes a, Bytes b) {
  Longs sums = {};
  for (int i = 0; i < 64; ++i) sums[i / 8] += abs((uint8_t)a[i] - (uint8_t)b[i]);
  return sums;
}

Longs model_pternlog_q_512(Longs a, Longs b, Longs c, int table) {
  Longs result = {};
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// What the kernels spell out in assembly.
Longs model_vpmaddwd_8(Longs a, Longs b, Longs sum) {
  return (Longs)((Ints)sum + model_pmaddw_d_512((Shorts)a, (Shorts)b));
}

Longs model_vpmaddubsw_8(Longs a, Longs b, const Shorts* ones, Longs sum) {
  return (Longs)((Ints)sum + model_pmaddw_d_512(model_pmaddubs_w_512((Bytes)a, (Bytes)b), *ones));
}

#define ADD_QUADS                                                                                             \
  for (int i = 0; i < (int)sizeof sum; ++i) ((uint32_t*)&sum)[i / 4] += ((uint8_t*)&a)[i] * ((int8_t*)&b)[i]; \
  return sum

Longs model_vpdpbusd_8(Longs a, Longs b, Longs sum) { ADD_QUADS; }
HalfLongs model_vpdpbusd_4(HalfLongs a, HalfLongs b, HalfLongs sum) { ADD_QUADS; }

// The tests then take these instruction sets for present.
_Bool has_it(void) { return 1; }
