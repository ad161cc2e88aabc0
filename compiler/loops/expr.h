// Expressions: immutable and interned, so two are equal when they are the same pointer.
#pragma once

#include "base/checked.h"
#include "base/map.h"
#include "base/tensor.h"

// Owns expressions, statements and tensor expressions. Builders return no status: the first
// mistake is kept here, they go on with placeholders, and the driver asks once at the end.
typedef struct {
  td_arena arena;
  td_map interned;
  uint32_t node_count;
  td_status error;
} td_ir;

// Without an IR, the mistake is kept for the next one that this thread uses.
void td_ir_fail(td_ir *ir, td_code code, const char *format, ...) TD_PRINTF(3, 4);
// Hands the kept mistake, if any, to the caller.
td_status td_ir_take_error(td_ir *ir);
void td_ir_release(td_ir *ir);

// Leaves a builder unless the pointers in `condition` are all set. `ir` may be NULL.
#define TD_NEEDS(ir, condition, stand_in)                                                          \
  do {                                                                                             \
    if (condition) break;                                                                          \
    td_ir_fail(ir, TD_INVALID, "%s was given NULL", __func__);                                     \
    return stand_in;                                                                               \
  } while (0)

typedef enum {
  TD_CONST,
  TD_VAR,
  TD_LOAD, // the arguments are the indices
  // Integers wrap. Their division rounds down, and gives 0 for a divisor of 0.
  TD_ADD,
  TD_SUB,
  TD_MUL,
  TD_DIV,
  TD_MOD, // for floats, C's fmod
  TD_POW, // floats only
  TD_MIN, // these two give their first argument if either is NaN
  TD_MAX,
  TD_TAIL, // min(size, left) of a tile, with the promise that left >= 1
  TD_AND,  // bitwise, and so also logical
  TD_OR,
  TD_XOR,
  TD_SHL, // the count is taken modulo the width
  TD_SHR,
  TD_EQ,
  TD_NE,
  TD_LT,
  TD_LE,
  TD_SELECT, // evaluates both alternatives
  TD_GUARD,  // evaluates only the chosen one, so the other may read out of bounds
  TD_CAST,   // from float to integer it truncates and saturates, and NaN gives 0
  TD_BITCAST,
  TD_MATH, // a function of TD_MATH_FUNCTIONS
  TD_RAMP, // base, base + stride, and so on, one per lane
  TD_BROADCAST,
  TD_DOT,      // see td_dot
  TD_PAIR_DOT, // see td_pair_dot
  TD_FMA,      // see td_fused_multiply_add
} td_expr_kind;

#define TD_INDEX TD_I64

#define TD_ANY_INDEX ((td_interval){INT64_MIN, INT64_MAX})

typedef const struct td_expr_node *td_expr;

typedef struct {
  const char *name;
  td_dtype type;
  int rank;
  td_expr shape[TD_MAX_RANK];
  const char *scope;      // the memory that it lives in, such as "shared"; NULL for the usual one
  const int64_t *strides; // in elements; NULL if there are no gaps
} td_buffer;

typedef struct {
  const char *name;
  td_interval range; // holds wherever the variable is used
} td_variable;

typedef struct {
  const char *name;
  float (*single)(float);
  double (*twice)(double);
} td_math_function;

struct td_expr_node {
  td_expr_kind kind; // selects the union member
  td_dtype type;
  uint32_t id;     // the order of creation: stable from run to run, unlike the address
  uint32_t weight; // its size written out as a tree, saturating
  union {
    td_scalar value;
    const td_variable *variable;
    const td_buffer *buffer;
    const td_math_function *function;
  };
  int count;
  const td_expr *args;
};

// Whether the list is there, and none of its items is NULL.
bool td_all_given(size_t count, const td_expr *items);
// The type, or after keeping the mistake one that exists.
td_dtype td_known_type(td_ir *ir, td_dtype type);
// Keeps the mistake if it is not a bool.
bool td_is_condition(td_ir *ir, td_expr e);

td_expr td_const(td_ir *ir, td_dtype type, td_scalar value);
td_expr td_index(td_ir *ir, int64_t value);
// `value` converted to any type, as TD_CAST would.
td_expr td_number(td_ir *ir, td_dtype type, double value);
// The least and greatest value of a type; for floats, the infinities.
td_expr td_lowest(td_ir *ir, td_dtype type);
td_expr td_highest(td_ir *ir, td_dtype type);
// A new index variable, distinct from all others whatever its name.
td_expr td_var(td_ir *ir, const char *name, td_interval range);
// The same for one that the caller keeps.
td_expr td_var_of(td_ir *ir, const td_variable *variable);
// A variable that takes the values 0 to count - 1.
td_expr td_counter(td_ir *ir, const char *name, int64_t count);
td_expr td_load(td_ir *ir, const td_buffer *buffer, int count, const td_expr *indices);

// Operands have one type, except that a scalar is broadcast to match a vector.
td_expr td_binary(td_ir *ir, td_expr_kind kind, td_expr a, td_expr b);
td_expr td_select(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise);
td_expr td_guard(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise);
td_expr td_cast(td_ir *ir, td_dtype type, td_expr value);
td_expr td_bitcast(td_ir *ir, td_dtype type, td_expr value);
// a * b + c in float32, rounded once. Only LLVM's back end takes it.
td_expr td_fused_multiply_add(td_ir *ir, td_expr a, td_expr b, td_expr c);
td_expr td_math(td_ir *ir, const char *function, td_expr value);
td_expr td_ramp(td_ir *ir, td_expr base, td_expr stride, int lanes);
td_expr td_broadcast(td_ir *ir, td_expr value, int lanes);
// Cuts `weights` into `lanes` groups, and gives each group's dot product, widened. `inputs` has
// one group, which all share, or as many as `weights`. Both load consecutive elements of a type
// that devices/targets/dots.c lists. Weights from 0 to 127 may be masked with 127, to say so.
td_expr td_dot(td_ir *ir, td_expr inputs, td_expr weights, int lanes);
// Two groups of inputs, each with every group of weights. The two results of a group are adjacent.
td_expr td_pair_dot(td_ir *ir, td_expr first, td_expr second, td_expr weights);
// The same operation on other arguments.
td_expr td_with_args(td_ir *ir, td_expr e, const td_expr *args);

#define TD_BINARY_BUILDER(name, kind)                                                              \
  static inline td_expr name(td_ir *ir, td_expr a, td_expr b) { return td_binary(ir, kind, a, b); }
// clang-format off
TD_BINARY_BUILDER(td_add, TD_ADD)
TD_BINARY_BUILDER(td_sub, TD_SUB)
TD_BINARY_BUILDER(td_mul, TD_MUL)
TD_BINARY_BUILDER(td_div, TD_DIV)
TD_BINARY_BUILDER(td_mod, TD_MOD)
TD_BINARY_BUILDER(td_min, TD_MIN)
TD_BINARY_BUILDER(td_max, TD_MAX)
TD_BINARY_BUILDER(td_and, TD_AND)
TD_BINARY_BUILDER(td_or, TD_OR)
TD_BINARY_BUILDER(td_eq, TD_EQ)
TD_BINARY_BUILDER(td_ne, TD_NE)
TD_BINARY_BUILDER(td_lt, TD_LT)
TD_BINARY_BUILDER(td_le, TD_LE)
// clang-format on
#undef TD_BINARY_BUILDER

// With an integer constant of the first operand's type.
td_expr td_addi(td_ir *ir, td_expr a, int64_t b);
td_expr td_muli(td_ir *ir, td_expr a, int64_t b);
td_expr td_divi(td_ir *ir, td_expr a, int64_t b);
td_expr td_modi(td_ir *ir, td_expr a, int64_t b);
td_expr td_not(td_ir *ir, td_expr condition);
// low <= index < end
td_expr td_in_range(td_ir *ir, td_expr index, int64_t low, int64_t end);

static inline bool td_is_const(td_expr e) { return e->kind == TD_CONST; }
static inline bool td_is_index(td_expr e) { return td_dtype_equal(e->type, TD_INDEX); }
static inline bool td_is_int(td_expr e, int64_t value) {
  return td_is_const(e) && !td_is_float(e->type) && e->value.integer == value;
}
static inline bool td_is_comparison(td_expr_kind kind) { return kind >= TD_EQ && kind <= TD_LE; }
// How many values a loop's variable or a tensor's axis takes, at most.
static inline int64_t td_most_values(td_expr var) {
  return var->variable->range.high + (var->variable->range.high < INT64_MAX);
}
