#include "compiler/loops/expr.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/loops/arithmetic.h"
#include "devices/cpu/kernel.h"
#include "devices/targets/dots.h"

enum { MAX_WEIGHT = 1 << 24 };

// A primitive that is given a NULL stage has no way to its IR.
static _Thread_local td_ir unknown_ir;

static void adopt_stray_mistake(td_ir *ir) {
  td_status stray = unknown_ir.error;
  unknown_ir.error = TD_OK;
  if (ir->error) td_status_free(stray);
  else ir->error = stray;
}

void td_ir_fail(td_ir *ir, td_code code, const char *format, ...) {
  if (!ir) ir = &unknown_ir;
  adopt_stray_mistake(ir);
  if (ir->error) return;
  va_list args;
  va_start(args, format);
  ir->error = td_vfail(code, format, args);
  va_end(args);
}

td_status td_ir_take_error(td_ir *ir) {
  if (!ir) ir = &unknown_ir;
  adopt_stray_mistake(ir);
  td_status error = ir->error;
  ir->error = TD_OK;
  return error;
}

void td_ir_release(td_ir *ir) {
  if (!ir) return;
  td_status_free(td_ir_take_error(ir));
  td_arena_release(&ir->arena);
  *ir = (td_ir){0};
}

bool td_all_given(size_t count, const td_expr *items) {
  for (size_t i = 0; i < count; i++)
    if (!items || !items[i]) return false;
  return true;
}

td_dtype td_known_type(td_ir *ir, td_dtype type) {
  if (type.lanes && (td_dtype_is_known(td_with_lanes(type, 1)) || td_is_bfloat(type))) return type;
  td_ir_fail(ir, TD_INVALID, "there is no type of code %d with %d bits and %d lanes", type.code,
             type.bits, type.lanes);
  return TD_F32;
}

static bool are_lanes(td_ir *ir, int lanes) {
  bool valid = lanes >= 1 && lanes <= UINT16_MAX;
  if (!valid) td_ir_fail(ir, TD_INVALID, "a vector has 1 to %d lanes, not %d", UINT16_MAX, lanes);
  return valid;
}

// The union is compared as an integer, so a node starts zeroed and -0.0 differs from 0.0.
static bool same_node(const void *left, const void *right) {
  td_expr a = left, b = right;
  return a->kind == b->kind && td_dtype_equal(a->type, b->type) &&
         a->value.integer == b->value.integer && a->count == b->count &&
         (!a->count || memcmp(a->args, b->args, (size_t)a->count * sizeof(td_expr)) == 0);
}

static td_expr intern(td_ir *ir, struct td_expr_node node) {
  uint64_t hash =
      td_hash_mix((uint64_t)node.kind << 24 | (uint64_t)node.type.lanes << 8 | node.type.bits,
                  (uint64_t)node.value.integer);
  node.weight = 1;
  for (int i = 0; i < node.count; i++) {
    hash = td_hash_mix(hash, node.args[i]->id);
    if (node.weight < MAX_WEIGHT)
      node.weight += node.args[i]->weight < MAX_WEIGHT ? node.args[i]->weight : MAX_WEIGHT;
  }
  td_expr known = td_map_get_hashed(&ir->interned, hash, &node, same_node);
  if (known) return known;
  node.id = ir->node_count++;
  node.args = td_arena_copy(&ir->arena, node.args, (size_t)node.count * sizeof(td_expr));
  td_expr copy = td_arena_copy(&ir->arena, &node, sizeof node);
  td_map_put_hashed(&ir->arena, &ir->interned, hash, copy, same_node, copy);
  return copy;
}

// Interns an operation, or computes it if its arguments are constants.
static td_expr fold(td_ir *ir, struct td_expr_node node) {
  td_scalar values[3];
  for (int i = 0; i < node.count; i++) {
    if (!td_is_const(node.args[i])) return intern(ir, node);
    values[i] = node.args[i]->value;
  }
  return td_const(ir, node.type, td_compute_scalar(&node, values));
}

td_expr td_const(td_ir *ir, td_dtype type, td_scalar value) {
  TD_NEEDS(ir, ir, NULL);
  type = td_known_type(ir, type);
  td_dtype scalar = td_with_lanes(type, 1);
  return td_broadcast(
      ir, intern(ir, (struct td_expr_node){TD_CONST, scalar, .value = td_round_to(scalar, value)}),
      type.lanes);
}

td_expr td_index(td_ir *ir, int64_t value) {
  TD_NEEDS(ir, ir, NULL);
  return intern(ir, (struct td_expr_node){TD_CONST, TD_INDEX, .value = {value}});
}

td_expr td_number(td_ir *ir, td_dtype type, double value) {
  type = td_known_type(ir, type);
  return td_const(ir, type,
                  td_convert_scalar(TD_F64, td_with_lanes(type, 1), (td_scalar){.real = value}));
}

td_expr td_lowest(td_ir *ir, td_dtype type) {
  return td_number(ir, type, td_is_bool(type) ? 0 : -INFINITY);
}
td_expr td_highest(td_ir *ir, td_dtype type) { return td_number(ir, type, INFINITY); }

td_expr td_var_of(td_ir *ir, const td_variable *variable) {
  struct td_expr_node node = {TD_VAR, TD_INDEX};
  node.variable = variable;
  return intern(ir, node);
}

td_expr td_var(td_ir *ir, const char *name, td_interval range) {
  TD_NEEDS(ir, ir && name, td_index(ir, 0));
  return td_var_of(ir, td_arena_copy(&ir->arena, &(td_variable){name, range}, sizeof(td_variable)));
}

td_expr td_counter(td_ir *ir, const char *name, int64_t count) {
  return td_var(ir, name, (td_interval){0, count > 0 ? count - 1 : 0});
}

td_expr td_load(td_ir *ir, const td_buffer *buffer, int count, const td_expr *indices) {
  if (count < 0 || count > TD_MAX_RANK) {
    td_ir_fail(ir, TD_INVALID, "a load has 0 to %d indices, not %d", TD_MAX_RANK, count);
    return td_index(ir, 0);
  }
  TD_NEEDS(ir, ir && buffer && buffer->name && td_all_given((size_t)count, indices),
           td_index(ir, 0));
  struct td_expr_node node = {TD_LOAD, td_known_type(ir, buffer->type), .count = count,
                              .args = indices};
  node.buffer = buffer;
  for (int i = 0; i < count; i++) {
    if (!td_dtype_equal(td_with_lanes(indices[i]->type, 1), TD_INDEX)) {
      td_ir_fail(ir, TD_INVALID, "an index into %s is %s, not int64", buffer->name,
                 td_dtype_name(indices[i]->type));
      return td_number(ir, node.type, 0);
    }
    if (indices[i]->type.lanes > 1) node.type.lanes = indices[i]->type.lanes;
  }
  return intern(ir, node);
}

td_expr td_broadcast(td_ir *ir, td_expr value, int lanes) {
  TD_NEEDS(ir, ir && value, td_index(ir, 0));
  if (value->type.lanes != 1 || lanes == 1 || !are_lanes(ir, lanes)) return value;
  return intern(ir, (struct td_expr_node){TD_BROADCAST, td_with_lanes(value->type, lanes),
                                          .count = 1, .args = &value});
}

td_expr td_ramp(td_ir *ir, td_expr base, td_expr stride, int lanes) {
  TD_NEEDS(ir, ir && base && stride, td_index(ir, 0));
  if (td_is_float(base->type) || base->type.lanes != 1 ||
      !td_dtype_equal(base->type, stride->type)) {
    td_ir_fail(ir, TD_INVALID, "a ramp's base and stride must be scalar integers of one type");
    return base;
  }
  if (lanes == 1 || !are_lanes(ir, lanes)) return base;
  return intern(ir, (struct td_expr_node){TD_RAMP, td_with_lanes(base->type, lanes), .count = 2,
                                          .args = (td_expr[]){base, stride}});
}

td_expr td_dot(td_ir *ir, td_expr inputs, td_expr weights, int lanes) {
  TD_NEEDS(ir, ir && inputs && weights, td_index(ir, 0));
  int given = inputs->type.lanes, all = weights->type.lanes;
  if (lanes < 1 || all % lanes || (given != all && given != all / lanes)) {
    td_ir_fail(ir, TD_INVALID, "%d inputs and %d weights do not make %d dot products", given, all,
               lanes);
    return td_number(ir, TD_I32, 0);
  }
  td_dtype sum = TD_I32;
  td_widened_by_dots(td_with_lanes(inputs->type, 1), &sum);
  return intern(ir, (struct td_expr_node){TD_DOT, td_with_lanes(sum, lanes), .count = 2,
                                          .args = (td_expr[]){inputs, weights}});
}

td_expr td_pair_dot(td_ir *ir, td_expr first, td_expr second, td_expr weights) {
  td_dtype sum = TD_I32;
  td_widened_by_dots(td_with_lanes(first->type, 1), &sum);
  sum = td_with_lanes(sum, 2 * weights->type.lanes / first->type.lanes);
  return intern(ir, (struct td_expr_node){TD_PAIR_DOT, sum, .count = 3,
                                          .args = (td_expr[]){first, second, weights}});
}

static bool unify(td_ir *ir, td_expr *a, td_expr *b) {
  *a = td_broadcast(ir, *a, (*b)->type.lanes);
  *b = td_broadcast(ir, *b, (*a)->type.lanes);
  if (td_dtype_equal((*a)->type, (*b)->type)) return true;
  td_ir_fail(ir, TD_INVALID, "operands are of different types, %s and %s",
             td_dtype_name((*a)->type), td_dtype_name((*b)->type));
  return false;
}

// Integers only: in floating point, -0.0 + 0.0 is +0.0 and NaN * 0 is NaN.
static td_expr apply_identity(td_ir *ir, td_expr_kind kind, td_expr a, td_expr b) {
  bool logical = td_is_bool(a->type);
  switch (kind) {
  case TD_ADD: return td_is_int(b, 0) ? a : td_is_int(a, 0) ? b : NULL;
  case TD_SUB: return td_is_int(b, 0) ? a : NULL;
  case TD_MUL:
    return td_is_int(b, 1) || td_is_int(a, 0) ? a : td_is_int(a, 1) || td_is_int(b, 0) ? b : NULL;
  case TD_DIV: return td_is_int(b, 1) ? a : NULL;
  case TD_MOD: return td_is_int(b, 1) ? td_number(ir, a->type, 0) : NULL;
  case TD_AND:
    return !logical                             ? NULL
           : td_is_int(b, 1) || td_is_int(a, 0) ? a
           : td_is_int(a, 1) || td_is_int(b, 0) ? b
                                                : NULL;
  case TD_OR:
    return !logical                             ? NULL
           : td_is_int(b, 0) || td_is_int(a, 1) ? a
           : td_is_int(a, 0) || td_is_int(b, 1) ? b
                                                : NULL;
  default: return NULL;
  }
}

td_expr td_binary(td_ir *ir, td_expr_kind kind, td_expr a, td_expr b) {
  TD_NEEDS(ir, ir && a && b, td_index(ir, 0));
  if (kind < TD_ADD || kind > TD_LE) {
    td_ir_fail(ir, TD_INVALID, "kind %d is not an operation on two values", kind);
    return a;
  }
  bool valid = unify(ir, &a, &b), bitwise = kind >= TD_AND && kind <= TD_SHR;
  td_dtype type = td_is_comparison(kind) ? td_with_lanes(TD_BOOL, a->type.lanes) : a->type;
  if (td_is_float(a->type) ? bitwise : kind == TD_POW || (td_is_bool(a->type) && kind <= TD_POW)) {
    td_ir_fail(ir, TD_INVALID, "this operation is not defined for %s", td_dtype_name(a->type));
    valid = false;
  }
  if (!valid) return td_number(ir, type, 0);
  td_expr shortcut = apply_identity(ir, kind, a, b);
  return shortcut
             ? shortcut
             : fold(ir, (struct td_expr_node){kind, type, .count = 2, .args = (td_expr[]){a, b}});
}

bool td_is_condition(td_ir *ir, td_expr e) {
  if (!td_is_bool(e->type))
    td_ir_fail(ir, TD_INVALID, "a condition is %s, not bool", td_dtype_name(e->type));
  return td_is_bool(e->type);
}

static td_expr choose(td_ir *ir, td_expr_kind kind, td_expr condition, td_expr then,
                      td_expr otherwise) {
  then = td_broadcast(ir, then, condition->type.lanes);
  if (!td_is_condition(ir, condition)) return then;
  if (!unify(ir, &then, &otherwise) || then == otherwise || td_is_int(condition, 1)) return then;
  if (td_is_int(condition, 0)) return otherwise;
  return intern(ir, (struct td_expr_node){kind, then->type, .count = 3,
                                          .args = (td_expr[]){condition, then, otherwise}});
}

td_expr td_select(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise) {
  TD_NEEDS(ir, ir && condition && then && otherwise, td_index(ir, 0));
  return choose(ir, TD_SELECT, condition, then, otherwise);
}

td_expr td_guard(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise) {
  TD_NEEDS(ir, ir && condition && then && otherwise, td_index(ir, 0));
  return choose(ir, TD_GUARD, condition, then, otherwise);
}

static td_expr convert(td_ir *ir, td_expr_kind kind, td_dtype type, td_expr value) {
  type.lanes = value->type.lanes;
  type = td_known_type(ir, type);
  if (td_dtype_equal(type, value->type)) return value;
  return fold(ir, (struct td_expr_node){kind, type, .count = 1, .args = &value});
}

td_expr td_cast(td_ir *ir, td_dtype type, td_expr value) {
  TD_NEEDS(ir, ir && value, td_index(ir, 0));
  return convert(ir, TD_CAST, type, value);
}

td_expr td_bitcast(td_ir *ir, td_dtype type, td_expr value) {
  TD_NEEDS(ir, ir && value, td_index(ir, 0));
  if (type.bits == value->type.bits) return convert(ir, TD_BITCAST, type, value);
  td_ir_fail(ir, TD_INVALID, "%s and %s differ in width", td_dtype_name(value->type),
             td_dtype_name(type));
  return td_number(ir, type, 0);
}

#define MATH_ROW(name) {#name, name##f, name},
static const td_math_function math_functions[] = {TD_MATH_FUNCTIONS(MATH_ROW)};

td_expr td_math(td_ir *ir, const char *function, td_expr value) {
  TD_NEEDS(ir, ir && function && value, td_index(ir, 0));
  struct td_expr_node node = {TD_MATH, value->type, .count = 1, .args = &value};
  for (size_t i = 0; i < TD_COUNT(math_functions); i++)
    if (td_streq(math_functions[i].name, function)) node.function = &math_functions[i];
  if (node.function && td_is_float(value->type)) return fold(ir, node);
  td_ir_fail(ir, TD_INVALID, "%s is not defined for %s", function, td_dtype_name(value->type));
  return value;
}

td_expr td_fused_multiply_add(td_ir *ir, td_expr a, td_expr b, td_expr c) {
  if (!unify(ir, &a, &b) || !unify(ir, &a, &c) || !unify(ir, &a, &b)) return a;
  return fold(ir, (struct td_expr_node){TD_FMA, a->type, .count = 3, .args = (td_expr[]){a, b, c}});
}

td_expr td_with_args(td_ir *ir, td_expr e, const td_expr *args) {
  if (!e->count || memcmp(e->args, args, (size_t)e->count * sizeof(td_expr)) == 0) return e;
  switch (e->kind) {
  case TD_LOAD: return td_load(ir, e->buffer, e->count, args);
  case TD_SELECT:
  case TD_GUARD: return choose(ir, e->kind, args[0], args[1], args[2]);
  case TD_CAST:
  case TD_BITCAST: return convert(ir, e->kind, e->type, args[0]);
  case TD_MATH: return td_math(ir, e->function->name, args[0]);
  case TD_RAMP: return td_ramp(ir, args[0], args[1], e->type.lanes);
  case TD_BROADCAST: return td_broadcast(ir, args[0], e->type.lanes);
  case TD_PAIR_DOT: return td_pair_dot(ir, args[0], args[1], args[2]);
  case TD_FMA: return td_fused_multiply_add(ir, args[0], args[1], args[2]);
  case TD_DOT: return td_dot(ir, args[0], args[1], e->type.lanes);
  default: return td_binary(ir, e->kind, args[0], args[1]);
  }
}

static td_expr with_constant(td_ir *ir, td_expr_kind kind, td_expr a, int64_t b) {
  return td_binary(ir, kind, a, a ? td_cast(ir, a->type, td_index(ir, b)) : NULL);
}

td_expr td_addi(td_ir *ir, td_expr a, int64_t b) { return with_constant(ir, TD_ADD, a, b); }
td_expr td_muli(td_ir *ir, td_expr a, int64_t b) { return with_constant(ir, TD_MUL, a, b); }
td_expr td_divi(td_ir *ir, td_expr a, int64_t b) { return with_constant(ir, TD_DIV, a, b); }
td_expr td_modi(td_ir *ir, td_expr a, int64_t b) { return with_constant(ir, TD_MOD, a, b); }
td_expr td_not(td_ir *ir, td_expr condition) { return with_constant(ir, TD_XOR, condition, 1); }

td_expr td_in_range(td_ir *ir, td_expr index, int64_t low, int64_t end) {
  td_expr from = td_le(ir, td_index(ir, low), index);
  return td_and(ir, from, td_lt(ir, index, td_index(ir, end)));
}
