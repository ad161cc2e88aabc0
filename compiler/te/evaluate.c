#include "compiler/te/evaluate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "compiler/loops/arithmetic.h"
#include "compiler/loops/rewrite.h"
#include "compiler/te/check.h"

typedef struct {
  td_scalar value;
  uint64_t round; // when it was computed: shared nodes are evaluated once per term
} slot;

typedef struct {
  void *data;
  bool *is_known; // by element; NULL once all are
} contents;

typedef struct {
  td_ir *ir;
  td_arena arena;
  td_map contents; // by buffer
  slot *slots;     // by node id
  uint64_t round;
} evaluator;

static td_scalar evaluate(evaluator *self, td_expr e);
static td_scalar element_of(evaluator *self, const td_buffer *buffer, int64_t position);

// -1 after a failure.
static int64_t position_of(evaluator *self, td_expr load) {
  const td_te *te = td_te_of(load->buffer);
  int64_t flat = 0;
  for (int i = 0; i < load->count; i++) {
    int64_t index = evaluate(self, load->args[i]).integer;
    int64_t extent = te->buffer.shape[i]->value.integer;
    if (index < 0 || index >= extent) {
      td_ir_fail(self->ir, TD_INVALID, "index %" PRId64 " is outside axis %d of %s", index, i,
                 te->buffer.name);
      return -1;
    }
    flat = flat * extent + index;
  }
  return flat;
}

static td_scalar read_element(evaluator *self, td_expr load) {
  int64_t position = position_of(self, load);
  return position < 0 ? (td_scalar){0} : element_of(self, load->buffer, position);
}

static td_scalar evaluate_node(evaluator *self, td_expr e) {
  if (e->kind == TD_LOAD) return read_element(self, e);
  if (e->kind == TD_GUARD)
    return evaluate(self, e->args[evaluate(self, e->args[0]).integer ? 1 : 2]);
  td_scalar args[3] = {0};
  for (int i = 0; i < e->count; i++) args[i] = evaluate(self, e->args[i]);
  return e->kind == TD_SELECT ? args[args[0].integer ? 1 : 2] : td_compute_scalar(e, args);
}

static td_scalar evaluate(evaluator *self, td_expr e) {
  if (td_is_const(e)) return e->value;
  slot *known = &self->slots[e->id];
  if (e->kind != TD_VAR && known->round != self->round)
    *known = (slot){evaluate_node(self, e), self->round};
  return known->value;
}

static void set_axes(evaluator *self, const td_te *te, int64_t position) {
  for (int i = td_rank(te); i-- > 0;) {
    int64_t extent = te->buffer.shape[i]->value.integer;
    self->slots[te->axes[i]->id].value.integer = position % extent;
    position /= extent;
  }
  self->round++;
}

// The reducer's operands are loads, whose values are simply remembered in advance.
static void apply_reducer(evaluator *self, const td_te *te, td_scalar *totals, td_scalar *terms) {
  const td_reducer *reducer = te->reducer;
  for (size_t i = 0; i < reducer->count; i++) terms[i] = evaluate(self, td_sibling(te, i)->body);
  self->round++;
  for (size_t i = 0; i < reducer->count; i++) {
    self->slots[reducer->left[i]->id] = (slot){totals[i], self->round};
    self->slots[reducer->right[i]->id] = (slot){terms[i], self->round};
  }
  for (size_t i = 0; i < reducer->count; i++) totals[i] = evaluate(self, reducer->combined[i]);
}

static void reduce_from(evaluator *self, const td_te *te, size_t axis, td_scalar *totals) {
  if (axis < te->reduce_axes.count) {
    int64_t extent = evaluate(self, te->reduce_extents.items[axis]).integer;
    for (int64_t i = 0; i < extent && !self->ir->error; i++) {
      self->slots[te->reduce_axes.items[axis]->id].value.integer = i;
      self->round++;
      reduce_from(self, te, axis + 1, totals);
    }
  } else if (te->reducer) {
    apply_reducer(self, te, totals, totals + te->reducer->count);
  } else {
    struct td_expr_node combine = {te->combiner, td_type(te), .count = 2,
                                   .args = (td_expr[]){te->body, te->body}};
    totals[1] = evaluate(self, te->body);
    totals[0] = td_compute_scalar(&combine, totals);
  }
}

static td_scalar compute_element(evaluator *self, const td_te *te, int64_t position) {
  set_axes(self, te, position);
  if (!td_is_reduction(te)) return evaluate(self, te->body);
  size_t count = td_value_count(te);
  td_scalar pair[2], *totals = count == 1 ? pair : TD_NEW_ARRAY(&self->arena, td_scalar, 2 * count);
  for (size_t i = 0; i < count; i++) totals[i] = td_reduction_identity(td_sibling(te, i))->value;
  reduce_from(self, te, 0, totals);
  return totals[td_sibling_position(te, &te->buffer)];
}

// `data` may be NULL. So is the result, after a failure.
static contents *reserve(evaluator *self, const td_buffer *buffer, void *data) {
  contents *memory = td_map_get(&self->contents, buffer);
  if (memory || self->ir->error) return memory;
  size_t bytes = (size_t)td_buffer_elements(buffer) * td_dtype_bytes(buffer->type);
  if (!data && (self->ir->error = td_arena_alloc_data(&self->arena, bytes, &data))) return NULL;
  memory = td_arena_copy(&self->arena, &(contents){data}, sizeof *memory);
  td_map_put(&self->arena, &self->contents, buffer, memory);
  return memory;
}

static void execute(evaluator *self, td_stmt s) {
  if (self->ir->error) return;
  self->round++; // memory may have changed
  if (s->kind == TD_STORE) {
    td_expr target = s->store.target;
    td_scalar value = evaluate(self, s->store.value);
    int64_t position = position_of(self, target);
    if (position >= 0)
      td_store_scalar(target->type, reserve(self, target->buffer, NULL)->data, position, value);
  } else if (s->kind == TD_FOR) {
    for (int64_t i = 0, end = evaluate(self, s->loop.extent).integer; i < end; i++) {
      self->slots[s->loop.var->id].value.integer = i;
      execute(self, s->loop.body);
    }
  } else if (s->kind == TD_IF) {
    execute(self, td_stmt_child(s, !evaluate(self, s->branch.condition).integer));
  } else {
    if (s->kind == TD_ALLOCATE) reserve(self, s->allocate.buffer, NULL);
    for (size_t i = 0; td_stmt_child(s, i); i++) execute(self, td_stmt_child(s, i));
  }
}

static td_scalar element_of(evaluator *self, const td_buffer *buffer, int64_t position) {
  const contents *memory = td_map_get(&self->contents, buffer);
  if (memory->is_known && !memory->is_known[position]) {
    td_store_scalar(buffer->type, memory->data, position,
                    compute_element(self, td_te_of(buffer), position));
    memory->is_known[position] = true;
  }
  return td_load_scalar(buffer->type, memory->data, position);
}

static td_status unknown(const td_te *te) {
  return td_fail(TD_INVALID, "%s is not known until run time", te->buffer.name);
}

// Computes the tensor into `data`, or into memory of its own. If `lazily`, that waits for each
// read.
static td_status prepare(evaluator *self, const td_te *te, void *data, bool lazily) {
  int64_t elements = td_buffer_elements(&te->buffer);
  if (!te->body && !te->data) return unknown(te);
  if (!te->body && data) memcpy(data, te->data, (size_t)elements * td_dtype_bytes(td_type(te)));
  contents *memory = reserve(self, &te->buffer, te->body ? data : (void *)te->data);
  if (!memory || !te->body) return td_ir_take_error(self->ir);
  if (te->procedure) {
    execute(self, te->procedure);
  } else if (lazily) {
    void *flags;
    TD_TRY(td_arena_alloc_data(&self->arena, (size_t)elements, &flags));
    memory->is_known = memset(flags, 0, (size_t)elements);
  } else {
    for (int64_t i = 0; i < elements && !self->ir->error; i++)
      td_store_scalar(td_type(te), memory->data, i, compute_element(self, te, i));
  }
  return td_ir_take_error(self->ir);
}

static td_tes all_tensors(td_te *te) {
  return td_te_order(te->ir, &(td_tes){0}, &(td_tes){&te, 1});
}

static td_status prepare_all(evaluator *self, td_te *result, void *out, bool lazily) {
  td_tes order = all_tensors(result);
  for (size_t i = 0; i < order.count; i++) {
    if (td_buffer_elements(&order.items[i]->buffer) < 0) return unknown(order.items[i]);
    td_check_definition(order.items[i]);
  }
  TD_TRY(td_ir_take_error(self->ir));
  self->slots = TD_NEW_ARRAY(&self->arena, slot, self->ir->node_count);
  for (size_t i = 0; i < order.count; i++)
    TD_TRY(prepare(self, order.items[i], order.items[i] == result ? out : NULL, lazily));
  return TD_OK;
}

td_status td_evaluate(td_te *te, void *out) {
  TD_TRY_GIVEN(te && (out || !td_buffer_elements(&te->buffer)));
  evaluator self = {te->ir};
  td_status status = prepare_all(&self, te, out, false);
  td_arena_release(&self.arena);
  return status;
}

td_status td_evaluate_elements(td_te *te, size_t count, const int64_t *positions, td_scalar *out) {
  TD_TRY_GIVEN(te && (!count || (positions && out)));
  evaluator self = {te->ir};
  td_status status = prepare_all(&self, te, NULL, true);
  for (size_t i = 0; i < count && !status; i++) {
    if (positions[i] >= 0 && positions[i] < td_buffer_elements(&te->buffer))
      out[i] = element_of(&self, &te->buffer, positions[i]);
    else
      td_ir_fail(te->ir, TD_INVALID, "%s has no element %" PRId64, te->buffer.name, positions[i]);
    status = td_ir_take_error(te->ir);
  }
  td_arena_release(&self.arena);
  return status;
}

static int64_t terms_per_element(const td_te *te) {
  int64_t count = 1;
  for (size_t i = 0; i < te->reduce_axes.count; i++)
    if (!td_checked_mul(count, td_most_values(te->reduce_axes.items[i]), &count)) return INT64_MAX;
  return count;
}

int64_t td_evaluation_cost(td_te *te) {
  td_tes order = all_tensors(te);
  int64_t total = 0, terms;
  for (size_t i = 0; i < order.count; i++) {
    const td_te *stage = order.items[i];
    if (!stage->body) continue;
    int64_t per_element = terms_per_element(stage);
    int64_t elements = stage->procedure
                           ? (int64_t)fmin(td_most_statements_run(stage->procedure), 1e18)
                           : td_buffer_elements(&stage->buffer);
    if (!td_checked_mul(elements, per_element, &terms) || !td_checked_add(total, terms, &total))
      return INT64_MAX;
  }
  return total;
}
