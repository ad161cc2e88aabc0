// Non-maximum suppression.
#include "compiler/ops/procedure.h"

typedef struct {
  td_ir *ir;
  td_writer *w;
  const td_te *boxes, *scores, *groups;
  td_expr batch, category;
  td_te *candidates; // the boxes that are neither chosen nor suppressed, in their first order
  td_expr remaining; // how many of those there are
} selector;

static td_expr only_element(const td_te *te) {
  td_expr origin[TD_MAX_RANK];
  for (int i = 0; i < td_rank(te); i++) origin[i] = td_index(te->ir, 0);
  return td_at(te, origin);
}

// A box is two opposite corners, in either order.
static td_expr edge(const selector *self, td_expr box, int axis, td_expr_kind which) {
  td_ir *ir = self->ir;
  td_expr first = TD_AT(self->boxes, self->batch, box, td_index(ir, axis));
  return td_binary(ir, which, first, TD_AT(self->boxes, self->batch, box, td_index(ir, axis + 2)));
}

static td_expr shared_area(const selector *self, td_expr a, td_expr b) {
  td_ir *ir = self->ir;
  td_expr sides[2];
  for (int axis = 0; axis < 2; axis++) {
    td_expr high = td_min(ir, edge(self, a, axis, TD_MAX), edge(self, b, axis, TD_MAX));
    td_expr low = td_max(ir, edge(self, a, axis, TD_MIN), edge(self, b, axis, TD_MIN));
    sides[axis] = td_max(ir, td_sub(ir, high, low), td_number(ir, low->type, 0));
  }
  return td_mul(ir, sides[0], sides[1]);
}

// Intersection over union. It is NaN, and so above no limit, if neither box has an area.
static td_expr overlap(const selector *self, td_expr a, td_expr b) {
  td_ir *ir = self->ir;
  // In variables, so that no product is fused into the sum and rounded differently.
  td_expr shared = td_local(self->w, "shared", shared_area(self, a, b)),
          first = td_local(self->w, "area", shared_area(self, a, a)),
          second = td_local(self->w, "other_area", shared_area(self, b, b));
  return td_div(ir, shared, td_sub(ir, td_add(ir, first, second), shared));
}

static td_expr score_of(const selector *self, td_expr box) {
  return TD_AT(self->scores, self->batch, self->category, box);
}

static void keep_if(const selector *self, td_expr wanted, td_expr box) {
  TD_WHEN(self->w, wanted) {
    td_assign(self->w, TD_AT(self->candidates, self->remaining), box);
    td_assign(self->w, self->remaining, td_addi(self->ir, self->remaining, 1));
  }
}

// Takes the best candidate, and drops those that overlap it.
static void choose(const selector *self, td_expr chosen, td_expr limit) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_expr count = td_min(ir, td_local(w, "count", self->remaining), self->boxes->buffer.shape[1]);
  td_expr best = td_local(w, "best", TD_AT(self->candidates, td_index(ir, 0)));
  TD_LOOP(w, i, count) {
    td_expr box = TD_AT(self->candidates, i);
    td_assign(w, best,
              td_select(ir, td_lt(ir, score_of(self, best), score_of(self, box)), box, best));
  }
  td_assign(w, chosen, best);
  td_assign(w, self->remaining, td_index(ir, 0));
  TD_LOOP(w, i, count) {
    td_expr box = TD_AT(self->candidates, i);
    td_expr apart = td_not(ir, td_lt(ir, limit, overlap(self, best, box)));
    if (self->groups)
      apart = td_or(
          ir, apart,
          td_ne(ir, TD_AT(self->groups, self->batch, box), TD_AT(self->groups, self->batch, best)));
    keep_if(self, td_and(ir, td_ne(ir, box, best), apart), box);
  }
}

// From boxes [batch, n, 4], scores [batch, class, n], the overlap above which a box is suppressed
// and the score that it must exceed (or reach, with keep_equal_score), gives the chosen boxes of
// each class by falling score: [batch, class, max_output], filled up with -1. With a fifth
// input, [batch, n], a box suppresses only those that have the same number there.
static td_te *select_boxes(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_writer *w = td_new_writer(ir);
  selector self = {ir, w, call->inputs[0], call->inputs[1],
                   call->count > 4 ? call->inputs[4] : NULL};
  td_dims boxes = td_extents(self.boxes), scores = td_extents(self.scores);
  if (scores.rank != 3 ||
      !td_require_equal_dims(&boxes, &TD_DIMS(scores.dims[0], scores.dims[2], 4)))
    return td_op_fail(call, "boxes of %s do not fit scores of %s", td_dims_format(&boxes).text,
                      td_dims_format(&scores).text);
  td_dims groups = self.groups ? td_extents(self.groups) : TD_DIMS(scores.dims[0], scores.dims[2]);
  if (!td_require_equal_dims(&groups, &TD_DIMS(scores.dims[0], scores.dims[2])))
    return td_op_fail(call, "there must be one group for each box");
  if (!td_require_equal(td_element_count(call->inputs[2]), 1) ||
      !td_require_equal(td_element_count(call->inputs[3]), 1))
    return td_op_fail(call, "each threshold must be one number");
  td_size classes = scores.dims[1], count = scores.dims[2], lists = td_dims_product(&scores, 0, 2);
  td_te *out = td_placeholder_over(
      ir, "chosen", TD_INDEX,
      TD_DIMS(scores.dims[0], classes, td_attr_size(call, "max_output", count)));
  td_expr_kind passes = td_attr_int(call, "keep_equal_score", 0) ? TD_LE : TD_LT;
  TD_LOOP_OF_KIND(w, td_loop_kind_for(lists, count), list, td_size_expr(ir, lists)) {
    self.batch = td_div_size(ir, list, classes);
    self.category = td_mod_size(ir, list, classes);
    self.candidates = td_local_tensor(w, "candidates", TD_INDEX, TD_DIMS(count));
    self.remaining = td_local(w, "remaining", td_index(ir, 0));
    TD_LOOP(w, box, td_size_expr(ir, count)) {
      keep_if(&self, td_binary(ir, passes, only_element(call->inputs[3]), score_of(&self, box)),
              box);
    }
    TD_LOOP(w, place, out->buffer.shape[2]) {
      td_expr chosen = TD_AT(out, self.batch, self.category, place);
      td_assign(w, chosen, td_index(ir, -1));
      TD_WHEN(w, td_lt(ir, td_index(ir, 0), self.remaining)) {
        choose(&self, chosen, only_element(call->inputs[2]));
      }
    }
  }
  return td_finish_procedure(w, out);
}

const td_op td_detection_ops[] = {
    {"vision.select_boxes", TD_OPAQUE, 4, 5, select_boxes},
    {0},
};
