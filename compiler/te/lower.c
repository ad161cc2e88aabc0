// Loops are built from the last stage to the first and from the inside out, so when a stage is
// placed, all the code that reads it exists and shows which part is needed.
#include "compiler/te/lower.h"

#include "base/checked.h"
#include "compiler/loops/distribute.h"
#include "compiler/loops/print.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/simplify.h"
#include "compiler/te/check.h"
#include "compiler/te/grid.h"
#include "compiler/te/pragmas.h"
#include "compiler/te/storage.h"

typedef struct {
  td_ir *ir;
  const td_schedule *schedule;
  td_function *function;
  td_map bodies; // by tensor, with the inlined stages substituted
  td_grid *grid; // of the root stage at hand, or NULL
} lowering;

static td_expr expand_inlined(td_ir *ir, td_expr e, void *context) {
  lowering *self = context;
  const td_stage *stage =
      e->kind == TD_LOAD ? td_stage_of(self->schedule, td_te_of(e->buffer)) : NULL;
  if (!stage || stage->location != TD_INLINE) return e;
  return td_substitute_all(ir, td_map_get(&self->bodies, e->buffer), (size_t)e->count,
                           stage->te->axes, e->args);
}

static td_stmt realize(lowering *self, const td_stage *stage, td_stmt reader);

static td_stmt realize_attached(lowering *self, const td_stage *parent, td_expr axis,
                                td_stmt body) {
  bool shares_memory = false;
  for (size_t i = self->schedule->stages.count; i-- > 0;) {
    const td_stage *stage = self->schedule->stages.items[i];
    if (!td_is_attached_at(stage, parent, axis)) continue;
    body = realize(self, stage, body);
    shares_memory |= self->grid && td_is_shared_stage(stage);
  }
  // No thread may fill the memory again while another still reads it.
  return shares_memory ? td_then(self->ir, body, td_barrier()) : body;
}

// One step of a reducer's values. Each may depend on all of the old ones.
static td_stmt combine_together(const td_te *te, const td_expr *targets, const td_expr *terms) {
  td_ir *ir = te->ir;
  size_t last = td_value_count(te) - 1;
  td_stmt step = td_store(ir, targets[last], td_combine(te, last, targets, terms));
  for (size_t i = last; i-- > 0;) {
    td_buffer *next = TD_NEW(&ir->arena, td_buffer);
    *next = (td_buffer){td_arena_printf(&ir->arena, "%s.next", targets[i]->buffer->name),
                        targets[i]->type, .scope = TD_STEP_SCOPE};
    td_expr held = td_load(ir, next, 0, NULL);
    td_stmt parts[] = {td_store(ir, held, td_combine(te, i, targets, terms)), step,
                       td_store(ir, targets[i], held)};
    step = td_allocate(ir, next, td_sequence(ir, 3, parts));
  }
  return step;
}

// What the innermost loop does, and for a reduction what must have been done before.
typedef struct {
  td_stmt step, start;
} statements;

static statements innermost_statements(lowering *self, const td_stage *stage,
                                       const td_loop_nest *nest) {
  td_ir *ir = self->ir;
  size_t count = td_value_count(stage->te);
  td_expr *targets = TD_NEW_ARRAY(&ir->arena, td_expr, 2 * count), *terms = targets + count;
  statements result = {td_nothing(), td_nothing()};
  for (size_t i = 0; i < count; i++) {
    const td_te *value = td_sibling(stage->te, i);
    targets[i] = td_at(value, nest->values.items);
    terms[i] = td_substitute_all(ir, td_map_get(&self->bodies, value), nest->axes.count,
                                 nest->axes.items, nest->values.items);
    if (stage->reduce_axes.count)
      result.start =
          td_then(ir, result.start, td_store(ir, targets[i], td_reduction_identity(value)));
    else result.step = td_then(ir, result.step, td_store(ir, targets[i], terms[i]));
  }
  if (stage->reduce_axes.count) result.step = combine_together(stage->te, targets, terms);
  result.step = td_if(ir, nest->reduce_condition, result.step, td_nothing());
  result.step = td_if(ir, nest->spatial_condition, result.step, td_nothing());
  result.start = td_if(ir, nest->spatial_condition, result.start, td_nothing());
  return result;
}

static td_stmt wrap_in_loop(const td_stage *stage, const td_loop_nest *nest, size_t position,
                            td_stmt body, bool stores_start) {
  td_ir *ir = stage->te->ir;
  const td_leaf *leaf = &stage->leaves.items[position];
  const td_nest_loop *loop = &nest->loops[position];
  td_expr condition = stores_start ? loop->start_condition : loop->condition;
  body = td_if(ir, condition, body, td_nothing());
  if (!td_is_grid_axis(leaf->kind)) body = td_for(ir, leaf->kind, loop->var, loop->extent, body);
  return td_add_notes(stage, leaf, body, stores_start);
}

// The position of the first loop that an intrinsic replaces, or the number of loops.
static size_t tensorized_from(const td_stage *stage) {
  size_t position = 0;
  while (position < stage->leaves.count && !stage->leaves.items[position].intrinsic) position++;
  for (size_t i = position; i < stage->leaves.count; i++) {
    const td_leaf *leaf = &stage->leaves.items[i];
    if (leaf->kind != TD_SERIAL && leaf->kind != TD_VECTORIZED)
      td_refuse_step(stage, leaf->axis,
                     "an intrinsic replaces it, so it cannot be parallel, unrolled or bound");
  }
  return position;
}

static td_loop_nest plan_loops(lowering *self, const td_stage *stage, const td_region *region) {
  td_stage expanded = *stage;
  expanded.reduce_extents = (td_exprs){0};
  for (size_t i = 0; i < stage->reduce_extents.count; i++)
    TD_PUSH(&self->ir->arena, &expanded.reduce_extents,
            td_rewrite_expr(self->ir, stage->reduce_extents.items[i], expand_inlined, self));
  td_loop_nest nest = td_plan_loop_nest(&expanded, region, self->grid);
  if (self->grid) td_add_bound_loops(self->grid, stage, &nest);
  return nest;
}

static td_stmt build_loops(lowering *self, const td_stage *stage, const td_region *region) {
  td_ir *ir = self->ir;
  if (stage->te->procedure)
    return td_rewrite_exprs_in(ir, stage->te->procedure, expand_inlined, self);
  td_loop_nest nest = plan_loops(self, stage, region);
  statements inside = innermost_statements(self, stage, &nest);
  // The start values are stored just outside the first reduction loop, under the spatial loops
  // inside it. An intrinsic's loops count as one.
  size_t innermost = tensorized_from(stage), start_at = 0;
  while (start_at < innermost && !stage->leaves.items[start_at].reduces) start_at++;

  for (size_t i = stage->leaves.count;; i--) {
    if (i == innermost && self->grid) {
      td_expr takes_part = td_thread_condition(self->grid, stage, &nest);
      inside.step = td_if(ir, takes_part, inside.step, td_nothing());
      inside.start = td_if(ir, takes_part, inside.start, td_nothing());
    }
    if (i == start_at) inside.step = td_then(ir, inside.start, inside.step);
    if (i == 0) return inside.step;
    const td_leaf *leaf = &stage->leaves.items[i - 1];
    td_check_pragmas(self->schedule, stage, leaf);
    td_stmt body = realize_attached(self, stage, leaf->axis, inside.step);
    body = td_add_prefetches(self->schedule, stage, leaf, nest.loops[i - 1].var, body);
    inside.step = wrap_in_loop(stage, &nest, i - 1, body, false);
    if (!leaf->reduces && i > start_at)
      inside.start = wrap_in_loop(stage, &nest, i - 1, inside.start, true);
  }
}

static td_stmt add_stage_notes(lowering *self, const td_stage *stage, td_stmt loops) {
  td_ir *ir = self->ir;
  td_note note = {"auto_tensorize", .candidates = stage->candidates};
  if (stage->seeks_intrinsics && !note.candidates && stage->reduce_axes.count)
    note.candidates = td_dot_intrinsics_for(ir, td_map_get(&self->bodies, stage->te));
  if (note.candidates)
    loops = td_with_note(ir, td_arena_copy(&ir->arena, &note, sizeof note), loops);
  if (!stage->is_timed) return loops;
  note = (td_note){"time", (int64_t)self->function->timed_stages.count};
  TD_PUSH(&ir->arena, &self->function->timed_stages, stage->te->buffer.name);
  return td_with_note(ir, td_arena_copy(&ir->arena, &note, sizeof note), loops);
}

static bool is_output(const td_schedule *schedule, const td_te *te) {
  for (size_t i = 0; i < schedule->outputs.count; i++)
    if (schedule->outputs.items[i] == te) return true;
  return false;
}

static td_stmt realize(lowering *self, const td_stage *stage, td_stmt reader) {
  const td_te *te = stage->te;
  td_region region = td_whole_region(te);
  if (stage->location == TD_AT_ROOT) {
    self->grid = td_grid_of(self->schedule, stage);
    if (self->grid && stage->scope)
      td_refuse_step(stage, NULL, "the result of a launch must be in global memory");
  } else if (self->grid && td_is_shared_stage(stage)) {
    region = td_infer_region(te, reader, &self->grid->thread_vars);
    reader = td_wait_before_reading(reader, te);
  } else {
    region = td_infer_region(te, reader, NULL);
  }
  if (stage->pairs_rows) {
    td_expr *rows = &region.capacity[td_rank(te) - 2];
    *rows = td_index(self->ir, td_round_up((*rows)->value.integer, 2));
    region.extent[td_rank(te) - 2] = *rows;
  }
  for (int i = 0; stage->has_whole_tiles && i < td_rank(te); i++)
    region.extent[i] = region.capacity[i];
  td_stmt loops = build_loops(self, stage, &region);
  if (stage->location == TD_AT_ROOT && self->grid) loops = td_put_on_grid(self->grid, loops);
  td_stmt both = td_then(self->ir, add_stage_notes(self, stage, loops), reader);
  for (size_t i = td_value_count(te); i-- > 0;)
    if (!is_output(self->schedule, td_sibling(te, i)))
      both = td_allocate_region(stage, td_sibling(te, i), &region, both);
  return both;
}

// A read that still names a stage's own tensor was out of that stage's reach.
static bool refuse_stray_read(td_expr e, void *context) {
  const lowering *self = context;
  const td_stage *stage =
      e->kind == TD_LOAD ? td_stage_of(self->schedule, td_te_of(e->buffer)) : NULL;
  if (!stage || stage->location != TD_ATTACHED) return false;
  td_ir_fail(
      self->ir, TD_INVALID, "stage %s is computed at axis %s of %s, but %s", stage->te->buffer.name,
      stage->parent_axis->variable->name, stage->parent->te->buffer.name,
      td_leaf_position(stage->parent, stage->parent_axis) < 0 ? "that is no longer one of its loops"
                                                              : "is read outside that loop");
  return true;
}

static void add_arguments(td_ir *ir, const td_tes *tensors, td_function *function) {
  for (size_t i = 0; i < tensors->count; i++)
    TD_PUSH(&ir->arena, &function->args, &tensors->items[i]->buffer);
}

static void expand_bodies(lowering *self, const td_stage *stage) {
  if (stage->is_timed && stage->location == TD_INLINE)
    td_refuse_step(stage, NULL, "an inlined stage cannot be timed");
  for (size_t i = 0; i < stage->bodies.count; i++)
    td_map_put(&self->ir->arena, &self->bodies, td_sibling(stage->te, i),
               td_rewrite_expr(self->ir, stage->bodies.items[i], expand_inlined, self));
}

td_status td_lower(const td_schedule *schedule, const char *name, td_function *out) {
  td_ir *ir = schedule->ir;
  TD_TRY(td_ir_take_error(ir));
  lowering self = {ir, schedule, out};
  *out = (td_function){name, .sizes = td_sizes_of(schedule), .body = td_nothing()};
  for (size_t i = 0; i < schedule->stages.count; i++)
    expand_bodies(&self, schedule->stages.items[i]);
  for (size_t i = schedule->stages.count; i-- > 0;)
    if (schedule->stages.items[i]->location == TD_AT_ROOT)
      out->body = realize(&self, schedule->stages.items[i], out->body);
  td_any_expr_in(out->body, refuse_stray_read, &self);
  add_arguments(ir, &schedule->inputs, out);
  add_arguments(ir, &schedule->outputs, out);
  if (out->timed_stages.count)
    TD_PUSH(&ir->arena, &out->args,
            &td_placeholder(ir, "nanoseconds", TD_I64, TD_SHAPE((int64_t)out->timed_stages.count))
                 ->buffer);
  return td_ir_take_error(ir);
}

td_status td_print_schedule(const td_schedule *schedule, const char **out) {
  TD_TRY_GIVEN(schedule && out);
  TD_TRY(td_check_schedule(schedule));
  td_function function;
  TD_TRY(td_lower(schedule, "schedule", &function));
  *out = td_print_stmt(schedule->ir, td_simplify(schedule->ir, function.body));
  return TD_OK;
}
