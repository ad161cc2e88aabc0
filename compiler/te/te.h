// Tensor expressions say what is computed, and nothing about how. A tensor is declared, which gives
// it axes, and then defined in terms of them:
//   td_te *c = td_compute(ir, "c", TD_SHAPE(m, n));
//   td_expr i = c->axes[0], j = c->axes[1], k = td_reduce_axis(c, "k", depth);
//   td_define_reduction(c, TD_ADD, td_mul(ir, TD_AT(a, i, k), TD_AT(b, k, j)));
#pragma once

#include "compiler/loops/stmt.h"

typedef struct td_te td_te;
typedef TD_LIST(td_te *) td_tes;

// How a reduction of several values at once combines them. It must be associative and commutative.
typedef struct {
  size_t count;
  const td_expr *identities, *left, *right;
  td_expr *combined; // the caller sets these, in terms of `left` and `right`
} td_reducer;

struct td_te {
  td_buffer buffer; // first, so that a load leads back to its tensor
  td_ir *ir;
  td_expr axes[TD_MAX_RANK];
  td_exprs reduce_axes, reduce_extents;
  td_expr_kind combiner;     // of a reduction: TD_ADD, TD_MUL, TD_MIN, TD_MAX, TD_AND or TD_OR
  td_expr body;              // NULL for a placeholder
  td_stmt procedure;         // if set, it fills the tensor, and `body` only gives the type
  const td_reducer *reducer; // instead of the combiner
  td_tes siblings; // with a reducer: its values, this one included. They share their axes.
  td_tes reads;
  const void *data; // a placeholder's contents, if they are known now
  bool is_constant; // it reads constants and nothing else, so it can be computed ahead of time
};

td_te *td_placeholder(td_ir *ir, const char *name, td_dtype type, td_shape shape);
td_te *td_constant_te(td_ir *ir, const char *name, const td_tensor *value);
td_te *td_compute(td_ir *ir, const char *name, td_shape shape);
// For extents that are given at run time. Without a definition, it is a placeholder.
td_te *td_declare(td_ir *ir, const char *name, td_dtype type, int rank, const td_expr *extents);

td_expr td_reduce_axis(td_te *te, const char *name, int64_t extent);
// The extent may depend on the tensor's own axes and read other tensors, as a sparse row's does.
td_expr td_reduce_axis_over(td_te *te, const char *name, td_expr extent);
// These return `te`.
td_te *td_define(td_te *te, td_expr body);
td_te *td_define_reduction(td_te *te, td_expr_kind combiner, td_expr term);
// The identities are constants, and give the values their types.
td_reducer *td_create_reducer(td_ir *ir, size_t count, const td_expr *identities);
// Defines `te` as the first value, and returns all of them.
td_tes td_define_reductions(td_te *te, const td_reducer *reducer, const td_expr *terms);
// For what no formula can say, such as a sort. The statement stores every element of `te`, which
// was declared with its type, and may read them back. It is lowered as written, whatever the
// schedule. Its loops may have extents that read memory: each is computed once, before its loop.
td_te *td_define_procedure(td_te *te, td_stmt procedure);

td_expr td_at(const td_te *te, const td_expr *indices);
td_expr td_at_checked(const td_te *te, size_t count, const td_expr *indices);
#define TD_AT(te, ...)                                                                             \
  td_at_checked(te, sizeof((td_expr[]){__VA_ARGS__}) / sizeof(td_expr), (td_expr[]){__VA_ARGS__})

// Whether td_te_of holds for the buffer, and the tensor belongs to this IR.
bool td_is_tensor(const td_ir *ir, const td_buffer *buffer);
static inline td_te *td_te_of(const td_buffer *buffer) { return (td_te *)buffer; }
static inline bool td_is_reduction(const td_te *te) { return te->reduce_axes.count > 0; }
static inline bool td_can_inline(const td_te *te) { return !td_is_reduction(te) && !te->procedure; }
static inline int td_rank(const td_te *te) { return te->buffer.rank; }
static inline td_dtype td_type(const td_te *te) { return te->buffer.type; }
// The value that a reduction starts from.
td_expr td_reduction_identity(const td_te *te);
// The values that are computed together with `te`. Without a reducer, it is the only one.
static inline size_t td_value_count(const td_te *te) {
  return te->reducer ? te->reducer->count : 1;
}
static inline td_te *td_sibling(const td_te *te, size_t position) {
  return te->reducer ? te->siblings.items[position] : (td_te *)te;
}
// Which of them the buffer is, or -1.
int td_sibling_position(const td_te *te, const td_buffer *buffer);
// One step of the reduction, for value number `position`. `totals` and `terms` have all values.
td_expr td_combine(const td_te *te, size_t position, const td_expr *totals, const td_expr *terms);

// The tensors that `outputs` need, each after those it reads. The walk stops at `inputs`, which
// are left out.
td_tes td_te_order(td_ir *ir, const td_tes *inputs, const td_tes *outputs);
