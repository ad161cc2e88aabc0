// Operators in which each step needs the one before: sorts, running totals, and solvers.
#include <math.h>

#include "compiler/ops/procedure.h"
#include "compiler/ops/reduction.h"

// Insertion beats a whole sort when few enter the list, and its worst case is still bearable.
enum { ALWAYS_INSERT = 16, MAX_INSERTED = 1024, ELEMENTS_PER_INSERTED = 64 };

typedef struct {
  td_ir *ir;
  td_writer *w;
  const td_te *keys;
  int axis;
  td_expr line;
  bool ascending;
} sorter;

// Strictly, by the keys at two positions. NaN counts as the largest.
static td_expr precedes(const sorter *self, td_expr first, td_expr second) {
  td_ir *ir = self->ir;
  td_expr a = td_at_line(self->keys, self->axis, self->line, self->ascending ? first : second),
          b = td_at_line(self->keys, self->axis, self->line, self->ascending ? second : first);
  if (!td_is_float(a->type)) return td_lt(ir, a, b);
  return td_or(ir, td_lt(ir, a, b), td_and(ir, td_eq(ir, a, a), td_ne(ir, b, b)));
}

// Keeps the best so far in order. Most elements are compared only with the last of them.
static td_te *insert_best(const sorter *self, td_size kept) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_te *best = td_local_tensor(w, "best", TD_INDEX, TD_DIMS(1, kept));
  td_expr zero = td_index(ir, 0), last = td_size_expr(ir, td_size_sub(kept, 1));
  TD_LOOP(w, i, self->keys->buffer.shape[self->axis]) {
    td_expr has_room = td_le(ir, i, last), end = td_min(ir, i, last);
    TD_WHEN(w, td_guard(ir, has_room, has_room, precedes(self, i, TD_AT(best, zero, last)))) {
      td_assign(w, TD_AT(best, zero, end), i);
      TD_LOOP(w, step, end) {
        td_expr at = td_sub(ir, end, step), before = TD_AT(best, zero, td_addi(ir, at, -1));
        TD_WHEN(w, precedes(self, i, before)) {
          td_assign(w, TD_AT(best, zero, at), before);
          td_assign(w, before, i);
        }
      }
    }
  }
  return best;
}

// Merges two sorted runs of `width`, from one row of `order` into the other.
static void merge(const sorter *self, const td_te *order, td_expr from, td_expr start,
                  td_expr width) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_expr count = order->buffer.shape[1], middle = td_min(ir, td_add(ir, start, width), count),
          end = td_min(ir, td_add(ir, middle, width), count);
  td_expr left = td_local(w, "left", start), right = td_local(w, "right", middle);
  TD_LOOP(w, i, td_min(ir, td_sub(ir, end, start), count)) {
    td_expr has_right = td_lt(ir, right, end);
    td_expr both = td_and(ir, td_lt(ir, left, middle), has_right);
    td_expr overtakes = precedes(self, TD_AT(order, from, right), TD_AT(order, from, left));
    td_expr takes_right = td_local(w, "takes_right", td_guard(ir, both, overtakes, has_right));
    td_assign(w, TD_AT(order, td_sub(ir, td_index(ir, 1), from), td_add(ir, start, i)),
              TD_AT(order, from, td_select(ir, takes_right, right, left)));
    td_assign(w, right, td_add(ir, right, td_cast(ir, TD_INDEX, takes_right)));
    td_assign(w, left, td_add(ir, left, td_cast(ir, TD_INDEX, td_not(ir, takes_right))));
  }
}

// How often runs of one element must double to hold `count`.
static td_expr count_passes(const sorter *self, td_size count) {
  td_ir *ir = self->ir;
  int64_t most = 0, longest = td_min64(td_size_range(count).high, TD_MAX_SIZE);
  while (INT64_C(1) << most < longest) most++;
  if (td_size_is_fixed(count)) return td_index(ir, most);
  td_expr passes = td_local(self->w, "passes", td_index(ir, 0));
  TD_LOOP(self->w, pass, td_index(ir, most)) {
    td_expr is_needed = td_lt_size(ir, td_binary(ir, TD_SHL, td_index(ir, 1), pass), count);
    td_assign(self->w, passes, td_add(ir, passes, td_cast(ir, TD_INDEX, is_needed)));
  }
  return td_min(ir, passes, td_index(ir, most));
}

// The passes go back and forth between two rows, and end in the first.
static td_te *merge_sort(const sorter *self) {
  td_ir *ir = self->ir;
  td_writer *w = self->w;
  td_size length = td_extent(self->keys, self->axis);
  td_te *order = td_local_tensor(w, "order", TD_INDEX, TD_DIMS(2, length));
  td_expr count = order->buffer.shape[1], passes = count_passes(self, length);
  TD_LOOP(w, i, count) { td_assign(w, TD_AT(order, td_modi(ir, passes, 2), i), i); }
  TD_LOOP(w, pass, passes) {
    td_expr width = td_binary(ir, TD_SHL, td_index(ir, 1), pass), both = td_muli(ir, width, 2);
    td_expr pairs = td_addi(ir, td_div(ir, td_addi(ir, count, -1), both), 1);
    TD_LOOP(w, pair, td_min(ir, pairs, count)) {
      merge(self, order, td_modi(ir, td_add(ir, pass, passes), 2), td_mul(ir, pair, both), width);
    }
  }
  return order;
}

static void sort_line(const sorter *self, const td_te *out, bool inserts) {
  td_ir *ir = self->ir;
  const td_te *order = inserts ? insert_best(self, td_extent(out, self->axis)) : merge_sort(self);
  TD_LOOP(self->w, i, out->buffer.shape[self->axis]) {
    td_assign(self->w, td_at_line(out, self->axis, self->line, i),
              td_cast(ir, td_type(out), TD_AT(order, td_index(ir, 0), i)));
  }
}

static td_expr is_insertion_faster(td_ir *ir, td_size kept, td_size count) {
  td_size most = td_size_min(td_size_div(count, ELEMENTS_PER_INSERTED), MAX_INSERTED);
  most = td_size_max(most, ALWAYS_INSERT);
  if (td_size_at_most(kept, most)) return td_number(ir, TD_BOOL, 1);
  if (td_size_below(most, kept) || (td_size_is(kept, count) && !td_size_is_fixed(count)))
    return td_number(ir, TD_BOOL, 0);
  return td_le(ir, td_size_expr(ir, kept), td_size_expr(ir, most));
}

// Stable. With "k", only the first k positions are found.
static td_te *argsort(const td_op_call *call) {
  td_ir *ir = call->ir;
  sorter self = {ir, td_new_writer(ir), call->inputs[0],
                 .ascending = td_attr_int(call, "is_ascend", 1)};
  td_dims shape = td_extents(self.keys);
  if (!td_resolve_axis(call, td_attr_int(call, "axis", -1), shape.rank, &self.axis)) return NULL;
  td_size count = shape.dims[self.axis], kept = td_attr_size(call, "k", count);
  if (!td_require_at_most(0, kept) || !td_require_at_most(kept, count))
    return td_op_fail(call, "k is %s, but there are %s elements", td_size_format(kept).text,
                      td_size_format(count).text);
  shape.dims[self.axis] = kept;
  td_te *out = td_placeholder_over(ir, "sorted", td_attr_dtype(call, "dtype", TD_I32), shape);
  td_expr inserts = is_insertion_faster(ir, kept, count);
  td_size lines = td_line_count(out, self.axis);
  TD_LOOP_OF_KIND(self.w, td_loop_kind_for(lines, count), line, td_size_expr(ir, lines)) {
    self.line = line;
    if (td_is_const(inserts)) {
      sort_line(&self, out, td_is_int(inserts, 1));
    } else {
      TD_WHEN(self.w, inserts) { sort_line(&self, out, true); }
      TD_WHEN(self.w, td_not(ir, inserts)) { sort_line(&self, out, false); }
    }
  }
  return td_finish_procedure(self.w, out);
}

typedef enum { SUM, PRODUCT, LOG_SUM_EXP } total_kind;

// log(exp(a) + exp(b)), which overflows only if the result does.
static td_expr log_add_exp(td_ir *ir, td_expr a, td_expr b) {
  // Two equal infinities have no difference.
  td_expr gap = td_select(ir, td_eq(ir, a, b), td_number(ir, a->type, 0), td_sub(ir, a, b));
  td_expr ratio = td_math(ir, "exp", td_muli(ir, td_math(ir, "fabs", gap), -1));
  return td_add(ir, td_max(ir, a, b), td_math(ir, "log1p", ratio));
}

static td_te *running_total(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  total_kind kind = (total_kind)call->op->variant;
  int axis;
  if (!td_resolve_axis(call, td_attr_int(call, "axis", 0), td_rank(x), &axis)) return NULL;
  bool exclusive = td_attr_int(call, "exclusive", 0), reverse = td_attr_int(call, "reverse", 0);
  td_te *out =
      td_placeholder_over(ir, "totals", td_attr_dtype(call, "dtype", td_type(x)), td_extents(x));
  td_dtype wide = td_accumulator_type(td_type(out));
  td_size lines = td_line_count(x, axis), count = td_extent(x, axis);
  td_writer *w = td_new_writer(ir);
  TD_LOOP_OF_KIND(w, td_loop_kind_for(lines, count), line, td_size_expr(ir, lines)) {
    td_expr total = td_local(
        w, "total", td_number(ir, wide, kind == LOG_SUM_EXP ? -INFINITY : kind == PRODUCT));
    TD_LOOP(w, i, td_size_expr(ir, count)) {
      td_expr at = reverse ? td_sub(ir, td_size_expr(ir, td_size_sub(count, 1)), i) : i;
      td_expr term = td_cast(ir, wide, td_at_line(x, axis, line, at));
      td_expr next = (kind == SUM       ? td_add
                      : kind == PRODUCT ? td_mul
                                        : log_add_exp)(ir, total, term);
      td_assign(w, td_at_line(out, axis, line, at),
                td_cast(ir, td_type(out), exclusive ? total : next));
      td_assign(w, total, next);
    }
  }
  return td_finish_procedure(w, out);
}

// Clears column `k` below the diagonal, after swapping up the row where it is largest.
static void eliminate(td_writer *w, const td_te *m, td_expr k, td_expr product) {
  td_ir *ir = m->ir;
  td_expr size = m->buffer.shape[0], below = td_sub(ir, td_addi(ir, size, -1), k),
          largest = td_local(w, "largest", k), pivot = TD_AT(m, k, k);
  TD_LOOP(w, i, below) {
    td_expr row = td_add(ir, td_addi(ir, k, 1), i);
    td_expr larger =
        td_lt(ir, td_math(ir, "fabs", TD_AT(m, largest, k)), td_math(ir, "fabs", TD_AT(m, row, k)));
    td_assign(w, largest, td_select(ir, larger, row, largest));
  }
  TD_LOOP(w, j, size) {
    td_expr held = td_local(w, "held", TD_AT(m, k, j));
    td_assign(w, TD_AT(m, k, j), TD_AT(m, largest, j));
    td_assign(w, TD_AT(m, largest, j), held);
  }
  td_expr signed_pivot = td_select(ir, td_eq(ir, largest, k), pivot, td_muli(ir, pivot, -1));
  td_assign(w, product, td_mul(ir, product, signed_pivot));
  TD_WHEN(w, td_ne(ir, pivot, td_number(ir, pivot->type, 0))) {
    TD_LOOP(w, i, below) {
      td_expr row = td_add(ir, td_addi(ir, k, 1), i);
      td_expr factor = td_local(w, "factor", td_div(ir, TD_AT(m, row, k), pivot));
      TD_LOOP(w, j, size) {
        td_expr element = TD_AT(m, row, j);
        td_assign(w, element, td_sub(ir, element, td_mul(ir, factor, TD_AT(m, k, j))));
      }
    }
  }
}

// Of each matrix in [batch, n, n].
static td_te *determinant(const td_op_call *call) {
  td_ir *ir = call->ir;
  const td_te *x = call->inputs[0];
  if (td_rank(x) != 3 || !td_require_equal(td_extent(x, 1), td_extent(x, 2)) ||
      !td_is_float(td_type(x)))
    return td_op_fail(call, "the input must be a batch of square floating-point matrices");
  td_te *out = td_placeholder_over(ir, "determinants", td_type(x), TD_DIMS(td_extent(x, 0)));
  td_expr size = x->buffer.shape[1];
  td_writer *w = td_new_writer(ir);
  TD_LOOP(w, n, x->buffer.shape[0]) {
    td_te *m = td_local_tensor(w, "matrix", TD_F64, TD_DIMS(td_extent(x, 1), td_extent(x, 1)));
    TD_LOOP(w, i, size) {
      TD_LOOP(w, j, size) { td_assign(w, TD_AT(m, i, j), td_cast(ir, TD_F64, TD_AT(x, n, i, j))); }
    }
    td_expr product = td_local(w, "product", td_number(ir, TD_F64, 1));
    TD_LOOP(w, k, size) { eliminate(w, m, k, product); }
    td_assign(w, TD_AT(out, n), td_cast(ir, td_type(x), product));
  }
  return td_finish_procedure(w, out);
}

// The search for the probabilities `p` that minimise p'Qp. They are normalised only at its end.
typedef struct {
  td_writer *w;
  td_te *q, *p, *qp;
  td_expr total;
} coupling;

static void start_coupling(const coupling *self, const td_te *wins, td_expr n) {
  td_ir *ir = wins->ir;
  td_writer *w = self->w;
  td_expr classes = wins->buffer.shape[1], zero = td_number(ir, TD_F64, 0);
  TD_LOOP(w, i, classes) {
    td_expr diagonal = td_local(w, "diagonal", zero), rest = td_local(w, "rest", zero);
    TD_LOOP(w, j, classes) {
      td_expr lost = td_cast(ir, TD_F64, TD_AT(wins, n, j, i));
      td_expr both = td_mul(ir, lost, td_cast(ir, TD_F64, TD_AT(wins, n, i, j)));
      td_assign(w, TD_AT(self->q, i, j), td_sub(ir, zero, both));
      td_assign(w, diagonal, td_add(ir, diagonal, td_mul(ir, lost, lost)));
      td_assign(w, rest, td_sub(ir, rest, both));
    }
    td_assign(w, TD_AT(self->q, i, i), diagonal);
    td_assign(w, TD_AT(self->p, i), td_number(ir, TD_F64, 1));
    td_assign(w, TD_AT(self->qp, i), td_add(ir, diagonal, rest));
  }
}

// What every element of Qp is at the minimum.
static td_expr coupling_level(const coupling *self) {
  td_ir *ir = self->p->ir;
  td_expr sum = td_local(self->w, "sum", td_number(ir, TD_F64, 0));
  TD_LOOP(self->w, i, self->p->buffer.shape[0]) {
    td_assign(self->w, sum, td_add(ir, sum, td_mul(ir, TD_AT(self->p, i), TD_AT(self->qp, i))));
  }
  return td_div(ir, sum, self->total);
}

static td_expr is_unsettled(const coupling *self, double tolerance) {
  td_ir *ir = self->p->ir;
  td_expr level = coupling_level(self),
          worst = td_local(self->w, "worst", td_number(ir, TD_F64, 0));
  TD_LOOP(self->w, i, self->p->buffer.shape[0]) {
    td_expr error = td_math(ir, "fabs", td_sub(ir, TD_AT(self->qp, i), level));
    td_assign(self->w, worst, td_max(ir, worst, error));
  }
  return td_le(ir, td_mul(ir, td_number(ir, TD_F64, tolerance), self->total), worst);
}

static void improve_coupling(const coupling *self) {
  td_ir *ir = self->p->ir;
  td_writer *w = self->w;
  TD_LOOP(w, i, self->p->buffer.shape[0]) {
    td_expr gap = td_sub(ir, coupling_level(self), TD_AT(self->qp, i));
    td_expr change = td_local(w, "change", td_div(ir, gap, TD_AT(self->q, i, i)));
    td_assign(w, TD_AT(self->p, i), td_add(ir, TD_AT(self->p, i), change));
    td_assign(w, self->total, td_add(ir, self->total, change));
    TD_LOOP(w, j, self->p->buffer.shape[0]) {
      td_expr element = TD_AT(self->qp, j);
      td_assign(w, element, td_add(ir, element, td_mul(ir, change, TD_AT(self->q, i, j))));
    }
  }
}

// Each class's probability, from [batch, i, j]: the probability that class i beats class j, or 0
// where they are the same. It is the second method of Wu, Lin and Weng, and stops where libsvm
// does.
static td_te *couple_pairs(const td_op_call *call) {
  enum { MAX_ROUNDS = 100 };
  td_ir *ir = call->ir;
  const td_te *wins = call->inputs[0];
  if (td_rank(wins) != 3 || !td_require_equal(td_extent(wins, 1), td_extent(wins, 2)) ||
      !td_is_float(td_type(wins)))
    return td_op_fail(call, "the input must be a batch of square floating-point matrices");
  td_size batch = td_extent(wins, 0);
  int64_t classes = td_op_fixed(call, "the number of classes", td_extent(wins, 1));
  td_te *out = td_placeholder_over(ir, "probabilities", td_type(wins), TD_DIMS(batch, classes));
  td_writer *w = td_new_writer(ir);
  TD_LOOP_OF_KIND(w, td_loop_kind_for(batch, td_size_mul(classes, classes)), n,
                  td_size_expr(ir, batch)) {
    coupling self = {w, td_local_tensor(w, "q", TD_F64, TD_DIMS(classes, classes))};
    self.p = td_local_tensor(w, "p", TD_F64, TD_DIMS(classes));
    self.qp = td_local_tensor(w, "qp", TD_F64, TD_DIMS(classes));
    self.total = td_local(w, "total", td_number(ir, TD_F64, (double)classes));
    start_coupling(&self, wins, n);
    td_expr unsettled = td_local(w, "unsettled", td_number(ir, TD_BOOL, 1));
    TD_LOOP(w, round, td_index(ir, MAX_ROUNDS)) {
      TD_WHEN(w, unsettled) {
        td_assign(w, unsettled, is_unsettled(&self, 0.005 / (double)classes));
      }
      TD_WHEN(w, unsettled) { improve_coupling(&self); }
    }
    TD_LOOP(w, i, td_index(ir, classes)) {
      td_expr share = td_div(ir, TD_AT(self.p, i), self.total);
      td_assign(w, TD_AT(out, n, i), td_cast(ir, td_type(out), share));
    }
  }
  return td_finish_procedure(w, out);
}

const td_op td_sequential_ops[] = {
    {"argsort", TD_OPAQUE, 1, 1, argsort},
    {"cumsum", TD_OPAQUE, 1, 1, running_total, .variant = SUM},
    {"cumprod", TD_OPAQUE, 1, 1, running_total, .variant = PRODUCT},
    {"logcumsumexp", TD_OPAQUE, 1, 1, running_total, .variant = LOG_SUM_EXP},
    {"determinant", TD_OPAQUE, 1, 1, determinant},
    {"ml.couple_pairs", TD_OPAQUE, 1, 1, couple_pairs},
    {0},
};
