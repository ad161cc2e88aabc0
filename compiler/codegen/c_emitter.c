#include "compiler/codegen/c_emitter.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

void td_c_line(td_c_emitter *self, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_text_printf(&self->out, "%*s", 2 * self->indent, "");
  td_text_vprintf(&self->out, format, args);
  td_text_puts(&self->out, "\n");
  va_end(args);
}

char *td_c_identifier(td_arena *arena, const char *text) {
  char *name = td_arena_printf(arena, "%s%s", isalpha((unsigned char)*text) ? "" : "v", text);
  for (char *at = name; *at; at++)
    if (!isalnum((unsigned char)*at)) *at = '_';
  return name;
}

const char *td_c_string(td_arena *arena, const char *text) {
  td_text out = {0};
  td_text_puts(&out, "\"");
  for (const unsigned char *at = (const unsigned char *)text; *at; at++)
    td_text_printf(&out, isprint(*at) && !strchr("\"\\?", *at) ? "%c" : "\\%03o", *at);
  td_text_puts(&out, "\"");
  return td_arena_adopt(arena, out.data);
}

const char *td_c_name(td_c_emitter *self, const void *thing, const char *hint) {
  const char *name = td_arena_printf(self->arena, "%s_%zu", td_c_identifier(self->arena, hint),
                                     self->name_count++);
  td_map_put(self->arena, &self->names, thing, name);
  return name;
}

void td_c_forget(td_c_emitter *self, size_t count) {
  while (self->temporaries.count > count)
    td_map_put(self->arena, &self->names, self->temporaries.items[--self->temporaries.count], NULL);
}

const char *td_c_stored_type(td_arena *arena, td_dtype type) {
  if (td_is_float(type) && type.bits > 16) return type.bits == 64 ? "double" : "float";
  return td_arena_printf(arena, "%sint%d_t", td_is_signed(type) ? "" : "u",
                         td_is_bool(type) ? 8 : type.bits);
}

const char *td_c_literal(td_arena *arena, td_dtype type, td_scalar value) {
  if (td_is_signed(type))
    return value.integer == INT64_MIN ? "INT64_MIN"
                                      : td_arena_printf(arena, "%" PRId64, value.integer);
  if (!td_is_float(type))
    return td_arena_printf(arena, "%" PRIu64 "%s", (uint64_t)value.integer,
                           type.bits >= 32 ? "u" : "");
  if (!isfinite(value.real))
    return isnan(value.real) ? "NAN" : value.real > 0 ? "INFINITY" : "-INFINITY";
  const char *digits = td_arena_printf(arena, "%.*g", type.bits == 64 ? 17 : 9, value.real);
  return td_arena_printf(arena, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                         type.bits == 64 ? "" : "f");
}

#define EXTREMA(type)                                                                              \
  {"td_min_" type "(", type, type " a, " type " b) { return b < a ? b : a; }"}, {                  \
    "td_max_" type "(", type, type " a, " type " b) { return a < b ? b : a; }"                     \
  }
#define CLAMP(type)                                                                                \
  {                                                                                                \
    "td_clamp_" type "(", type,                                                                    \
        type " x, " type " low, " type " high) {\n"                                                \
             "  return x != x ? 0 : x < low ? low : x > high ? high : x;\n}"                       \
  }

// They have the meanings that loops/arithmetic.c gives the operations.
static const struct {
  const char *call, *result, *rest;
} helpers[] = {
    EXTREMA("float"),
    EXTREMA("double"),
    EXTREMA("int32_t"),
    EXTREMA("int64_t"),
    EXTREMA("uint64_t"),
    CLAMP("float"),
    CLAMP("double"),
    {"td_div_int64_t(", "int64_t",
     "int64_t a, int64_t b) {\n"
     "  if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);\n"
     "  return a / b - (a % b != 0 && (a < 0) != (b < 0));\n}"},
    {"td_mod_int64_t(", "int64_t",
     "int64_t a, int64_t b) {\n"
     "  if (b == 0 || b == -1) return 0;\n"
     "  return a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;\n}"},
    {"td_div_uint64_t(", "uint64_t", "uint64_t a, uint64_t b) { return b ? a / b : 0; }"},
    {"td_mod_uint64_t(", "uint64_t", "uint64_t a, uint64_t b) { return b ? a % b : 0; }"},
    {"td_to_int64_t(", "int64_t",
     "double x) {\n"
     "  return x != x ? 0 : x <= -0x1p63 ? INT64_MIN : x >= 0x1p63 ? INT64_MAX : (int64_t)x;\n}"},
    {"td_to_uint64_t(", "uint64_t",
     "double x) { return !(x > 0) ? 0 : x >= 0x1p64 ? UINT64_MAX : (uint64_t)x; }"},
    {"td_from_half(", "float",
     "uint16_t bits) {\n"
     "  int exponent = bits >> 10 & 31, fraction = bits & 1023;\n"
     "  float size = exponent == 31 ? (fraction ? NAN : INFINITY)\n"
     "               : exponent     ? ldexpf((float)(fraction + 1024), exponent - 25)\n"
     "                              : ldexpf((float)fraction, -24);\n"
     "  return bits >> 15 ? -size : size;\n}"},
    {"td_to_half(", "uint16_t",
     "double x) {\n"
     "  unsigned sign = signbit(x) ? 0x8000 : 0;\n"
     "  if (!(fabs(x) < 65520)) return (uint16_t)(sign | (x != x ? 0x7e00 : 0x7c00));\n"
     "  int exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);\n"
     "  double steps = nearbyint(ldexp(fabs(x), 10 - exponent));\n"
     "  return (uint16_t)(sign | ((unsigned)(exponent + 14) * 1024 + (unsigned)steps));\n}"},
};

const char *td_c_macro_name(td_arena *arena, const char *identifier) {
  char *macro = td_arena_strdup(arena, identifier);
  for (char *at = macro; *at; at++) *at = (char)toupper(*at);
  return macro;
}

void td_c_write_preamble(const char *code, td_text *out) {
  td_text_puts(out,
               "#include <float.h>\n#include <math.h>\n#include <stdint.h>\n#include <string.h>\n\n"
               "#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 2\n"
               "#error \"this code needs each float rounded as IEEE 754 says\"\n"
               "#endif\n\n");
  for (size_t i = 0; i < TD_COUNT(helpers); i++)
    if (strstr(code, helpers[i].call))
      td_text_printf(out, "static inline %s %s%s\n", helpers[i].result, helpers[i].call,
                     helpers[i].rest);
}
