// A split that does not divide its extent is handled in one of two ways. If the inner loops lie
// wholly inside the outer ones, the last tile is simply shorter. Otherwise the loops run over whole
// tiles and a condition skips the excess.
#include "compiler/te/loop_nest.h"

#include "base/checked.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/simplify.h"
#include "compiler/loops/size_vars.h"

typedef struct {
  td_ir *ir;
  const td_stage *stage;
  bool whole_tiles;
  td_loop_nest nest;
  td_map extents, values;
} solver;

static const td_relation *relation_making(const td_stage *stage, td_expr axis) {
  for (size_t i = 0; i < stage->relations.count; i++) {
    const td_relation *r = &stage->relations.items[i];
    if (r->is_fuse ? r->whole == axis : r->outer == axis || r->inner == axis) return r;
  }
  return NULL;
}

static const td_relation *relation_using(const td_stage *stage, td_expr axis) {
  for (size_t i = 0; i < stage->relations.count; i++) {
    const td_relation *r = &stage->relations.items[i];
    if (r->is_fuse ? r->outer == axis || r->inner == axis : r->whole == axis) return r;
  }
  return NULL;
}

// The positions of the first and last loop that an axis has become.
static td_interval positions_of(const td_stage *stage, td_expr axis) {
  const td_relation *r = relation_using(stage, axis);
  if (!r) return (td_interval){td_leaf_position(stage, axis), td_leaf_position(stage, axis)};
  if (r->is_fuse) return positions_of(stage, r->whole);
  td_interval outer = positions_of(stage, r->outer), inner = positions_of(stage, r->inner);
  return (td_interval){td_min64(outer.low, inner.low), td_max64(outer.high, inner.high)};
}

static bool shortens_last_tile(const solver *self, const td_relation *split) {
  return !self->whole_tiles &&
         positions_of(self->stage, split->outer).high < positions_of(self->stage, split->inner).low;
}

static td_expr value_of(solver *self, td_expr axis);
static td_expr extent_of(solver *self, td_expr axis);

// The length of a split's whole tiles. The parts of a tile are as long in the last as in the
// others.
static td_expr step_of(solver *self, const td_relation *split) {
  td_ir *ir = self->ir;
  if (!split->counts_parts) return td_index(ir, split->factor);
  td_expr whole = extent_of(self, split->whole);
  if ((whole->kind == TD_TAIL || whole->kind == TD_MIN) && td_is_const(whole->args[0]))
    whole = whole->args[0];
  return td_simplify_expr(
      ir, td_max(ir, td_divi(ir, td_addi(ir, whole, split->factor - 1), split->factor),
                 td_index(ir, 1)));
}

static td_expr extent_of(solver *self, td_expr axis) {
  td_ir *ir = self->ir;
  td_expr extent = td_map_get(&self->extents, axis);
  if (extent) return extent;
  const td_relation *r = relation_making(self->stage, axis);
  if (r->is_fuse) {
    // Two empty ranges must not multiply to a full one.
    extent = td_max(ir, extent_of(self, r->outer), td_index(ir, 0));
    extent = td_mul(ir, extent, td_max(ir, extent_of(self, r->inner), td_index(ir, 0)));
  } else if (axis == r->outer) {
    td_expr step = step_of(self, r);
    extent = td_div(ir, td_add(ir, extent_of(self, r->whole), td_addi(ir, step, -1)), step);
    if (r->counts_parts) extent = td_min(ir, td_index(ir, r->factor), extent);
  } else if (shortens_last_tile(self, r)) {
    td_expr done = td_mul(ir, value_of(self, r->outer), step_of(self, r));
    td_expr left = td_sub(ir, extent_of(self, r->whole), done);
    extent = td_binary(ir, TD_TAIL, step_of(self, r), left);
  } else {
    extent = step_of(self, r);
  }
  // As a size it has a bound, which a product of bounds would lose, and the run computes it.
  td_size size;
  if (td_has_size_var(extent) && extent->kind != TD_TAIL && td_size_of_expr(extent, &size))
    extent = td_size_expr(ir, size);
  extent = td_simplify_expr(ir, extent);
  td_map_put(&ir->arena, &self->extents, axis, extent);
  return extent;
}

static td_expr value_of(solver *self, td_expr axis) {
  td_ir *ir = self->ir;
  td_expr value = td_map_get(&self->values, axis);
  if (value) return value;
  const td_relation *r = relation_using(self->stage, axis);
  if (!r) {
    value = td_counter(ir, axis->variable->name, td_static_range(ir, extent_of(self, axis)).high);
  } else if (!r->is_fuse) {
    value = value_of(self, r->outer);
    value = td_mul(ir, value, step_of(self, r));
    value = td_add(ir, value, value_of(self, r->inner));
  } else if (td_is_int(extent_of(self, axis), 1)) {
    value = td_index(ir, 0);
  } else {
    value = value_of(self, r->whole);
    if (!td_is_int(extent_of(self, r->outer), 1))
      value = td_binary(ir, axis == r->outer ? TD_DIV : TD_MOD, value, extent_of(self, r->inner));
  }
  td_map_put(&ir->arena, &self->values, axis, value);
  return value;
}

// `position` is that of the innermost loop that the condition depends on.
static void require(solver *self, td_expr condition, int64_t position, bool reduces) {
  td_ir *ir = self->ir;
  td_loop_nest *nest = &self->nest;
  td_expr *all = !self->whole_tiles ? &nest->loops[position].condition
                 : reduces          ? &nest->reduce_condition
                                    : &nest->spatial_condition;
  condition = td_simplify_expr(ir, condition);
  if (!self->whole_tiles && !reduces)
    nest->loops[position].start_condition =
        td_and(ir, nest->loops[position].start_condition, condition);
  *all = td_reads_memory(condition) ? td_guard(ir, *all, condition, td_number(ir, TD_BOOL, 0))
                                    : td_and(ir, *all, condition);
}

// The position of the last spatial loop that a reduction's extent depends on, or -1.
static int64_t last_loop_under(const td_stage *stage, td_expr extent) {
  int64_t last = -1;
  for (int i = 0; i < td_rank(stage->te); i++)
    if (td_contains(extent, stage->te->axes[i]))
      last = td_max64(last, positions_of(stage, stage->te->axes[i]).high);
  return last;
}

static td_expr in_terms_of_loops(solver *self, td_expr extent) {
  return td_substitute_all(self->ir, extent, (size_t)td_rank(self->stage->te),
                           self->nest.axes.items, self->nest.values.items);
}

// A reduction whose length varies runs for its greatest length if that is not known when it starts.
static bool runs_for_longest(const solver *self, size_t axis) {
  const td_stage *stage = self->stage;
  td_expr extent = stage->reduce_extents.items[axis];
  if (td_is_const(extent)) return false;
  int64_t last = last_loop_under(stage, extent);
  if (self->whole_tiles) return last >= 0 || td_reads_memory(extent);
  return last > positions_of(stage, stage->reduce_axes.items[axis]).low;
}

static void add_axis(solver *self, td_expr axis, td_expr extent) {
  TD_PUSH(&self->ir->arena, &self->nest.axes, axis);
  td_map_put(&self->ir->arena, &self->extents, axis, extent);
}

static void plan_axes(solver *self, const td_region *region) {
  td_ir *ir = self->ir;
  const td_stage *stage = self->stage;
  const td_te *te = stage->te;
  for (int i = 0; i < td_rank(te); i++)
    add_axis(self, te->axes[i], self->whole_tiles ? region->capacity[i] : region->extent[i]);
  for (int i = 0; i < td_rank(te); i++)
    TD_PUSH(&ir->arena, &self->nest.values,
            td_add(ir, region->start[i], value_of(self, te->axes[i])));
  for (size_t i = 0; i < stage->reduce_axes.count; i++) {
    td_expr axis = stage->reduce_axes.items[i], extent = stage->reduce_extents.items[i];
    if (!runs_for_longest(self, i)) extent = in_terms_of_loops(self, extent);
    else if (td_most_values(axis) <= TD_MAX_TENSOR_BYTES)
      extent = td_index(ir, td_most_values(axis));
    else
      td_refuse_step(stage, axis,
                     "its extent has no bound, so it must lie inside the loops that it depends on");
    add_axis(self, axis, extent);
  }
  for (size_t i = 0; i < stage->reduce_axes.count; i++)
    TD_PUSH(&ir->arena, &self->nest.values, value_of(self, stage->reduce_axes.items[i]));
}

// Ranges would not show that such a split has no tail.
static bool divides_size(solver *self, const td_relation *split) {
  td_size whole;
  td_expr extent = extent_of(self, split->whole);
  return !split->counts_parts && td_has_size_var(extent) && td_size_of_expr(extent, &whole) &&
         td_size_is(td_size_mod(whole, split->factor), 0);
}

// Spatial conditions come first, because the others may read memory at the spatial indices.
static void add_conditions(solver *self, const td_region *region) {
  td_ir *ir = self->ir;
  const td_stage *stage = self->stage;
  for (int i = 0; self->whole_tiles && i < td_rank(stage->te); i++)
    if (region->extent[i] != region->capacity[i])
      require(self, td_lt(ir, value_of(self, stage->te->axes[i]), region->extent[i]), 0, false);
  for (size_t i = 0; i < stage->relations.count; i++) {
    const td_relation *r = &stage->relations.items[i];
    if (r->is_fuse || shortens_last_tile(self, r) || divides_size(self, r)) continue;
    td_expr value = value_of(self, r->whole);
    require(self, td_lt(ir, value, extent_of(self, r->whole)), positions_of(stage, r->whole).high,
            r->reduces);
  }
  for (size_t i = 0; i < stage->reduce_axes.count; i++) {
    td_expr axis = stage->reduce_axes.items[i], extent = stage->reduce_extents.items[i];
    if (runs_for_longest(self, i))
      require(self, td_lt(ir, value_of(self, axis), in_terms_of_loops(self, extent)),
              td_max64(last_loop_under(stage, extent), positions_of(stage, axis).high), true);
  }
}

td_loop_nest td_plan_loop_nest(const td_stage *stage, const td_region *region, bool whole_tiles) {
  td_ir *ir = stage->te->ir;
  td_expr always = td_number(ir, TD_BOOL, 1);
  solver self = {ir,
                 stage,
                 whole_tiles,
                 {TD_NEW_ARRAY(&ir->arena, td_nest_loop, stage->leaves.count),
                  .spatial_condition = always, .reduce_condition = always}};
  plan_axes(&self, region);
  for (size_t i = 0; i < stage->leaves.count; i++) {
    td_expr axis = stage->leaves.items[i].axis, var = value_of(&self, axis);
    self.nest.loops[i] = (td_nest_loop){var, extent_of(&self, axis), always, always};
  }
  add_conditions(&self, region);
  return self.nest;
}
