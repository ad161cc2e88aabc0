#include "compiler/te/te.h"

#include <inttypes.h>

#include "base/checked.h"
#include "compiler/loops/ranges.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/size_vars.h"

// Tensors are entered among the IR's expressions, by their address.
static td_te *new_tensor(td_ir *ir, td_te contents) {
  td_te *te = td_arena_copy(&ir->arena, &contents, sizeof contents);
  td_map_put(&ir->arena, &ir->interned, te, te);
  return te;
}

bool td_is_tensor(const td_ir *ir, const td_buffer *buffer) {
  return td_map_get(&ir->interned, buffer);
}

// The extent, or after keeping the mistake one that will do.
static td_expr checked_extent(td_ir *ir, const char *name, td_expr extent) {
  if (!extent) td_ir_fail(ir, TD_INVALID, "the extent of %s is NULL", name);
  else if (!td_is_index(extent))
    td_ir_fail(ir, TD_INVALID, "the extent of %s is %s, not int64", name,
               td_dtype_name(extent->type));
  else if (td_is_const(extent) &&
           (extent->value.integer < 0 || extent->value.integer > TD_MAX_TENSOR_BYTES))
    td_ir_fail(ir, TD_INVALID, "the extent of %s cannot be %" PRId64, name, extent->value.integer);
  else return extent;
  return td_index(ir, 1);
}

static td_expr new_axis(td_ir *ir, const char *name, td_expr extent) {
  return td_counter(ir, name, td_static_range(ir, extent).high);
}

// Whether the shape is refused.
static bool refuse_size(td_ir *ir, td_dtype type, const td_shape *shape) {
  td_status status = td_check_size(type, shape);
  if (!status) return false;
  td_ir_fail(ir, td_status_code(status), "%s", td_status_message(status));
  td_status_free(status);
  return true;
}

td_te *td_declare(td_ir *ir, const char *name, td_dtype type, int rank, const td_expr *extents) {
  static const char *const axis_names[TD_MAX_RANK] = {"i0", "i1", "i2", "i3", "i4",
                                                      "i5", "i6", "i7", "i8", "i9"};
  TD_NEEDS(ir, ir, NULL);
  TD_NEEDS(ir, name, td_declare(ir, "unnamed", type, rank, extents));
  if (type.lanes > 1) td_ir_fail(ir, TD_INVALID, "the elements of %s cannot be vectors", name);
  td_shape least = {rank}; // with 0 for the extents that come at run time
  if (refuse_size(ir, type, &least)) rank = least.rank = rank < 0 ? 0 : TD_MAX_RANK, extents = NULL;
  td_te *te = new_tensor(ir, (td_te){{name, td_with_lanes(td_known_type(ir, type), 1), rank}, ir});
  for (int i = 0; i < rank; i++) {
    te->buffer.shape[i] = checked_extent(ir, name, extents ? extents[i] : NULL);
    if (td_is_const(te->buffer.shape[i])) least.dims[i] = te->buffer.shape[i]->value.integer;
  }
  bool is_too_large = refuse_size(ir, type, &least);
  for (int i = 0; i < rank; i++) {
    if (is_too_large) te->buffer.shape[i] = td_index(ir, 1);
    te->axes[i] = new_axis(ir, axis_names[i], te->buffer.shape[i]);
  }
  return te;
}

td_te *td_placeholder(td_ir *ir, const char *name, td_dtype type, td_shape shape) {
  bool is_refused = refuse_size(ir, type, &shape);
  td_expr extents[TD_MAX_RANK];
  for (int i = 0; i < TD_MAX_RANK && i < shape.rank; i++)
    extents[i] = td_index(ir, is_refused ? 1 : shape.dims[i]);
  return td_declare(ir, name, type, shape.rank, extents);
}

td_te *td_constant_te(td_ir *ir, const char *name, const td_tensor *value) {
  TD_NEEDS(ir, ir && value, td_compute(ir, name, (td_shape){0}));
  td_te *te = td_placeholder(ir, name, value->type, value->shape);
  te->data = value->data;
  te->is_constant = true;
  return te;
}

// The definition will give the type. Until then it is the widest, for the check of its size.
td_te *td_compute(td_ir *ir, const char *name, td_shape shape) {
  return td_placeholder(ir, name, TD_F64, shape);
}

td_expr td_reduce_axis_over(td_te *te, const char *name, td_expr extent) {
  TD_NEEDS(NULL, te, NULL);
  TD_NEEDS(te->ir, name, td_index(te->ir, 0));
  extent = checked_extent(te->ir, name, extent);
  if (te->body) {
    td_ir_fail(te->ir, TD_INVALID, "%s is already defined, so it can get no more axes",
               te->buffer.name);
    return td_index(te->ir, 0);
  }
  td_expr axis = new_axis(te->ir, name, extent);
  TD_PUSH(&te->ir->arena, &te->reduce_axes, axis);
  TD_PUSH(&te->ir->arena, &te->reduce_extents, extent);
  return axis;
}

td_expr td_reduce_axis(td_te *te, const char *name, int64_t extent) {
  TD_NEEDS(NULL, te, NULL);
  return td_reduce_axis_over(te, name, td_index(te->ir, extent));
}

typedef struct {
  td_te *te;
  td_arena arena;
  td_map noted; // buffers
  bool reads_sizes;
} read_collector;

static bool note_read(td_expr e, void *context) {
  read_collector *self = context;
  td_te *te = self->te;
  self->reads_sizes |= td_is_size_var(e);
  if (e->kind != TD_LOAD || td_map_get(&self->noted, e->buffer)) return false;
  td_map_put(&self->arena, &self->noted, e->buffer, e);
  if (td_is_tensor(te->ir, e->buffer)) TD_PUSH(&te->ir->arena, &te->reads, td_te_of(e->buffer));
  else
    td_ir_fail(te->ir, TD_INVALID, "%s reads %s, which is not a tensor of its IR", te->buffer.name,
               e->buffer->name);
  return false;
}

static bool note_allocation(td_stmt s, void *context) {
  read_collector *self = context;
  if (s->kind == TD_ALLOCATE) td_map_put(&self->arena, &self->noted, s->allocate.buffer, s);
  return false;
}

static void find_reads(td_te *te, size_t count, const td_expr *bodies) {
  read_collector collector = {te};
  te->reads = (td_tes){0};
  if (te->procedure) {
    td_map_put(&collector.arena, &collector.noted, &te->buffer, te);
    td_any_stmt(te->procedure, note_allocation, &collector);
    td_any_expr_in(te->procedure, note_read, &collector);
  }
  for (size_t i = 0; i < count; i++) td_any_expr(bodies[i], note_read, &collector);
  for (size_t i = 0; i < te->reduce_extents.count; i++)
    td_any_expr(te->reduce_extents.items[i], note_read, &collector);
  td_arena_release(&collector.arena);
  te->is_constant = te->reads.count > 0 && !collector.reads_sizes;
  for (int i = 0; i < td_rank(te); i++) te->is_constant &= td_is_const(te->buffer.shape[i]);
  for (size_t i = 0; i < te->reads.count; i++) te->is_constant &= te->reads.items[i]->is_constant;
}

static td_te *set_body(td_te *te, td_expr body) {
  te->body = body;
  te->buffer.type = td_with_lanes(body->type, 1);
  return te;
}

// `part` is what a definition was given.
static bool can_define(const td_te *te, const void *part, bool reduces) {
  const char *fault = !te                            ? "is NULL"
                      : !part                        ? "is defined with NULL"
                      : te->procedure || te->reducer ? "is already defined"
                      : !reduces && td_is_reduction(te)
                          ? "has reduction axes, so it must be defined as a reduction"
                          : NULL;
  if (fault)
    td_ir_fail(te ? te->ir : NULL, TD_INVALID, "%s %s",
               te ? te->buffer.name : "the tensor to define", fault);
  return !fault;
}

td_te *td_define(td_te *te, td_expr body) {
  if (!can_define(te, body, false)) return te;
  find_reads(te, 1, &body);
  return set_body(te, body);
}

td_te *td_define_reduction(td_te *te, td_expr_kind combiner, td_expr term) {
  if (!can_define(te, term, true)) return te;
  bool is_logical = combiner == TD_AND || combiner == TD_OR,
       is_arithmetic = combiner == TD_ADD || combiner == TD_MUL;
  if (!is_logical && !is_arithmetic && combiner != TD_MIN && combiner != TD_MAX) {
    td_ir_fail(te->ir, TD_INVALID, "%s: a reduction is a sum, product, min, max, and or or",
               te->buffer.name);
    return te;
  }
  if (is_logical ? td_is_float(term->type) : is_arithmetic && td_is_bool(term->type)) {
    td_ir_fail(te->ir, TD_INVALID, "%s: this reduction is not defined for %s", te->buffer.name,
               td_dtype_name(term->type));
    return te;
  }
  te->combiner = combiner;
  find_reads(te, 1, &term);
  return set_body(te, term);
}

td_reducer *td_create_reducer(td_ir *ir, size_t count, const td_expr *identities) {
  TD_NEEDS(ir, ir, NULL);
  TD_NEEDS(ir, td_all_given(count, identities), td_create_reducer(ir, 0, NULL));
  td_expr *operands = TD_NEW_ARRAY(&ir->arena, td_expr, 2 * count);
  for (size_t i = 0; i < count; i++) {
    operands[i] = td_at(td_declare(ir, "left", identities[i]->type, 0, NULL), NULL);
    operands[count + i] = td_at(td_declare(ir, "right", identities[i]->type, 0, NULL), NULL);
  }
  td_reducer reducer = {count, td_arena_copy(&ir->arena, identities, count * sizeof *identities),
                        operands, operands + count, TD_NEW_ARRAY(&ir->arena, td_expr, count)};
  return td_arena_copy(&ir->arena, &reducer, sizeof reducer);
}

static bool is_foreign_to_reducer(td_expr e, void *context) {
  const td_reducer *reducer = context;
  for (size_t i = 0; i < reducer->count; i++)
    if (e == reducer->left[i] || e == reducer->right[i]) return false;
  return e->kind == TD_LOAD || e->kind == TD_VAR;
}

static const char *fault_of_reducer(const td_reducer *reducer, const td_expr *terms) {
  for (size_t i = 0; i < reducer->count; i++) {
    td_expr identity = reducer->identities[i], combined = reducer->combined[i];
    if (!terms[i]) return "has a term that is NULL";
    if (!td_is_const(identity)) return "has an identity that is not a constant";
    if (!combined || td_any_expr(combined, is_foreign_to_reducer, (void *)reducer))
      return "must combine each value from `left` and `right` alone";
    if (!td_dtype_equal(combined->type, identity->type) ||
        !td_dtype_equal(terms[i]->type, identity->type))
      return "has a term or a result of another type than its identity";
  }
  return reducer->count ? NULL : "has no values";
}

td_tes td_define_reductions(td_te *te, const td_reducer *reducer, const td_expr *terms) {
  TD_NEEDS(te ? te->ir : NULL, te && reducer, (td_tes){0});
  td_ir *ir = te->ir;
  td_tes all = {TD_NEW_ARRAY(&ir->arena, td_te *, reducer->count), reducer->count, reducer->count};
  for (size_t i = 0; i < all.count; i++) all.items[i] = te;
  if (!can_define(te, terms, true)) return all;
  const char *fault = fault_of_reducer(reducer, terms);
  if (fault) {
    td_ir_fail(ir, TD_INVALID, "the reducer of %s %s", te->buffer.name, fault);
    return all;
  }
  te->reducer = reducer;
  te->siblings = all;
  find_reads(te, all.count, terms);
  set_body(te, terms[0]);
  for (size_t i = 1; i < all.count; i++) {
    all.items[i] = set_body(new_tensor(ir, *te), terms[i]);
    all.items[i]->buffer.name = td_arena_printf(&ir->arena, "%s.%zu", te->buffer.name, i);
  }
  return all;
}

int td_sibling_position(const td_te *te, const td_buffer *buffer) {
  for (size_t i = 0; i < td_value_count(te); i++)
    if (&td_sibling(te, i)->buffer == buffer) return (int)i;
  return -1;
}

typedef struct {
  const td_reducer *reducer;
  const td_expr *totals, *terms;
} step;

static td_expr fill_in_operand(td_ir *ir, td_expr e, void *context) {
  (void)ir;
  const step *self = context;
  for (size_t i = 0; i < self->reducer->count; i++) {
    if (e == self->reducer->left[i]) return self->totals[i];
    if (e == self->reducer->right[i]) return self->terms[i];
  }
  return e;
}

td_expr td_combine(const td_te *te, size_t position, const td_expr *totals, const td_expr *terms) {
  if (!te->reducer) return td_binary(te->ir, te->combiner, totals[0], terms[0]);
  return td_rewrite_expr(te->ir, te->reducer->combined[position], fill_in_operand,
                         &(step){te->reducer, totals, terms});
}

td_te *td_define_procedure(td_te *te, td_stmt procedure) {
  if (!can_define(te, procedure, false)) return te;
  te->procedure = procedure;
  find_reads(te, 0, NULL);
  return set_body(te, td_number(te->ir, td_type(te), 0));
}

td_expr td_at(const td_te *te, const td_expr *indices) {
  TD_NEEDS(NULL, te, NULL);
  return td_load(te->ir, &te->buffer, td_rank(te), indices);
}

td_expr td_at_checked(const td_te *te, size_t count, const td_expr *indices) {
  TD_NEEDS(NULL, te, NULL);
  if (count == (size_t)td_rank(te)) return td_at(te, indices);
  td_ir_fail(te->ir, TD_INVALID, "%s has %d dimensions, not %zu", te->buffer.name, td_rank(te),
             count);
  return td_number(te->ir, td_type(te), 0);
}

td_expr td_reduction_identity(const td_te *te) {
  if (te->reducer) return te->reducer->identities[td_sibling_position(te, &te->buffer)];
  switch (te->combiner) {
  case TD_MIN: return td_highest(te->ir, td_type(te));
  case TD_MAX: return td_lowest(te->ir, td_type(te));
  case TD_AND: return td_const(te->ir, td_type(te), (td_scalar){-1});
  default: return td_number(te->ir, td_type(te), te->combiner == TD_MUL);
  }
}

static void visit(td_ir *ir, td_te *te, td_map *seen, td_tes *order) {
  static const char is_open;
  const void *state = td_map_get(seen, te);
  if (state == &is_open)
    td_ir_fail(ir, TD_INVALID, "%s is defined in terms of itself", te->buffer.name);
  if (state) return;
  td_map_put(&ir->arena, seen, te, &is_open);
  for (size_t i = 0; i < te->reads.count; i++) visit(ir, te->reads.items[i], seen, order);
  td_map_put(&ir->arena, seen, te, te);
  TD_PUSH(&ir->arena, order, te);
}

td_tes td_te_order(td_ir *ir, const td_tes *inputs, const td_tes *outputs) {
  td_map seen = {0};
  td_tes order = {0};
  for (size_t i = 0; i < inputs->count; i++)
    td_map_put(&ir->arena, &seen, inputs->items[i], inputs->items[i]);
  for (size_t i = 0; i < outputs->count; i++) visit(ir, outputs->items[i], &seen, &order);
  return order;
}
