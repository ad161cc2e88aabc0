//   before: for i in 4 { for j in 1 { b[(o * 4 + i) / 4, (o * 4 + i) % 4 + j] = 0 } }
//   after:  for i in 4 { b[o, i] = 0 }
#include "compiler/loops/simplify.h"

#include "base/checked.h"
#include "compiler/loops/linear.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/size_vars.h"

typedef struct {
  td_knowledge known;
  td_map done;
} simplifier;

typedef struct {
  td_expr quotient, remainder;
} division;

static td_interval range(simplifier *self, td_expr e) { return td_range_of(&self->known, e); }

static td_expr sum_of(td_ir *ir, td_expr a, int64_t a_factor, td_expr b) {
  td_linear sum = td_linear_of(ir, b);
  td_linear_add(ir, &sum, a, a_factor);
  return td_linear_expr(ir, &sum);
}

static int64_t positive_constant(td_expr e) {
  return td_is_const(e) && e->value.integer > 0 ? e->value.integer : 0;
}

// Whether rest / divisor is the same throughout the rest's range. If so it moves to the quotient.
static bool settle(simplifier *self, td_linear *quotient, td_linear *rest, int64_t divisor) {
  td_interval values = range(self, td_linear_expr(self->known.ir, rest));
  int64_t whole = td_floor_div(values.low, divisor);
  if (!td_is_bounded(values) || whole != td_floor_div(values.high, divisor)) return false;
  quotient->constant = td_wrapping_add(quotient->constant, whole);
  rest->constant = td_wrapping_add(rest->constant, td_wrapping_mul(-whole, divisor));
  return true;
}

static division divide(simplifier *self, td_expr x, int64_t divisor);

// (a * 14 + b) / 56 is a / 4 when b is in [0, 14).
static bool divide_by_common_factor(simplifier *self, const td_linear *x, int64_t divisor,
                                    division *out) {
  td_ir *ir = self->known.ir;
  for (size_t i = 0; i < x->terms.count; i++) {
    int64_t factor = td_gcd(x->terms.items[i].factor, divisor);
    td_linear coarse, fine;
    td_linear_divide(ir, x, factor, &coarse, &fine);
    if (factor == 1 || !settle(self, &coarse, &fine, factor)) continue;
    division smaller = divide(self, td_linear_expr(ir, &coarse), divisor / factor);
    *out = (division){smaller.quotient,
                      sum_of(ir, smaller.remainder, factor, td_linear_expr(ir, &fine))};
    return true;
  }
  return false;
}

// Nested divisions take one form, so that the pieces of an index can find each other again.
static division divide_atom(simplifier *self, td_expr x, int64_t divisor) {
  td_ir *ir = self->known.ir;
  division result = {td_divi(ir, x, divisor), td_modi(ir, x, divisor)};
  int64_t inner = x->kind == TD_DIV || x->kind == TD_MOD ? positive_constant(x->args[1]) : 0, both;
  if (inner && x->kind == TD_DIV && td_checked_mul(inner, divisor, &both))
    result.quotient = divide(self, x->args[0], both).quotient;
  if (inner && x->kind == TD_MOD && inner % divisor == 0) {
    result = divide(self, x->args[0], divisor);
    result.quotient = divide(self, result.quotient, inner / divisor).remainder;
  }
  return result;
}

static division divide(simplifier *self, td_expr x, int64_t divisor) {
  td_ir *ir = self->known.ir;
  td_linear sum = td_linear_of(ir, x), quotient, rest;
  td_linear_divide(ir, &sum, divisor, &quotient, &rest);
  td_expr left = td_linear_expr(ir, &rest);
  td_expr taken = td_muli(ir, td_linear_expr(ir, &quotient), divisor);
  if (!td_is_bounded(range(self, taken)) || !td_is_bounded(range(self, left)))
    return (division){td_divi(ir, x, divisor), td_modi(ir, x, divisor)};
  if (settle(self, &quotient, &rest, divisor))
    return (division){td_linear_expr(ir, &quotient), td_linear_expr(ir, &rest)};

  division result;
  if (!divide_by_common_factor(self, &rest, divisor, &result))
    result = divide_atom(self, left, divisor);
  result.quotient = sum_of(ir, result.quotient, 1, td_linear_expr(ir, &quotient));
  return result;
}

// x / c * c + x % c is x. Finds one such pair in the sum.
static bool rejoin(simplifier *self, td_linear *sum) {
  td_ir *ir = self->known.ir;
  for (size_t i = 0; i < sum->terms.count; i++) {
    td_term term = sum->terms.items[i];
    int64_t divisor = term.atom->kind == TD_MOD ? positive_constant(term.atom->args[1]) : 0;
    if (!divisor) continue;
    td_expr x = term.atom->args[0], quotient = divide(self, x, divisor).quotient;
    int64_t scale = td_wrapping_mul(term.factor, divisor);
    if (!scale || td_linear_factor(sum, quotient) != scale) continue;
    td_linear_add(ir, sum, quotient, td_wrapping_mul(scale, -1));
    td_linear_add(ir, sum, term.atom, td_wrapping_mul(term.factor, -1));
    td_linear_add(ir, sum, x, term.factor);
    return true;
  }
  return false;
}

// The same for a size, by which only the index into an axis of that extent is divided. So it is not
// 0. The quotient may be part of a sum: (a + x / n) * n + x % n is a * n + x.
static bool rejoin_with(td_ir *ir, td_linear *sum, td_term remainder, td_term product) {
  td_expr x = remainder.atom->args[0], size = remainder.atom->args[1];
  const td_expr *sides = product.atom->args;
  if (product.atom->kind != TD_MUL || product.factor != remainder.factor ||
      (sides[0] != size && sides[1] != size))
    return false;
  td_linear rest = td_linear_of(ir, sides[sides[1] != size]);
  td_expr quotient = td_div(ir, x, size);
  if (td_linear_factor(&rest, quotient) != 1) return false;
  td_linear_add(ir, &rest, quotient, -1);
  td_linear_add(ir, sum, td_add(ir, product.atom, remainder.atom),
                td_wrapping_mul(product.factor, -1));
  td_linear_add(ir, sum, td_add(ir, td_mul(ir, td_linear_expr(ir, &rest), size), x),
                product.factor);
  return true;
}

static bool rejoin_by_size(td_ir *ir, td_linear *sum) {
  for (size_t i = 0; i < sum->terms.count; i++) {
    td_term term = sum->terms.items[i];
    if (term.atom->kind != TD_MOD || !td_has_size_var(term.atom->args[1])) continue;
    for (size_t j = 0; j < sum->terms.count; j++)
      if (rejoin_with(ir, sum, term, sum->terms.items[j])) return true;
  }
  return false;
}

static td_expr simplify_sum(simplifier *self, td_expr e) {
  td_linear sum = td_linear_of(self->known.ir, e);
  while (rejoin(self, &sum) || rejoin_by_size(self->known.ir, &sum)) continue;
  return td_linear_expr(self->known.ir, &sum);
}

// The range of a - b, or at least of its sign.
static td_interval compare(simplifier *self, td_expr a, td_expr b) {
  td_interval left = range(self, a), right = range(self, b);
  if (td_is_bounded(left) && td_is_bounded(right))
    return range(self, sum_of(self->known.ir, b, -1, a));
  return (td_interval){left.low > right.high    ? 1
                       : left.low == right.high ? 0
                                                : -1,
                       left.high < right.low    ? -1
                       : left.high == right.low ? 0
                                                : 1};
}

static td_expr simplify_tail(simplifier *self, td_expr e) {
  int64_t size = positive_constant(e->args[0]);
  td_interval left = range(self, e->args[1]);
  if (!size || !td_is_bounded(left)) return e;
  if (left.low >= size) return e->args[0];
  // What is left after whole tiles is always the same.
  td_expr last = divide(self, e->args[1], size).remainder;
  if (td_is_int(last, 0)) return e->args[0];
  return td_is_const(last) && left.high < size ? last : e;
}

static td_expr decide(td_ir *ir, td_expr e, bool holds, bool fails) {
  return holds || fails ? td_number(ir, TD_BOOL, holds) : e;
}

// a + b % 2 * 58 < 58 is b % 2 < 1 when a is in [0, 58), which is the same in every vector.
static td_expr compare_remainder(simplifier *self, td_expr e) {
  td_ir *ir = self->known.ir;
  td_linear sum = td_linear_of(ir, e->args[0]);
  int64_t limit = positive_constant(e->args[1]);
  for (size_t i = 0; limit && sum.terms.count > 1 && i < sum.terms.count; i++) {
    td_term term = sum.terms.items[i];
    if (term.atom->kind != TD_MOD || term.factor < 2 || limit % term.factor) continue;
    td_interval rest = range(self, sum_of(ir, term.atom, -term.factor, e->args[0]));
    if (rest.low >= 0 && rest.high < term.factor && td_is_bounded(range(self, e->args[0])))
      return td_lt(ir, term.atom, td_index(ir, limit / term.factor));
  }
  return e;
}

static td_expr simplify_ordering(simplifier *self, td_expr e) {
  td_ir *ir = self->known.ir;
  td_interval d = compare(self, e->args[0], e->args[1]);
  switch (e->kind) {
  case TD_MIN: return d.high <= 0 ? e->args[0] : d.low >= 0 ? e->args[1] : e;
  case TD_MAX: return d.low >= 0 ? e->args[0] : d.high <= 0 ? e->args[1] : e;
  case TD_EQ: return decide(ir, e, !d.low && !d.high, d.low > 0 || d.high < 0);
  case TD_NE: return decide(ir, e, d.low > 0 || d.high < 0, !d.low && !d.high);
  case TD_LT:
    return d.high < 0 || d.low >= 0 ? td_number(ir, TD_BOOL, d.high < 0)
                                    : compare_remainder(self, e);
  default: return decide(ir, e, d.high <= 0, d.low > 0);
  }
}

static td_expr simplify_node(simplifier *self, td_expr e) {
  if (e->count != 2 || e->kind == TD_LOAD || !td_is_index(e->args[0])) return e;
  if (e->kind == TD_ADD || e->kind == TD_SUB || e->kind == TD_MUL) return simplify_sum(self, e);
  if (e->kind == TD_MIN || e->kind == TD_MAX || td_is_comparison(e->kind))
    return simplify_ordering(self, e);
  if (e->kind == TD_TAIL) return simplify_tail(self, e);
  if ((e->kind != TD_DIV && e->kind != TD_MOD) || !positive_constant(e->args[1])) return e;
  division result = divide(self, e->args[0], e->args[1]->value.integer);
  return e->kind == TD_DIV ? result.quotient : result.remainder;
}

static td_expr simplify_expr(td_ir *ir, td_expr e, void *context) {
  simplifier *self = context;
  td_expr result = td_map_get(&self->done, e);
  if (result) return result;
  result = simplify_node(self, td_map_args(ir, e, simplify_expr, self));
  if (td_is_index(result)) {
    td_interval values = range(self, result);
    if (values.low == values.high) result = td_index(ir, values.low);
  }
  td_map_put(&ir->arena, &self->done, e, result);
  return result;
}

static td_stmt simplify_stmt(td_ir *ir, td_stmt s, void *context);

static td_stmt simplify_knowing(td_knowledge known, td_stmt s) {
  return simplify_stmt(known.ir, s, &(simplifier){known});
}

static td_stmt simplify_loop(simplifier *self, td_stmt s) {
  td_ir *ir = self->known.ir;
  td_expr var = s->loop.var, extent = simplify_expr(ir, s->loop.extent, self);
  int64_t most = range(self, extent).high;
  if (most <= 0) return td_nothing();
  if (td_is_int(extent, 1))
    return simplify_stmt(ir, td_substitute(ir, s->loop.body, var, td_index(ir, 0)), self);
  td_stmt body =
      most <= var->variable->range.high
          ? simplify_knowing(td_assume_range(&self->known, var, (td_interval){0, most - 1}),
                             s->loop.body)
          : simplify_stmt(ir, s->loop.body, self);
  return td_for(ir, s->loop.kind, var, extent, body);
}

static td_stmt simplify_stmt(td_ir *ir, td_stmt s, void *context) {
  simplifier *self = context;
  if (s->kind == TD_FOR) return simplify_loop(self, s);
  if (s->kind != TD_IF) return td_map_children(ir, s, simplify_stmt, simplify_expr, self);
  td_expr condition = simplify_expr(ir, s->branch.condition, self);
  if (td_is_const(condition))
    return simplify_stmt(ir, td_if(ir, condition, s->branch.then, s->branch.otherwise), self);
  td_stmt then = simplify_knowing(td_assume(&self->known, condition, true), s->branch.then);
  return td_if(ir, condition, then,
               simplify_knowing(td_assume(&self->known, condition, false), s->branch.otherwise));
}

td_expr td_simplify_expr(td_ir *ir, td_expr e) { return simplify_expr(ir, e, &(simplifier){{ir}}); }

td_stmt td_simplify(td_ir *ir, td_stmt s) { return simplify_knowing((td_knowledge){ir}, s); }
