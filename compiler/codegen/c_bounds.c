#include "compiler/codegen/c_bounds.h"

#include <string.h>

#include "compiler/codegen/memory_plan.h"
#include "compiler/sizes/size.h"

enum { MAX_SWEEPS = 64 };

typedef struct {
  const td_plan *plan;
  td_plan_entry *largest;
  td_interval *symbols, *formulas; // by epoch, and by formula
} bounder;

static bool narrow(td_interval *range, td_interval to) {
  td_interval old = *range;
  *range = (td_interval){td_max64(old.low, to.low), td_min64(old.high, to.high)};
  return range->low != old.low || range->high != old.high;
}

static void bound_formulas(const bounder *self) {
  static const td_size_kind kinds[] = {[TD_FORMULA_ADD] = TD_SIZE_ADD,
                                       [TD_FORMULA_MUL] = TD_SIZE_MUL,
                                       [TD_FORMULA_DIV] = TD_SIZE_DIV,
                                       [TD_FORMULA_MIN] = TD_SIZE_MIN,
                                       [TD_FORMULA_MAX] = TD_SIZE_MAX};
  for (size_t i = 0; i < self->plan->formulas.count; i++) {
    td_formula formula = self->plan->formulas.items[i];
    self->formulas[i] = formula.kind == TD_FORMULA_NUMBER ? (td_interval){formula.a, formula.a}
                        : formula.kind == TD_FORMULA_SYMBOL
                            ? self->symbols[formula.a]
                            : td_combine_ranges(kinds[formula.kind], self->formulas[formula.a],
                                                self->formulas[formula.b]);
  }
}

// Only a guard that is checked as soon as the symbol is bound says anything of it everywhere.
static bool apply_side(const bounder *self, const td_plan_guard *guard, size_t id, td_interval to) {
  const td_formula *formula = &self->plan->formulas.items[id];
  return formula->kind == TD_FORMULA_SYMBOL && (size_t)formula->a == guard->epoch &&
         narrow(&self->symbols[formula->a], to);
}

static bool apply_guard(const bounder *self, const td_plan_guard *guard) {
  td_interval left = self->formulas[guard->left], right = self->formulas[guard->right];
  if (guard->relation == TD_MUST_BROADCAST) return false;
  if (guard->relation == TD_MUST_NOT_EXCEED) {
    left.high = INT64_MAX;
    right.low = INT64_MIN;
  }
  bool has_changed = apply_side(self, guard, guard->left, right);
  return apply_side(self, guard, guard->right, left) || has_changed;
}

static void bound_entries(const bounder *self, td_shape *assigned) {
  const td_plan *plan = self->plan;
  for (size_t i = 0; i < plan->entries.count; i++) {
    const td_plan_entry *entry = &plan->entries.items[i];
    for (int axis = 0; entry->extents && axis < entry->shape.rank; axis++)
      if (entry->shape.dims[axis] == TD_FREE_DIM)
        self->largest[i].shape.dims[axis] = td_max64(self->formulas[entry->extents[axis]].high, 0);
  }
  memset(assigned, 0, plan->entries.count * sizeof *assigned);
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_entry_ids *ids = &plan->nodes.items[i].inputs;
    size_t count = td_node_is(&plan->nodes.items[i], TD_ASSIGN) ? ids->count / 2 : 0;
    for (size_t j = 0; j < count; j++) {
      const td_shape *value = &self->largest[ids->items[j]].shape;
      td_shape *variable = &assigned[ids->items[count + j]];
      for (variable->rank = 0; variable->rank < value->rank; variable->rank++)
        variable->dims[variable->rank] =
            td_max64(variable->dims[variable->rank], value->dims[variable->rank]);
    }
  }
  for (size_t i = 0; i < plan->entries.count; i++)
    for (int axis = 0; axis < assigned[i].rank; axis++)
      self->largest[i].shape.dims[axis] =
          td_min64(self->largest[i].shape.dims[axis], assigned[i].dims[axis]);
}

// Every sweep gives true bounds, and tighter ones than the last. Returns whether it learnt more.
static bool sweep(const bounder *self, td_shape *assigned) {
  const td_plan *plan = self->plan;
  bool has_learnt = false;
  bound_formulas(self);
  bound_entries(self, assigned);
  for (size_t i = 0; i < plan->guards.count; i++)
    has_learnt |= apply_guard(self, &plan->guards.items[i]);
  for (size_t i = 0, epoch = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    epoch += td_node_is(node, TD_BIND);
    if (node->binds_extent)
      has_learnt |=
          narrow(&self->symbols[epoch],
                 (td_interval){0, self->largest[node->inputs.items[0]].shape.dims[node->axis]});
  }
  return has_learnt;
}

static td_status size_node(const bounder *self, const td_plan *largest, td_plan_node *node) {
  for (size_t i = node->first_output; i < node->first_output + node->output_count; i++)
    TD_TRY(td_check_size(self->largest[i].type, &self->largest[i].shape));
  int64_t scratch = self->formulas[node->scratch_formula].high,
          thread_scratch = self->formulas[node->thread_scratch_formula].high;
  if (td_max64(scratch, thread_scratch) > TD_MAX_TENSOR_BYTES)
    return td_fail(TD_EXHAUSTED, "its scratch memory is too large");
  node->scratch_bytes += (size_t)td_max64(scratch, 0);
  node->thread_scratch_bytes += (size_t)td_max64(thread_scratch, 0);
  for (size_t i = 0; td_node_is(node, TD_ASSIGN) && i < node->inputs.count / 2; i++)
    node->scratch_bytes += td_entry_bytes(largest, node->inputs.items[i]);
  return TD_OK;
}

static td_status refuse_unbounded(td_status status, const td_plan_node *node) {
  if (!status) return TD_OK;
  td_status_free(status);
  return td_fail(TD_UNSUPPORTED,
                 "node \"%s\": C needs a bound on each size, and nothing limits this one",
                 node->name);
}

td_status td_plan_at_its_largest(td_arena *arena, const td_plan *plan, td_plan *out) {
  size_t count = plan->entries.count;
  bounder self = {plan, td_arena_copy(arena, plan->entries.items, count * sizeof(td_plan_entry)),
                  TD_NEW_ARRAY(arena, td_interval, plan->nodes.count + 1),
                  TD_NEW_ARRAY(arena, td_interval, plan->formulas.count)};
  for (size_t i = 0; i <= plan->nodes.count; i++)
    self.symbols[i] = (td_interval){-TD_MAX_SIZE, TD_MAX_SIZE};
  for (size_t i = 0; i < count; i++) {
    td_shape *shape = &self.largest[i].shape;
    if (!td_producer_of(plan, i)->function && !td_shape_is_static(shape))
      return td_fail(TD_UNSUPPORTED, "C needs fixed inputs: give --shape for \"%s\"",
                     td_producer_of(plan, i)->name);
    for (int axis = 0; axis < shape->rank; axis++)
      if (shape->dims[axis] == TD_FREE_DIM) shape->dims[axis] = INT64_MAX;
  }
  td_shape *assigned = TD_NEW_ARRAY(arena, td_shape, count);
  for (int i = 0; i < MAX_SWEEPS && sweep(&self, assigned);) i++;

  *out = (td_plan){plan->nodes, plan->entries, plan->outputs};
  out->entries.items = self.largest;
  out->nodes.items =
      td_arena_copy(arena, plan->nodes.items, plan->nodes.count * sizeof(td_plan_node));
  for (size_t i = 0; i < out->nodes.count; i++)
    TD_TRY(refuse_unbounded(size_node(&self, out, &out->nodes.items[i]), &out->nodes.items[i]));
  td_plan_memory(out);
  return TD_OK;
}
