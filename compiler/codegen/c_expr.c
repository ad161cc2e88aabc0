// Expressions as C, without undefined behaviour. A float16 is computed in a float, and rounded
// after each step. A narrow integer may be held in any wider type, but always has its own value.
#include <assert.h>

#include "compiler/codegen/c_emitter.h"
#include "compiler/loops/rewrite.h"

// A larger expression goes into a temporary, so that sharing cannot blow the text up.
enum { MAX_INLINE_WEIGHT = 24 };

#define TEXT(...) td_arena_printf(self->arena, __VA_ARGS__)

static bool is_half(td_dtype type) { return td_is_float(type) && type.bits == 16; }

static const char *value_type(td_c_emitter *self, td_dtype type) {
  return is_half(type) ? "float" : td_c_stored_type(self->arena, type);
}

static const char *rounded(td_c_emitter *self, td_dtype type, const char *value) {
  return is_half(type) ? TEXT("td_from_half(td_to_half(%s))", value) : value;
}

static const char *converted(td_c_emitter *self, td_dtype type, const char *value) {
  return TEXT("((%s)%s)", value_type(self, type), value);
}

static const char *constant(td_c_emitter *self, td_expr e) {
  const char *text = td_c_literal(self->arena, is_half(e->type) ? TD_F32 : e->type, e->value);
  return *text == '-' ? TEXT("(%s)", text) : text;
}

static const char *from_memory(td_c_emitter *self, td_dtype type, const char *stored) {
  return is_half(type)      ? TEXT("td_from_half(%s)", stored)
         : td_is_bool(type) ? TEXT("(%s != 0)", stored)
                            : stored;
}

static const char *to_memory(td_c_emitter *self, td_dtype type, const char *value) {
  return is_half(type) ? TEXT("td_to_half(%s)", value) : value;
}

static const char *element(td_c_emitter *self, td_expr load) {
  const char *index = td_c_expr(self, load->args[0]);
  return TEXT("%s[%s]", (const char *)td_map_get(&self->names, load->buffer), index);
}

static const char *cast(td_c_emitter *self, td_dtype from, td_dtype to, const char *x) {
  if (td_is_bool(to)) return TEXT("(%s != 0)", x);
  if (is_half(to)) return rounded(self, to, x);
  if (!td_is_float(from) || td_is_float(to)) return converted(self, to, x);
  if (to.bits == 64) return TEXT("td_to_%s(%s)", value_type(self, to), x);
  const char *exact = from.bits == 64 || to.bits == 32 ? "double" : "float";
  return converted(self, to,
                   TEXT("td_clamp_%s(%s, %lld, %lld)", exact, x, (long long)td_lowest_integer(to),
                        (long long)td_highest_integer(to)));
}

static const char *bitcast(td_c_emitter *self, td_dtype from, td_dtype to, const char *x) {
  return from_memory(self, to,
                     TEXT("((union { %s from; %s to; }){%s}).to",
                          td_c_stored_type(self->arena, from), td_c_stored_type(self->arena, to),
                          to_memory(self, from, x)));
}

static const char *infix(td_c_emitter *self, td_expr_kind kind, const char *a, const char *b) {
  static const char *const signs[] = {
      [TD_ADD] = "+", [TD_SUB] = "-", [TD_MUL] = "*", [TD_DIV] = "/",  [TD_AND] = "&",
      [TD_MOD] = "%", [TD_OR] = "|",  [TD_XOR] = "^", [TD_SHL] = "<<", [TD_SHR] = ">>",
      [TD_EQ] = "==", [TD_NE] = "!=", [TD_LT] = "<",  [TD_LE] = "<="};
  return TEXT("(%s %s %s)", a, signs[kind], b);
}

// Whether its text has that type in C too, and not a wider one.
static bool is_exactly_uint32(td_expr e) {
  if (!td_dtype_equal(e->type, TD_U32)) return false;
  if (e->kind == TD_DIV || e->kind == TD_MOD) return is_exactly_uint32(e->args[0]);
  return e->kind <= TD_MUL || e->kind == TD_CAST;
}

static const char *integer_operation(td_c_emitter *self, td_expr e, const char *a, const char *b) {
  td_dtype type = e->type, wrapping = type.bits == 64 ? TD_U64 : TD_U32;
  bool divides = e->kind == TD_DIV || e->kind == TD_MOD;
  if (divides && type.code == kDLUInt && td_is_const(e->args[1]) && !td_is_int(e->args[1], 0))
    return infix(self, e->kind, a, b);
  if (divides)
    return converted(self, type,
                     TEXT("td_%s_%s(%s, %s)", e->kind == TD_DIV ? "div" : "mod",
                          td_is_signed(type) ? "int64_t" : "uint64_t", a, b));
  if (e->kind == TD_SHL || e->kind == TD_SHR) {
    a = converted(self, e->kind == TD_SHL ? wrapping : type, a);
    return converted(self, type, infix(self, e->kind, a, TEXT("(%s & %d)", b, type.bits - 1)));
  }
  // Indices do not overflow, and a C compiler can only vectorise them if it may assume so.
  if (e->kind > TD_MUL || (td_is_signed(type) && type.bits == 64 && !td_reads_memory(e)))
    return infix(self, e->kind, a, b);
  if (is_exactly_uint32(e->args[0]) && is_exactly_uint32(e->args[1]))
    return infix(self, e->kind, a, b);
  return converted(
      self, type, infix(self, e->kind, converted(self, wrapping, a), converted(self, wrapping, b)));
}

static const char *binary(td_c_emitter *self, td_expr e, const char *a, const char *b) {
  td_dtype type = e->args[0]->type;
  if (td_is_comparison(e->kind)) return infix(self, e->kind, a, b);
  if (e->kind == TD_MIN || e->kind == TD_MAX || e->kind == TD_TAIL) {
    bool fits_int32 = !td_is_float(type) && type.bits - td_is_signed(type) < 32;
    td_dtype wide = fits_int32 ? TD_I32 : type.code == kDLUInt ? TD_U64 : type;
    return TEXT("td_%s_%s(%s, %s)", e->kind == TD_MAX ? "max" : "min", value_type(self, wide), a,
                b);
  }
  if (!td_is_float(type)) return integer_operation(self, e, a, b);
  if (e->kind != TD_MOD && e->kind != TD_POW)
    return rounded(self, type, infix(self, e->kind, a, b));
  return rounded(
      self, type,
      TEXT("%s%s(%s, %s)", e->kind == TD_MOD ? "fmod" : "pow", type.bits == 64 ? "" : "f", a, b));
}

static const char *operation(td_c_emitter *self, td_expr e) {
  if (e->kind == TD_CONST) return constant(self, e);
  if (e->kind == TD_LOAD) return from_memory(self, e->type, element(self, e));
  assert(e->count && e->count <= 3 && e->kind < TD_DOT);
  const char *x[3] = {0};
  for (int i = 0; i < e->count; i++) x[i] = td_c_expr(self, e->args[i]);
  switch (e->kind) {
  case TD_SELECT:
  case TD_GUARD: {
    // Between two literals, the result would be no wider than an int.
    const char *choice = TEXT("(%s ? %s : %s)", x[0], x[1], x[2]);
    return e->type.bits == 64 ? converted(self, e->type, choice) : choice;
  }
  case TD_CAST: return cast(self, e->args[0]->type, e->type, x[0]);
  case TD_BITCAST: return bitcast(self, e->args[0]->type, e->type, x[0]);
  case TD_MATH:
    return rounded(self, e->type,
                   TEXT("%s%s(%s)", e->function->name, e->type.bits == 64 ? "" : "f", x[0]));
  case TD_RAMP:
    return td_is_int(e->args[1], 1) ? TEXT("(%s + lane)", x[0])
                                    : TEXT("(%s + lane * %s)", x[0], x[1]);
  case TD_BROADCAST: return x[0];
  default: return binary(self, e, x[0], x[1]);
  }
}

// What an alternative needs must be computed only if it is chosen.
static const char *guard_with_statements(td_c_emitter *self, td_expr e) {
  const char *condition = td_c_expr(self, e->args[0]), *name = td_c_name(self, e, "t");
  td_c_line(self, "%s %s;", value_type(self, e->type), name);
  td_c_line(self, "if (%s) {", condition);
  for (int way = 1; way <= 2; way++) {
    size_t outer = self->temporaries.count;
    self->indent++;
    const char *value = td_c_expr(self, e->args[way]);
    td_c_line(self, "%s = %s;", name, value);
    self->indent--;
    td_c_forget(self, outer);
    td_c_line(self, way == 1 ? "} else {" : "}");
  }
  return name;
}

const char *td_c_expr(td_c_emitter *self, td_expr e) {
  const char *name = td_map_get(&self->names, e);
  if (name) return name;
  if (e->weight <= MAX_INLINE_WEIGHT || e->kind == TD_BROADCAST) return operation(self, e);
  if (e->kind == TD_GUARD) {
    name = guard_with_statements(self, e);
  } else {
    const char *value = operation(self, e);
    td_c_line(self, "const %s %s = %s;", value_type(self, e->type), name = td_c_name(self, e, "t"),
              value);
  }
  TD_PUSH(self->arena, &self->temporaries, e);
  return name;
}

void td_c_store(td_c_emitter *self, td_expr target, td_expr value) {
  const char *stored = to_memory(self, value->type, td_c_expr(self, value));
  td_c_line(self, "%s = %s;", element(self, target), stored);
}
