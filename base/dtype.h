// Element types: DLPack's, with TVM's convention that bool is a one-bit unsigned stored in a byte.
#pragma once

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef DLDataType td_dtype;

#define TD_DTYPE(code, bits) ((td_dtype){code, bits, 1})
#define TD_BOOL TD_DTYPE(kDLUInt, 1)
#define TD_I8 TD_DTYPE(kDLInt, 8)
#define TD_I16 TD_DTYPE(kDLInt, 16)
#define TD_I32 TD_DTYPE(kDLInt, 32)
#define TD_I64 TD_DTYPE(kDLInt, 64)
#define TD_U8 TD_DTYPE(kDLUInt, 8)
#define TD_U16 TD_DTYPE(kDLUInt, 16)
#define TD_U32 TD_DTYPE(kDLUInt, 32)
#define TD_U64 TD_DTYPE(kDLUInt, 64)
#define TD_F16 TD_DTYPE(kDLFloat, 16)
// Only what passes between kernels has this type. It is not "known", and its name does not parse.
#define TD_BF16 TD_DTYPE(kDLBfloat, 16)
#define TD_F32 TD_DTYPE(kDLFloat, 32)
#define TD_F64 TD_DTYPE(kDLFloat, 64)

static inline bool td_dtype_equal(td_dtype a, td_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
static inline bool td_is_float(td_dtype type) {
  return type.code == kDLFloat || type.code == kDLBfloat;
}
static inline bool td_is_signed(td_dtype type) { return type.code == kDLInt; }
static inline bool td_is_bool(td_dtype type) { return type.bits == 1; }
static inline size_t td_dtype_bytes(td_dtype type) {
  return (size_t)(type.bits + 7) / 8 * type.lanes;
}
static inline td_dtype td_with_lanes(td_dtype type, int lanes) {
  return (td_dtype){type.code, type.bits, (uint16_t)lanes};
}

// A type has a name in each of three worlds: "float32", "FP32" and "f4".
typedef enum { TD_NAMING_TVM, TD_NAMING_PROTOCOL, TD_NAMING_NUMPY } td_naming;

bool td_dtype_is_known(td_dtype type);
const char *td_dtype_name_in(td_naming naming, td_dtype type);
bool td_dtype_parse_in(td_naming naming, const char *name, td_dtype *out);
static inline const char *td_dtype_name(td_dtype type) {
  return td_dtype_name_in(TD_NAMING_TVM, type);
}

// One element: `real` for floating-point types, otherwise `integer` (the bits, for uint64).
typedef union {
  int64_t integer;
  double real;
} td_scalar;

td_scalar td_load_scalar(td_dtype type, const void *data, int64_t index);
// Integers wrap, and reals round to nearest even.
void td_store_scalar(td_dtype type, void *data, int64_t index, td_scalar value);
double td_scalar_to_real(td_dtype type, td_scalar value);
// The range of an integer type; uint64's largest comes back as its bits, -1.
int64_t td_lowest_integer(td_dtype type);
int64_t td_highest_integer(td_dtype type);

static inline bool td_is_bfloat(td_dtype type) { return type.code == kDLBfloat && type.bits == 16; }
uint16_t td_bfloat_from_float(float value);
float td_half_to_float(uint16_t half);
uint16_t td_half_from_double(double value);
