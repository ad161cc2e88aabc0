// Evaluates a tensor expression with sizes for numbers. Sizes do not wrap: a model whose shapes
// overflow an int32 gets the result that its author meant.
#include "compiler/graph/elements.h"

#include "compiler/graph/constants.h"
#include "compiler/loops/arithmetic.h"

enum { MAX_STEPS = 1 << 14 };

typedef struct place {
  td_expr var;
  int64_t value;
  const struct place *outer;
} place;

typedef struct {
  td_graph *graph;
  td_value node;
  const td_op_call *call;
  int steps;
} follower;

static const td_element unknown;

static td_element known(td_size size) { return (td_element){true, size}; }
static bool is_number(td_element x) { return x.is_known && td_size_is_fixed(x.size); }
static bool is_whole(td_dtype type) { return td_is_signed(type) && type.bits >= 32; }
static bool can_follow(td_dtype type) { return is_whole(type) || td_is_bool(type); }

static bool is_small(const td_dims *shape) {
  return td_dims_are_fixed(shape) &&
         td_size_at_most(td_dims_elements(shape), TD_MAX_FOLLOWED_ELEMENTS);
}

td_element td_element_of(td_value x, int64_t position) {
  if (x->data && can_follow(x->type))
    return known(TD_SIZE(td_load_scalar(x->type, x->data, position).integer));
  if (x->elements && (x->elements[position].is_known || x->elements[position].source))
    return x->elements[position];
  return (td_element){.source = x, .position = position};
}

// A truth is 1 or 0.
static td_size is_positive(td_size x) { return td_size_min(td_size_max(x, 0), 1); }
static td_size is_below(td_size a, td_size b) { return is_positive(td_size_sub(b, a)); }
static td_size differ(td_size a, td_size b) { return td_size_max(is_below(a, b), is_below(b, a)); }

static td_element combine(td_expr_kind kind, td_dtype type, td_element left, td_element right) {
  if (!left.is_known || !right.is_known) return unknown;
  td_size a = left.size, b = right.size, result;
  if (td_is_bool(type) && (kind == TD_AND || kind == TD_OR))
    kind = kind == TD_AND ? TD_MIN : TD_MAX;
  if (kind == TD_NE || (kind == TD_XOR && td_is_bool(type))) return known(differ(a, b));
  if (kind == TD_EQ) return known(td_size_sub(1, differ(a, b)));
  if (kind == TD_LT || kind == TD_LE) return known(is_below(a, td_size_add(b, kind == TD_LE)));
  return td_combine_as_sizes(kind, a, b, &result) ? known(result) : unknown;
}

static td_element follow(follower *self, td_expr e, const place *places);

static td_element follow_terms(follower *self, const td_te *te, size_t axis, const place *places) {
  if (axis == te->reduce_axes.count) return follow(self, te->body, places);
  td_expr extent = te->reduce_extents.items[axis];
  if (!td_is_const(extent) || extent->value.integer < 1) return unknown;
  place here = {te->reduce_axes.items[axis], 0, places};
  td_element total = follow_terms(self, te, axis + 1, &here);
  while (++here.value < extent->value.integer) {
    if (!total.is_known) return unknown;
    total = combine(te->combiner, td_type(te), total, follow_terms(self, te, axis + 1, &here));
  }
  return total;
}

static td_element follow_tensor(follower *self, const td_te *te, int64_t position) {
  for (size_t i = 0; i < self->call->count; i++) {
    td_value input = self->node->inputs.items[i];
    if (te != self->call->inputs[i]) continue;
    bool folds = input->is_constant && is_small(&input->shape);
    return td_element_of(folds ? td_fold(self->graph, input) : input, position);
  }
  if (!te->body || te->procedure || te->reducer) return unknown;
  place axes[TD_MAX_RANK];
  for (int i = td_rank(te); i-- > 0;) {
    int64_t extent = te->buffer.shape[i]->value.integer;
    axes[i] = (place){te->axes[i], position % extent, i ? &axes[i - 1] : NULL};
    position /= extent;
  }
  return follow_terms(self, te, 0, td_rank(te) ? &axes[td_rank(te) - 1] : NULL);
}

static td_element follow_load(follower *self, td_expr load, const place *places) {
  int64_t position = 0;
  for (int i = 0; i < load->count; i++) {
    td_element index = follow(self, load->args[i], places);
    td_expr extent = load->buffer->shape[i];
    if (!is_number(index) || !td_is_const(extent)) return unknown;
    int64_t at = td_size_value(index.size);
    if (at < 0 || at >= extent->value.integer) return unknown;
    position = position * extent->value.integer + at;
  }
  return follow_tensor(self, td_te_of(load->buffer), position);
}

static td_element follow_choice(follower *self, td_expr e, const place *places) {
  td_element condition = follow(self, e->args[0], places);
  if (is_number(condition))
    return follow(self, e->args[td_size_value(condition.size) ? 1 : 2], places);
  if (!condition.is_known) return unknown;
  td_element then = follow(self, e->args[1], places), otherwise = follow(self, e->args[2], places);
  if (!then.is_known || !otherwise.is_known) return unknown;
  // A formula that holds INT64_MAX, as the end of a slice may be, would overflow in the run.
  td_size change = td_size_sub(then.size, otherwise.size);
  if (change.offset > TD_MAX_SIZE || change.offset < -TD_MAX_SIZE) return unknown;
  return known(td_size_add(otherwise.size, td_size_mul(condition.size, change)));
}

static td_element follow_operation(follower *self, td_expr e, const place *places) {
  td_element a = follow(self, e->args[0], places),
             b = e->count == 2 ? follow(self, e->args[1], places) : a;
  if (is_number(a) && is_number(b)) {
    td_scalar numbers[] = {{td_size_value(a.size)}, {td_size_value(b.size)}};
    return known(TD_SIZE(td_compute_scalar(e, numbers).integer));
  }
  if (e->count == 2) return combine(e->kind, e->args[0]->type, a, b);
  if (e->kind != TD_CAST) return unknown;
  if (td_is_bool(e->type)) return combine(TD_NE, e->type, a, known(TD_SIZE(0)));
  return a.is_known || e->type.bits >= e->args[0]->type.bits ? a : unknown;
}

static td_element follow(follower *self, td_expr e, const place *places) {
  if (!can_follow(e->type) || ++self->steps > MAX_STEPS) return unknown;
  if (td_is_const(e)) return known(TD_SIZE(e->value.integer));
  if (td_is_size_var(e)) return known(td_size_in(e));
  if (e->kind == TD_LOAD) return follow_load(self, e, places);
  if (e->kind == TD_SELECT || e->kind == TD_GUARD) return follow_choice(self, e, places);
  if (e->kind != TD_VAR) return follow_operation(self, e, places);
  while (places && places->var != e) places = places->outer;
  return places ? known(TD_SIZE(places->value)) : unknown;
}

const td_element *td_follow_elements(td_graph *graph, td_value node, const td_op_call *call,
                                     const td_te *result) {
  if (!can_follow(node->type) || !is_small(&node->shape)) return NULL;
  follower self = {graph, node, call};
  int64_t count = td_size_value(td_dims_elements(&node->shape));
  td_element *elements = TD_NEW_ARRAY(graph->arena, td_element, count);
  for (int64_t i = 0; i < count; i++) elements[i] = follow_tensor(&self, result, i);
  return elements;
}
