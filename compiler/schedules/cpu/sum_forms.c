#include "compiler/schedules/cpu/sum_forms.h"

#include "base/checked.h"
#include "compiler/loops/rewrite.h"

// An expression's way from the axes of the declared sums to those of another tensor.
typedef struct {
  td_exprs from, to;
} renaming;

static void rename_axis(td_ir *ir, renaming *self, td_expr from, td_expr to) {
  TD_PUSH(&ir->arena, &self->from, from);
  TD_PUSH(&ir->arena, &self->to, to);
}

static td_expr renamed(td_ir *ir, const renaming *self, td_expr e) {
  return td_substitute_all(ir, e, self->from.count, self->from.items, self->to.items);
}

static int64_t terms_along(const td_te *sums, size_t axis) {
  return sums->reduce_extents.items[axis]->value.integer;
}

// The outermost reduction axis that does not fit a block whole is cut into blocks of `length`.
typedef struct {
  size_t axis;
  int64_t length, blocks;
} cut;

static bool find_cut(const td_te *sums, int64_t most_terms, cut *out) {
  for (size_t i = sums->reduce_axes.count; i-- > 0; most_terms /= terms_along(sums, i)) {
    int64_t extent = terms_along(sums, i), blocks = td_ceil_div(extent, most_terms);
    *out = (cut){i, td_ceil_div(extent, blocks), blocks};
    if (blocks > 1) return true;
  }
  return false;
}

// [reduction axes before the cut...][block][axes of the sums...]
static td_te *define_partial(const td_te *sums, td_expr term, cut at) {
  td_ir *ir = sums->ir;
  td_dims shape = {0};
  for (size_t i = 0; i <= at.axis; i++)
    shape.dims[shape.rank++] = TD_SIZE(i < at.axis ? terms_along(sums, i) : at.blocks);
  for (int i = 0; i < td_rank(sums); i++) shape.dims[shape.rank++] = td_extent(sums, i);
  td_te *partial = td_compute_over(ir, "partial", shape);

  renaming names = {0};
  for (int i = 0; i < td_rank(sums); i++)
    rename_axis(ir, &names, sums->axes[i], partial->axes[(int)at.axis + 1 + i]);
  for (size_t i = 0; i < sums->reduce_axes.count; i++) {
    td_expr axis = sums->reduce_axes.items[i], extent = sums->reduce_extents.items[i];
    td_expr start = i == at.axis ? td_muli(ir, partial->axes[i], at.length) : td_index(ir, 0);
    if (i == at.axis)
      extent = td_binary(ir, TD_TAIL, td_index(ir, at.length), td_sub(ir, extent, start));
    rename_axis(ir, &names, axis,
                i < at.axis ? partial->axes[i]
                            : td_add(ir, start,
                                     td_reduce_axis_over(partial, axis->variable->name, extent)));
  }
  return td_define_reduction(partial, TD_ADD, renamed(ir, &names, term));
}

void td_define_short_sums(td_contraction *self, td_expr term) {
  cut at;
  if (!find_cut(self->sums, self->shape.dot.most_terms, &at)) {
    td_define_reduction(self->sums, TD_ADD, term);
    return;
  }
  td_ir *ir = self->sums->ir;
  self->partial = define_partial(self->sums, term, at);
  td_te *totals = td_compute_over(ir, "sums", td_extents(self->sums));
  td_expr indices[TD_MAX_RANK];
  int count = 0;
  for (; count <= (int)at.axis; count++)
    indices[count] = td_reduce_along(totals, "block", td_extent(self->partial, count));
  for (int i = 0; i < td_rank(totals); i++) indices[count++] = totals->axes[i];
  self->sums = td_define_reduction(totals, TD_ADD,
                                   td_cast(ir, self->shape.dot.sum, td_at(self->partial, indices)));
}

td_stage *td_schedule_totals(const td_contraction *self, td_schedule *schedule, td_stage *totals) {
  const td_expr *place = totals->te->axes + td_rank(totals->te) - 2;
  td_keep_in_registers(totals, place[0], place[1], self->tile.lanes);
  td_stage *partial = td_stage_of(schedule, self->partial);
  td_compute_at(partial, totals, totals->reduce_axes.items[totals->reduce_axes.count - 1]);
  return partial;
}

// [leading axes...][panel][runs...][row][step][element]. A panel's columns read the same inputs.
td_expr td_gather_operands(td_contraction *self, td_expr input) {
  const td_te *sums = self->sums;
  td_ir *ir = sums->ir;
  int row = td_rank(sums) - 2;
  size_t element = sums->reduce_axes.count - 1;
  td_expr column = sums->axes[row + 1], at[TD_MAX_RANK];
  bool has_groups = td_contains(input, column);
  td_dims shape = td_extents(sums);
  for (int i = 0; i < row; i++) at[i] = sums->axes[i];
  shape.dims[row] = td_size_ceil_div(self->columns, self->tile.columns);
  at[row] = has_groups ? td_divi(ir, column, self->tile.columns) : td_index(ir, 0);
  shape.rank = row + 1;
  for (size_t i = 0; i <= element; i++) {
    if (i == element - 1) {
      at[shape.rank] = sums->axes[row];
      shape.dims[shape.rank++] = td_extent(sums, row);
    }
    at[shape.rank] = sums->reduce_axes.items[i];
    shape.dims[shape.rank++] = TD_SIZE(terms_along(sums, i));
  }
  td_te *operands = td_compute_over(ir, "operands", shape);
  renaming names = {0};
  for (int i = 0; i < shape.rank; i++)
    if (i != row) rename_axis(ir, &names, at[i], operands->axes[i]);
  rename_axis(ir, &names, column, td_muli(ir, operands->axes[row], self->tile.columns));
  self->operands = td_define(operands, renamed(ir, &names, input));
  return td_at(operands, at);
}

void td_schedule_operands(const td_contraction *self, td_schedule *schedule, td_stage *sums,
                          td_expr step) {
  td_stage *operands = td_stage_of(schedule, self->operands);
  const td_expr *inner = self->operands->axes + td_rank(self->operands) - 3;
  td_compute_at(operands, sums, step);
  td_unroll(operands, inner[0]);
  if (self->shape.dot.takes_pairs) td_unroll(operands, inner[1]);
  td_vectorize(operands,
               self->shape.dot.takes_pairs ? inner[2] : td_fuse(operands, inner[1], inner[2]));
}

void td_schedule_pairs(const td_contraction *self, td_stage *sums) {
  const td_dot_instruction *dot = &self->shape.dot;
  const td_te *te = sums->te;
  const td_expr *place = te->axes + td_rank(te) - 2;
  td_split_axes rows = td_split(sums, place[0], 2),
                columns = td_split(sums, place[1], self->tile.lanes);
  // With the pairs inside, a vector of weights is done with before the next is loaded.
  td_move_innermost(sums, 5,
                    (td_expr[]){columns.outer, rows.outer, columns.inner, rows.inner,
                                te->reduce_axes.items[te->reduce_axes.count - 1]});
  td_unroll(sums, columns.outer);
  td_unroll(sums, rows.outer);
  td_dot_shape whole = {(int)self->tile.lanes, dot->group, dot->input, dot->weight};
  td_tensorize(sums, columns.inner, td_pair_dot_intrinsic(te->ir, whole));
  sums->pairs_rows = true;
}
