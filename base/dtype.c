#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

static const struct {
  uint8_t code, bits;
  const char *names[3]; // by td_naming
} types[] = {
    {kDLUInt, 1, {"bool", "BOOL", "b1"}},      {kDLInt, 8, {"int8", "INT8", "i1"}},
    {kDLInt, 16, {"int16", "INT16", "i2"}},    {kDLInt, 32, {"int32", "INT32", "i4"}},
    {kDLInt, 64, {"int64", "INT64", "i8"}},    {kDLUInt, 8, {"uint8", "UINT8", "u1"}},
    {kDLUInt, 16, {"uint16", "UINT16", "u2"}}, {kDLUInt, 32, {"uint32", "UINT32", "u4"}},
    {kDLUInt, 64, {"uint64", "UINT64", "u8"}}, {kDLFloat, 16, {"float16", "FP16", "f2"}},
    {kDLFloat, 32, {"float32", "FP32", "f4"}}, {kDLFloat, 64, {"float64", "FP64", "f8"}},
};

static const char *const *names_of(td_dtype type) {
  for (size_t i = 0; i < TD_COUNT(types); i++)
    if (types[i].code == type.code && types[i].bits == type.bits) return types[i].names;
  return NULL;
}

bool td_dtype_is_known(td_dtype type) { return type.lanes == 1 && names_of(type); }

const char *td_dtype_name_in(td_naming naming, td_dtype type) {
  if (td_is_bfloat(type)) return "bfloat16";
  const char *const *names = names_of(type);
  return names && (unsigned)naming <= TD_NAMING_NUMPY ? names[naming] : "unknown";
}

bool td_dtype_parse_in(td_naming naming, const char *name, td_dtype *out) {
  if (!name || !out || (unsigned)naming > TD_NAMING_NUMPY) return false;
  for (size_t i = 0; i < TD_COUNT(types); i++) {
    if (strcmp(types[i].names[naming], name) != 0) continue;
    *out = TD_DTYPE(types[i].code, types[i].bits);
    return true;
  }
  return false;
}

// Elements go through memcpy because tensors inside files are not aligned.
td_scalar td_load_scalar(td_dtype type, const void *data, int64_t index) {
  size_t bytes = td_dtype_bytes(type);
  union {
    uint64_t bits;
    float single;
    double real;
  } element = {0};
  memcpy(&element, (const char *)data + (size_t)index * bytes, bytes);
  if (td_is_bfloat(type)) {
    element.bits <<= 16;
    type = TD_F32;
  }
  if (td_is_float(type)) {
    if (type.bits == 16) return (td_scalar){.real = td_half_to_float((uint16_t)element.bits)};
    return (td_scalar){.real = type.bits == 32 ? element.single : element.real};
  }
  if (td_is_bool(type)) return (td_scalar){element.bits != 0};
  int unused = td_is_signed(type) ? 64 - type.bits : 0;
  return (td_scalar){(int64_t)(element.bits << unused) >> unused};
}

void td_store_scalar(td_dtype type, void *data, int64_t index, td_scalar value) {
  size_t bytes = td_dtype_bytes(type);
  union {
    td_scalar whole;
    float single;
    uint16_t half;
  } element = {value};
  if (td_is_bool(type)) element.whole.integer = value.integer != 0;
  if (td_is_bfloat(type)) element.half = td_bfloat_from_float((float)value.real);
  else if (td_is_float(type) && type.bits == 16) element.half = td_half_from_double(value.real);
  if (td_is_float(type) && type.bits == 32) element.single = (float)value.real;
  memcpy((char *)data + (size_t)index * bytes, &element, bytes);
}

double td_scalar_to_real(td_dtype type, td_scalar value) {
  if (td_is_float(type)) return value.real;
  return td_is_signed(type) ? (double)value.integer : (double)(uint64_t)value.integer;
}

int64_t td_lowest_integer(td_dtype type) {
  return td_is_signed(type) ? -td_highest_integer(type) - 1 : 0;
}

int64_t td_highest_integer(td_dtype type) {
  return (int64_t)(UINT64_MAX >> (64 - type.bits + td_is_signed(type)));
}

uint16_t td_bfloat_from_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float td_half_to_float(uint16_t half) {
  int exponent = half >> 10 & 31, fraction = half & 1023;
  float magnitude =
      exponent ? ldexpf((float)(fraction + 1024), exponent - 25) : ldexpf((float)fraction, -24);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return half >> 15 ? -magnitude : magnitude;
}

uint16_t td_half_from_double(double value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  double magnitude = fabs(value);
  if (isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
  // The leading one adds 1 to the exponent field, and so does a fraction that rounds up to 2.
  return (uint16_t)(sign |
                    (((exponent + 14) << 10) + (int)nearbyint(ldexp(magnitude, 10 - exponent))));
}
