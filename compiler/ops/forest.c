// The trees are tables, so the code has one size for every forest. Each step down a tree waits for
// a load, so several trees are walked side by side, with no branch that depends on a feature.
#include "compiler/ops/forest.h"

#include "base/checked.h"
#include "base/text.h"
#include "compiler/ops/procedure.h"

// A block of rows meets a group of trees while those are in the cache.
enum { TREES_AT_ONCE = 8, ROWS_PER_BLOCK = 64, TYPICAL_DEPTH = 8 };
enum { ROOT, DEPTH };

typedef struct {
  td_ir *ir;
  td_writer *w;
  td_te *const *in;
  td_te *out;
  td_expr_kind combiner;
  int64_t trees, lanes;
} forest;

// An entry of one table as a position in another. The tables may come from anywhere, and
// without a sign, one comparison bounds both ends.
static td_expr position(td_ir *ir, td_expr entry, td_size extent) {
  td_expr last =
      td_size_as(ir, TD_U32, td_size_min(td_size_max(td_size_sub(extent, 1), 0), UINT32_MAX));
  return td_cast(ir, TD_INDEX, td_min(ir, td_cast(ir, TD_U32, entry), last));
}

static td_expr as_node(const forest *self, td_expr entry) {
  return position(self->ir, entry, td_extent(self->in[TD_FOREST_NODES], 0));
}

// The last group repeats the last tree.
static td_expr of_tree(const forest *self, td_expr first, int64_t lane, int field) {
  td_ir *ir = self->ir;
  const td_te *trees = self->in[TD_FOREST_TREES];
  td_expr tree = td_clamp_index(ir, td_addi(ir, first, lane), td_extent(trees, 0));
  return TD_AT(trees, tree, td_index(ir, field));
}

static td_expr next_node(const forest *self, td_expr row, td_expr node) {
  td_ir *ir = self->ir;
  const td_te *features = self->in[TD_FOREST_FEATURES], *nodes = self->in[TD_FOREST_NODES];
  td_expr feature = TD_AT(nodes, node, td_index(ir, TD_NODE_FEATURE));
  td_expr x = TD_AT(features, row, position(ir, feature, td_extent(features, 1)));
  td_expr at_most =
      td_cast(ir, TD_INDEX, td_le(ir, x, TD_AT(self->in[TD_FOREST_THRESHOLDS], node)));
  td_expr is_nan = td_cast(ir, TD_INDEX, td_ne(ir, x, x));
  td_expr outcome = td_addi(ir, td_sub(ir, is_nan, at_most), TD_NODE_ABOVE);
  return as_node(self, TD_AT(nodes, node, outcome));
}

static void cast_votes(const forest *self, td_expr row, td_expr leaf) {
  td_ir *ir = self->ir;
  const td_te *ballots = self->in[TD_FOREST_BALLOTS], *targets = self->in[TD_FOREST_TARGETS];
  td_size ends = td_size_add(td_extent(targets, 0), 1);
  td_expr first = position(ir, TD_AT(ballots, leaf), ends);
  td_expr end = position(ir, TD_AT(ballots, td_addi(ir, leaf, 1)), ends);
  TD_LOOP(self->w, i, td_max(ir, td_sub(ir, end, first), td_index(ir, 0))) {
    td_expr vote = td_add(ir, first, i);
    td_expr total =
        TD_AT(self->out, row, position(ir, TD_AT(targets, vote), td_extent(self->out, 1)));
    td_assign(self->w, total,
              td_binary(ir, self->combiner, total, TD_AT(self->in[TD_FOREST_WEIGHTS], vote)));
  }
}

static void walk_group(const forest *self, td_expr row, td_expr first, td_expr depth) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_expr at[TREES_AT_ONCE], moving = td_local(w, "moving", td_number(ir, TD_BOOL, 1));
  for (int64_t i = 0; i < self->lanes; i++)
    at[i] = td_local(w, "node", as_node(self, of_tree(self, first, i, ROOT)));
  TD_LOOP(w, step, depth) {
    TD_WHEN(w, moving) {
      td_assign(w, moving, td_number(ir, TD_BOOL, 0));
      for (int64_t i = 0; i < self->lanes; i++) {
        td_expr next = td_local(w, "next", next_node(self, row, at[i]));
        td_assign(w, moving, td_or(ir, moving, td_ne(ir, next, at[i])));
        td_assign(w, at[i], next);
      }
    }
  }
  for (int64_t i = 0; i < self->lanes; i++) {
    TD_WHEN(w, td_lt(ir, td_addi(ir, first, i), self->in[TD_FOREST_TREES]->buffer.shape[0])) {
      cast_votes(self, row, at[i]);
    }
  }
}

static void run_block(const forest *self, td_expr first_row, td_expr rows) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_dtype type = td_type(self->out);
  td_expr identity = self->combiner == TD_ADD   ? td_number(ir, type, 0)
                     : self->combiner == TD_MIN ? td_highest(ir, type)
                                                : td_lowest(ir, type);
  TD_LOOP(w, i, rows) {
    TD_LOOP(w, target, self->out->buffer.shape[1]) {
      td_assign(w, TD_AT(self->out, td_add(ir, first_row, i), target), identity);
    }
  }
  TD_LOOP(w, group, td_index(ir, td_ceil_div(self->trees, self->lanes))) {
    td_expr first = td_muli(ir, group, self->lanes), deepest = of_tree(self, first, 0, DEPTH);
    for (int64_t i = 1; i < self->lanes; i++)
      deepest = td_max(ir, deepest, of_tree(self, first, i, DEPTH));
    td_expr depth = td_local(w, "depth", as_node(self, deepest));
    TD_LOOP(w, i, rows) { walk_group(self, td_add(ir, first_row, i), first, depth); }
  }
}

static bool check_tables(const td_op_call *call) {
  td_te *const *in = call->inputs;
  td_dims features = td_extents(in[TD_FOREST_FEATURES]);
  td_size trees = td_extents(in[TD_FOREST_TREES]).dims[0],
          nodes = td_extents(in[TD_FOREST_NODES]).dims[0],
          votes = td_extents(in[TD_FOREST_TARGETS]).dims[0];
  const td_dims needed[] = {TD_DIMS(features.dims[0], features.dims[1]),
                            TD_DIMS(trees, 2),
                            TD_DIMS(nodes, TD_NODE_FIELDS),
                            TD_DIMS(nodes),
                            TD_DIMS(td_size_add(nodes, 1)),
                            TD_DIMS(votes),
                            TD_DIMS(votes)};
  for (int i = 0; i < TD_FOREST_INPUTS; i++) {
    td_dims given = td_extents(in[i]);
    if (!td_require_equal_dims(&given, &needed[i]))
      return td_op_fail(call, "input %d must be %s, not %s", i, td_dims_format(&needed[i]).text,
                        td_dims_format(&given).text);
  }
  return (td_require_at_most(1, features.dims[1]) && td_require_at_most(1, trees) &&
          td_require_at_most(1, nodes)) ||
         td_op_fail(call, "there must be features, trees and nodes");
}

static td_te *define_forest(const td_op_call *call) {
  td_ir *ir = call->ir;
  const char *combine = td_attr_text(call, "combine", "add");
  if (!check_tables(call)) return NULL;
  td_size rows = td_extent(call->inputs[TD_FOREST_FEATURES], 0);
  int64_t trees =
      td_op_fixed(call, "the number of trees", td_extent(call->inputs[TD_FOREST_TREES], 0));
  forest self = {ir, td_new_writer(ir), call->inputs, .trees = trees,
                 .lanes = td_min64(trees, TREES_AT_ONCE)};
  self.combiner = td_streq(combine, "min") ? TD_MIN : td_streq(combine, "max") ? TD_MAX : TD_ADD;
  if (self.combiner == TD_ADD && !td_streq(combine, "add"))
    return td_op_fail(call, "votes cannot be combined by \"%s\"", combine);
  self.out = td_placeholder_over(ir, "scores", td_type(call->inputs[TD_FOREST_WEIGHTS]),
                                 TD_DIMS(rows, td_attr_int(call, "targets", 1)));
  td_size blocks = td_size_ceil_div(rows, ROWS_PER_BLOCK);
  td_loop_kind kind = td_loop_kind_for(blocks, TD_SIZE(ROWS_PER_BLOCK * trees * TYPICAL_DEPTH));
  TD_LOOP_OF_KIND(self.w, kind, block, td_size_expr(ir, blocks)) {
    td_expr first = td_muli(ir, block, ROWS_PER_BLOCK);
    run_block(&self, first,
              td_min(ir, td_index(ir, ROWS_PER_BLOCK), td_sub(ir, td_size_expr(ir, rows), first)));
  }
  return td_finish_procedure(self.w, self.out);
}

const td_op td_forest_ops[] = {
    {"ml.forest", TD_OPAQUE, TD_FOREST_INPUTS, TD_FOREST_INPUTS, define_forest},
    {0},
};
